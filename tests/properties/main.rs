//! What must hold whatever happens: random outcomes, timings, bodies, cancellations, pauses and
//! reloads, on paused time. One seed makes one scenario, and always the same one.
//!
//! `SEAWALL_SEEDS=7..8` plays one seed again, and `SEAWALL_SEEDS=0..50000` searches further.

mod body;
mod leaks;
mod play;
mod properties;
mod scenario;
mod upstream;

use std::collections::HashSet;
use std::ops::Range;

use seawall::Stop;

use play::History;
use scenario::Scenario;

const USUAL_SEEDS: Range<u64> = 0..400;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SEAWALL_SEEDS") else { return USUAL_SEEDS };
    let parse = |(from, to): (&str, &str)| Some(from.parse().ok()?..to.parse().ok()?);
    range.split_once("..").and_then(parse).expect("SEAWALL_SEEDS must be a range, such as 7..8")
}

/// Names the seed, wherever the panic comes from.
struct Blame(u64);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to see this again, set SEAWALL_SEEDS={}..{}", self.0, self.0 + 1);
        }
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn check(scenario: &Scenario) -> History {
    let (history, stack) = play::play(scenario).await;
    for call in &history.calls {
        properties::only_what_may_be_repeated_is_sent_again(call);
        properties::every_replay_is_the_same(call);
        properties::no_hint_is_broken(call);
        properties::no_deadline_is_broken(call);
    }
    properties::nothing_is_sent_during_a_pause(&history);
    properties::spend_stays_within_the_budget(scenario, &history);
    leaks::check(scenario, &history, &stack).await;
    history
}

#[test]
fn the_guarantees_hold_in_every_scenario() {
    let mut stops = HashSet::new();
    for seed in seeds() {
        let _blame = Blame(seed);
        let history = check(&Scenario::new(seed));
        stops.extend(history.calls.iter().filter_map(|call| Some(call.report?.stop)));
    }
    if seeds() == USUAL_SEEDS {
        use Stop::*;
        // Scenarios that have grown too tame would prove nothing.
        let refused = [BreakerOpen, Paused, Shed, Saturated];
        let used_up = [AttemptsExhausted, BudgetExhausted, Deadline, KnownFailure];
        let forbidden = [NotRetryable, NotRepeatable, NotReplayable, ServerSaidStop, HintTooLong];
        for stop in [&refused[..], &used_up, &forbidden, &[Succeeded]].concat() {
            assert!(stops.contains(&stop), "no call ended with {stop:?}");
        }
    }
}

#[test]
fn a_seed_always_gives_the_same_history() {
    let ends = |seed| {
        let calls = check(&Scenario::new(seed)).calls;
        Vec::from_iter(calls.iter().map(|call| (call.ended, call.report)))
    };
    for seed in 0..10 {
        assert_eq!(ends(seed), ends(seed), "seed {seed}");
    }
}
