//! Which calls are sent again (gRFC A6).

use std::time::Duration;

use seawall::{Policy, Repeat, Stop, Verdict};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::Layer;

use super::server::{EchoServer, Step};
use super::{Client, UPSTREAM, endpoint, repeatable, report};
use crate::frames::FrameServer;
use crate::support::{Reply, Server, until};
use crate::{BREAKS, REFUSALS, hurried, layer};

/// The calls that a server sees for one unary call, which it always fails.
async fn attempts(policy: Policy, step: Step) -> (usize, Stop) {
    let server = EchoServer::start([step]);
    let status = server.client(&layer(policy)).unary("hello").await.unwrap_err();
    assert_eq!(report(&status).attempts as usize, server.count());
    (server.count(), report(&status).stop)
}

#[tokio::test]
async fn unavailable_in_place_of_headers_is_retried_and_each_retry_is_numbered() {
    let down = Step::fail(Code::Unavailable);
    let server = EchoServer::start([down.clone(), down, Step::Join]);
    assert_eq!(server.client(&layer(repeatable())).unary("hello").await.unwrap(), "hello");
    assert_eq!(server.header("grpc-previous-rpc-attempts"), ["", "1", "2"]);
}

#[tokio::test]
async fn only_a_method_or_service_that_is_marked_is_repeated() {
    let (once, always) = ((1, Stop::NotRepeatable), (4, Stop::AttemptsExhausted));
    for (policy, expected) in [
        (hurried(), once),
        (hurried().idempotency_key(true), once),
        (hurried().idempotent_rpc("test.Echo/Other"), once),
        (hurried().idempotent_rpc("test.Ech"), once),
        (hurried().idempotent_rpc("test.Echo/Unary"), always),
        (hurried().idempotent_rpc("/test.Echo/Unary"), always),
        (hurried().idempotent_rpc("test.Echo"), always),
        (hurried().idempotent_rpc("/test.Echo/"), always),
    ] {
        assert_eq!(attempts(policy, Step::fail(Code::Unavailable)).await, expected);
    }
}

#[tokio::test]
async fn the_codes_that_are_retried_can_be_set() {
    let aborted = || repeatable().retry_codes([Code::Aborted]);
    assert_eq!(attempts(repeatable(), Step::fail(Code::Internal)).await, (1, Stop::NotRetryable));
    assert_eq!(attempts(repeatable(), Step::fail(Code::Aborted)).await, (1, Stop::Succeeded));
    assert_eq!(attempts(aborted(), Step::fail(Code::Aborted)).await.0, 4);
    assert_eq!(attempts(aborted(), Step::fail(Code::Unavailable)).await.0, 1);
}

#[tokio::test]
async fn a_classifier_sees_a_failure_in_the_head() {
    let server = EchoServer::start([Step::fail(Code::Internal), Step::Join]);
    let layer = layer(repeatable()).classify(|_, _| Verdict::TRANSIENT);
    assert_eq!(server.client(&layer).unary("hello").await.unwrap(), "hello");
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn pushback_sets_the_wait() {
    let server = EchoServer::start([Step::push_back("150"), Step::fail(Code::NotFound)]);
    let status = server.client(&layer(repeatable())).unary("hello").await.unwrap_err();
    assert!(report(&status).waited >= Duration::from_millis(150));
    assert_eq!(attempts(repeatable(), Step::push_back("31000")).await, (1, Stop::HintTooLong));
}

#[tokio::test]
async fn pushback_that_is_negative_or_unreadable_stops_retries() {
    for value in ["-1", "soon", "", "1.5", "99999999999999999999"] {
        let expected = (1, Stop::ServerSaidStop);
        assert_eq!(attempts(repeatable(), Step::push_back(value)).await, expected, "{value}");
    }
}

#[tokio::test]
async fn pushback_lets_a_call_go_again_only_on_busy() {
    let on_busy = || hurried().repeat(Repeat::OnBusy);
    assert_eq!(attempts(hurried(), Step::push_back("1")).await.0, 1);
    assert_eq!(attempts(on_busy(), Step::fail(Code::Unavailable)).await.0, 1);
    assert_eq!(attempts(on_busy(), Step::push_back("1")).await.0, 4);
}

#[tokio::test]
async fn a_call_that_found_the_port_closed_arrives_once() {
    let server = Server::closed();
    let layer = layer(hurried().max_attempts(90).breaker_enabled(false).budget_per_second(0.0));
    let client = Client::new(&layer, &server.url(""));
    let (outcome, ()) = tokio::join!(client.unary("charge"), async {
        until(|| layer.budget().of(UPSTREAM).balance() < 100.0).await;
        server.open();
    });
    // This server speaks HTTP/2, and no gRPC.
    assert!(report(&outcome.unwrap_err()).attempts > 1);
    let seen = server.seen().await;
    assert!(seen.len() == 1 && seen[0].body.ends_with(b"charge"));
}

#[tokio::test]
async fn a_refused_call_is_repeated() {
    for act in REFUSALS {
        let server = FrameServer::start(act).await;
        let _ = Client::new(&layer(hurried()), &server.url()).unary("charge").await;
        let bodies = server.bodies();
        assert!(bodies.len() == 2 && bodies[0] == bodies[1], "{act:?} {bodies:?}");
    }
}

#[tokio::test]
async fn a_call_that_the_server_may_have_started_is_sent_once() {
    for (act, code) in BREAKS.into_iter().zip([Code::Internal, Code::Cancelled, Code::Unavailable])
    {
        let server = FrameServer::start(act).await;
        let status =
            Client::new(&layer(hurried()), &server.url()).unary("charge").await.unwrap_err();
        assert_eq!((status.code(), report(&status).stop), (code, Stop::NotRepeatable), "{act:?}");
        assert_eq!(server.bodies().len(), 1);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::replying([200]);
    let server = Server::replying([Reply::status(303).header("location", elsewhere.url("/"))]);
    Client::new(&layer(repeatable()), &server.url("")).unary("charge").await.unwrap_err();
    assert_eq!((server.count(), elsewhere.count()), (1, 0));
}

#[tokio::test]
async fn two_stacks_under_a_generated_client_do_not_multiply_attempts() {
    let server = EchoServer::start([Step::fail(Code::Unavailable)]);
    let stack = || layer(hurried().idempotent_rpc("grpc.health.v1.Health")).grpc(UPSTREAM);
    let channel = stack().layer(stack().layer(endpoint(&server.url).connect_lazy()));
    let mut client = HealthClient::with_interceptor(channel, Ok);
    let call = tokio::spawn(async move { client.check(HealthCheckRequest::default()).await });
    let status = call.await.unwrap().unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "as scripted"));
    assert_eq!((report(&status).attempts, server.count()), (4, 4));
}
