//! A second attempt beside a first one that is slow.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};

use super::call::dispatch;
use super::decision::may_repeat;
use super::dispatch::Dispatch;
use super::ledger::Ledger;
use crate::budget::RetryToken;
use crate::classify::{Advice, Cause};
use crate::protocol::Saved;
use crate::upstream::{Lane, State};
use crate::{Hedge, Verdict};

pub(super) struct Hedger<Req, F> {
    began: Instant,
    stage: Stage<Req, F>,
    /// What the server said of coming back, to the attempt that dropped out.
    advice: Advice,
    is_read_only: bool,
}

enum Stage<Req, F> {
    Timing(Pin<Box<Sleep>>),
    Readying(Req, RetryToken),
    InFlight(Pin<Box<F>>),
    Over,
}

impl<Req, F: Future> Hedger<Req, F> {
    pub(super) fn start(lane: &Lane, saved: &impl Saved) -> Option<Self> {
        let settings = &lane.settings;
        let delay = match settings.hedge? {
            Hedge::After(delay) => Some(delay),
            Hedge::P95 => lane.state.extras().latencies.p95(),
        };
        let began = Instant::now();
        let timer = delay.map(|delay| Box::pin(sleep_until(began + delay)));
        let is_allowed = settings.max_attempts > 1
            && may_repeat(settings, saved.is_idempotent(), Verdict::TRANSIENT);
        let stage = timer.map_or(Stage::Over, Stage::Timing);
        is_allowed.then_some(Self {
            began,
            stage,
            advice: Advice::None,
            is_read_only: saved.is_read_only(),
        })
    }

    pub(super) fn is_in_flight(&self) -> bool {
        matches!(self.stage, Stage::InFlight(_))
    }

    /// Ends with the second attempt's outcome; never, if there is to be none.
    pub(super) fn poll<S, D>(
        &mut self,
        cx: &mut Context<'_>,
        ledger: &mut Ledger,
        saved: &mut S,
        service: &mut D,
    ) -> Poll<F::Output>
    where
        S: Saved<Request = Req>,
        D: Dispatch<Req, Future = F>,
    {
        loop {
            self.stage = match &mut self.stage {
                Stage::Timing(timer) => {
                    ready!(timer.as_mut().poll(cx));
                    Self::prepare(ledger, saved).unwrap_or(Stage::Over)
                }
                Stage::Readying(..) => match (ready!(service.poll_ready(cx)), self.take_stage()) {
                    (Ok(()), Stage::Readying(request, token)) => {
                        // Never paid back: unlike a retry, it is extra load even when it wins.
                        token.spend();
                        ledger.lane.telemetry.hedging();
                        Stage::InFlight(Box::pin(dispatch(ledger, saved, request, service)))
                    }
                    _ => Stage::Over,
                },
                Stage::InFlight(attempt) => {
                    let outcome = ready!(attempt.as_mut().poll(cx));
                    self.stage = Stage::Over;
                    return Poll::Ready(outcome);
                }
                Stage::Over => return Poll::Pending,
            };
        }
    }

    fn prepare<S: Saved<Request = Req>>(
        ledger: &mut Ledger,
        saved: &mut S,
    ) -> Option<Stage<Req, F>> {
        let lane = &ledger.lane;
        let is_possible = saved.is_complete() && lane.breaker.state() == State::Closed;
        let token = is_possible.then(|| lane.reserve())??;
        let request = saved.rebuild()?;
        ledger.overtaken();
        Some(Stage::Readying(request, token))
    }

    fn take_stage(&mut self) -> Stage<Req, F> {
        std::mem::replace(&mut self.stage, Stage::Over)
    }

    /// Whether an outcome wins the race while the other attempt is still under way.
    ///
    /// Only an answer does. If the request changes anything, a final error may be the race's own
    /// doing: a 409 for an `Idempotency-Key` in use, a 404 for what the other attempt has just deleted.
    pub(super) fn wins(&mut self, verdict: Verdict) -> bool {
        self.advice = verdict.advice;
        let is_error = matches!(verdict.cause, Cause::Status(400..) | Cause::Code(1..));
        verdict.is_answer() && (self.is_read_only || !is_error)
    }

    /// Cancels what is left of the race, and notes how long an answer took. Returns the verdict on
    /// the race as a whole, in which a server's hint to either attempt holds.
    pub(super) fn finish(self, lane: &Lane, verdict: Verdict) -> Verdict {
        if verdict.is_answer() {
            if lane.settings.hedge == Some(Hedge::P95) {
                lane.state.extras().latencies.record(self.began.elapsed());
            }
            return verdict;
        }
        Verdict { advice: verdict.advice.stricter(self.advice), ..verdict }
    }
}
