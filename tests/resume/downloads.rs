//! Resumed downloads, from a server that can get anything wrong.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, Request, Response, StatusCode};
use http_body_util::BodyExt;
use rand::{Rng, SeedableRng, rngs::StdRng};
use seawall::{JitterBackoff, Policy, SeawallLayer};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

use crate::support::{WIRES, Wire, get, post, soon};
use crate::{chain, layer, reset};

const LENGTH: usize = 100_000;

pub(crate) fn version(seed: u64, length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes.into()
}

type Spoiler = fn(Answer) -> Answer;

/// The right answer to a request, for a test to spoil.
pub(crate) struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Bytes,
    cut: Option<usize>,
}

impl Answer {
    fn of(object: &Bytes, from: Option<usize>) -> Self {
        let body = object.slice(from.unwrap_or(0)..);
        let answer = Self { status: 200, headers: HeaderMap::new(), body, cut: None };
        let length = answer.body.len();
        let answer = answer.header("etag", "\"v1\"").header("content-length", &length.to_string());
        let Some(from) = from else { return answer };
        let range = format!("bytes {from}-{}/{}", object.len() - 1, object.len());
        Self { status: 206, ..answer.header("content-range", &range) }
    }

    /// Breaks off after this many bytes.
    pub(crate) fn cut(self, cut: Option<usize>) -> Self {
        Self { cut, ..self }
    }

    /// An empty value removes the header.
    fn header(mut self, name: &'static str, value: &str) -> Self {
        match value {
            "" => self.headers.remove(name),
            value => self.headers.insert(HeaderName::from_static(name), value.parse().unwrap()),
        };
        self
    }

    fn into_response(self) -> Response<Body> {
        let length = self.cut.unwrap_or(usize::MAX).min(self.body.len());
        // hyper drops what it has not written when a body fails.
        let failure = stream::iter(self.cut).then(async |_| {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Err(reset())
        });
        let frames = stream::iter([Ok(self.body.slice(..length))]).chain(failure);
        let mut response = Response::new(Body::from_stream(frames));
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap();
        *response.headers_mut() = self.headers;
        response
    }
}

pub(crate) struct Files {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<HeaderMap>>>,
}

impl Files {
    /// `spoil` gets the number of the request, from 0.
    pub(crate) async fn serve(
        spoil: impl Fn(usize, Answer) -> Answer + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/file", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let (seen, object) = (requests.clone(), version(1, LENGTH));
        let answer = move |headers: HeaderMap| {
            let range = headers.get("range").map(|range| range.to_str().unwrap());
            let from = range.map(|range| range["bytes=".len()..range.len() - 1].parse().unwrap());
            let mut seen = seen.lock().unwrap();
            seen.push(headers);
            std::future::ready(spoil(seen.len() - 1, Answer::of(&object, from)).into_response())
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, requests }
    }

    /// The first answer breaks off, and `spoil` gets the others.
    async fn breaking_once(
        spoil: impl Fn(Answer) -> Answer + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::serve(
            move |request, answer| {
                if request == 0 { answer.cut(Some(30_000)) } else { spoil(answer) }
            },
        )
        .await
    }

    pub(crate) fn requests(&self) -> Vec<HeaderMap> {
        self.requests.lock().unwrap().clone()
    }
}

pub(crate) fn quick(policy: Policy) -> SeawallLayer {
    layer(policy.backoff(JitterBackoff::fixed(Duration::from_millis(1))))
}

/// All that the reader gets, and the error if there is one.
pub(crate) async fn download(
    wire: Wire,
    layer: &SeawallLayer,
    request: Request<Body>,
) -> (Bytes, Option<String>) {
    let client = layer.clone().resume_downloads().layer(wire.client());
    let mut body = std::pin::pin!(client.oneshot(request).await.unwrap().into_body());
    let mut bytes = Vec::new();
    loop {
        match soon(body.frame()).await {
            Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap()),
            end => return (bytes.into(), end.and_then(Result::err).map(chain)),
        }
    }
}

async fn fetch(files: &Files) -> (Bytes, Option<String>) {
    download(Wire::Http1, &quick(Policy::new()), get(&files.url)).await
}

#[tokio::test]
async fn progress_renews_the_attempts_and_the_head_is_repeated() {
    for wire in WIRES {
        let files = Files::serve(|_, answer| {
            let cut = (answer.body.len() > 12_000).then_some(12_000);
            answer.cut(cut)
        })
        .await;
        let request = Request::get(&files.url).header("authorization", "me").body(Body::empty());
        assert!(
            download(wire, &quick(Policy::new()), request.unwrap()).await
                == (version(1, LENGTH), None)
        );
        let requests = files.requests();
        assert!(requests.len() >= 9);
        assert!(
            requests[1..]
                .iter()
                .all(|again| again["if-range"] == "\"v1\"" && again["authorization"] == "me")
        );
    }
}

