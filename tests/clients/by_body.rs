//! A classifier that reads the start of an error response.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Response};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use seawall::peek::{ClassifyBodyLayer, PeekedBody};
use seawall::{Report, Stop, Verdict, upstream::State};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{Reply, Server, WIRES, Wire, get, post, report, soon};
use crate::{hurried, layer};

type Prefixes = Arc<Mutex<Vec<Vec<u8>>>>;

/// A layer that knows two words, and what its classifier has seen.
fn reading() -> (ClassifyBodyLayer, Prefixes) {
    let prefixes = Prefixes::default();
    let seen = prefixes.clone();
    let policy = hurried().breaker_consecutive_failures(2);
    let layer = layer(policy).classify_body(move |_, body, verdict| {
        seen.lock().unwrap().push(body.to_vec());
        match String::from_utf8_lossy(body) {
            text if text.contains("InvalidCursor") => Verdict::PERMANENT,
            text if text.contains("throttled") => Verdict::THROTTLED,
            _ => verdict,
        }
    });
    (layer, prefixes)
}

/// For real sockets, where a busy machine may take its time.
fn reading_patiently() -> (ClassifyBodyLayer, Prefixes) {
    let (layer, prefixes) = reading();
    (layer.max_wait(crate::support::PATIENCE), prefixes)
}

/// A 400 whose body has each of these frames after its delay in milliseconds.
async fn answered_with(
    layer: &ClassifyBodyLayer,
    frames: Vec<(u64, io::Result<Frame<Bytes>>)>,
) -> Response<PeekedBody<Body>> {
    let frames = stream::iter(frames).then(async |(delay, frame)| {
        sleep(Duration::from_millis(delay)).await;
        frame
    });
    let body = Arc::new(Mutex::new(Some(Body::new(StreamBody::new(frames)))));
    let client = service_fn(move |_| {
        let response = Response::builder().status(400).body(body.lock().unwrap().take().unwrap());
        async { response }
    });
    layer.layer(client).oneshot(get("http://api/")).await.unwrap()
}

fn data(text: &'static str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(text.into()))
}

#[tokio::test]
async fn a_400_that_says_throttled_is_retried_and_a_success_is_not_read() {
    for wire in WIRES {
        let server =
            Server::replying([Reply::status(400).body("throttled"), Reply::status(200).body("ok")]);
        let (layer, prefixes) = reading_patiently();
        let response = layer.layer(wire.client()).oneshot(get(server.url("/"))).await.unwrap();
        assert_eq!(report(&response).attempts, 2);
        assert_eq!(response.collect().await.unwrap().to_bytes(), "ok");
        assert_eq!(*prefixes.lock().unwrap(), [b"throttled"]);
    }
}

#[tokio::test]
async fn a_body_never_lets_a_post_go_twice() {
    let server = Server::replying([Reply::status(400).body("throttled")]);
    let client = reading_patiently().0.layer(Wire::Http1.client());
    let response = client.oneshot(post(server.url("/"), "charge")).await.unwrap();
    assert_eq!((report(&response).stop, server.count()), (Stop::NotRepeatable, 1));
}

#[tokio::test]
async fn an_expired_cursor_is_final_and_counts_against_the_upstream() {
    let server = Server::replying([Reply::status(400).body(r#"{"error":"InvalidCursor"}"#)]);
    let (layer, _) = reading_patiently();
    for _ in 0..2 {
        let call = layer.layer(Wire::Http1.client()).oneshot(get(server.url("/")));
        assert_eq!(report(&call.await.unwrap()).stop, Stop::NotRetryable);
    }
    assert_eq!((layer.upstreams().list()[0].state, server.count()), (State::Open, 2));
}

#[tokio::test]
async fn the_classifier_gets_the_start_and_the_caller_gets_all() {
    let page: Bytes = (0..300_000_u32).map(|index| (index % 251) as u8).collect();
    let server = Server::replying([Reply::status(400).body(page.clone())]);
    for wire in WIRES {
        let (layer, prefixes) = reading_patiently();
        let response = layer.layer(wire.client()).oneshot(get(server.url("/"))).await.unwrap();
        assert_eq!(*prefixes.lock().unwrap(), [&page[..8192]]);
        assert_eq!(response.body().size_hint().exact(), Some(300_000));
        assert!(response.collect().await.unwrap().to_bytes() == page);
    }
}

#[tokio::test]
async fn an_endless_body_is_read_only_to_the_limit() {
    let server = Server::replying([Reply::status(400).endless()]);
    let (layer, prefixes) = reading_patiently();
    let call = layer.max_bytes(5).layer(Wire::Http1.client()).oneshot(get(server.url("/")));
    assert_eq!(soon(call).await.unwrap().status(), 400);
    assert_eq!(*prefixes.lock().unwrap(), [b"....."]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_body_is_judged_by_what_came_in_time() {
    let ((layer, prefixes), start) = (reading(), Instant::now());
    let frames = vec![(300, data("one ")), (300, data("two ")), (9000, data("three"))];
    let response = answered_with(&layer, frames).await;
    assert_eq!(start.elapsed(), Duration::from_millis(500));
    assert_eq!(*prefixes.lock().unwrap(), [b"one "]);
    assert_eq!(response.collect().await.unwrap().to_bytes(), "one two three");
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_the_trailers() {
    let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
    let frames = vec![(0, data("a")), (0, data("")), (0, Ok(Frame::trailers(trailers.clone())))];
    let whole = answered_with(&reading().0, frames).await.collect().await.unwrap();
    assert_eq!(whole.trailers(), Some(&trailers));
    assert_eq!(whole.to_bytes(), "a");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_breaks_while_it_is_read_breaks_for_the_caller() {
    let frames = vec![(0, data("half")), (0, Err(io::Error::other("cut")))];
    let mut body = answered_with(&reading().0, frames).await.into_body();
    assert_eq!(body.size_hint().exact(), None);
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "half");
    assert!(!body.is_end_stream());
    assert_eq!(body.frame().await.unwrap().unwrap_err().to_string(), "cut");
}

#[tokio::test]
async fn through_reqwest_a_response_keeps_its_url_length_and_body() {
    let page = "x".repeat(20_000);
    let server = Server::replying([
        Reply::status(400).body("throttled"),
        Reply::status(302).header("location", "/moved?page=2"),
        Reply::status(404).header("x-id", "7").body(page.clone()),
    ]);
    let (layer, prefixes) = reading_patiently();
    let client = crate::middleware::with(layer.reqwest(), reqwest::Client::builder());
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.url().as_str(), server.url("/moved?page=2"));
    assert_eq!(response.extensions().get::<Report>().unwrap().attempts, 2);
    assert_eq!(response.headers()["x-id"], "7");
    assert_eq!(response.content_length(), Some(20_000));
    assert_eq!(response.remote_addr(), Some(server.address()));
    assert!(response.text().await.unwrap() == page);
    assert_eq!(*prefixes.lock().unwrap(), [b"throttled", &page.as_bytes()[..8192]]);
}
