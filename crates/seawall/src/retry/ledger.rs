//! The books of one call: what it has spent, and what each outcome does to the shared state.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;
use tower::BoxError;

use super::decision::{Progress, may_repeat};
use super::{Inbound, Report, Stop};
use crate::breaker::{Breaker, Ride};
use crate::budget::RetryToken;
use crate::classify::{Cause, Delivery};
use crate::protocol::Saved;
use crate::upstream::{Lane, State};
use crate::{Error, Health, Verdict};

pub(super) struct Ledger {
    pub(super) lane: Lane,
    pub(super) deadline: Option<Instant>,
    progress: Progress,
    waited: Duration,
    waiting_since: Option<Instant>,
    /// Pays for the retry that is waiting or under way.
    token: Option<RetryToken>,
    /// The last attempt that really failed, and its error if it had no response.
    last_failure: Option<Verdict>,
    last_error: Option<BoxError>,
    may_have_arrived: bool,
    /// The upstream's count of successes when the last retry was granted.
    successes_seen: u64,
    pub(super) place: Option<InFlight>,
}

/// A place among an upstream's calls in flight.
pub(super) struct InFlight(Lane);

impl Ledger {
    pub(super) fn new(lane: Lane, deadline: Option<Instant>) -> Self {
        Self {
            lane,
            deadline,
            progress: Progress::default(),
            waited: Duration::ZERO,
            waiting_since: None,
            token: None,
            last_failure: None,
            last_error: None,
            may_have_arrived: false,
            successes_seen: 0,
            place: None,
        }
    }

    /// For a call whose first attempt has been sent.
    pub(super) fn under_way(lane: Lane) -> Self {
        let mut ledger = Self::new(lane, None);
        ledger.dispatched();
        ledger
    }

    /// Takes a place among the upstream's calls in flight.
    pub(super) fn enter(&mut self, limit: u32) -> bool {
        let take = |taken: u32| (taken < limit).then_some(taken + 1);
        let has_room = self.lane.state.in_flight.fetch_update(Relaxed, Relaxed, take).is_ok();
        self.place = has_room.then(|| InFlight(self.lane.clone()));
        has_room
    }

