//! What stands between a generated client and the layers.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use pin_project::pin_project;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{BoxError, Service};

use super::body::ResponseBody;
use super::{Grpc, Transport, status, verdict};
use crate::classify::Cause;
use crate::{Error, Seawall, Verdict};

type Stack<S> = Seawall<Transport<S>, Grpc>;

/// The service of a [`GrpcLayer`](super::GrpcLayer). A generated client takes it in place of a
/// `Channel`: `StockClient<GrpcService<Channel>>`.
pub struct GrpcService<S> {
    stack: Stack<S>,
    /// A generated client calls any error from `poll_ready` `Unknown`, so it waits for the call.
    broken: Option<Error>,
}

impl<S> GrpcService<S> {
    pub(super) fn new(stack: Stack<S>) -> Self {
        Self { stack, broken: None }
    }
}

impl<S: Clone> Clone for GrpcService<S> {
    fn clone(&self) -> Self {
        Self::new(self.stack.clone())
    }
}

impl<S, B> Service<Request<Body>> for GrpcService<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Status;
    type Future = ResponseFuture<<Stack<S> as Service<Request<Body>>>::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Status>> {
        if self.broken.is_none() {
            self.broken = ready!(self.stack.poll_ready(cx)).err();
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<Body>) -> Self::Future {
        ResponseFuture(match self.broken.take() {
            None => Stage::Called(self.stack.call(request)),
            Some(mut error) => {
                let verdict = Verdict::INCONCLUSIVE.because(Cause::Connect).unsent();
                error.stamp_mut().verdict = Some(verdict);
                Stage::Broken(Some(error))
            }
        })
    }
}

/// The future of [`GrpcService`].
#[pin_project]
pub struct ResponseFuture<F>(#[pin] Stage<F>);

#[pin_project(project = StageProjection)]
enum Stage<F> {
    Called(#[pin] F),
    Broken(Option<Error>),
}

impl<F: Future<Output = Result<Response<ResponseBody>, Error>>> Future for ResponseFuture<F> {
    type Output = Result<Response<Body>, Status>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = match self.project().0.project() {
            StageProjection::Called(call) => ready!(call.poll(cx)),
            StageProjection::Broken(error) => Err(error.take().expect("polled after it ended")),
        };
        Poll::Ready(outcome.map_err(status::from_error).and_then(hand_back))
    }
}

/// Turns a failure that is in the response's head into an error: tonic would make a status of it
/// that has no room for the report.
fn hand_back(response: Response<ResponseBody>) -> Result<Response<Body>, Status> {
    let (head, mut body) = response.into_parts();
    body.report = head.extensions.get().copied().unwrap_or(body.report);
    let failure = match (body.head_code, head.status) {
        (Some(Code::Ok), _) | (None, StatusCode::OK) => {
            return Ok(Response::from_parts(head, Body::new(body)));
        }
        _ => status::from_headers(head.headers).unwrap_or_else(|| status::from_proxy(head.status)),
    };
    let verdict = verdict::of_code(failure.code());
    Err(status::with_report(failure, verdict, body.report))
}

impl<S: fmt::Debug> fmt::Debug for GrpcService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GrpcService").field(&self.stack).finish()
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
