use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tower::BoxError;

use super::books::OpenBooks;
use super::call::{Call, Conclusion, Event};
use super::dispatch::Dispatch;
use super::inbound::Inbound;
use crate::classify::{Outcome, verdict_on};
use crate::protocol::{Judge, Replay, Saved};
use crate::upstream::{Lane, Routing};
use crate::{Error, RetryLayer, Verdict};

/// The future of [`Retry`](super::Retry).
#[pin_project]
pub struct ResponseFuture<D, S, J>
where
    D: Dispatch<S::Request>,
    S: Saved,
{
    /// Dropped as soon as it ends, since even a finished future may hold a slot.
    #[pin]
    attempt: Option<D::Future>,
    service: D,
    saved: S,
    judge: J,
    lane: Lane,
    call: Option<Box<Call<S::Request, D::Future>>>,
}

impl<D, S, J> ResponseFuture<D, S, J>
where
    D: Dispatch<S::Request, Future: Future>,
    S: Saved,
{
    /// Begins a call. `send` makes its first attempt if that may go, and `service` any others.
    #[inline]
    pub(super) fn new<P, Req>(
        layer: &RetryLayer<P>,
        mut request: Req,
        mut service: D,
        send: impl FnOnce(&mut D, S::Request, bool) -> Option<D::Future>,
    ) -> Self
    where
        P: Replay<Req, Saved = S, Judge = J>,
    {
        let RetryLayer { protocol, upstreams } = layer;
        let mut lane = upstreams.lane(protocol, &request, Routing::ByRoute);
        let (policy, deadline) = (P::policy(&request), P::deadline(&request));
        let mut call = None;
        if policy.is_some()
            || deadline.is_some()
            || Inbound::current_deadline().is_some()
            || lane.settings.watches_calls()
            || lane.state.is_paused()
        {
            let watched = Call::watched(lane, policy, deadline);
            (lane, call) = (watched.lane().clone(), Some(watched));
        }
        let mut saved = protocol.save(&mut request, &lane.settings);
        // A value that has been borrowed is copied when it moves on, so only one arm borrows it.
        let attempt = match &mut call {
            None => send(&mut service, P::first(request, &mut saved, &lane.settings), true),
            Some(call) => {
                let mut request = P::first(request, &mut saved, &lane.settings);
                let may_go = call.begin(&mut request, &mut saved);
                send(&mut service, request, may_go)
            }
        };
        Self { attempt, service, saved, judge: protocol.judge(), lane, call }
    }
}

impl<D, S, J, Res, E> Future for ResponseFuture<D, S, J>
where
    D: Dispatch<S::Request, Future: Future<Output = Result<Res, E>>>,
    S: Saved,
    J: Judge<Res>,
    E: Into<BoxError>,
{
    type Output = Result<Res, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.as_mut().poll_attempt(cx) {
            Poll::Pending if self.call.is_some() => self.poll_call(cx),
            polled => polled,
        }
    }
}

/// In these, `Pending` also means that the call goes on after an outcome.
impl<D, S, J, Res, E> ResponseFuture<D, S, J>
where
    D: Dispatch<S::Request, Future: Future<Output = Result<Res, E>>>,
    S: Saved,
    J: Judge<Res>,
    E: Into<BoxError>,
{
    #[inline(always)]
    fn poll_attempt(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Res, Error>> {
        let mut this = self.as_mut().project();
        let Some(attempt) = this.attempt.as_mut().as_pin_mut() else { return Poll::Pending };
        let outcome = ready!(attempt.poll(cx));
        this.attempt.set(None);
        self.judge(outcome)
    }

    #[cold]
    fn poll_call(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Res, Error>> {
        loop {
            let mut this = self.as_mut().project();
            let Some(call) = this.call else { return Poll::Pending };
            let polled = match ready!(call.poll(cx, this.saved, this.service)) {
                Event::Attempt(attempt) => {
                    this.attempt.set(Some(attempt));
                    self.as_mut().poll_attempt(cx)
                }
                Event::HedgeEnded(outcome) => self.as_mut().judge(outcome),
                Event::End(error) => {
                    self.as_mut().release();
                    Poll::Ready(Err(error))
                }
            };
            if polled.is_ready() {
                return polled;
            }
        }
    }

    /// One `Outcome::verdict` for both kinds of outcome would read better, but makes a closure's
    /// call two thirds dearer.
    #[inline(always)]
    fn judge(mut self: Pin<&mut Self>, outcome: Result<Res, E>) -> Poll<Result<Res, Error>> {
        let this = self.as_mut().project();
        let mut response = match outcome {
            Ok(response) => response,
            Err(error) => return self.judge_error(Error::adopt(error)),
        };
        let verdict = verdict_on(&response, this.judge, &this.lane.settings);
        if verdict.is_answer() && this.call.is_none() {
            this.lane.state.take_hopeless(|| this.saved.fingerprint());
            if verdict.is_success() {
                this.lane.end_call();
            } else {
                OpenBooks::blank(this.lane.take()).settle_with::<_, J>(&mut response, verdict);
            }
            return Poll::Ready(Ok(response));
        }
        self.conclude(Ok(response), verdict)
    }

    #[cold]
    fn judge_error(self: Pin<&mut Self>, error: Error) -> Poll<Result<Res, Error>> {
        let outcome = Err(error);
        let verdict = outcome.verdict(&self.judge, &self.lane.settings);
        self.conclude(outcome, verdict)
    }

    #[cold]
    fn conclude(
        mut self: Pin<&mut Self>,
        mut outcome: Result<Res, Error>,
        verdict: Verdict,
    ) -> Poll<Result<Res, Error>> {
        let this = self.as_mut().project();
        if verdict.is_answer() {
            this.lane.state.take_hopeless(|| this.saved.fingerprint());
        }
        if let Some(call) = this.call
            && (this.attempt.is_some() || call.is_hedging())
        {
            let Some(winner) = call.concede(outcome, verdict) else { return Poll::Pending };
            outcome = winner;
        }
        let call = self.as_mut().release();
        let this = self.project();
        let call = call.unwrap_or_else(|| Call::under_way(this.lane.clone()));
        match call.conclude(outcome, verdict, this.saved, this.judge) {
            Conclusion::Return(outcome) => Poll::Ready(outcome),
            Conclusion::GoOn(call) => {
                *this.call = Some(call);
                Poll::Pending
            }
        }
    }

    /// Lets go of all that may hold a slot below, and hands over the call.
    fn release(self: Pin<&mut Self>) -> Option<Box<Call<S::Request, D::Future>>> {
        let mut this = self.project();
        this.attempt.set(None);
        this.service.release();
        this.call.take()
    }
}

impl<D: Dispatch<S::Request>, S: Saved, J> fmt::Debug for ResponseFuture<D, S, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
