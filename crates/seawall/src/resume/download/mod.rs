//! GET bodies that go on where they broke off.

mod body;
mod object;
mod transfer;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::RANGE;
use http::{Method, Request, Response};
use http_body::Body;
use pin_project::pin_project;
use tower::{BoxError, Layer, Service};

pub use body::DownloadBody;
use object::Object;
use transfer::{Origin, Transfer};

use crate::upstream::Routing;
use crate::{Error, Seawall, SeawallLayer};

/// A [`SeawallLayer`] that also resumes broken downloads. See [`SeawallLayer::resume_downloads`].
#[derive(Clone, Debug)]
pub struct DownloadLayer(SeawallLayer);

impl SeawallLayer {
    /// The same stack, but the body of a GET that breaks goes on with `Range` and `If-Range`.
    ///
    /// Only a 200 with a strong `ETag` is resumed. The reader gets the bytes of one version of the
    /// object, or an error. Each resumption waits and pays as a retry does, and progress renews the
    /// attempts.
    ///
    /// ```
    /// # use {http_body_util::Empty, hyper::body::Bytes, tower::{ServiceBuilder, ServiceExt}};
    /// # use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// let client = ServiceBuilder::new()
    ///     .layer(seawall::SeawallLayer::default().resume_downloads())
    ///     .service(Client::builder(TokioExecutor::new()).build_http());
    /// # drop(client.oneshot(http::Request::new(Empty::<Bytes>::new())));
    /// ```
    pub fn resume_downloads(self) -> DownloadLayer {
        DownloadLayer(self)
    }
}

impl<S: Clone> Layer<S> for DownloadLayer {
    type Service = Download<Seawall<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        Download { stack: self.0.layer(inner), layer: self.0.clone() }
    }
}

/// The service of a [`DownloadLayer`].
#[derive(Clone, Debug)]
pub struct Download<S> {
    stack: S,
    layer: SeawallLayer,
}

impl<S, B, R> Service<Request<B>> for Download<S>
where
    S: Service<Request<B>, Response = Response<R>, Error = Error, Future: Send>
        + Clone
        + Send
        + 'static,
    B: Body + Default + Send + 'static,
    R: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<DownloadBody<R>>;
    type Error = Error;
    type Future = ResponseFuture<S, B>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.stack.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (protocol, upstreams) = self.layer.parts();
        let is_download = request.method() == Method::GET
            && request.body().is_end_stream()
            && !request.headers().contains_key(RANGE);
        let lane = is_download.then(|| {
            let lane = upstreams.lane(protocol, &request, Routing::ByRoute);
            request.extensions().get().and_then(|policy| lane.under(policy).ok()).unwrap_or(lane)
        });
        let (head, body) = request.into_parts();
        let origin =
            lane.map(|lane| Origin { stack: self.stack.clone(), head: head.clone(), lane });
        ResponseFuture { first: self.stack.call(Request::from_parts(head, body)), origin }
    }
}

/// The future of [`Download`].
#[pin_project]
pub struct ResponseFuture<S: Service<Request<B>>, B> {
    #[pin]
    first: S::Future,
    origin: Option<Origin<S>>,
}

impl<S, B, R> Future for ResponseFuture<S, B>
where
    S: Service<Request<B>, Response = Response<R>, Error = Error, Future: Send> + Send + 'static,
    B: Default + Send + 'static,
    R: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response<DownloadBody<R>>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.first.poll(cx))?;
        let resumable =
            this.origin.take().and_then(|origin| Some((origin, Object::of(&response)?)));
        Poll::Ready(Ok(response.map(|body| match resumable {
            Some((origin, object)) => {
                DownloadBody::resuming(object.length, Transfer::new(origin, object, body).frames())
            }
            None => DownloadBody::plain(body),
        })))
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
