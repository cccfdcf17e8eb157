//! What stands between the layers and the `Channel`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use pin_project::pin_project;
use tokio::time::Instant;
use tonic::Code;
use tonic::body::Body;
use tower::{BoxError, Service};

use super::body::{ResponseBody, is_due};
use super::verdict::code_in;
use crate::hop::timeout::grpc_timeout;
use crate::{Deadline, ReplayBody};

/// Gives the channel its own type of body, and the layers a response body that they can watch.
#[derive(Clone, Debug)]
pub struct Transport<S>(pub(super) S);

impl<S, B> Service<Request<ReplayBody<Body>>> for Transport<S>
where
    S: Service<Request<Body>, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = S::Error;
    type Future = AttemptFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<ReplayBody<Body>>) -> Self::Future {
        let expiry = grpc_timeout(request.headers()).map(|time| Deadline::after(time).0);
        // `Body::new` asks whether the body has ended.
        let request = request.map(|body| Body::new(body.for_wrapper()));
        AttemptFuture { inner: Some(self.0.call(request)), expiry }
    }
}

#[pin_project]
#[derive(Debug)]
pub struct AttemptFuture<F> {
    /// `None` once the call's own timer is left to end it.
    #[pin]
    inner: Option<F>,
    expiry: Option<Instant>,
}

impl<F, B, E> Future for AttemptFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response<ResponseBody>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(inner) = this.inner.as_mut().as_pin_mut() else { return Poll::Pending };
        let outcome = ready!(inner.poll(cx));
        let code = outcome.as_ref().ok().and_then(|response| code_in(response.headers()));
        let may_be_a_timer =
            outcome.is_err() || matches!(code, Some(Code::Cancelled | Code::DeadlineExceeded));
        // The channel and the server each time `grpc-timeout` too, and tonic calls its end
        // `Cancelled`. The retry layer's timer is due too, so every such call ends in one way.
        if may_be_a_timer && is_due(*this.expiry) {
            this.inner.set(None);
            return Poll::Pending;
        }
        let watch = |body| ResponseBody::new(Body::new(body), code, *this.expiry);
        Poll::Ready(outcome.map(|response| response.map(watch)))
    }
}
