//! One attempt's way through the breaker: asking to go, and reporting how it went.

use super::machine::Ticket;
use crate::classify::{Cause, Outcome};
use crate::protocol::Judge;
use crate::upstream::{Lane, State};
use crate::{Error, Health, Verdict};

/// The breaker's answer. As an enum, or with a `Drop`, it would not stay in registers.
pub(super) struct Admission {
    pub(super) lane: Lane,
    pub(super) ticket: Ticket,
    /// It has taken the lane.
    pub(super) refusal: Option<Error>,
}

/// Where an attempt's outcome is reported.
pub(crate) struct Pass {
    lane: Lane,
    ticket: Ticket,
}

impl Admission {
    #[inline(always)]
    pub(super) fn ask(mut lane: Lane) -> Self {
        if let Some(ticket) = lane.breaker.wave_through() {
            return Self { lane, ticket, refusal: None };
        }
        let (Ticket { epoch, probe }, refusal) = ask_guarded(&mut lane);
        Self { lane, ticket: Ticket { epoch, probe }, refusal }
    }

    #[inline(always)]
    pub(super) fn is_granted(&self) -> bool {
        self.refusal.is_none()
    }
}

#[cold]
fn ask_guarded(lane: &mut Lane) -> (Ticket, Option<Error>) {
    match lane.breaker.admit() {
        Ok(ticket) => (ticket, None),
        Err((kind, last_failure)) => {
            (Ticket::default(), Some(Error::refused(kind, last_failure, lane.take())))
        }
    }
}

impl Pass {
    #[inline(always)]
    pub(super) fn new(lane: Lane, ticket: Ticket) -> Self {
        Self { lane, ticket }
    }

    #[inline(always)]
    pub(super) fn judge<Res>(&mut self, outcome: &mut Result<Res, Error>, judge: &impl Judge<Res>) {
        let verdict = outcome.verdict(judge, &self.lane.settings);
        if verdict.health == Health::Healthy {
            self.record(verdict);
        } else {
            self.conclude(outcome, verdict, judge);
        }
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
        outcome: &mut Result<Res, Error>,
        verdict: Verdict,
        judge: &J,
    ) {
        if let (Cause::Streaming, Ok(response)) = (verdict.cause, &mut *outcome) {
            if self.ticket.probe != 0 {
                // A stream may last for hours, so its headers have to do for a probe.
                self.record(Verdict::HEALTHY);
            } else if let Some(ending) = J::ending(response) {
                ending.attempt = Some(Self { lane: self.lane.take(), ticket: self.ticket });
            }
            return;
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