#[tokio::test]
async fn a_server_that_ignores_ranges_or_sends_them_in_parts_still_gives_the_object() {
    let spoilers: [Spoiler; 3] = [
        |_| Answer::of(&version(1, LENGTH), None),
        |_| Answer::of(&version(1, LENGTH), Some(100)),
        |mut answer| {
            let from = LENGTH - answer.body.len();
            answer.body.truncate(20_000);
            let range = format!("bytes {from}-{}/{LENGTH}", from + answer.body.len() - 1);
            answer.header("content-range", &range).header("content-length", "")
        },
    ];
    for spoil in spoilers {
        assert!(fetch(&Files::breaking_once(spoil).await).await == (version(1, LENGTH), None));
    }
}

#[tokio::test]
async fn a_body_of_unknown_length_is_resumed_even_after_its_last_byte() {
    for cut in [30_000, LENGTH] {
        let files = Files::serve(move |request, answer| {
            answer.header("content-length", "").cut((request == 0).then_some(cut))
        });
        assert!(fetch(&files.await).await == (version(1, LENGTH), None));
    }
}

#[tokio::test]
async fn nothing_of_another_version_or_place_is_passed_on() {
    let spoilers: [(Spoiler, _); 9] = [
        (|_| Answer::of(&version(2, LENGTH), None).header("etag", "\"v2\""), "changed"),
        (|answer| answer.header("etag", "\"v2\""), "changed"),
        (|answer| answer.header("etag", ""), "changed"),
        (|answer| answer.header("content-encoding", "gzip"), "changed"),
        (|answer| Answer::of(&version(2, LENGTH), Some(LENGTH - answer.body.len())), "changed"),
        (|answer| Answer::of(&version(1, LENGTH + 8), Some(LENGTH - answer.body.len())), "changed"),
        (|_| Answer::of(&version(1, LENGTH), Some(50_000)), "the rest of the object"),
        (|answer| answer.header("content-range", "bytes x-y/z"), "the rest of the object"),
        (|answer| Answer { status: 404, ..answer }, "status 404"),
    ];
    for (spoil, cause) in spoilers {
        let (bytes, error) = fetch(&Files::breaking_once(spoil).await).await;
        assert!(bytes.len() <= 30_000 && version(1, LENGTH).starts_with(&bytes));
        assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{error:?}");
    }
}

#[tokio::test]
async fn without_a_tag_to_trust_a_break_is_an_error() {
    const NOW: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
    let spoilers: [Spoiler; 3] = [
        |answer| answer.header("etag", ""),
        |answer| answer.header("etag", "W/\"v1\""),
        |answer| answer.header("date", NOW).header("last-modified", NOW),
    ];
    for spoil in spoilers {
        let files = Files::serve(move |_, answer| spoil(answer).cut(Some(30_000))).await;
        assert!(fetch(&files).await.1.is_some());
        assert_eq!(files.requests().len(), 1);
    }
}

#[tokio::test]
async fn only_a_plain_get_is_resumed() {
    let files = Files::serve(|_, answer| answer.cut(Some(30_000))).await;
    let ranged = Request::get(&files.url).header("range", "bytes=5-").body(Body::empty()).unwrap();
    for request in [post(&files.url, ""), ranged] {
        assert!(download(Wire::Http1, &quick(Policy::new()), request).await.1.is_some());
    }
    assert_eq!(files.requests().len(), 2);
}

#[tokio::test]
async fn resuming_without_progress_uses_up_the_attempts() {
    let files = Files::breaking_once(|answer| answer.cut(Some(10))).await;
    assert!(fetch(&files).await.1.unwrap().contains("attempts exhausted"));
    assert_eq!(files.requests().len(), 4);
}

#[tokio::test]
async fn a_trickle_uses_up_the_budget_and_a_success_is_paid_back() {
    let layer = quick(Policy::new().budget_reserve(5).budget_per_second(0.0).budget_ratio(0.0));
    let files = Files::breaking_once(|answer| answer).await;
    assert_eq!(download(Wire::Http1, &layer, get(&files.url)).await.1, None);
    assert_eq!(layer.budget().of(&files.url).balance(), 5.0);

    let files = Files::breaking_once(|answer| answer.cut(Some(2000))).await;
    assert!(
        download(Wire::Http1, &layer, get(&files.url))
            .await
            .1
            .unwrap()
            .contains("budget exhausted")
    );
    assert_eq!(files.requests().len(), 6);
}
