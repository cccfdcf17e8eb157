//! A reqwest response is judged as any HTTP response is.

use std::convert::Infallible;
use std::future::ready;

use reqwest::{Body, Response, ResponseBuilderExt};

use crate::error::DynError;
use crate::policy::Settings;
use crate::protocol::http::peek::{PeekFuture, PeekLimits};
use crate::protocol::http::{HttpJudge, errors, status};
use crate::protocol::{Http, Judge, Refine};
use crate::{ResponseHead, Verdict};

impl Judge<Response> for HttpJudge {
    #[inline]
    fn response(&self, response: &Response, settings: &Settings) -> Verdict {
        status::judge(response.status(), response.headers(), settings)
    }

    fn error(&self, error: &DynError, _: &Settings) -> Verdict {
        errors::judge(error)
    }

    #[inline]
    fn note<T: Send + Sync + 'static>(response: &Response) -> Option<&T> {
        response.extensions().get()
    }

    fn set_note<T: Clone + Send + Sync + 'static>(response: &mut Response, note: T) {
        response.extensions_mut().insert(note);
    }
}

impl Refine<Response> for Http {
    fn refine(&self, response: &Response, verdict: Verdict) -> Verdict {
        let (status, headers) = (response.status(), response.headers());
        self.classify(&ResponseHead { status, headers, extensions: response.extensions() }, verdict)
    }
}

/// The same response, with the start of its body read for the classifier.
pub(super) async fn peek(response: Response, limits: PeekLimits) -> Response {
    // The URL survives the way back only as an extension, which only a builder can make.
    let mut url = http::Response::builder().url(response.url().clone());
    let response = ready(Ok::<_, Infallible>(http::Response::<Body>::from(response)));
    let Ok(mut response) = PeekFuture::new(response, limits).await;
    response.extensions_mut().extend(url.extensions_mut().map(std::mem::take).unwrap_or_default());
    response.map(Body::wrap).into()
}
