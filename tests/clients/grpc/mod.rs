//! tonic's client against tonic's server.

mod deadlines;
mod grpcio;
mod hops;
mod retries;
mod server;
mod statuses;
mod streams;

use futures_util::{Stream, StreamExt};
use http::uri::PathAndQuery;
use seawall::grpc::{GrpcLayer, GrpcService};
use seawall::{Policy, Report, SeawallLayer};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{IntoRequest, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::Layer;

use crate::hurried;

const UPSTREAM: &str = "echo-backend";

/// What a generated client would be for a service `test.Echo` whose messages are strings.
#[derive(Clone)]
pub(crate) struct Client(Grpc<GrpcService<Channel>>);

pub(crate) fn endpoint(url: &str) -> Endpoint {
    Endpoint::from_shared(url.to_owned()).unwrap()
}

impl Client {
    pub(crate) fn over(layer: &GrpcLayer, channel: Channel) -> Self {
        Self(Grpc::new(layer.layer(channel)))
    }

    fn new(layer: &SeawallLayer, url: &str) -> Self {
        Self::over(&layer.grpc(UPSTREAM), endpoint(url).connect_lazy())
    }

    async fn ready(&self) -> Grpc<GrpcService<Channel>> {
        let mut grpc = self.0.clone();
        grpc.ready().await.unwrap();
        grpc
    }

    pub(crate) async fn unary(&self, message: &str) -> Result<String, Status> {
        self.send(message.to_owned()).await
    }

    pub(crate) async fn send(&self, request: impl IntoRequest<String>) -> Result<String, Status> {
        let (path, codec) = (PathAndQuery::from_static("/test.Echo/Unary"), ProstCodec::default());
        Ok(self.ready().await.unary(request.into_request(), path, codec).await?.into_inner())
    }

    async fn server_stream(
        &self,
        request: impl IntoRequest<String>,
    ) -> Result<Streaming<String>, Status> {
        let (path, codec) = (PathAndQuery::from_static("/test.Echo/Down"), ProstCodec::default());
        let response =
            self.ready().await.server_streaming(request.into_request(), path, codec).await;
        Ok(response?.into_inner())
    }

    async fn client_stream(&self, messages: impl Messages) -> Result<String, Status> {
        let (path, codec) = (PathAndQuery::from_static("/test.Echo/Up"), ProstCodec::default());
        let request = tonic::Request::new(messages);
        Ok(self.ready().await.client_streaming(request, path, codec).await?.into_inner())
    }

    async fn two_way(&self, messages: impl Messages) -> Result<Streaming<String>, Status> {
        let (path, codec) = (PathAndQuery::from_static("/test.Echo/Chat"), ProstCodec::default());
        let request = tonic::Request::new(messages);
        Ok(self.ready().await.streaming(request, path, codec).await?.into_inner())
    }
}

trait Messages: Stream<Item = String> + Send + 'static {}
impl<S: Stream<Item = String> + Send + 'static> Messages for S {}

/// One at a time, so that each is a chunk of its own.
fn messages(texts: &[&str]) -> impl Messages + use<> {
    let texts: Vec<_> = texts.iter().map(ToString::to_string).collect();
    futures_util::stream::iter(texts).then(async |text| {
        tokio::task::yield_now().await;
        text
    })
}

/// A client's stream that has nothing to say until it is given something.
fn conversation() -> (tokio::sync::mpsc::UnboundedSender<String>, impl Messages) {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    (sender, futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)))
}

/// All messages, and the status if it is a failure.
async fn drain(mut stream: Streaming<String>) -> (Vec<String>, Option<Status>) {
    let mut all = Vec::new();
    while let Some(next) = stream.next().await {
        match next {
            Ok(message) => all.push(message),
            Err(status) => return (all, Some(status)),
        }
    }
    (all, None)
}

fn within(time: std::time::Duration, message: &str) -> tonic::Request<String> {
    let mut request = tonic::Request::new(message.to_owned());
    request.set_timeout(time);
    request
}

fn repeatable() -> Policy {
    hurried().idempotent_rpc("test.Echo")
}

#[track_caller]
fn report(status: &Status) -> Report {
    Report::of_status(status).expect("every status has a report")
}
