//! HTTP/1 and HTTP/2.

mod body;
pub(super) mod errors;
mod head;
mod hint;
#[cfg(seawall_loom)]
mod models;
pub mod peek;
mod recording;
mod saved;
pub(super) mod status;
mod witness;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderMap, Request, Response, StatusCode, Uri};
use http_body::Body;
use tokio::time::Instant;
use tower::BoxError;

pub use body::ReplayBody;
pub(super) use saved::SavedRequest;

use super::{Address, Judge, Protocol, Refine, Replay};
use crate::error::DynError;
use crate::policy::Settings;
use crate::upstream::Key;
use crate::{Policy, Verdict};

/// The upstream of requests whose URI has no host, as on a server's routes.
const LOCAL: &str = "local";

/// `http::Request`s and `http::Response`s, as hyper and axum use them.
///
/// Each layer has its protocol as a type parameter. It starts as this, and a method such as
/// [`plain`](crate::SeawallLayer::plain) changes it, so it is only written to name a layer's type.
#[derive(Clone, Default)]
pub struct Http {
    key: Option<Arc<KeyFn>>,
    classifier: Option<Arc<ClassifyFn>>,
}

type KeyFn = dyn for<'a> Fn(&'a Uri, &'a HeaderMap) -> Cow<'a, str> + Send + Sync;
type ClassifyFn = dyn Fn(&ResponseHead<'_>, Verdict) -> Verdict + Send + Sync;

/// What a classifier sees of a response.
#[non_exhaustive]
pub struct ResponseHead<'a> {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// The extensions.
    pub extensions: &'a Extensions,
}

/// A request extension: the time by which the call must have its response head, waits included.
///
/// If the policy has a `deadline` too, the earlier one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub Instant);

impl Deadline {
    /// This long from now.
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time.min(crate::policy::check::LONGEST))
    }
}

impl Http {
    pub(crate) fn keyed_by(&self, key: Arc<KeyFn>) -> Self {
        Self { key: Some(key), ..self.clone() }
    }

    pub(crate) fn refined_by(
        &self,
        rule: impl Fn(&ResponseHead<'_>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.clone();
        let classifier = move |head: &ResponseHead<'_>, verdict| {
            let verdict = earlier.classify(head, verdict);
            let mut refined = rule(head, verdict).over(verdict);
            // The headers of a response that looked healthy have not been read.
            if refined.worth_retry && head.status.as_u16() < 400 {
                refined.advice = refined.advice.stricter(hint::advice(head.headers));
            }
            refined
        };
        Self { classifier: Some(Arc::new(classifier)), ..self.clone() }
    }

    pub(super) fn classify(&self, head: &ResponseHead<'_>, verdict: Verdict) -> Verdict {
        self.classifier.as_ref().map_or(verdict, |classifier| classifier(head, verdict))
    }
}

impl Protocol for Http {
    type Judge = HttpJudge;

    #[inline]
    fn judge(&self) -> HttpJudge {
        HttpJudge
    }

    #[inline]
    fn has_classifier(&self) -> bool {
        self.classifier.is_some()
    }
}

impl<B> Address<Request<B>> for Http {
    #[inline]
    fn key<'a>(&'a self, request: &'a Request<B>) -> Key<'a> {
        let uri = request.uri();
        match (&self.key, uri.authority()) {
            (Some(key), _) => Key::name(key(uri, request.headers())),
            (None, Some(authority)) => {
                Key { scheme: uri.scheme_str().unwrap_or("http"), rest: authority.as_str().into() }
            }
            // The `Host` header is the caller's to choose, so it makes no key.
            (None, None) => Key::name(LOCAL),
        }
    }

    fn method_and_path(request: &Request<B>) -> Option<(&str, &str)> {
        Some((request.method().as_str(), request.uri().path()))
    }

    #[inline]
    fn policy(request: &Request<B>) -> Option<&Policy> {
        request.extensions().get()
    }
}

impl<B> Replay<Request<B>> for Http
where
    B: Body<Error: Into<BoxError>> + Unpin,
{
    type Saved = SavedRequest<B>;

    #[inline]
    fn deadline(request: &Request<B>) -> Option<Instant> {
        request.extensions().get::<Deadline>().map(|deadline| deadline.0)
    }

    #[inline]
    fn save(&self, request: &mut Request<B>, settings: &Settings) -> SavedRequest<B> {
        let is_idempotent = saved::make_idempotent(request, settings);
        SavedRequest::of(request, is_idempotent)
    }

    #[inline(always)]
    fn first(
        request: Request<B>,
        saved: &mut SavedRequest<B>,
        settings: &Settings,
    ) -> Request<ReplayBody<B>> {
        request.map(|body| saved.record(body, settings))
    }
}

impl<B> Refine<Response<B>> for Http {
    fn refine(&self, response: &Response<B>, verdict: Verdict) -> Verdict {
        self.classify(&ResponseHead::of(response), verdict)
    }
}

/// HTTP's own verdicts.
#[derive(Clone, Copy, Debug)]
pub struct HttpJudge;

impl<B> Judge<Response<B>> for HttpJudge {
    #[inline]
    fn response(&self, response: &Response<B>, settings: &Settings) -> Verdict {
        status::judge(response.status(), response.headers(), settings)
    }

    fn error(&self, error: &DynError, _: &Settings) -> Verdict {
        errors::judge(error)
    }

    #[inline]
    fn note<T: Send + Sync + 'static>(response: &Response<B>) -> Option<&T> {
        response.extensions().get()
    }

    fn set_note<T: Clone + Send + Sync + 'static>(response: &mut Response<B>, note: T) {
        response.extensions_mut().insert(note);
    }
}

impl<'a> ResponseHead<'a> {
    fn of<B>(response: &'a Response<B>) -> Self {
        Self {
            status: response.status(),
            headers: response.headers(),
            extensions: response.extensions(),
        }
    }
}

impl fmt::Debug for ResponseHead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseHead").field("status", &self.status).finish_non_exhaustive()
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}