    pub(super) fn attempts(&self) -> u32 {
        self.progress.attempts
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline - Instant::now())
    }

    pub(super) fn dispatched(&mut self) {
        self.progress.attempts += 1;
        self.stop_waiting();
        self.set_spent(true);
    }

    /// The breaker turned the attempt away, so it costs nothing.
    pub(super) fn rejected(&mut self) {
        self.progress.attempts -= 1;
        self.set_spent(false);
    }

    pub(super) fn failed(&mut self, verdict: Verdict) {
        self.lane.telemetry.attempt_failed(verdict.cause);
        self.may_have_arrived |= !verdict.is_unsent();
        self.last_failure = Some(verdict);
        self.last_error = None;
    }

    /// The request has been rebuilt while an attempt is under way. The saved request follows only
    /// its latest copy, so nothing can prove any more that this attempt was not processed.
    pub(super) fn overtaken(&mut self) {
        self.may_have_arrived = true;
    }

    /// Keeps the error of a failed attempt, in case the call ends without another.
    pub(super) fn keep(&mut self, error: Error) {
        self.last_error = error.into_source();
    }

    /// Decides on a retry after a failure, pays for it, and rebuilds the request.
    pub(super) fn retry<S: Saved>(
        &mut self,
        verdict: Verdict,
        breaker: Option<&Breaker>,
        saved: &mut S,
    ) -> Result<(S::Request, Duration), Stop> {
        self.token = None;
        let (lane, time_left) = (&self.lane, self.time_left());
        let decision = self.progress.decide(
            &lane.settings,
            verdict,
            saved.is_idempotent(),
            time_left,
            lane.random(),
        );
        if self.is_hopeless(verdict, decision, saved) {
            return decision.and(Err(Stop::KnownFailure));
        }
        let (wait, now) = (decision?, Instant::now());
        if lane.state.is_paused() {
            return Err(Stop::Paused);
        }
        if let Some(breaker) = breaker
            && breaker.will_refuse(lane.settings.ride_through, now, now + wait)
        {
            return Err(if breaker.state() == State::Paused {
                Stop::Paused
            } else {
                Stop::BreakerOpen
            });
        }
        let token = lane.reserve().ok_or(Stop::BudgetExhausted)?;
        // Last, because it cuts off the earlier attempt's body.
        let request = saved.rebuild().ok_or(Stop::NotReplayable)?;
        lane.telemetry.retrying(self.progress.attempts, verdict.cause, wait);
        self.token = Some(token);
        self.successes_seen = lane.budget.account().successes();
        self.waiting_since = Some(now);
        Ok((request, wait))
    }

    /// Whether this request fails while others are served, now or a moment ago. Remembers it if so.
    fn is_hopeless(
        &self,
        verdict: Verdict,
        decision: Result<Duration, Stop>,
        saved: &impl Saved,
    ) -> bool {
        let (state, period) = (&self.lane.state, self.lane.settings.remember_failures);
        let is_about_the_request =
            verdict.health == Health::Failing && verdict.cause != Cause::Connect;
        if period.is_zero() || !is_about_the_request {
            return false;
        }
        let fingerprint = if decision == Err(Stop::AttemptsExhausted) && self.progress.attempts > 1
        {
            self.lane.flush();
            let others_were_served = self.lane.budget.account().successes() > self.successes_seen;
            others_were_served.then(|| saved.fingerprint()).flatten()
        } else {
            state.take_hopeless(|| saved.fingerprint())
        };
        fingerprint
            .inspect(|fingerprint| state.extras().hopeless.remember(*fingerprint, period))
            .is_some()
    }

    /// Decides on waiting for an open breaker, and rebuilds the request.
    pub(super) fn ride<S: Saved>(
        &mut self,
        verdict: Verdict,
        breaker: &Breaker,
        saved: &mut S,
    ) -> Result<(S::Request, Ride), Stop> {
        let settings = &self.lane.settings;
        let ride = breaker.ride(settings.ride_through, self.deadline).ok_or(Stop::BreakerOpen)?;
        if !may_repeat(settings, saved.is_idempotent(), verdict) {
            return Err(Stop::NotRepeatable);
        }
        let request = saved.rebuild().ok_or(Stop::NotReplayable)?;
        self.lane.telemetry.riding();
        self.waiting_since = Some(Instant::now());
        Ok((request, ride))
    }

    /// Settles with the budget, after a success.
    pub(super) fn succeeded(&mut self) {
        self.lane.deposit();
        let was_told_to_slow_down = self.last_failure.is_some_and(|verdict| verdict.is_pushback());
        if let Some(mut token) = self.token.take() {
            token.set_spent(was_told_to_slow_down || !token.refunds());
        }
    }

    /// Counts the work of a retry layer below as this call's own.
    pub(super) fn absorb(&mut self, below: Report) {
        self.progress.attempts = (self.progress.attempts - 1).saturating_add(below.attempts);
        self.waited += below.waited;
    }

    pub(super) fn report(&mut self, stop: Stop) -> Report {
        self.stop_waiting();
        Report { attempts: self.progress.attempts, waited: self.waited, stop }
    }

    pub(super) fn close(&mut self, stop: Stop) -> Report {
        self.token = None;
        let report = self.report(stop);
        self.lane.telemetry.call_ended(report, self.last_failure.map(|verdict| verdict.cause));
        Inbound::call_ended(report);
        report
    }

    /// Ends the call with an error. One of seawall's own is made to name the last real failure.
    pub(super) fn close_with(
        &mut self,
        mut error: Error,
        mut verdict: Verdict,
        stop: Stop,
    ) -> Error {
        if error.kind().is_rejection() || error.kind() == crate::ErrorKind::DeadlineExceeded {
            error = error.after(self.last_failure.map(|last| last.cause), self.last_error.take());
        }
        if self.may_have_arrived {
            verdict.delivery = Delivery::Maybe;
        }
        error.stamp_mut().verdict = Some(verdict);
        let report = self.close(stop);
        // An error that is a healthy answer counts as a success, but would read oddly as one.
        let stop = if stop == Stop::Succeeded { Stop::NotRetryable } else { stop };
        error.set_report(Report { stop, ..report });
        error.at(self.lane.name())
    }

    fn stop_waiting(&mut self) {
        if let Some(since) = self.waiting_since.take() {
            self.waited += since.elapsed();
        }
    }

    fn set_spent(&mut self, spent: bool) {
        if let Some(token) = &mut self.token {
            token.set_spent(spent);
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.state.in_flight.fetch_sub(1, Relaxed);
    }
}
