//! reqwest follows redirects and repeats refused streams inside one attempt.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use h2::Reason;
use seawall::hand_over;
use seawall::{Policy, Stop};
use tokio::net::TcpListener;

use super::{bodies, builders, ours, plain, report, streamed, with};
use crate::frames::{Act, FrameServer};
use crate::support::{Reply, Server, until};
use crate::{BREAKS, REFUSALS, hurried, layer};

/// An HTTP/2 server that refuses every stream, and its count of them.
async fn refusing() -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, count) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::default());
    let refused: Arc<AtomicUsize> = Arc::clone(&count);
    tokio::spawn(async move {
        let (socket, _) = listener.accept().await.unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((_request, mut stream))) = connection.accept().await {
            refused.fetch_add(1, SeqCst);
            stream.send_reset(Reason::REFUSED_STREAM);
        }
    });
    (url, count)
}

#[tokio::test]
async fn a_post_that_is_redirected_to_a_closed_port_is_sent_once() {
    let closed = Server::closed();
    for kind in 0..3 {
        for builder in builders() {
            let (body, text) = bodies().into_iter().nth(kind).unwrap();
            let server = Server::replying([Reply::status(303).header("location", closed.url("/"))]);
            let client = with(layer(hurried()).reqwest(), builder);
            let error = client.post(server.url("/")).body(body).send().await.unwrap_err();
            assert_eq!(ours(&error).report().unwrap().stop, Stop::NotRepeatable, "{text:?}");
            assert!(!ours(&error).verdict().is_unsent());
            assert_eq!(server.count(), 1);
        }
    }
}

#[tokio::test]
async fn a_post_without_a_body_that_is_redirected_to_a_closed_port_is_sent_once() {
    let closed = Server::closed();
    for builder in builders() {
        let server = Server::replying([Reply::status(303).header("location", closed.url("/"))]);
        with(layer(hurried()).reqwest(), builder).post(server.url("/")).send().await.unwrap_err();
        assert_eq!(server.count(), 1);
    }
}

#[tokio::test]
async fn a_post_that_is_redirected_to_a_refusal_is_sent_once() {
    for kind in 0..3 {
        for builder in builders() {
            let (body, _) = bodies().into_iter().nth(kind).unwrap();
            let (refusing, _) = refusing().await;
            let server = Server::replying([Reply::status(303).header("location", refusing)]);
            let client = with(layer(hurried()).reqwest(), builder.http2_prior_knowledge());
            client.post(server.url("/")).body(body).send().await.unwrap_err();
            assert_eq!(server.count(), 1);
        }
    }
}

#[tokio::test]
async fn a_post_that_provably_found_the_port_closed_arrives_once() {
    let handed_over = bodies().map(|body| (reqwest::Client::builder().retry(hand_over()), body));
    let stream = (reqwest::Client::builder(), (streamed(["charge"]), "charge"));
    for (builder, (body, text)) in handed_over.into_iter().chain([stream]) {
        let server = Server::closed();
        let layer = layer(hurried().max_attempts(90).breaker_enabled(false).budget_per_second(0.0));
        let (url, budget) = (server.url("/"), layer.budget().of(&server.url("/")));
        let call = with(layer.reqwest(), builder).post(url).body(body).send();
        let (response, ()) = tokio::join!(call, async {
            until(|| budget.balance() < 100.0).await;
            server.open();
        });
        assert!(report(&response.unwrap()).attempts > 1);
        let seen = server.seen().await;
        assert_eq!((seen.len(), &*seen[0].body), (1, text.as_bytes()));
    }
}

#[tokio::test]
async fn a_refused_post_is_repeated() {
    for act in REFUSALS {
        // hyper's GOAWAY is proof only for a body that it has begun to read.
        let skipped = if matches!(act, Act::Reset(_)) { 0 } else { 2 };
        for (body, text) in bodies().into_iter().skip(skipped) {
            let server = FrameServer::start(act).await;
            let builder = reqwest::Client::builder().retry(hand_over()).http2_prior_knowledge();
            let call = with(layer(hurried()).reqwest(), builder).post(server.url()).body(body);
            assert_eq!(report(&call.send().await.unwrap()).attempts, 2, "{act:?}");
            assert_eq!(server.bodies(), [text, text]);
        }
    }
}

