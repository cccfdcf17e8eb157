//! What a call needs once it is more than one good attempt: its books, its timers and its next
//! request. A healthy call under the default policy never makes one.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::dispatch::Dispatch;
use super::hedge::Hedger;
use super::ledger::Ledger;
use super::{Inbound, OpenBooks, Stop};
use crate::breaker::Ride;
use crate::classify::{Cause, Delivery, Outcome};
use crate::protocol::{Judge, Saved};
use crate::upstream::Lane;
use crate::{Error, ErrorKind, Policy, Verdict};

pub(super) struct Call<Req, F> {
    ledger: Ledger,
    deadline: Option<Pin<Box<Sleep>>>,
    step: Step<Req>,
    hedger: Option<Hedger<Req, F>>,
}

enum Step<Req> {
    /// The call is over before it began.
    Refused(Error),
    /// An attempt is under way.
    Sent,
    Waiting(Req, Ride),
    Readying(Req),
}

/// What a call has for its future to do.
pub(super) enum Event<F: Future> {
    Attempt(F),
    HedgeEnded(F::Output),
    End(Error),
}

impl<Req, F: Future> Call<Req, F> {
    /// For a call whose first attempt has been sent.
    pub(super) fn under_way(lane: Lane) -> Box<Self> {
        Self::new(Ledger::under_way(lane))
    }

    /// For a call that has a policy or a deadline of its own, or whose settings need a watch on it.
    #[cold]
    pub(super) fn watched(
        lane: Lane,
        policy: Option<&Policy>,
        given: Option<Instant>,
    ) -> Box<Self> {
        let (lane, problem) = match policy.map(|policy| lane.under(policy)).transpose() {
            Ok(own) => (own.unwrap_or(lane), None),
            Err(problem) => (lane, Some(problem)),
        };
        let own = lane.settings.deadline.map(|limit| Instant::now() + limit);
        let deadline = [given, Inbound::current_deadline(), own].into_iter().flatten().min();
        let mut call = Self::new(Ledger::new(lane, deadline));
        if let Some(problem) = problem {
            call.refuse(Error::new(ErrorKind::InvalidPolicy, Some(problem.into())));
        }
        call
    }

    fn new(ledger: Ledger) -> Box<Self> {
        let deadline = ledger.deadline.map(|deadline| Box::pin(sleep_until(deadline)));
        Box::new(Self { ledger, deadline, step: Step::Sent, hedger: None })
    }

    pub(super) fn lane(&self) -> &Lane {
        &self.ledger.lane
    }

    /// Books the first attempt. Returns `false` if something forbids it.
    #[cold]
    pub(super) fn begin<S: Saved<Request = Req>>(
        &mut self,
        request: &mut Req,
        saved: &mut S,
    ) -> bool {
        let (limit, time_left) = (self.ledger.lane.settings.max_in_flight, self.ledger.time_left());
        let refusal = match self.step {
            Step::Refused(_) => return false,
            _ if time_left.is_some_and(|left| left.is_zero()) => ErrorKind::DeadlineExceeded,
            _ if self.ledger.lane.state.is_paused() => ErrorKind::Paused,
            _ if limit.is_some_and(|limit| !self.ledger.enter(limit)) => ErrorKind::Saturated,
            _ => {
                self.hedger = Hedger::start(&self.ledger.lane, saved);
                saved.prepare(request, 0, time_left);
                self.ledger.dispatched();
                return true;
            }
        };
        self.refuse(Error::new(refusal, None));
        false
    }

    fn refuse(&mut self, error: Error) {
        let stop = stop_for(error.kind());
        self.step =
            Step::Refused(self.ledger.close_with(error, Verdict::INCONCLUSIVE.unsent(), stop));
    }

