use futures_util::FutureExt;
use futures_util::future::{join_all, ok};
use http::Response;
use seawall::{
    BudgetService, JitterBackoff, Policy, RetryLayer, Route, SeawallLayer, Stop, UpstreamPolicy,
};
use tokio::time::{sleep, timeout};
use tower::retry::budget::Budget;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

use crate::mock::*;

/// Only retries move this budget.
fn frozen() -> Policy {
    Policy::new().budget_per_second(0.0).budget_ratio(0.0)
}

async fn balance_after(policy: Policy, upstream: Mock) -> f64 {
    let layer = layer(policy);
    drop(timeout(ms(60_000), send(&layer.layer(upstream), get(HOST))).await);
    layer.budget().of(HOST).balance()
}

#[tokio::test(start_paused = true)]
async fn only_a_retry_that_succeeds_unasked_to_slow_down_is_paid_back() {
    let hinted = UNAVAILABLE.with("retry-after", "1");
    for (answers, balance) in [
        ([OK, OK, OK], 100.0),
        ([UNAVAILABLE, OK, OK], 100.0),
        ([UNAVAILABLE, status(404), OK], 100.0),
        ([UNAVAILABLE, UNAVAILABLE, OK], 99.0),
        ([UNAVAILABLE; 3], 97.0),
        ([status(429), OK, OK], 99.0),
        ([hinted, OK, OK], 99.0),
        ([UNAVAILABLE, NEVER, OK], 99.0),
    ] {
        assert_eq!(balance_after(frozen(), Mock::answering(answers)).await, balance);
    }
    let strict = frozen().budget_refund(false);
    assert_eq!(balance_after(strict, Mock::answering([UNAVAILABLE, OK])).await, 99.0);
}

#[tokio::test(start_paused = true)]
async fn an_empty_budget_gives_the_real_failure_and_never_stops_a_first_attempt() {
    let upstream = Mock::answering([UNAVAILABLE]);
    let client = RetryLayer::new(frozen()).unwrap().layer(upstream.clone());
    repeat(&client, 500).await;
    assert_eq!(upstream.count(), 600);
    let outcome = send(&client, get(HOST)).await;
    assert_eq!(
        (report(&outcome).stop, outcome.unwrap().status().as_u16()),
        (Stop::BudgetExhausted, 503)
    );
}