#[tokio::test]
async fn after_a_goaway_a_post_in_memory_is_repeated_only_with_a_key() {
    for (has_key, sent) in [(false, 1), (true, 2)] {
        let server = FrameServer::start(Act::LeaveBefore(Reason::NO_ERROR)).await;
        let builder = reqwest::Client::builder().retry(hand_over()).http2_prior_knowledge();
        let client = with(layer(hurried().idempotency_key(has_key)).reqwest(), builder);
        assert_eq!(client.post(server.url()).body("charge").send().await.is_ok(), has_key);
        assert_eq!(server.bodies().len(), sent);
    }
}

#[tokio::test]
async fn a_client_with_its_own_retries_repeats_a_refused_post_itself() {
    for act in &REFUSALS[..2] {
        let server = FrameServer::start(*act).await;
        let builder = reqwest::Client::builder().http2_prior_knowledge();
        let call = with(layer(hurried()).reqwest(), builder).post(server.url()).body("charge");
        assert_eq!(call.send().await.unwrap().status(), 200, "{act:?}");
        assert_eq!(server.bodies(), ["charge", "charge"]);
    }
}

#[tokio::test]
async fn a_post_that_the_server_may_have_started_is_sent_once() {
    for act in BREAKS {
        for builder in builders() {
            let server = FrameServer::start(act).await;
            let client = with(layer(hurried()).reqwest(), builder.http2_prior_knowledge());
            let error = client.post(server.url()).body("charge").send().await.unwrap_err();
            assert_eq!(ours(&error).report().unwrap().stop, Stop::NotRepeatable, "{act:?}");
            assert_eq!(server.bodies(), ["charge"]);
        }
    }
}

#[tokio::test]
async fn reqwests_own_retries_do_not_multiply_ours() {
    // reqwest makes three tries at a request that it can copy, and seawall four.
    for (kind, expected) in [[3, 4], [3, 4], [4, 4]].into_iter().enumerate() {
        for (builder, expected) in builders().into_iter().zip(expected) {
            let (body, _) = bodies().into_iter().nth(kind).unwrap();
            let (url, refused) = refusing().await;
            let client = with(layer(hurried()).reqwest(), builder.http2_prior_knowledge());
            client.put(url).body(body).send().await.unwrap_err();
            assert_eq!(refused.load(SeqCst), expected, "body {kind}");
        }
    }
}

#[tokio::test]
async fn a_post_is_repeated_after_a_503_only_with_a_key() {
    let server = Server::replying([503, 503, 503, 200]);
    let client = plain(&layer(hurried()));
    let post = || client.post(server.url("/")).body("charge");
    assert_eq!(report(&post().send().await.unwrap()).stop, Stop::NotRepeatable);

    let keyed = post().with_extension(Policy::new().idempotency_key(true));
    assert_eq!(keyed.send().await.unwrap().status(), 200);
    let seen = server.seen().await;
    let keys: Vec<_> = seen.iter().map(|seen| seen.head.headers.get("idempotency-key")).collect();
    assert!(keys[1].is_some());
    assert_eq!(keys, [None, keys[1], keys[1], keys[1]]);
}

#[tokio::test]
async fn two_middlewares_do_not_multiply_attempts() {
    let server = Server::replying([503]);
    let client = reqwest_middleware::ClientBuilder::from_client(plain(&layer(hurried())))
        .with(layer(hurried()).reqwest())
        .build();
    assert_eq!(report(&client.get(server.url("/")).send().await.unwrap()).attempts, 4);
    assert_eq!(server.count(), 4);

    let error = client.get(Server::closed().url("/")).send().await.unwrap_err();
    assert_eq!(ours(&error).report().unwrap().attempts, 4);
}
