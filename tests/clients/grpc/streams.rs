//! The three kinds of stream, and failures in the trailers.

use metrics_exporter_prometheus::PrometheusBuilder;
use seawall::{Stop, upstream::State};
use tonic::Code;

use super::server::{EchoServer, Step};
use super::{UPSTREAM, conversation, drain, messages, repeatable, report};
use crate::layer;
use crate::support::soon;

#[tokio::test]
async fn a_failure_after_the_headers_is_not_retried_and_no_message_comes_twice() {
    let server = EchoServer::start([Step::FailInTrailers(Code::Unavailable)]);
    let client = server.client(&layer(repeatable()));
    let (all, status) = drain(client.server_stream(String::new()).await.unwrap()).await;
    assert_eq!(all, ["hello"]);
    for status in [status.unwrap(), client.unary("").await.unwrap_err()] {
        assert_eq!((status.code(), status.message()), (Code::Unavailable, "as scripted"));
        assert_eq!((report(&status).attempts, report(&status).stop), (1, Stop::NotRetryable));
    }
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_servers_stream_is_retried_until_it_begins() {
    let server = EchoServer::start([Step::fail(Code::Unavailable), Step::Greet]);
    let stream = server.client(&layer(repeatable())).server_stream("you".to_owned()).await;
    let (all, status) = drain(stream.unwrap()).await;
    assert_eq!((all.join(" "), status.is_none()), ("hello you".into(), true));
}

#[tokio::test]
async fn a_clients_stream_is_played_again_and_then_goes_on() {
    let server = EchoServer::start([Step::FailAfterReading(2), Step::Join]);
    let client = server.client(&layer(repeatable()));
    let (sender, stream) = conversation();
    let (joined, ()) = tokio::join!(soon(client.client_stream(stream)), async {
        ["a", "b"].into_iter().for_each(|text| sender.send(text.into()).unwrap());
        crate::support::until(|| server.count() == 2).await;
        sender.send("c".into()).unwrap();
        drop(sender);
    });
    assert_eq!(joined.unwrap(), "abc");
}

#[tokio::test]
async fn a_clients_stream_past_the_cap_is_sent_once_but_one_large_message_is_repeated() {
    let (large, steps) = ("x".repeat(40_000), [Step::FailAfterReading(3), Step::Join]);
    let server = EchoServer::start(steps.clone());
    let client = server.client(&layer(repeatable()));
    let status = client.client_stream(messages(&[&*large; 3])).await.unwrap_err();
    assert_eq!((status.code(), report(&status).stop), (Code::Unavailable, Stop::NotReplayable));

    let client = EchoServer::start(steps).client(&layer(repeatable()));
    assert_eq!(client.unary(&large.repeat(25)).await.unwrap().len(), 1_000_000);
}

#[tokio::test]
async fn a_client_can_wait_for_the_servers_first_message() {
    let server = EchoServer::start([Step::fail(Code::Unavailable), Step::Greet]);
    let client = server.client(&layer(repeatable()));
    // First through a retry, and then without one.
    for _ in 0..2 {
        let (sender, stream) = conversation();
        let mut replies = soon(client.two_way(stream)).await.unwrap();
        assert_eq!(soon(replies.message()).await.unwrap().unwrap(), "hello");
        sender.send("and you".into()).unwrap();
        assert_eq!(soon(replies.message()).await.unwrap().unwrap(), "and you");
        drop(sender);
        assert_eq!(soon(replies.message()).await.unwrap(), None);
    }
}

#[tokio::test]
async fn failures_in_the_trailers_open_the_breaker_and_are_counted() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = layer(repeatable());
    let client = EchoServer::start([Step::FailInTrailers(Code::Internal)]).client(&layer);
    for _ in 0..10 {
        assert_eq!(
            layer.upstreams().list().first().map_or(State::Closed, |it| it.state),
            State::Closed
        );
        client.unary("").await.unwrap_err();
    }
    assert_eq!(layer.upstreams().status(UPSTREAM).unwrap().state, State::Open);
    let page = recorder.handle().render();
    for label in [r#"cause="grpc_13""#, r#"outcome="failure""#] {
        assert!(page.lines().any(|line| line.contains(label) && line.ends_with(" 10")), "{page}");
    }
}

#[tokio::test]
async fn only_the_trailers_decide_whether_a_retry_is_paid_back() {
    for (last, balance) in [
        (Step::Join, 100.0),
        (Step::fail(Code::NotFound), 100.0),
        (Step::FailInTrailers(Code::Internal), 99.0),
    ] {
        let server = EchoServer::start([Step::fail(Code::Unavailable), last]);
        let layer = layer(repeatable().budget_per_second(0.0).budget_ratio(0.0));
        let _ = server.client(&layer).unary("").await;
        assert_eq!(layer.budget().of(UPSTREAM).balance(), balance);
    }
}

#[tokio::test]
async fn neither_a_working_servers_refusal_nor_a_dropped_stream_opens_the_breaker() {
    let steps =
        [Step::FailInTrailers(Code::NotFound), Step::fail(Code::ResourceExhausted), Step::Stall];
    let layer = layer(repeatable().breaker_consecutive_failures(1));
    let mut changes = layer.upstreams().subscribe();
    let client = EchoServer::start(steps).client(&layer);
    assert_eq!(client.unary("").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(client.unary("").await.unwrap_err().code(), Code::ResourceExhausted);
    drop(client.server_stream(String::new()).await.unwrap());
    assert!(changes.try_recv().is_err());
}
