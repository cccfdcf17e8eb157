//! A call that has its answer. If that is a stream, its books stay open until the stream ends.

use super::Stop;
use super::ledger::{InFlight, Ledger};
use crate::Verdict;
use crate::protocol::Judge;
use crate::upstream::Lane;

pub(crate) struct OpenBooks(Entries);

enum Entries {
    /// One attempt, made at once.
    Blank {
        lane: Lane,
        _place: Option<InFlight>,
    },
    Kept(Box<Ledger>),
}

impl OpenBooks {
    pub(super) fn blank(lane: Lane) -> Self {
        Self(Entries::Blank { lane, _place: None })
    }

    /// Leaves the report on the response, if there is anything to tell.
    pub(super) fn of<Res, J: Judge<Res>>(mut ledger: Ledger, response: &mut Res) -> Self {
        let report = ledger.report(Stop::Succeeded);
        if report.attempts == 1 && report.waited.is_zero() {
            return Self(Entries::Blank { lane: ledger.lane, _place: ledger.place });
        }
        J::set_note(response, report);
        Self(Entries::Kept(Box::new(ledger)))
    }

    /// Settles now, or when the response's stream ends.
    pub(super) fn settle_with<Res, J: Judge<Res>>(self, response: &mut Res, verdict: Verdict) {
        match J::ending(response) {
            Some(ending) if !verdict.is_success() => ending.call = Some(self),
            _ => self.settle(verdict),
        }
    }

    pub(crate) fn settle(self, verdict: Verdict) {
        let mut ledger = match self.0 {
            Entries::Blank { mut lane, .. } if verdict.is_success() => return lane.end_call(),
            Entries::Blank { lane, .. } => Ledger::under_way(lane),
            Entries::Kept(ledger) => *ledger,
        };
        if verdict.is_success() {
            ledger.succeeded();
            ledger.close(Stop::Succeeded);
        } else {
            ledger.failed(verdict);
            ledger.close(Stop::NotRetryable);
        }
    }
}
