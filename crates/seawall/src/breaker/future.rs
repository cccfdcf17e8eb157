use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tower::BoxError;

use super::machine::Ticket;
use crate::classify::{Cause, Outcome, verdict_on};
use crate::protocol::Judge;
use crate::upstream::{Lane, State};
use crate::{Error, Health, Verdict};

/// The future of [`CircuitBreaker`](super::CircuitBreaker).
#[pin_project]
pub struct ResponseFuture<F, J> {
    /// `None` if the breaker turned the attempt away.
    #[pin]
    inner: Option<F>,
    refusal: Option<Error>,
    pass: Pass,
    judge: J,
}

/// Where an attempt's outcome is reported.
pub(crate) struct Pass {
    lane: Lane,
    ticket: Ticket,
}

/// The breaker's answer to one attempt. It is no enum, so that it can stay in registers.
pub(super) struct Admission {
    lane: Lane,
    ticket: Ticket,
    refusal: Option<Error>,
}

impl Admission {
    #[inline(always)]
    pub(super) fn ask(mut lane: Lane) -> Self {
        if let Some(ticket) = lane.breaker.wave_through() {
            return Self { lane, ticket, refusal: None };
        }
        let mut ticket = Ticket::default();
        let refusal = ask(&mut lane, &mut ticket);
        Self { lane, ticket: Ticket { epoch: ticket.epoch, probe: ticket.probe }, refusal }
    }

    #[inline(always)]
    pub(super) fn is_granted(&self) -> bool {
        self.refusal.is_none()
    }

    /// `inner` is the attempt, if it was granted.
    #[inline(always)]
    pub(super) fn follow<F, J>(self, inner: Option<F>, judge: J) -> ResponseFuture<F, J> {
        let Self { lane, ticket, refusal } = self;
        ResponseFuture { inner, refusal, pass: Pass { lane, ticket }, judge }
    }
}

/// Fills in the ticket, or moves the lane into a refusal.
#[cold]
fn ask(lane: &mut Lane, ticket: &mut Ticket) -> Option<Error> {
    let (kind, last_failure) = lane.breaker.admit().map(|granted| *ticket = granted).err()?;
    Some(Error::refused(kind, last_failure, lane.take()))
}

impl<F, J, Res, E> Future for ResponseFuture<F, J>
where
    F: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
    J: Judge<Res>,
{
    type Output = Result<Res, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(inner) = this.inner.as_pin_mut() else {
            return Poll::Ready(Err(this.refusal.take().expect("polled after it ended")));
        };
        Poll::Ready(match ready!(inner.poll(cx)) {
            Ok(response) => this.pass.judge(response, this.judge),
            Err(error) => this.pass.judge_error(Error::adopt(error), this.judge),
        })
    }
}

impl Pass {
    #[inline(always)]
    fn judge<Res>(&mut self, response: Res, judge: &impl Judge<Res>) -> Result<Res, Error> {
        let verdict = verdict_on(&response, judge, &self.lane.settings);
        if verdict.health != Health::Healthy {
            return self.conclude(Ok(response), verdict, judge);
        }
        self.record(verdict);
        Ok(response)
    }

    #[cold]
    fn judge_error<Res>(&mut self, error: Error, judge: &impl Judge<Res>) -> Result<Res, Error> {
        let outcome = Err(error);
        let verdict = outcome.verdict(judge, &self.lane.settings);
        if verdict.health != Health::Healthy {
            return self.conclude(outcome, verdict, judge);
        }
        self.record(verdict);
        outcome
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, verdict: Verdict) {
        if verdict.health == Health::Healthy && self.lane.breaker.is_calm(self.ticket) {
            self.lane.end_attempt();
        } else {
            self.record_at_once(verdict);
        }
    }

    #[cold]
    fn record_at_once(&mut self, verdict: Verdict) {
        self.lane.flush();
        self.lane.breaker.record(self.ticket, verdict);
        self.ticket.probe = 0;
    }

    #[cold]
    fn conclude<Res, J: Judge<Res>>(
        &mut self,
        mut outcome: Result<Res, Error>,
        verdict: Verdict,
        judge: &J,
    ) -> Result<Res, Error> {
        if let (Cause::Streaming, Ok(response)) = (verdict.cause, &mut outcome) {
            if self.ticket.probe != 0 {
                // A stream may last for hours, so its headers have to do for a probe.
                self.record(Verdict::HEALTHY);
            } else if let Some(ending) = J::ending(response) {
                ending.attempt = Some(Self { lane: self.lane.take(), ticket: self.ticket });
            }
            return outcome;
        }
        self.record(verdict);
        let is_blocked = self.lane.breaker.state() != State::Closed;
        if is_blocked || outcome.is_err() {
            outcome.restamp(judge, |stamp| {
                stamp.provisional = Some(verdict);
                if is_blocked {
                    stamp.blocked.get_or_insert_with(|| self.lane.clone());
                }
            });
        }
        outcome
    }
}

impl Drop for Pass {
    /// A probe that is dropped makes way for the next.
    #[inline]
    fn drop(&mut self) {
        if self.ticket.probe != 0 {
            self.record_at_once(Verdict::INCONCLUSIVE);
        }
    }
}

impl<F, J> fmt::Debug for ResponseFuture<F, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
