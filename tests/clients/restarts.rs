//! Connections that are closed in good order under a busy client, as in a rolling restart.

use std::collections::HashSet;

use futures_util::future::join_all;
use seawall::SeawallLayer;
use seawall::hand_over;
use tonic::{Code, IntoRequest};

use crate::support::{Reply, Server, soon};
use crate::{grpc, middleware};

const TASKS: usize = 16;
const CALLS: usize = 100;

/// Sends a GOAWAY after every tenth request. To gRPC, its answer is `NotFound`.
fn restless() -> Server {
    Server::scripted(|index, _| {
        let reply = Reply::status(200).header("grpc-status", "5");
        if index % 10 == 9 { reply.last() } else { reply }
    })
}

/// Makes numbered calls from several threads. `call` says whether it got the server's answer.
async fn assert_none_doubled<F: Future<Output = bool> + Send>(
    server: &Server,
    call: impl Fn(usize) -> F + Clone + Send + 'static,
) {
    let tasks = (0..TASKS).map(|task| {
        let call = call.clone();
        tokio::spawn(async move {
            let mut answered = 0;
            for id in task * CALLS..(task + 1) * CALLS {
                answered += usize::from(call(id).await);
            }
            answered
        })
    });
    let answered: usize = soon(join_all(tasks)).await.into_iter().map(Result::unwrap).sum();
    let seen = server.seen().await;
    let ids: HashSet<_> = seen.iter().map(|seen| &seen.head.headers["x-id"]).collect();
    assert_eq!(ids.len(), seen.len(), "a call arrived twice");
    assert!(answered > TASKS * CALLS / 2 && server.connections() > 1, "{answered} answered");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn no_grpc_call_arrives_twice() {
    let server = restless();
    let channel = grpc::endpoint(&server.url("")).connect_lazy();
    let client = grpc::Client::over(&SeawallLayer::default().grpc("restless"), channel);
    assert_none_doubled(&server, move |id| {
        let (client, mut request) = (client.clone(), "charge".to_owned().into_request());
        request.metadata_mut().insert("x-id", id.into());
        async move { client.send(request).await.unwrap_err().code() == Code::NotFound }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 6)]
async fn no_post_through_reqwest_arrives_twice() {
    let server = restless();
    let builder = reqwest::Client::builder().retry(hand_over()).http2_prior_knowledge();
    let (client, url) =
        (middleware::with(SeawallLayer::default().reqwest(), builder), server.url("/"));
    assert_none_doubled(&server, move |id| {
        let (body, _) = middleware::bodies().into_iter().nth(id % 3).unwrap();
        let call = client.post(&url).header("x-id", id).body(body);
        async move { call.send().await.is_ok() }
    })
    .await;
}