    /// Waits for whatever comes next, other than the end of the attempt that the future holds.
    #[cold]
    pub(super) fn poll<S, D>(
        &mut self,
        cx: &mut Context<'_>,
        saved: &mut S,
        service: &mut D,
    ) -> Poll<Event<F>>
    where
        S: Saved<Request = Req>,
        D: Dispatch<Req, Future = F>,
    {
        if !matches!(self.step, Step::Refused(_))
            && self.deadline.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready())
        {
            let mut verdict = Verdict::INCONCLUSIVE.unsent();
            if let Step::Sent = self.step {
                verdict = Verdict::INCONCLUSIVE.because(Cause::Timeout);
                self.ledger.lane.telemetry.attempt_failed(Cause::Timeout);
            }
            let error = Error::new(ErrorKind::DeadlineExceeded, None);
            return Poll::Ready(Event::End(self.ledger.close_with(error, verdict, Stop::Deadline)));
        }
        if matches!(self.step, Step::Readying(_)) && self.ledger.lane.state.is_paused() {
            self.refuse(Error::new(ErrorKind::Paused, None));
        }
        let readiness = match &mut self.step {
            Step::Sent => {
                let Some(hedger) = &mut self.hedger else { return Poll::Pending };
                return hedger.poll(cx, &mut self.ledger, saved, service).map(Event::HedgeEnded);
            }
            Step::Waiting(_, wait) => ready!(wait.as_mut().poll(cx).map(Ok)),
            Step::Readying(_) => ready!(service.poll_ready(cx)),
            Step::Refused(_) => Ok(()),
        };
        match (std::mem::replace(&mut self.step, Step::Sent), readiness) {
            (_, Err(error)) => {
                let verdict = Verdict::INCONCLUSIVE.unsent();
                Poll::Ready(Event::End(self.ledger.close_with(error, verdict, Stop::NotRetryable)))
            }
            (Step::Waiting(request, _), _) => {
                self.step = Step::Readying(request);
                self.poll(cx, saved, service)
            }
            (Step::Readying(request), _) => {
                Poll::Ready(Event::Attempt(dispatch(&mut self.ledger, saved, request, service)))
            }
            (Step::Refused(error), _) => Poll::Ready(Event::End(error)),
            (Step::Sent, _) => Poll::Pending,
        }
    }

    pub(super) fn is_hedging(&self) -> bool {
        self.hedger.as_ref().is_some_and(Hedger::is_in_flight)
    }

    /// Books an attempt that lost a race which the other attempt may still win. Gives the outcome
    /// back if it is one that ends the race.
    pub(super) fn concede<Res>(
        &mut self,
        outcome: Result<Res, Error>,
        verdict: Verdict,
    ) -> Option<Result<Res, Error>> {
        if outcome.as_ref().is_err_and(|error| error.kind().is_rejection()) {
            self.ledger.rejected();
        } else if self.hedger.as_mut().is_none_or(|hedger| hedger.wins(verdict)) {
            return Some(outcome);
        } else {
            self.ledger.failed(verdict);
        }
        None
    }

    /// Books an outcome. Returns what the caller gets, or this call if the request will go again.
    pub(super) fn conclude<Res, S, J>(
        mut self: Box<Self>,
        mut outcome: Result<Res, Error>,
        verdict: Verdict,
        saved: &mut S,
        judge: &J,
    ) -> Conclusion<Result<Res, Error>, Box<Self>>
    where
        S: Saved<Request = Req>,
        J: Judge<Res>,
    {
        let hedger = self.hedger.take();
        let verdict = hedger.map_or(verdict, |hedger| hedger.finish(&self.ledger.lane, verdict));
        if let Ok(response) = &mut outcome
            && verdict.is_answer()
        {
            OpenBooks::of::<_, J>(self.ledger, response).settle_with::<_, J>(response, verdict);
            return Conclusion::Return(outcome);
        }
        let verdict = confirm(verdict, &mut outcome, saved);
        let stop = match self.plan(&outcome, verdict, saved, judge) {
            Ok((request, wait)) => {
                // A response is dropped here, before the wait, so that it holds no connection.
                if let Some(error) = outcome.err().filter(|error| !error.kind().is_rejection()) {
                    self.ledger.keep(error);
                }
                self.step = Step::Waiting(request, wait);
                return Conclusion::GoOn(self);
            }
            Err(stop) => stop,
        };
        Conclusion::Return(match outcome {
            Ok(mut response) => {
                J::set_note(&mut response, self.ledger.close(stop));
                Ok(response)
            }
            Err(error) => Err(self.ledger.close_with(error, verdict, stop)),
        })
    }

    /// The next request and the wait before it, after an attempt that did not succeed.
    fn plan<Res, S, J>(
        &mut self,
        outcome: &Result<Res, Error>,
        verdict: Verdict,
        saved: &mut S,
        judge: &J,
    ) -> Result<(Req, Ride), Stop>
    where
        S: Saved<Request = Req>,
        J: Judge<Res>,
    {
        let ledger = &mut self.ledger;
        if verdict.is_success() {
            // An error that a classifier takes for a healthy upstream's answer.
            ledger.succeeded();
            return Err(Stop::Succeeded);
        }
        // A retry layer below has had its say, so retrying here would multiply its attempts.
        if let Some(below) = outcome.report(judge)
            && let Some(stop) = below.decision()
        {
            ledger.failed(verdict);
            ledger.absorb(below);
            return Err(stop);
        }
        let breaker =
            outcome.stamp(judge).and_then(|stamp| stamp.blocked.as_ref()).map(|lane| &lane.breaker);
        match (outcome.as_ref().map_err(Error::kind), breaker) {
            (Err(ErrorKind::BreakerOpen), Some(breaker)) => {
                ledger.rejected();
                ledger.ride(verdict, breaker, saved)
            }
            (Err(kind), _) if kind.is_rejection() => {
                ledger.rejected();
                Err(stop_for(kind))
            }
            _ => {
                ledger.failed(verdict);
                let (request, wait) = ledger.retry(verdict, breaker, saved)?;
                // Even a sleep of zero lasts until the timer's next tick.
                Ok((
                    request,
                    if wait.is_zero() { Box::pin(async {}) } else { Box::pin(sleep(wait)) },
                ))
            }
        }
    }
}

