//! Why each default is there: without it, a storm's target is missed.

use seawall::Policy;
use seawall_sim::Client;

use crate::support::{built_in, defaults, mean, storm};

fn under(options: &str) -> Client {
    Client::seawall(Policy::from_toml(&format!("[default]\n{options}")).unwrap())
}

macro_rules! reasons {
    ($($test:ident: $options:literal, $storm:literal $figure:ident > $target:literal;)*) => {$(
        #[test]
        fn $test() {
            let figures = mean(&built_in($storm), &under($options));
            println!("{} with {}: {figures:.4?}", $storm, $options);
            assert!(figures.$figure > $target, "{figures:?}");
        }
    )*};
}

reasons! {
    waits_that_only_double_end_within_a_restart: "backoff.factor = 2", "quiet" failed > 0.0;
    retries_without_a_budget_add_load:
        "budget = { reserve = 1000000, per_second = 1e9 }", "shedding" load > 1.25;
    a_budget_that_successes_do_not_fill_cannot_pay_for_a_reset:
        "budget.ratio = 0", "reset" failed > 0.0;
    a_quiet_client_cannot_earn_its_retries:
        "budget = { reserve = 0, per_second = 0 }", "trickle" failed > 0.012;
    retries_that_are_not_paid_back_run_out: "budget.refund = false", "flaky" failed > 0.003;
    with_no_breaker_a_full_queue_stays_full: "breaker.enabled = false", "metastable" failed > 0.11;
    a_breaker_that_opens_on_any_ten_failures_opens_by_chance:
        "breaker = { consecutive_failures = 10, min_open = '5s', max_open = '5s' }",
        "half-down" failed > 0.46;
    a_long_open_period_finds_the_recovery_late:
        "breaker = { min_open = '30s', max_open = '30s' }", "outage" failed > 0.395;
    calls_that_do_not_ride_through_a_restart_are_lost:
        "ride_through = '0s'", "restart" failed > 0.0;
    poison_that_is_forgotten_is_retried_again: "remember_failures = '0s'", "poison" load > 1.05;
}

#[test]
fn a_queue_that_is_overloaded_for_good_needs_a_limit_on_concurrency() {
    let storm = storm("rate = 300\nduration = '60s'\nqueue = { rate = 200, timeout = '1s' }");
    let [bare, default, limited] = [Client::NoRetry, defaults(), under("max_in_flight = 150")]
        .map(|client| mean(&storm, &client).failed);
    println!(
        "overloaded: {bare:.4} fail with no retry, {default:.4} by default, {limited:.4} limited"
    );
    // A third of the calls are more than the queue can serve.
    assert!(limited <= 0.34 && default < bare);
}
