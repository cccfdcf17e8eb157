use std::io;

use seawall::upstream::State;
use seawall::{
    CircuitBreakerLayer, ClassifyLayer, Policy, RetryLayer, SeawallLayer, Stop, Verdict,
};
use tower::{Layer, ServiceBuilder};

use crate::mock::*;

fn retrying_conflicts() -> SeawallLayer {
    layer(Policy::new()).classify(
        |response, verdict| if response.status == 409 { Verdict::TRANSIENT } else { verdict },
    )
}

#[tokio::test(start_paused = true)]
async fn a_closure_refines_the_http_rules() {
    let upstream = Mock::answering([status(409), UNAVAILABLE, status(404)]);
    let response = send(&retrying_conflicts().layer(upstream.clone()), get(HOST)).await.unwrap();
    assert_eq!((response.status().as_u16(), upstream.count()), (404, 3));
}

#[tokio::test(start_paused = true)]
async fn a_classifier_overrides_neither_the_server_nor_the_rule_on_repeating() {
    for (answer, request, stop) in [
        (status(409).with("x-should-retry", "false"), get(HOST), Stop::ServerSaidStop),
        (status(409).with("retry-after", "3600"), get(HOST), Stop::HintTooLong),
        (status(409), post(HOST), Stop::NotRepeatable),
    ] {
        let outcome = send(&retrying_conflicts().layer(Mock::answering([answer])), request).await;
        assert_eq!((report(&outcome).attempts, report(&outcome).stop), (1, stop));
    }
}

#[tokio::test(start_paused = true)]
async fn a_verdict_reaches_layers_that_were_built_apart() {
    let (breaker, upstream) = (CircuitBreakerLayer::default(), Mock::answering([OK]));
    let client = ServiceBuilder::new()
        .layer(RetryLayer::default())
        .layer(breaker.clone())
        .layer(ClassifyLayer::default().classify(|_, _| Verdict::PERMANENT))
        .service(upstream.clone());
    repeat(&client, 10).await;
    assert_eq!((upstream.count(), breaker.upstreams().list()[0].state), (10, State::Open));
}

#[tokio::test(start_paused = true)]
async fn a_classifier_may_vouch_that_an_error_means_unsent() {
    let layer = layer(Policy::new()).classify_error(|_: &io::Error, verdict| verdict.unsent());
    let outcome = send(&layer.layer(Mock::answering([RESET, OK])), post(HOST)).await;
    assert_eq!(report(&outcome).attempts, 2);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_is_a_healthy_answer_pays_the_retry_back() {
    let layer = layer(Policy::new().budget_per_second(0.0).budget_ratio(0.0));
    let layer = layer.classify_error(|_: &io::Error, _| Verdict::HEALTHY);
    let outcome = send(&layer.layer(Mock::answering([UNAVAILABLE, RESET])), get(HOST)).await;
    assert!(outcome.is_err());
    assert_eq!(
        (report(&outcome).stop, layer.budget().of(HOST).balance()),
        (Stop::NotRetryable, 100.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_classifiers_wait_does_not_lift_the_servers_stop() {
    let upstream = Mock::answering([UNAVAILABLE.with("x-should-retry", "false")]);
    let layer = layer(Policy::new()).classify(|_, verdict| verdict.retry_after(ms(10)));
    drop(send(&layer.layer(upstream.clone()), get(HOST)).await);
    assert_eq!(upstream.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_classifiers_wait_does_not_shorten_the_servers_hint() {
    let upstream = Mock::answering([status(429).with("retry-after", "20")]);
    let layer = layer(Policy::new()).classify(|_, verdict| verdict.retry_after(ms(10)));
    drop(send(&layer.layer(upstream.clone()), get(HOST)).await);
    let second = upstream.arrivals()[1].at;
    assert!(second >= ms(20_000), "{second:?}");
}

#[tokio::test(start_paused = true)]
async fn a_hint_holds_on_a_status_below_400() {
    let upstream = Mock::answering([status(202).with("retry-after", "20")]);
    let layer = layer(Policy::new()).classify(|_, _| Verdict::THROTTLED);
    drop(send(&layer.layer(upstream.clone()), get(HOST)).await);
    let second = upstream.arrivals()[1].at;
    assert!(second >= ms(20_000), "{second:?}");
}
