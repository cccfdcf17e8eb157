use std::task::{Context, Poll};

use parking_lot::Mutex;
use tower::{BoxError, Service};

use crate::support::ThreadRef;
use crate::{Error, RetryLayer};

/// Where a call sends the attempts after its first.
pub trait Dispatch<Req> {
    type Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>>;

    fn call(&mut self, request: Req) -> Self::Future;

    /// Gives back whatever `poll_ready` has reserved or queued for.
    fn release(&mut self) {}
}

/// What the clones of a [`Retry`](super::Retry) and their calls share.
pub(super) struct Origin<S, P> {
    pub(super) layer: RetryLayer<P>,
    /// Never readied itself. The lock makes a future `Send` where the service is not `Sync`.
    pub(super) service: Mutex<S>,
}

/// Sends each attempt through a fresh clone of the service, so that a call holds no slot while it
/// waits, and a healthy call clones nothing.
pub struct Clones<S, P> {
    origin: ThreadRef<Origin<S, P>>,
    readying: Option<Box<S>>,
}

impl<S, P> Clones<S, P> {
    #[inline]
    pub(super) fn of(origin: ThreadRef<Origin<S, P>>) -> Self {
        Self { origin, readying: None }
    }
}

impl<S, P, Req> Dispatch<Req> for Clones<S, P>
where
    S: Service<Req, Error: Into<BoxError>> + Clone,
{
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let clone =
            self.readying.get_or_insert_with(|| Box::new(self.origin.service.lock().clone()));
        clone.poll_ready(cx).map_err(Error::adopt)
    }

    fn call(&mut self, request: Req) -> S::Future {
        self.readying.take().expect("`poll_ready` comes first").call(request)
    }

    fn release(&mut self) {
        self.readying = None;
    }
}

/// Makes each attempt by calling a function, which is always ready.
pub(crate) struct Calls<F>(pub(crate) F);

impl<F: FnMut(Req) -> Fut, Req, Fut> Dispatch<Req> for Calls<F> {
    type Future = Fut;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Req) -> Fut {
        self.0(request)
    }
}

impl<S, P> std::fmt::Debug for Clones<S, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Clones").finish_non_exhaustive()
    }
}
