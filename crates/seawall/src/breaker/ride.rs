//! Riding through: waiting for a breaker that opened a moment ago to close again.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, sleep_until};

use super::Breaker;
use super::machine::Outage;
use crate::support::sync::atomic::AtomicU32;
use crate::upstream::State;

/// Waiters go out over this long, so that they do not knock down what has just got up.
pub(crate) const SPREAD: Duration = Duration::from_millis(200);

/// Up to twice this passes between a waiter's looks at the breaker.
const LOOK_UP: Duration = Duration::from_millis(750);

/// This many waiters all look, and of later ones a share that falls with their number.
const STAND_INS: f64 = 32.0;

/// Ends when the call should try the breaker again.
pub(crate) type Ride = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// The calls that wait for one breaker.
#[derive(Debug, Default)]
pub(super) struct Waiters {
    count: AtomicU32,
    /// Held by the one that watches for the next probe.
    lookout: Mutex<()>,
    pub(super) probe_ended: Notify,
}

/// A place among a breaker's waiters.
struct Seat(Breaker);

impl Breaker {
    /// Starts to wait, unless the outage is older than `window` or too many wait already.
    pub(crate) fn ride(&self, window: Duration, deadline: Option<Instant>) -> Option<Ride> {
        let now = Instant::now();
        let until = self.outage().map_or(now, |outage| outage.since) + window;
        if now >= until {
            return None;
        }
        let ahead = self.circuit().waiters().count.fetch_add(1, Relaxed);
        let seat = Seat(self.clone());
        (ahead < self.settings.breaker_max_waiters)
            .then(|| Box::pin(seat.wait(ahead, until, deadline)) as Ride)
    }

    /// Whether a retry at `wake` is bound to be turned away, with no ride to wait on.
    pub(crate) fn will_refuse(&self, window: Duration, now: Instant, wake: Instant) -> bool {
        self.upstream.is_paused()
            || self.outage().is_some_and(|outage| {
                let ride_ends = outage.since + window;
                now >= ride_ends || (wake >= ride_ends && outage.refuses(wake))
            })
    }
}

impl Seat {
    async fn wait(self, ahead: u32, until: Instant, deadline: Option<Instant>) {
        let breaker = &self.0;
        // Made before the state is read, so that no change is missed.
        let changed = breaker.upstream.extras().changed.notified();
        if breaker.state() == State::Open {
            tokio::select! {
                biased;
                () = changed => {}
                () = self.turn_to_probe() => {}
                () = self.probe_is_overdue(), if breaker.random.unit() * f64::from(ahead) < STAND_INS => {}
                () = sleep_until(until) => {}
            }
        }
        if breaker.state() == State::Closed {
            let spare = deadline.map_or(SPREAD, |deadline| (deadline - Instant::now()) / 2);
            sleep(SPREAD.min(spare).mul_f64(breaker.random.unit())).await;
        }
    }

    /// The waiter whose turn it is may belong to a task that is not polling it, so some others look
    /// up now and then.
    async fn probe_is_overdue(&self) {
        let is_overdue = |outage: Outage| outage.next_probe + SPREAD < Instant::now();
        loop {
            sleep(LOOK_UP.mul_f64(1.0 + self.0.random.unit())).await;
            if self.0.outage().is_none_or(is_overdue) {
                return;
            }
        }
    }

    /// Some waiter has to probe if no new call comes. They take turns, so only one wakes for it.
    async fn turn_to_probe(&self) {
        let breaker = &self.0;
        let waiters = breaker.circuit().waiters();
        let _turn = waiters.lookout.lock().await;
        loop {
            let probe_ended = waiters.probe_ended.notified();
            let Some(outage) = breaker.outage().filter(|outage| outage.refuses(Instant::now()))
            else {
                return;
            };
            let _ = tokio::time::timeout_at(outage.next_probe, probe_ended).await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.circuit().waiters().count.fetch_sub(1, Relaxed);
    }
}
