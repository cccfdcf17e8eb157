//! `pause_after` and `max_in_flight`.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;

use futures_util::FutureExt;
use futures_util::future::join_all;
use seawall::Plain;
use seawall::resume::{Job, MemoryStore, Stale};
use seawall::upstream::State;
use seawall::{ErrorKind, JitterBackoff, Policy, SeawallLayer, Verdict};
use tokio::time::sleep;

use crate::jobs::page;
use crate::observed::Observed;
use crate::{SECOND, layer, reset};

/// Makes a call that has this verdict, and returns whether it was sent.
async fn call(layer: &SeawallLayer, verdict: Verdict) -> bool {
    let crm = layer.plain("crm").classify_error(move |_: &io::Error, _| verdict);
    let error = crm.retry(async || Err::<(), _>(reset())).await.unwrap_err();
    error.report().unwrap().attempts > 0
}

async fn calls_sent(layer: &SeawallLayer, verdicts: impl IntoIterator<Item = Verdict>) -> usize {
    let mut sent = 0;
    for verdict in verdicts {
        sent += usize::from(call(layer, verdict).await);
        sleep(5 * SECOND).await;
    }
    sent
}

fn state(layer: &SeawallLayer) -> State {
    layer.upstreams().status("crm").unwrap().state
}

#[tokio::test(start_paused = true)]
async fn failures_of_any_kind_pause_the_source_with_one_alert() {
    // Below, at and above the run that opens the breaker.
    for limit in [3, 10, 25] {
        for verdict in [Verdict::STALE, Verdict::PERMANENT, Verdict::TRANSIENT] {
            let observed = Observed::start();
            let layer = layer(Policy::new().max_attempts(1).pause_after(limit));
            assert_eq!(calls_sent(&layer, [verdict; 40]).await, limit as usize);
            assert_eq!(state(&layer), State::Paused);
            assert_eq!(observed.sum("seawall_auto_pauses_total", &["crm"]), 1.0);
            assert_eq!(
                observed.log().matches("ERROR seawall: pausing a failing upstream").count(),
                1
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_ends_the_run_and_throttling_is_no_part_of_it() {
    let layer = layer(Policy::new().max_attempts(1).pause_after(3));
    let round = [Verdict::STALE, Verdict::THROTTLED, Verdict::STALE, Verdict::HEALTHY];
    assert_eq!(calls_sent(&layer, round.repeat(20)).await, 80);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_source_gets_a_whole_new_run_and_others_are_untouched() {
    let layer = layer(Policy::new().pause_after(10));
    assert_eq!(calls_sent(&layer, [Verdict::STALE; 20]).await, 10);
    layer.plain("billing").retry(async || Ok::<_, Infallible>(())).await.unwrap();
    layer.upstreams().resume("crm");
    assert_eq!(calls_sent(&layer, [Verdict::STALE; 20]).await, 10);
}

#[tokio::test(start_paused = true)]
async fn refreshes_do_not_hide_a_source_whose_cursors_never_work() {
    let (layer, store, calls) =
        (layer(Policy::new().pause_after(10)), MemoryStore::new("pages"), Cell::new(0));
    let job = Job::new(&store, async |number| {
        calls.update(|calls| calls + 1);
        number.is_none().then(|| page(number, 9)).ok_or(Stale)
    });
    let job = job.through(layer.plain("crm")).refresh(async |number| Ok::<_, Infallible>(number));
    for _ in 0..20 {
        assert!(job.run().await.is_err());
    }
    assert_eq!((calls.get(), state(&layer)), (1 + 10, State::Paused));
}

async fn is_saturated(upstream: &SeawallLayer<Plain>) -> bool {
    let outcome = upstream.retry(async || Ok::<_, Infallible>(())).now_or_never();
    outcome.expect("it waits for nothing").is_err_and(|error| error.kind() == ErrorKind::Saturated)
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_retry_keeps_its_place_in_flight() {
    let backoff = JitterBackoff::fixed(10 * SECOND);
    let layer = layer(Policy::new().max_in_flight(2).max_attempts(2).backoff(backoff));
    let crm = layer.plain("crm");
    let sleepers = join_all([0, 1].map(|_| crm.retry(async || Err::<(), _>(reset()))));
    let meanwhile = async {
        sleep(SECOND).await;
        (is_saturated(&crm).await, is_saturated(&layer.plain("billing")).await)
    };
    assert_eq!(tokio::join!(sleepers, meanwhile).1, (true, false));
    assert!(!is_saturated(&crm).await);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_gives_its_place_back_and_refusals_pause_nothing() {
    let crm = layer(Policy::new().max_in_flight(1).pause_after(1)).plain("crm");
    let mut stuck = Box::pin(crm.retry(std::future::pending::<io::Result<()>>));
    assert!((&mut stuck).now_or_never().is_none());
    assert!(is_saturated(&crm).await && is_saturated(&crm).await);
    drop(stuck);
    crm.retry(async || Ok::<_, Infallible>(())).await.unwrap();
}
