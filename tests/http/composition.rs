//! Foreign layers above, between and below.

use std::time::Duration;

use axum::body::Body;
use futures_util::future::join_all;
use http::{Request, StatusCode};
use seawall::{ErrorKind, Policy, Report, Stop, upstream::State};
use tower::buffer::BufferLayer;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::{TimeoutLayer, error::Elapsed};
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::trace::TraceLayer;

use crate::support::{PATIENCE, Reply, Server, WIRES, Wire, get, post, put, soon, until};
use crate::{hurried, layer};

type Client = BoxCloneService<Request<Body>, (StatusCode, Option<Report>), BoxError>;

/// Clients with `$foreign` above the three layers, after the first, after the second, and below.
macro_rules! in_each_place {
    ($wire:expr, $policy:expr, $foreign:expr) => {
        [
            in_each_place!(@ $wire, $policy, |r, b, c| $foreign, r, b, c),
            in_each_place!(@ $wire, $policy, |r, b, c| r, $foreign, b, c),
            in_each_place!(@ $wire, $policy, |r, b, c| r, b, $foreign, c),
            in_each_place!(@ $wire, $policy, |r, b, c| r, b, c, $foreign),
        ]
    };
    (@ $wire:expr, $policy:expr, |$r:ident, $b:ident, $c:ident| $($layer:expr),*) => {{
        let ($r, $b, $c) = layer($policy).into_layers();
        let client = ServiceBuilder::new()$(.layer($layer))*.service($wire.client());
        let client = ServiceExt::<Request<Body>>::map_response(client, |response: http::Response<_>| {
            (response.status(), response.extensions().get().copied())
        });
        Client::new(ServiceExt::<Request<Body>>::map_err(client, Into::into))
    }};
}

fn all_clients(wire: Wire, policy: &Policy) -> impl Iterator<Item = Client> + use<> {
    [
        in_each_place!(wire, policy.clone(), TraceLayer::new_for_http()),
        in_each_place!(wire, policy.clone(), TimeoutLayer::new(PATIENCE)),
        in_each_place!(wire, policy.clone(), ConcurrencyLimitLayer::new(1)),
        in_each_place!(wire, policy.clone(), BufferLayer::new(1)),
    ]
    .into_iter()
    .flatten()
}

#[tokio::test]
async fn concurrent_calls_are_retried_wherever_a_foreign_layer_stands() {
    for wire in WIRES {
        for client in all_clients(wire, &hurried()) {
            let server =
                Server::replying([Reply::status(503), Reply::status(503), Reply::status(200)]);
            let calls = (0..4).map(|_| client.clone().oneshot(put(server.url("/"), "all of it")));
            for outcome in soon(join_all(calls)).await {
                assert_eq!(outcome.unwrap().0, 200);
            }
            assert_eq!((server.count(), server.bytes()), (6, 6 * "all of it".len()));
        }
    }
}

#[tokio::test]
async fn an_error_is_ours_once_and_keeps_its_proof_wherever_a_foreign_layer_stands() {
    let closed = Server::closed();
    for wire in WIRES {
        for client in all_clients(wire, &hurried()) {
            let error = soon(client.oneshot(post(closed.url("/"), "charge"))).await.unwrap_err();
            let error = error.downcast::<seawall::Error>().unwrap();
            assert_eq!(error.report().unwrap().stop, Stop::AttemptsExhausted);
            assert!(error.verdict().is_unsent());
            assert!(error.downcast::<hyper_util::client::legacy::Error>().is_ok());
        }
    }
}

#[tokio::test]
async fn posts_ride_through_an_open_breaker_wherever_a_foreign_layer_stands() {
    let policy = hurried().breaker_consecutive_failures(1).ride_through(PATIENCE).max_attempts(100);
    join_all(WIRES.iter().flat_map(|wire| all_clients(*wire, &policy)).map(async |client| {
        let server = Server::closed();
        let calls = (0..4).map(|_| client.clone().oneshot(post(server.url("/"), "charge")));
        let (outcomes, ()) = tokio::join!(soon(join_all(calls)), async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            server.open();
        });
        assert!(outcomes.into_iter().all(|outcome| outcome.unwrap().0 == 200));
        assert_eq!((server.count(), server.bytes()), (4, 4 * "charge".len()));
    }))
    .await;
}

#[tokio::test]
async fn a_call_that_waits_holds_no_slot_below_the_retry_layer() {
    let [_, clients @ ..] = in_each_place!(Wire::Http1, hurried(), ConcurrencyLimitLayer::new(1));
    for client in clients {
        let server =
            Server::replying([Reply::status(503).header("retry-after", "30"), Reply::status(200)]);
        let waiting = tokio::spawn(client.clone().oneshot(get(server.url("/waits"))));
        until(|| server.count() == 1).await;
        assert_eq!(soon(client.oneshot(get(server.url("/passes")))).await.unwrap().0, 200);
        assert_eq!((server.count(), waiting.is_finished()), (2, false));
    }
}

#[tokio::test]
async fn a_foreign_timeout_below_the_retry_layer_is_transient_and_proves_nothing() {
    let limit = TimeoutLayer::new(Duration::from_millis(50));
    for wire in WIRES {
        let [_, clients @ ..] = in_each_place!(wire, hurried().max_attempts(2), limit.clone());
        for client in clients {
            let server = Server::replying([Reply::status(200).after(PATIENCE)]);
            for (request, stop) in [
                (get(server.url("/")), Stop::AttemptsExhausted),
                (post(server.url("/"), "charge"), Stop::NotRepeatable),
            ] {
                let error = client.clone().oneshot(request).await.unwrap_err();
                let error = error.downcast::<seawall::Error>().unwrap();
                assert_eq!(error.report().unwrap().stop, stop);
                assert!(error.find::<Elapsed>().is_some());
            }
        }
    }
}

#[tokio::test]
async fn the_attempt_timeout_opens_the_breaker_on_a_server_that_hangs() {
    for wire in WIRES {
        let server = Server::replying([Reply::status(200).after(PATIENCE)]);
        let policy = hurried().attempt_timeout(Duration::from_millis(50)).max_attempts(2);
        let layer = layer(policy.breaker_consecutive_failures(2));
        let error = wire.under(&layer).oneshot(get(server.url("/"))).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.report().unwrap().attempts),
            (ErrorKind::AttemptTimeout, 2)
        );
        assert_eq!(layer.upstreams().list()[0].state, State::Open);
    }
}
