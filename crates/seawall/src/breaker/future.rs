use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tower::BoxError;

use super::pass::{Admission, Pass};
use crate::Error;
use crate::protocol::Judge;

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

impl<F, J> ResponseFuture<F, J> {
    /// `inner` is the attempt, if it was granted.
    #[inline(always)]
    pub(super) fn new(admission: Admission, inner: Option<F>, judge: J) -> Self {
        let Admission { lane, ticket, refusal } = admission;
        Self { inner, refusal, pass: Pass::new(lane, ticket), judge }
    }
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
        let mut outcome = ready!(inner.poll(cx)).map_err(Error::adopt);
        this.pass.judge(&mut outcome, this.judge);
        Poll::Ready(outcome)
    }
}

impl<F, J> fmt::Debug for ResponseFuture<F, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
