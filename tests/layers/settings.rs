use std::time::Duration;

use seawall::{
    BudgetService, CircuitBreakerLayer, ClassifyLayer, ErrorKind, JitterBackoff, Policy,
    RetryLayer, Route, SeawallLayer, UpstreamPolicy,
};
use tower::Layer;

use crate::mock::*;

#[test]
fn nonsense_is_refused_when_the_layer_is_built() {
    let backoff = |backoff| Policy::new().backoff(backoff);
    for (policy, message) in [
        (Policy::new().max_attempts(0), "`max_attempts` must be at least 1"),
        (backoff(JitterBackoff::exponential(ms(0))), "`backoff.base` must be longer than zero"),
        (
            backoff(JitterBackoff::default().max(ms(1))),
            "`backoff.max` must be at least `backoff.base`",
        ),
        (Policy::new().deadline(Duration::MAX), "`deadline` must be at most 30 days"),
        (Policy::new().budget_ratio(f64::NAN), "`budget.ratio` must be from 0"),
        (Policy::new().retry_statuses([200]), "`retry_statuses` must be from 400 to 599"),
    ] {
        let error = SeawallLayer::new(policy.clone()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(RetryLayer::new(policy.clone()).unwrap_err(), error);
        assert_eq!(BudgetService::new(policy).unwrap_err(), error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_with_a_nonsensical_policy_is_not_sent() {
    let upstream = Mock::answering([OK]);
    let mut request = get(HOST);
    request.extensions_mut().insert(Policy::new().max_attempts(0));
    let error = send(&SeawallLayer::default().layer(upstream.clone()), request).await.unwrap_err();
    assert_eq!((error.kind(), upstream.count()), (ErrorKind::InvalidPolicy, 0));
    assert_eq!(error.find::<seawall::PolicyError>().unwrap().key(), "max_attempts");
}

#[tokio::test(start_paused = true)]
async fn a_hundred_attempts_keep_to_the_cap() {
    let upstream = Mock::answering([UNAVAILABLE]);
    let client = RetryLayer::new(Policy::new().max_attempts(100)).unwrap().layer(upstream.clone());
    assert_eq!(report(&send(&client, get(HOST)).await).attempts, 100);
    assert!(upstream.arrivals().windows(2).all(|pair| pair[1].at - pair[0].at <= ms(5000)));
}

#[test]
fn a_single_layer_refuses_an_option_that_it_would_ignore() {
    let timeout = Policy::new().attempt_timeout(ms(100));
    let routed = Policy::new().route(Route::new("/", timeout).name("slow"));
    let error = RetryLayer::new(routed.clone()).unwrap_err();
    assert!(
        error.to_string().contains("`attempt_timeout` has no effect on a `RetryLayer`"),
        "{error}"
    );
    assert!(ClassifyLayer::new(routed).is_ok());
    assert_eq!(
        CircuitBreakerLayer::new(Policy::new().deadline(ms(1))).unwrap_err().key(),
        "deadline"
    );
    assert_eq!(ClassifyLayer::new(Policy::new().pause_after(3)).unwrap_err().key(), "pause_after");
}

#[test]
fn a_reload_refuses_what_the_layer_could_not_be_built_with() {
    let reload = |layer: RetryLayer, policy| layer.upstreams().reload(policy).unwrap_err();
    assert_eq!(reload(RetryLayer::default(), Policy::new().pause_after(3)).key(), "pause_after");
    let sharing = RetryLayer::with_budget(Policy::new(), &BudgetService::default()).unwrap();
    assert_eq!(reload(sharing, Policy::new().budget_reserve(1)).key(), "budget.reserve");
    let (retry, ..) = SeawallLayer::default().into_layers();
    assert!(retry.upstreams().reload(Policy::new().pause_after(3)).is_ok());
}

#[test]
fn a_shared_budget_takes_the_budgets_options_and_a_layer_all_others() {
    let frugal = || Policy::new().budget_reserve(1);
    let named = |policy| Policy::new().upstream(UpstreamPolicy::new("pay", policy));
    let routed = Policy::new().route(Route::new("/", frugal()));
    let sharing = |policy| SeawallLayer::with_budget(policy, &BudgetService::default());

    for policy in [frugal(), named(frugal())] {
        let error = sharing(policy.clone()).unwrap_err().to_string();
        assert!(error.contains("`budget.reserve` has no effect beside a shared budget"), "{error}");
        assert!(BudgetService::new(policy).is_ok());
    }
    for policy in [routed, Policy::new().max_attempts(2), named(Policy::new().throttle(true))] {
        let error = BudgetService::new(policy.clone()).unwrap_err().to_string();
        assert!(error.contains("has no effect on a `BudgetService`"), "{error}");
        assert!(sharing(policy).is_ok());
    }
}
