//! Keeps retries from multiplying along a chain of services.

pub(crate) mod timeout;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{HeaderName, HeaderValue, Request, Response};
use pin_project::pin_project;
use tower::{Layer, Service};

use crate::retry::Inbound;
use crate::{Deadline, Report};

pub(crate) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");
pub(crate) const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

/// A layer for a *server* (axum, tonic, hyper) whose handlers call other services through seawall.
///
/// Three hops with four attempts each put 64 attempts on a failing upstream. With this layer on
/// each server they put 4, because only the hop next to the fault retries:
///
/// - If a call that the handler made has given up, a failed response gets `x-should-retry: false`,
///   or for gRPC `grpc-retry-pushback-ms: -1`.
/// - The caller's deadline, from `x-request-timeout-ms` or `grpc-timeout`, holds for the handler's
///   calls, and they pass on what is left of it.
///
/// ```
/// # use axum::{Router, routing::get};
/// let app: Router = Router::new().route("/", get(async || "hello")).layer(seawall::HopLayer::default());
/// ```
///
/// It sees the calls that the handler awaits itself. For one on a spawned task, copy the request's
/// [`Deadline`] extension to the call, and the call's [`Report`] to the response's extensions.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct HopLayer {}

impl<S> Layer<S> for HopLayer {
    type Service = Hop<S>;

    fn layer(&self, inner: S) -> Hop<S> {
        Hop { inner }
    }
}

/// The service of a [`HopLayer`].
#[derive(Clone, Debug)]
pub struct Hop<S> {
    inner: S,
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Hop<S>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<ReqBody>) -> Self::Future {
        let announced = timeout::announced(request.headers()).map(Deadline::after);
        let deadline = announced.into_iter().chain(request.extensions().get().copied()).min();
        if let Some(deadline) = deadline {
            request.extensions_mut().insert(deadline);
        }
        let mut inbound =
            Inbound { deadline: deadline.map(|deadline| deadline.0), has_given_up: false };
        ResponseFuture { inner: inbound.enter(|| self.inner.call(request)), inbound }
    }
}

/// The future of [`Hop`].
#[pin_project]
#[derive(Debug)]
pub struct ResponseFuture<F> {
    #[pin]
    inner: F,
    inbound: Inbound,
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response = ready!(this.inbound.enter(|| this.inner.poll(cx)))?;
        if this.inbound.has_given_up
            || response.extensions().get().is_some_and(Report::has_given_up)
        {
            forbid_retry(&mut response);
        }
        Poll::Ready(Ok(response))
    }
}

/// Marks the response, if it is a failure. A gRPC failure in the trailers is never retried anyway.
fn forbid_retry<B>(response: &mut Response<B>) {
    let (name, value) = match response.headers().get("grpc-status") {
        Some(code) if code != "0" => (GRPC_PUSHBACK, "-1"),
        None if response.status().as_u16() >= 400 => (SHOULD_RETRY, "false"),
        _ => return,
    };
    // A full map goes without.
    let _ = response.headers_mut().try_insert(name, HeaderValue::from_static(value));
}
