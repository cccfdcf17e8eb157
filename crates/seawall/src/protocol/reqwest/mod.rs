//! reqwest, through reqwest-middleware. See [`SeawallLayer::reqwest`].

mod errors;
mod request;
mod response;
mod sends;

use http::Extensions;
use parking_lot::Mutex;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next};

use request::Template;
pub use sends::hand_over;

use super::http::peek::{ClassifyBodyLayer, PeekLimits};
use crate::{Error, SeawallLayer};

/// A [`SeawallLayer`] as a middleware for reqwest-middleware.
#[derive(Clone, Debug)]
pub struct ReqwestMiddleware {
    layer: SeawallLayer,
    peek: Option<PeekLimits>,
}

impl SeawallLayer {
    /// The same stack as a middleware for reqwest-middleware. It shares this layer's policy,
    /// classifiers, budgets and breakers.
    ///
    /// ```
    /// let client = reqwest::Client::builder().retry(seawall::hand_over()).build()?;
    /// let client = reqwest_middleware::ClientBuilder::new(client)
    ///     .with(seawall::SeawallLayer::default().reqwest())
    ///     .build();
    /// # Ok::<(), reqwest::Error>(())
    /// ```
    ///
    /// A [`Policy`](crate::Policy) or a [`Deadline`](crate::Deadline) that is given by
    /// `with_extension` applies to that call. [`Error::of_reqwest`] opens an error. Without
    /// [`hand_over`], reqwest itself can send a POST twice.
    pub fn reqwest(&self) -> ReqwestMiddleware {
        ReqwestMiddleware { layer: self.clone(), peek: None }
    }
}

impl ClassifyBodyLayer {
    /// The same stack as a middleware for reqwest-middleware. See [`SeawallLayer::reqwest`].
    pub fn reqwest(&self) -> ReqwestMiddleware {
        ReqwestMiddleware { layer: self.layer.clone(), peek: Some(self.limits) }
    }
}

#[async_trait::async_trait]
impl Middleware for ReqwestMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let (template, request) = Template::split(request, extensions).map_err(errors::wrap)?;
        let (is_streamed, extensions) = (template.is_streamed(), Mutex::new(extensions));
        let call = self.layer.run(request, |attempt| {
            // The layers move their future several times, and this one is large.
            Box::pin(self.attempt(template.join(attempt), is_streamed, &extensions, next.clone()))
        });
        call.await.map_err(errors::wrap)
    }
}

impl ReqwestMiddleware {
    async fn attempt(
        &self,
        request: Request,
        is_streamed: bool,
        extensions: &Mutex<&mut Extensions>,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        // Hedged attempts run side by side, so each works on a copy.
        let mut own = Extensions::clone(&extensions.lock());
        let (outcome, sends) = sends::count(next.run(request, &mut own)).await;
        **extensions.lock() = own;
        let response = outcome.map_err(|error| errors::adopt(error, sends, is_streamed))?;
        Ok(match self.peek.filter(|limits| limits.applies_to(response.status())) {
            Some(limits) => Box::pin(response::peek(response, limits)).await,
            None => response,
        })
    }
}
