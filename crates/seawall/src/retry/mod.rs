//! Sends a request again when that is safe, worth it and within the budget.

mod books;
mod call;
mod decision;
mod dispatch;
mod future;
mod hedge;
mod hopeless;
mod inbound;
mod latencies;
mod ledger;
mod report;

use std::fmt;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tower::{BoxError, Layer, Service};

pub(crate) use books::OpenBooks;
pub(crate) use decision::{HINT_SPREAD, Progress, may_repeat};
use dispatch::{Calls, Clones, Origin};
pub use future::ResponseFuture;
pub(crate) use hopeless::Hopeless;
pub(crate) use inbound::Inbound;
pub(crate) use latencies::Latencies;
pub use report::{Report, Stop};

use crate::protocol::{Http, Judge, Replay, Saved};
use crate::support::{PerThread, call_if};
use crate::{Error, Upstreams};

/// Retries with backoff, within a budget for each upstream, and never what may have had an effect.
///
/// ```
/// use seawall::{Policy, RetryLayer};
///
/// let http = RetryLayer::new(Policy::new().max_attempts(3))?;
/// let any_cloneable_request = RetryLayer::default().plain("database");
/// # Ok::<(), seawall::PolicyError>(())
/// ```
///
/// Of a [`Policy`](crate::Policy), it reads all but `attempt_timeout`, which is the
/// [`ClassifyLayer`](crate::ClassifyLayer)'s, and the options of the
/// [`CircuitBreakerLayer`](crate::CircuitBreakerLayer).
#[derive(Clone, Debug)]
pub struct RetryLayer<P = Http> {
    protocol: P,
    upstreams: Upstreams,
}

impl<P> RetryLayer<P> {
    pub(crate) fn from_parts(protocol: P, upstreams: Upstreams) -> Self {
        Self { protocol, upstreams }
    }

    pub(crate) fn parts(&self) -> (&P, &Upstreams) {
        (&self.protocol, &self.upstreams)
    }

    pub(crate) fn with_parts<Q>(&self, protocol: Q, upstreams: Upstreams) -> RetryLayer<Q> {
        RetryLayer { protocol, upstreams }
    }

    /// Makes one call, with `send` for each attempt. It may borrow.
    #[inline(always)]
    pub(crate) fn run<Req, F, Fut>(
        &self,
        request: Req,
        send: F,
    ) -> ResponseFuture<Calls<F>, P::Saved, P::Judge>
    where
        P: Replay<Req>,
        F: FnMut(<P::Saved as Saved>::Request) -> Fut,
        Fut: Future,
    {
        ResponseFuture::new(
            self,
            request,
            Calls(send),
            #[inline(always)]
            |send, first, may_go| if may_go { Some(send.0(first)) } else { None },
        )
    }
}

impl<S: Clone, P: Clone> Layer<S> for RetryLayer<P> {
    type Service = Retry<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        let origin = Origin { layer: self.clone(), service: Mutex::new(inner.clone()) };
        Retry { inner, origin: PerThread::new(origin) }
    }
}

/// The service of a [`RetryLayer`].
#[derive(Clone)]
pub struct Retry<S, P = Http> {
    inner: S,
    origin: PerThread<Origin<S, P>>,
}

impl<S, P, Req> Service<Req> for Retry<S, P>
where
    S: Service<<P::Saved as Saved>::Request, Error: Into<BoxError>> + Clone,
    P: Replay<Req, Judge: Judge<S::Response>>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<Clones<S, P>, P::Saved, P::Judge>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::adopt)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let Self { inner, origin } = self;
        ResponseFuture::new(
            &origin.layer,
            request,
            Clones::of(origin.local()),
            #[inline(always)]
            |_, first, may_go| call_if(may_go, inner, first),
        )
    }
}

impl<S: fmt::Debug, P> fmt::Debug for Retry<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("inner", &self.inner).finish_non_exhaustive()
    }
}
