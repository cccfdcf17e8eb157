//! A new user's likeliest mistakes. `.ci/checks/package` looks for the text after each `says:` in
//! what the compiler makes of them.

use std::convert::Infallible;
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body_util::Full;
use hyper::body::{Body, Bytes, Frame};
use hyper::{Request, Response};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use seawall::{CircuitBreakerLayer, RetryLayer, SeawallLayer};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

// says: from the outside in, put `RetryLayer`, `CircuitBreakerLayer`, `ClassifyLayer`
fn layers_in_the_wrong_order() {
    ServiceBuilder::new()
        .layer(CircuitBreakerLayer::default())
        .layer(RetryLayer::default())
        .service_fn(async |_| Ok::<_, Infallible>(Response::new(())))
        .oneshot(Request::new(String::new()));
}

// says: for any other type, add `.plain("name")`
fn a_service_that_is_not_http() {
    let service = service_fn(async |_: String| Ok::<_, Infallible>(()));
    SeawallLayer::default().layer(service).oneshot(String::new());
}

// says: consider annotating `Query` with `#[derive(Clone)]`
struct Query;

fn a_request_that_cannot_be_cloned() {
    let service = service_fn(async |_: Query| Ok::<_, Infallible>(()));
    SeawallLayer::default().plain("database").layer(service).oneshot(Query);
}

// says: write `Client<_, ReplayBody<B>>`
fn a_client_that_is_fixed_to_its_body() {
    let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
    SeawallLayer::default().layer(client).oneshot(Request::new(Full::<Bytes>::default()));
}

// says: consider annotating `Connection` with `#[derive(Clone)]`
struct Connection;

fn a_service_that_cannot_be_cloned() {
    SeawallLayer::default().layer(Connection);
}

// Through `ready`, where the others use `oneshot`.
// says: the trait `std::error::Error` is not implemented for `Oops`
#[derive(Debug)]
struct Oops;

fn an_error_that_is_no_error() {
    let service = service_fn(async |()| Err::<(), _>(Oops));
    SeawallLayer::default().plain("database").layer(service).ready();
}

// says: consider using `Box::pin`
struct Upload(PhantomPinned);

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(None)
    }
}

fn a_body_that_is_not_unpin() {
    let service = service_fn(async |_| Ok::<_, Infallible>(Response::new(())));
    SeawallLayer::default().layer(service).oneshot(Request::new(Upload(PhantomPinned)));
}
