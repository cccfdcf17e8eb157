//! The head of a failed gRPC call. Its pushback is an exact wait or else a stop, as gRFC A6 has it,
//! and by default no reason to repeat a call that may have been processed.

#![no_main]

use std::cell::RefCell;
use std::convert::Infallible;

use http::{HeaderMap, HeaderValue, Request, Response};
use seawall::{Policy, Repeat, SeawallLayer};
use seawall_fuzz::{headers, run};
use tokio::time::Instant;
use tonic::body::Body;
use tower::{Layer, ServiceExt, service_fn};

const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// Calls an upstream that always answers `UNAVAILABLE` with these fields. Returns the milliseconds
/// until the retry, if there is one.
async fn wait(repeat: Repeat, fields: &HeaderMap) -> Option<u128> {
    let (start, arrivals) = (Instant::now(), RefCell::new(Vec::new()));
    let upstream = service_fn(|_: Request<Body>| {
        arrivals.borrow_mut().push(start.elapsed().as_millis());
        let mut response = Response::new(Body::empty());
        *response.headers_mut() = fields.clone();
        response.headers_mut().insert("grpc-status", HeaderValue::from_static("14"));
        async { Ok::<_, Infallible>(response) }
    });
    let layer = SeawallLayer::new(Policy::new().repeat(repeat).max_attempts(2).seed(1)).unwrap();
    let request = Request::post("/shop.Catalog/List").body(Body::empty()).unwrap();
    layer.grpc("shop").layer(upstream).oneshot(request).await.unwrap_err();
    arrivals.into_inner().get(1).copied()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The other two are read when the failure is handed back.
    let fields = headers(&[PUSHBACK, "grpc-message", "grpc-status-details-bin"], input);
    let [default, on_busy, always] = [Repeat::IfIdempotent, Repeat::OnBusy, Repeat::Always]
        .map(|repeat| run(wait(repeat, &fields)));
    assert_eq!(default, None);
    match Vec::from_iter(fields.get_all(PUSHBACK))[..] {
        [] => assert!(on_busy.is_none() && (50..=100).contains(&always.unwrap())),
        [value] => {
            let asked = value.to_str().ok().and_then(|text| text.parse().ok());
            // Up to `max_hint`.
            assert_eq!([on_busy, always], [asked.filter(|millis| *millis <= 30_000); 2]);
        }
        _ => assert_eq!([on_busy, always], [None; 2]),
    }
});
