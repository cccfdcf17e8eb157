//! What is sent again, and what never is.

use std::collections::HashSet;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Method, Request};
use seawall::{Policy, Repeat, Route, SeawallLayer, Stop};
use tower::ServiceExt;

use crate::support::{Reply, Server, Upload, WIRES, get, post, report, text};

fn keyed(mut request: Request<Body>, key: &'static str) -> Request<Body> {
    request.headers_mut().insert("idempotency-key", HeaderValue::from_static(key));
    request
}

#[tokio::test]
async fn a_post_is_sent_once_when_the_server_takes_it_and_hangs_up() {
    for wire in WIRES {
        for body in ["", "charge"] {
            for is_reused in [false, true] {
                let server = Server::scripted(|_, head| match head.method {
                    Method::POST => Reply::hang_up(),
                    _ => Reply::status(200),
                });
                let client = wire.stack();
                if is_reused {
                    client.clone().oneshot(get(server.url("/"))).await.unwrap();
                }
                let error = client.oneshot(post(server.url("/"), body)).await.unwrap_err();
                assert_eq!(error.report().unwrap().stop, Stop::NotRepeatable, "{wire:?} {error:?}");
                assert!(!error.verdict().is_unsent());
                assert_eq!(server.count(), 1 + usize::from(is_reused));
            }
        }
    }
}

#[tokio::test]
async fn a_get_is_sent_again_when_the_server_hangs_up() {
    for wire in WIRES {
        let server = Server::replying([Reply::hang_up(), Reply::status(200).body("ok")]);
        let response = wire.stack().oneshot(get(server.url("/"))).await.unwrap();
        assert_eq!(report(&response).attempts, 2);
        assert_eq!(text(response).await, "ok");
    }
}

#[tokio::test]
async fn no_status_or_header_gets_a_post_sent_again() {
    for wire in WIRES {
        for status in [408, 429, 500, 502, 503, 504] {
            let reply = Reply::status(status).header("retry-after", "1").body("sorry");
            let server = Server::replying([reply.header("x-should-retry", "true")]);
            let response = wire.stack().oneshot(post(server.url("/"), "charge")).await.unwrap();
            assert_eq!(response.status(), status);
            assert_eq!(report(&response).stop, Stop::NotRepeatable);
            assert_eq!((text(response).await.as_str(), server.count()), ("sorry", 1));
        }
    }
}

#[tokio::test]
async fn only_idempotent_methods_are_sent_again() {
    let idempotent = ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"].map(|name| (name, 2));
    let others = ["POST", "PATCH", "LOCK", "get"].map(|name| (name, 1));
    for (method, sent) in idempotent.into_iter().chain(others) {
        let server = Server::replying([503, 200]);
        let request = Request::builder().method(method).uri(server.url("/")).body(Body::empty());
        WIRES[0].stack().oneshot(request.unwrap()).await.unwrap();
        assert_eq!(server.count(), sent, "{method}");
    }
}

#[tokio::test]
async fn only_transient_statuses_are_retried() {
    let transient = [408, 429, 500, 502, 503, 504].map(|status| (status, 2));
    let others = [204, 304, 400, 401, 404, 409, 501, 505, 599].map(|status| (status, 1));
    for (status, sent) in transient.into_iter().chain(others) {
        let server = Server::replying([status, 200]);
        WIRES[0].stack().oneshot(get(server.url("/"))).await.unwrap();
        assert_eq!(server.count(), sent, "{status}");
    }
}

#[tokio::test]
async fn a_post_to_a_closed_port_arrives_once_when_it_opens() {
    for wire in WIRES {
        for body in ["", "charge"] {
            let server = Server::closed();
            let (response, ()) =
                tokio::join!(wire.stack().oneshot(post(server.url("/"), body)), async {
                    tokio::time::sleep(Duration::from_millis(150)).await;
                    server.open();
                });
            assert!(report(&response.unwrap()).attempts > 1);
            let [seen] = &server.seen().await[..] else { panic!("not sent once") };
            assert_eq!((&*seen.body, seen.upload), (body.as_bytes(), Upload::Whole));
        }
    }
}

