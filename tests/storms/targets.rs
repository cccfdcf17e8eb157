//! The thirteen storms under the defaults. Each figure is the mean of three seeds.

use crate::support::{built_in, defaults, mean, three_runs};

macro_rules! targets {
    ($($test:ident $storm:literal: $($figure:ident <= $most:literal),+;)*) => {$(
        #[test]
        fn $test() {
            let figures = mean(&built_in($storm), &defaults());
            println!("{}: {figures:.4?}", $storm);
            $(assert!(figures.$figure <= $most, "{} > {}: {figures:?}", stringify!($figure), $most);)+
        }
    )*};
}

targets! {
    blips_are_hidden "blips": failed <= 0.0001, load <= 1.06;
    a_flaky_upstream_is_made_reliable "flaky": failed <= 0.003, load <= 1.26;
    an_upstream_half_down_serves_its_half "half-down": failed <= 0.46, load <= 1.15;
    a_trickle_of_calls_can_afford_its_retries "trickle": failed <= 0.012;
    a_restart_costs_a_busy_client_nothing "restart": failed <= 0.0, load <= 1.01;
    a_restart_costs_a_quiet_client_nothing "quiet": failed <= 0.0;
    an_outage_gets_little_load_and_ends_promptly "outage": failed <= 0.395, wasted <= 0.0035;
    all_that_a_reset_catches_is_retried "reset": failed <= 0.0;
    an_overloaded_queue_recovers "overload": failed <= 0.095, wasted <= 0.012;
    a_stalled_queue_does_not_stay_down "metastable": failed <= 0.11, wasted <= 0.013;
    an_upstream_that_sheds_is_kept_busy "shedding": failed <= 0.26, load <= 1.25;
    a_rate_limit_is_used_in_full "rate-limit": failed <= 0.26, load <= 1.12;
}

#[test]
fn poisoned_urls_cost_little_and_harm_no_other_call() {
    let runs = three_runs(&built_in("poison"), &defaults());
    for run in &runs {
        assert!(run.poisoned > 2000 && run.failed == run.poisoned, "{:?}", run.figures());
    }
    let figures = seawall_sim::Figures::mean(&runs);
    println!("poison: {figures:.4?}");
    assert!(figures.load <= 1.05, "{figures:?}");
}
