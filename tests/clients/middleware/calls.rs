//! What the caller gives a call, and what it gets back.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, Next, Result};
use seawall::{Deadline, ErrorKind, Hedge, Policy, Route, Stop, Verdict};

use super::{ours, plain, report};
use crate::support::{PATIENCE, Reply, Server, soon};
use crate::{hurried, layer};

#[tokio::test]
async fn the_last_failure_comes_back_as_the_response_it_was() {
    let server = Server::replying([Reply::status(503).header("x-id", "7").body("{}")]);
    let response = plain(&layer(hurried())).get(server.url("/a?b")).send().await.unwrap();
    assert_eq!((report(&response).stop, server.count()), (Stop::AttemptsExhausted, 4));
    assert_eq!(response.url().as_str(), server.url("/a?b"));
    assert_eq!(response.headers()["x-id"], "7");
    assert_eq!(response.text().await.unwrap(), "{}");
}

#[tokio::test]
async fn an_error_has_the_report_and_reqwests_own_error_but_no_secret() {
    let closed = Server::closed();
    let url = format!("http://me:hunter2@{}/hook/hunter2?key=hunter2#hunter2", closed.address());
    // Unlike the request builder, this leaves the credentials in the URL.
    let request = Request::new(http::Method::GET, url.parse().unwrap());
    let error = plain(&layer(hurried())).execute(request).await.unwrap_err();
    assert_eq!(ours(&error).report().unwrap().attempts, 4);
    assert!(ours(&error).find::<reqwest::Error>().unwrap().is_connect());
    assert!(error.to_string().contains(&closed.address().to_string()));
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    for text in causes.map(|cause| format!("{cause} {cause:?}")).chain([format!("{error:?}")]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn reqwests_timeout_holds_for_each_attempt_and_is_transient() {
    let server = Server::replying([Reply::status(200).after(PATIENCE)]);
    let call = plain(&layer(hurried())).get(server.url("/")).timeout(Duration::from_millis(20));
    let error = soon(call.send()).await.unwrap_err();
    assert_eq!(ours(&error).report().unwrap().stop, Stop::AttemptsExhausted);
    assert!(ours(&error).find::<reqwest::Error>().unwrap().is_timeout());
}

#[tokio::test]
async fn a_url_that_cannot_be_sent_is_an_error_that_is_not_retried() {
    let server = Server::replying([200]);
    let client = plain(&layer(hurried()));
    let too_long = client.get(server.url(&"/hunter2".repeat(9000))).send().await.unwrap_err();
    assert!(format!("{too_long:?}").contains("too long"), "{too_long:?}");
    let not_http = client.get(format!("ftp://{}/", server.address())).send().await.unwrap_err();
    assert_eq!(ours(&not_http).report().unwrap().stop, Stop::NotRetryable);
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn routes_classifiers_and_extensions_apply() {
    let server = Server::replying([409]);
    let route = Route::new("/twice", Policy::new().max_attempts(2)).name("twice");
    let client = plain(&layer(hurried().route(route)).classify(|_, _| Verdict::TRANSIENT));
    let thrice = client.get(server.url("/")).with_extension(Policy::new().max_attempts(3));
    assert_eq!(report(&thrice.send().await.unwrap()).attempts, 3);
    assert_eq!(report(&client.get(server.url("/twice")).send().await.unwrap()).attempts, 2);
}

#[tokio::test]
async fn a_deadline_or_an_attempt_timeout_ends_a_call() {
    let server = Server::replying([Reply::status(200).after(PATIENCE)]);
    let (client, short) = (plain(&layer(hurried())), Duration::from_millis(20));
    let get = || client.get(server.url("/"));
    for (call, kind) in [
        (get().with_extension(Deadline::after(short)), ErrorKind::DeadlineExceeded),
        (get().with_extension(Policy::new().attempt_timeout(short)), ErrorKind::AttemptTimeout),
    ] {
        assert_eq!(ours(&soon(call.send()).await.unwrap_err()).kind(), kind);
    }
}

#[tokio::test]
async fn a_hedge_overtakes_a_slow_attempt() {
    let server = Server::replying([Reply::status(500).after(PATIENCE), Reply::status(200)]);
    let client = plain(&layer(hurried().hedge(Hedge::After(Duration::from_millis(20)))));
    let response = soon(client.put(server.url("/")).body("page").send()).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(server.seen().await[1].body, b"page");
}

/// Counts its turns in the extensions, and fails the first.
fn flaky<'a>(
    request: Request,
    extensions: &'a mut Extensions,
    next: Next<'a>,
) -> BoxFuture<'a, Result<Response>> {
    assert!(request.try_clone().is_some() && request.body().is_none());
    let turns = extensions.get_or_insert(0_u32);
    *turns += 1;
    if *turns == 1 {
        let error = reqwest_middleware::Error::middleware(io::Error::other("no token yet"));
        return Box::pin(async { Err(error) });
    }
    next.run(request, extensions)
}

#[tokio::test]
async fn a_later_middleware_runs_for_each_attempt_with_the_calls_extensions() {
    let server = Server::replying([503, 200]);
    let layer = layer(hurried()).classify_error(|_: &io::Error, _| Verdict::TRANSIENT);
    let client = ClientBuilder::from_client(plain(&layer)).with(flaky).build();
    let (request, mut extensions) = (client.get(server.url("/")).build(), Extensions::new());
    let response = client.execute_with_extensions(request.unwrap(), &mut extensions).await;
    assert_eq!(response.unwrap().status(), 200);
    assert_eq!(extensions.get(), Some(&3_u32));
}
