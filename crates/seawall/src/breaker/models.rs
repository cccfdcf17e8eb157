//! Threads that race for one breaker, in every order.

use std::time::Duration;

use super::Breaker;
use super::machine::Ticket;
use crate::support::sync::{model, spawn};
use crate::upstream::State;
use crate::{Policy, SeawallLayer, Verdict};

/// One that opens on the first failure, and seats one waiter.
fn breaker() -> Breaker {
    let policy = Policy::new().breaker_consecutive_failures(1).breaker_max_waiters(1).seed(1);
    SeawallLayer::new(policy).unwrap().upstreams().named_lane("upstream").breaker.clone()
}

/// As a call asks.
fn admit(breaker: &Breaker) -> Option<Ticket> {
    breaker.wave_through().or_else(|| breaker.admit().ok())
}

/// An open breaker whose next probe is due.
fn ready_to_probe() -> Breaker {
    let breaker = breaker();
    let first = admit(&breaker).unwrap();
    breaker.record(first, Verdict::TRANSIENT);
    // The clock stands still, but an inconclusive probe makes the next one due.
    breaker.record(Ticket { epoch: first.epoch + 1, probe: 0 }, Verdict::INCONCLUSIVE);
    breaker
}

/// Runs `other` on another thread, and `own` on this one.
fn race<A: Send + 'static, B>(
    breaker: &Breaker,
    other: impl FnOnce(&Breaker) -> A + Send + 'static,
    own: impl FnOnce(&Breaker) -> B,
) -> (A, B) {
    let shared = breaker.clone();
    let other = spawn(move || other(&shared));
    let own = own(breaker);
    (other.join().unwrap(), own)
}

#[test]
fn one_of_two_calls_probes() {
    model(|| {
        let probe = |breaker: &Breaker| admit(breaker).map(|ticket| ticket.probe);
        let probes = race(&ready_to_probe(), probe, probe);
        assert!(matches!(probes, (Some(1), None) | (None, Some(1))), "{probes:?}");
    });
}

#[test]
fn a_batch_of_successes_never_hides_an_opening() {
    model(|| {
        let breaker = breaker();
        let ticket = admit(&breaker).unwrap();
        race(
            &breaker,
            |breaker| breaker.count_successes(64, tokio::time::Instant::now()),
            |breaker| breaker.record(ticket, Verdict::TRANSIENT),
        );
        assert!(admit(&breaker).is_none());
        assert!(!breaker.is_calm(ticket));
    });
}

#[test]
fn a_call_let_through_as_it_opens_cannot_close_it() {
    model(|| {
        let breaker = breaker();
        let failing = admit(&breaker).unwrap();
        let succeed = |breaker: &Breaker| {
            admit(breaker).map(|ticket| breaker.record(ticket, Verdict::HEALTHY)).is_some()
        };
        race(&breaker, succeed, |breaker| breaker.record(failing, Verdict::TRANSIENT));
        assert_eq!(breaker.state(), State::Open);
    });
}

#[test]
fn a_call_let_through_as_it_closes_counts() {
    model(|| {
        let breaker = ready_to_probe();
        let probe = admit(&breaker).unwrap();
        let fail = |breaker: &Breaker| {
            admit(breaker).map(|ticket| breaker.record(ticket, Verdict::TRANSIENT)).is_some()
        };
        let (failed, ()) = race(&breaker, fail, |breaker| breaker.record(probe, Verdict::HEALTHY));
        assert_eq!(breaker.state(), if failed { State::Open } else { State::Closed });
    });
}

#[test]
fn the_last_seat_is_taken_once_and_given_back() {
    model(|| {
        let breaker = ready_to_probe();
        let ride = |breaker: &Breaker| breaker.ride(Duration::from_secs(3), None);
        let rides = race(&breaker, ride, ride);
        assert_ne!(rides.0.is_some(), rides.1.is_some());
        drop(rides);
        assert!(ride(&breaker).is_some());
    });
}