pub(super) enum Conclusion<T, C> {
    Return(T),
    GoOn(C),
}

/// Sends an attempt after the first, and books it.
pub(super) fn dispatch<S: Saved, D: Dispatch<S::Request>>(
    ledger: &mut Ledger,
    saved: &mut S,
    mut request: S::Request,
    service: &mut D,
) -> D::Future {
    saved.prepare(&mut request, ledger.attempts(), ledger.time_left());
    ledger.dispatched();
    service.call(request)
}

/// Holds the verdict against what the saved request knows of its own fate.
fn confirm<Res>(verdict: Verdict, outcome: &mut Result<Res, Error>, saved: &impl Saved) -> Verdict {
    if let Err(error) = outcome
        && let Some(cause) = saved.body_error()
    {
        // HTTP/2 drops the error of the caller's body, and reports only a reset.
        error.set_source(cause);
        return Verdict::INCONCLUSIVE.because(Cause::RequestBody);
    }
    let is_ours = outcome.as_ref().is_err_and(|error| error.kind().is_rejection());
    let is_from_a_stack = outcome.as_ref().is_err_and(|error| error.report().is_some());
    let is_proven = match verdict.delivery {
        // That stack knows of its own request, which may not be the first that ours led to.
        _ if is_from_a_stack => false,
        Delivery::Maybe => false,
        Delivery::Unsent => true,
        claim => saved.confirms(claim).unwrap_or(is_ours),
    };
    verdict.delivered(if is_proven { Delivery::Unsent } else { Delivery::Maybe })
}

fn stop_for(refusal: ErrorKind) -> Stop {
    match refusal {
        ErrorKind::BreakerOpen => Stop::BreakerOpen,
        ErrorKind::Paused => Stop::Paused,
        ErrorKind::Shed => Stop::Shed,
        ErrorKind::Saturated => Stop::Saturated,
        ErrorKind::DeadlineExceeded => Stop::Deadline,
        ErrorKind::Failed | ErrorKind::AttemptTimeout | ErrorKind::InvalidPolicy => {
            Stop::NotRetryable
        }
    }
}