#[tokio::test(start_paused = true)]
async fn each_success_counts_at_once_while_the_budget_is_low() {
    let layer = layer(Policy::new().budget_per_second(0.0));
    let budget = layer.budget().of(HOST);
    assert_eq!((0..200).filter(|_| budget.withdraw()).count(), 100);
    let client = layer.layer(Mock::answering([OK]));
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || runtime.block_on(repeat(&client, 20))).join().unwrap();
    assert_eq!((0..200).filter(|_| budget.withdraw()).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn old_credit_buys_no_storm() {
    let upstream = Mock::answering([OK]);
    let policy = Policy::new().backoff(JitterBackoff::immediate());
    let client = RetryLayer::new(policy).unwrap().layer(upstream.clone());
    repeat(&client, 100_000).await;
    sleep(ms(11_000)).await;
    upstream.switch_to(UNAVAILABLE);
    repeat(&client, 1000).await;
    assert_eq!(upstream.count(), 100_000 + 1000 + 100);
}

#[tokio::test(start_paused = true)]
async fn a_busy_client_can_retry_all_that_was_in_flight() {
    let upstream =
        Mock::new(
            |arrival| {
                if (20_000..21_000).contains(&arrival.number) { RESET.after(ms(1)) } else { OK }
            },
        );
    let client = layer(Policy::new()).layer(upstream);
    repeat(&client, 20_000).await;
    let outcomes = join_all((0..1000).map(|_| send(&client, get(HOST)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_reload_loses_none_of_a_routes_batched_successes() {
    let policy =
        || frozen().budget_ratio(1.0).route(Route::new("/", Policy::new().max_attempts(2)));
    let layer = layer(policy());
    let client = layer.layer(Mock::answering([OK]));
    // Other upstreams' slots keep the search for outdated ones from the route's.
    for host in 0..20 {
        send(&client, get(&format!("http://other{host}/"))).await.unwrap();
    }
    repeat(&client, 500).await;
    layer.upstreams().reload(policy()).unwrap();
    repeat(&client, 1).await;
    assert_eq!(layer.budget().of(HOST).balance(), 100.0 + 501.0);
}

/// A thread has a slot for each spelling of an upstream. Every stack hashes them anew, so some stacks
/// put another spelling's slot where the search for the request's own comes by.
#[tokio::test(start_paused = true)]
async fn a_threads_successes_count_before_its_retry_whatever_the_hash() {
    for stack in 0..1000 {
        let layer = layer(frozen().budget_ratio(1.0).max_attempts(2));
        for path in 0..12 {
            assert_eq!(layer.budget().of(&format!("{HOST}/{path}")).balance(), 100.0);
        }
        repeat(&layer.layer(Mock::answering([OK, OK, OK, UNAVAILABLE])), 4).await;
        assert_eq!(layer.budget().of(HOST).balance(), 100.0 + 3.0 - 1.0, "stack {stack}");
    }
}

#[test]
fn a_call_that_ends_on_another_thread_is_counted_once() {
    let layer = layer(frozen().budget_ratio(1.0));
    let (mut client, budget) = (
        layer.layer(service_fn(|_| ok::<_, BoxError>(Response::new(())))),
        layer.budget().of(HOST),
    );
    (0..100).for_each(|_| budget.reserve().unwrap().spend());
    let calls = Vec::from_iter((0..7).map(|_| client.call(get(HOST))));
    let elsewhere = move || {
        // The thread ends some before it has a slot for the upstream, and some after.
        for (number, call) in calls.into_iter().enumerate() {
            call.now_or_never().unwrap().unwrap();
            if number == 3 {
                client.call(get(HOST)).now_or_never().unwrap().unwrap();
            }
        }
    };
    std::thread::spawn(elsewhere).join().unwrap();
    assert_eq!(budget.balance(), 8.0);
}

#[test]
fn threads_that_race_for_the_last_retry_spend_it_once() {
    for _ in 0..200 {
        let budget = BudgetService::new(frozen().budget_reserve(1)).unwrap().of("x");
        let start = std::sync::Barrier::new(4);
        let race = || {
            start.wait();
            budget.withdraw()
        };
        let winners = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(race)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(winners.iter().filter(|won| **won).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_that_share_a_budget_are_capped_together_under_its_settings() {
    let budget = BudgetService::new(frozen().budget_reserve(4)).unwrap();
    let upstream = Mock::answering([UNAVAILABLE]);
    repeat(&SeawallLayer::with_budget(Policy::new(), &budget).unwrap().layer(upstream.clone()), 1)
        .await;
    repeat(&RetryLayer::with_budget(Policy::new(), &budget).unwrap().layer(upstream.clone()), 1)
        .await;
    assert_eq!(upstream.count(), 2 + 4);
}

#[tokio::test(start_paused = true)]
async fn a_layers_names_lead_to_the_budget_that_it_shares() {
    let budget = BudgetService::new(frozen()).unwrap();
    let named = Policy::new().upstream(UpstreamPolicy::new("pay", Policy::new()).url(HOST));
    let layer = SeawallLayer::with_budget(named, &budget).unwrap();
    let second_hand = SeawallLayer::with_budget(Policy::new(), &layer.budget()).unwrap();

    layer.budget().of("pay").reserve().unwrap().spend();
    repeat(&second_hand.layer(Mock::answering([UNAVAILABLE])), 1).await;

    assert_eq!((budget.of(HOST).balance(), layer.budget().of("pay").balance()), (96.0, 96.0));
}

#[tokio::test(start_paused = true)]
async fn as_a_service_it_lends_one_retry_at_a_time() {
    let budget = BudgetService::new(frozen().budget_reserve(1)).unwrap();
    let ask = async || budget.clone().oneshot("mail").await.unwrap();
    let token = ask().await.unwrap();
    assert!(ask().await.is_none());
    drop(token);
    ask().await.unwrap().spend();
    assert!(ask().await.is_none());
}
