//! One budget over a hyper, a tonic and a reqwest client.

use seawall::{BudgetService, Policy, Repeat, SeawallLayer};
use tower::ServiceExt;

use crate::support::{Server, Wire, get};
use crate::{grpc, hurried, middleware};

/// The retries that ten calls from each client make against a server that is down.
async fn retries(budget: impl Fn() -> BudgetService) -> usize {
    let server = Server::replying([503]);
    let url = server.url("");
    let policy = hurried().repeat(Repeat::Always).breaker_enabled(false);
    let stack = || SeawallLayer::with_budget(policy.clone(), &budget()).unwrap();

    let hyper = Wire::Http1.under(&stack());
    let reqwest = middleware::plain(&stack());
    // Under its URL, the gRPC upstream is the one that the other two call.
    let tonic = grpc::Client::over(&stack().grpc(&url), grpc::endpoint(&url).connect_lazy());
    for _ in 0..10 {
        hyper.clone().oneshot(get(&url)).await.unwrap();
        reqwest.get(&url).send().await.unwrap();
        tonic.unary("hello").await.unwrap_err();
    }
    server.count() - 30
}

#[tokio::test]
async fn three_kinds_of_client_are_capped_together() {
    let new = || BudgetService::new(Policy::new().budget_reserve(12).budget_per_second(0.0));
    let shared = new().unwrap();
    assert_eq!(retries(|| new().unwrap()).await, 36);
    assert_eq!(retries(|| shared.clone()).await, 12);
}
