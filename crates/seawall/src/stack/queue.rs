//! The layers for a queue worker, which puts a job back instead of sleeping on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;
use tower::BoxError;

use super::SeawallLayer;
use crate::classify::Outcome;
use crate::protocol::{Judge, Plain, Protocol};
use crate::retry::Progress;
use crate::upstream::Lane;
use crate::{Error, ErrorKind, Report, Stop, Verdict};

/// What a queue worker should do with a job.
#[derive(Debug)]
#[must_use]
pub enum Decision<T> {
    /// Acknowledge it.
    Done(T),
    /// Put it back.
    Requeue {
        /// How long it should stay in the queue.
        after: Duration,
        /// The count to store with it. An attempt that was turned away is not counted.
        attempts: u32,
    },
    /// Set it aside.
    GiveUp {
        /// Why it gets no further attempt.
        stop: Stop,
        /// Its last failure.
        error: Error,
    },
}

impl<C: Clone> SeawallLayer<Plain<Arc<str>, C>> {
    /// Runs `work` once, through the breaker and under the `attempt_timeout` (not the `deadline` or
    /// `max_in_flight`, which are about whole calls), for
    /// [`decide`](Self::decide). During an outage, jobs then go back to the queue without an attempt.
    ///
    /// # Errors
    ///
    /// The failure of `work`, or the breaker's refusal.
    pub async fn attempt<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, Error>
    where
        E: Into<BoxError>,
        Plain<(), C>: Judge<T>,
    {
        self.breaker.attempt((), |()| self.classify.attempt((), |()| work)).await
    }

    /// Says what to do with a job, given the attempts it has had, this one included, and this one's
    /// outcome. It never waits.
    ///
    /// A requeue is charged to the upstream's budget, and paid back as a retry is. A job whose
    /// own seawall client has given up is given up too, since a requeue would multiply that client's
    /// attempts and repeat what it would not: give a queued job a bare client.
    ///
    /// ```
    /// use seawall::{Decision, SeawallLayer};
    /// use std::io;
    ///
    /// let mail = SeawallLayer::default().plain("mail");
    /// let outcome: io::Result<()> = Err(io::ErrorKind::TimedOut.into());
    /// assert!(matches!(mail.decide(1, outcome), Decision::Requeue { attempts: 1, .. }));
    /// ```
    pub fn decide<T, E>(&self, attempts: u32, outcome: Result<T, E>) -> Decision<T>
    where
        E: Into<BoxError>,
        Plain<(), C>: Judge<T>,
    {
        let (protocol, upstreams) = self.parts();
        let (lane, attempts) = (upstreams.named_lane(&protocol.key), attempts.max(1));
        let outcome = self.classify.refine(outcome.map_err(Error::adopt), &lane.settings);
        let verdict = outcome.verdict(&protocol.judge(), &lane.settings);
        let error = match outcome {
            Ok(value) if verdict.is_success() => {
                settle(&lane, attempts);
                return Decision::Done(value);
            }
            // An error that a classifier takes for a healthy upstream's answer.
            Err(error) if verdict.is_success() => {
                settle(&lane, attempts);
                return Decision::GiveUp { stop: Stop::NotRetryable, error };
            }
            Ok(_) => Error::local(ErrorKind::Failed, verdict),
            Err(error) if is_turned_away(&lane, &error) => {
                return Decision::Requeue {
                    after: until_worth_asking(&lane),
                    attempts: attempts - 1,
                };
            }
            Err(error) => error,
        };
        if attempts > 1 {
            claim_refund(&lane);
        }
        let below = error.report_from_below().and_then(|report| report.decision());
        below.map_or_else(|| requeue(&lane, attempts, verdict), Err).map_or_else(
            |reason| {
                give_up(
                    &lane,
                    error,
                    verdict,
                    Report { attempts, waited: Duration::ZERO, stop: reason },
                )
            },
            |after| Decision::Requeue { after, attempts },
        )
    }
}

/// Whether this upstream's own breaker kept the job from running. A refusal from inside the job
/// says nothing of what it had done by then.
fn is_turned_away(lane: &Lane, error: &Error) -> bool {
    let is_ours = |blocked: &Lane| Arc::ptr_eq(&blocked.state, &lane.state);
    error.kind().is_rejection()
        && error.report().is_none()
        && error.stamp().blocked.as_ref().is_some_and(is_ours)
}

/// A job carries only its count, so what is owed is kept by the upstream: a requeued job that
/// comes back settles one requeue, and is paid back for it if it succeeds.
fn claim_refund(lane: &Lane) -> bool {
    lane.state
        .extras()
        .refundable_requeues
        .fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1))
        .is_ok()
}

fn settle(lane: &Lane, attempts: u32) {
    lane.deposit();
    if attempts > 1 && claim_refund(lane) {
        lane.budget.refund();
    }
    lane.telemetry
        .call_ended(Report { attempts, waited: Duration::ZERO, stop: Stop::Succeeded }, None);
}

fn requeue(lane: &Lane, attempts: u32, verdict: Verdict) -> Result<Duration, Stop> {
    lane.telemetry.attempt_failed(verdict.cause);
    // The job keeps only its count, so the longest that the last wait can have been stands in for it.
    let previous_wait =
        lane.settings.backoff().base.saturating_mul(3_u32.saturating_pow(attempts - 1));
    let mut progress = Progress { attempts, backoffs: attempts - 1, previous_wait };
    let wait = progress.decide(&lane.settings, verdict, true, None, lane.random())?;
    lane.reserve().ok_or(Stop::BudgetExhausted)?.spend();
    if lane.settings.budget_refund && !verdict.is_pushback() {
        lane.state.extras().refundable_requeues.fetch_add(1, Relaxed);
    }
    lane.telemetry.retrying(attempts, verdict.cause, wait);
    Ok(wait)
}

fn give_up<T>(lane: &Lane, mut error: Error, verdict: Verdict, report: Report) -> Decision<T> {
    lane.telemetry.call_ended(report, Some(verdict.cause));
    error.stamp_mut().verdict = Some(verdict);
    error.set_report(report);
    Decision::GiveUp { stop: report.stop, error: error.at(lane.name()) }
}

/// Until after the next probe, and spread out so that the queue does not come back all at once.
fn until_worth_asking(lane: &Lane) -> Duration {
    let spread = lane.settings.breaker_max_open;
    let until_probe =
        lane.breaker.outage().map_or(spread, |outage| outage.next_probe - Instant::now());
    until_probe + spread.mul_f64(lane.random())
}