#[tokio::test]
async fn a_post_with_a_key_is_sent_again_unchanged() {
    for wire in WIRES {
        let server = Server::replying([503, 503, 201]);
        let mut request = keyed(post(server.url("/charges?dry=no"), "charge"), "k-1");
        request.headers_mut().append("x-list", HeaderValue::from_static("1"));
        request.headers_mut().append("x-list", HeaderValue::from_static("2"));
        assert_eq!(wire.stack().oneshot(request).await.unwrap().status(), 201);
        let seen = server.seen().await;
        assert_eq!(
            (seen.len(), &seen[0].head.headers["idempotency-key"]),
            (3, &"k-1".parse().unwrap())
        );
        for again in &seen {
            assert_eq!((&again.head.method, &again.head.uri), (&Method::POST, &seen[0].head.uri));
            assert_eq!(
                (&again.head.headers, &*again.body),
                (&seen[0].head.headers, &b"charge"[..])
            );
        }
    }
}

#[tokio::test]
async fn a_blank_key_is_no_key() {
    let server = Server::replying([503, 200]);
    WIRES[0].stack().oneshot(keyed(post(server.url("/"), "charge"), " ")).await.unwrap();
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn a_generated_key_is_one_for_each_call_and_never_replaces_the_callers() {
    let server = Server::scripted(|index, _| Reply::status([503, 200][index % 2]));
    for wire in WIRES {
        // Two processes with one seed must not share their keys.
        let layer = SeawallLayer::new(Policy::new().idempotency_key(true).seed(1)).unwrap();
        let charge = || post(server.url("/"), "charge");
        for request in [charge(), charge(), keyed(charge(), "mine"), get(server.url("/"))] {
            assert_eq!(wire.under(&layer).oneshot(request).await.unwrap().status(), 200);
        }
    }
    let seen = server.seen().await;
    let keys: Vec<_> = seen.iter().map(|seen| seen.head.headers.get("idempotency-key")).collect();
    assert!(keys.chunks(2).all(|call| call[0] == call[1]));
    assert_eq!((keys[4].unwrap().as_bytes(), keys[6]), (&b"mine"[..], None));
    let generated = [0, 2, 8, 10].map(|index| keys[index].unwrap());
    assert_eq!(HashSet::from(generated).len(), 4);
}

#[tokio::test]
async fn a_route_can_allow_more() {
    let route =
        |name, repeat| Route::new(format!("/{name}"), Policy::new().repeat(repeat)).name(name);
    let policy = Policy::new().route(route("busy", Repeat::OnBusy));
    let layer = SeawallLayer::new(policy.route(route("always", Repeat::Always))).unwrap();
    for (path, first, sent) in [
        ("/busy", Reply::status(429), 2),
        ("/busy", Reply::status(503), 2),
        ("/busy", Reply::status(500), 1),
        ("/busy", Reply::hang_up(), 1),
        ("/always", Reply::status(500), 2),
        ("/always", Reply::hang_up(), 2),
        ("/other", Reply::status(503), 1),
    ] {
        let server = Server::replying([first.clone(), Reply::status(200)]);
        let _ = WIRES[0].under(&layer).oneshot(post(server.url(path), "charge")).await;
        assert_eq!(server.count(), sent, "{path} {first:?}");
    }
}

#[tokio::test]
async fn the_caller_gets_the_last_failure_intact() {
    let calls = WIRES.map(async |wire| {
        let server = Server::scripted(|index, _| {
            let reply = Reply::status(503).header("content-type", "application/json");
            reply.header("x-attempt", index.to_string()).body(format!(r#"{{"busy":{index}}}"#))
        });
        let response = wire.stack().oneshot(get(server.url("/"))).await.unwrap();
        assert_eq!((response.status().as_u16(), server.count()), (503, 4));
        assert_eq!(response.headers()["content-type"], "application/json");
        assert_eq!(response.headers()["x-attempt"], "3");
        let report = report(&response);
        assert_eq!((report.attempts, report.stop), (4, Stop::AttemptsExhausted));
        assert!(report.waited >= Duration::from_millis(50 + 200 + 800));
        assert_eq!(text(response).await, r#"{"busy":3}"#);
    });
    futures_util::future::join_all(calls).await;
}
