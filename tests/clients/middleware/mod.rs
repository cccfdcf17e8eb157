//! reqwest, through reqwest-middleware.

mod bodies;
mod calls;
mod duplicates;

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use seawall::{Error, Report, SeawallLayer};
use seawall::{ReqwestMiddleware, hand_over};

pub(crate) fn with(
    middleware: ReqwestMiddleware,
    client: reqwest::ClientBuilder,
) -> ClientWithMiddleware {
    ClientBuilder::new(client.no_proxy().build().unwrap()).with(middleware).build()
}

/// A client with reqwest's own defaults.
pub(crate) fn plain(layer: &SeawallLayer) -> ClientWithMiddleware {
    with(layer.reqwest(), reqwest::Client::builder())
}

/// A client with reqwest's own retries, and one that has handed them over.
fn builders() -> [reqwest::ClientBuilder; 2] {
    [reqwest::Client::builder(), reqwest::Client::builder().retry(hand_over())]
}

fn streamed(chunks: impl IntoIterator<Item: Into<bytes::Bytes>>) -> reqwest::Body {
    let chunks: Vec<std::io::Result<_>> =
        chunks.into_iter().map(|chunk| Ok(chunk.into())).collect();
    reqwest::Body::wrap_stream(futures_util::stream::iter(chunks))
}

/// An empty body, one in memory and a streamed one, each with its text.
pub(crate) fn bodies() -> [(reqwest::Body, &'static str); 3] {
    [("".into(), ""), ("charge".into(), "charge"), (streamed(["char", "ge"]), "charge")]
}

#[track_caller]
fn report(response: &reqwest::Response) -> Report {
    *response.extensions().get().expect("the first attempt succeeded")
}

#[track_caller]
fn ours(error: &reqwest_middleware::Error) -> &Error {
    Error::of_reqwest(error).expect("it is seawall's")
}
