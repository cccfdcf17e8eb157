use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tokio::time::{Sleep, sleep};
use tower::BoxError;

use super::{Cause, Classifier, Verdict};
use crate::protocol::{Judge, Protocol, Refine};
use crate::support::ThreadRef;
use crate::upstream::Lane;
use crate::{Error, ErrorKind};

/// The future of [`Classify`](super::Classify).
#[pin_project]
pub struct ResponseFuture<F, P> {
    #[pin]
    inner: F,
    watch: Option<Watch<P>>,
    /// Set by the first poll, since a client sends nothing until then.
    timeout: Option<Pin<Box<Sleep>>>,
}

pub(super) struct Watch<P> {
    pub(super) classifier: ThreadRef<Classifier<P>>,
    pub(super) lane: Lane,
}

impl<F, P> ResponseFuture<F, P> {
    #[inline]
    pub(super) fn new(inner: F, watch: Option<Watch<P>>) -> Self {
        Self { inner, watch, timeout: None }
    }
}

impl<F, P, Res, E> Future for ResponseFuture<F, P>
where
    F: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
    P: Protocol<Judge: Judge<Res>> + Refine<Res>,
{
    type Output = Result<Res, Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let polled = this.inner.poll(cx).map_err(Error::adopt);
        match (polled, this.watch) {
            (polled, None) => polled,
            (Poll::Ready(outcome), Some(watch)) => {
                Poll::Ready(watch.classifier.refine(outcome, &watch.lane.settings))
            }
            (Poll::Pending, Some(watch)) => poll_timeout(this.timeout, &watch.lane, cx).map(Err),
        }
    }
}

fn poll_timeout(
    timer: &mut Option<Pin<Box<Sleep>>>,
    lane: &Lane,
    cx: &mut Context<'_>,
) -> Poll<Error> {
    let Some(limit) = lane.settings.attempt_timeout else { return Poll::Pending };
    ready!(timer.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(cx));
    let verdict = Verdict::TRANSIENT.because(Cause::Timeout);
    Poll::Ready(Error::local(ErrorKind::AttemptTimeout, verdict).at(lane.name()))
}

impl<F, P> fmt::Debug for ResponseFuture<F, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
