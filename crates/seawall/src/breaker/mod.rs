//! Stops calling an upstream that is down.

mod circuit;
mod future;
mod machine;
#[cfg(seawall_loom)]
mod models;
mod pass;
mod ride;
mod throttle;

use std::task::{Context, Poll};

use tower::{BoxError, Layer, Service};

pub(crate) use circuit::{Breaker, Circuit};
pub use future::ResponseFuture;
use pass::Admission;
pub(crate) use pass::Pass;
pub(crate) use ride::{Ride, SPREAD as RIDE_SPREAD};

use crate::protocol::{Address, Http, Judge};
use crate::support::{PerThread, call_if};
use crate::upstream::Routing;
use crate::{Error, Upstreams};

/// A circuit breaker and a pause switch for each upstream.
///
/// The breaker opens on a run of at least 10 failures that is too long to be chance, so an upstream
/// that fails half its calls keeps serving the other half. While it is open, calls fail at once
/// with [`ErrorKind::BreakerOpen`](crate::ErrorKind::BreakerOpen), and now and then one goes
/// through as a probe. Under a [`RetryLayer`](crate::RetryLayer), calls wait out a young outage
/// instead.
///
/// ```
/// use seawall::{CircuitBreakerLayer, Policy};
///
/// let layer = CircuitBreakerLayer::new(Policy::new().breaker_consecutive_failures(5))?;
/// layer.upstreams().pause("https://payments.example");
/// # Ok::<(), seawall::PolicyError>(())
/// ```
///
/// Of a [`Policy`](crate::Policy), it reads the `breaker_*` options, `throttle` and `pause_after`.
#[derive(Clone, Debug)]
pub struct CircuitBreakerLayer<P = Http> {
    protocol: P,
    upstreams: Upstreams,
}

impl<P> CircuitBreakerLayer<P> {
    pub(crate) fn from_parts(protocol: P, upstreams: Upstreams) -> Self {
        Self { protocol, upstreams }
    }

    pub(crate) fn parts(&self) -> (&P, &Upstreams) {
        (&self.protocol, &self.upstreams)
    }

    pub(crate) fn with_parts<Q>(
        &self,
        protocol: Q,
        upstreams: Upstreams,
    ) -> CircuitBreakerLayer<Q> {
        CircuitBreakerLayer { protocol, upstreams }
    }

    #[inline(always)]
    fn admit<Req>(&self, request: &Req) -> Admission
    where
        P: Address<Req>,
    {
        Admission::ask(self.upstreams.lane(&self.protocol, request, Routing::ByBreaker))
    }

    /// Makes one attempt with `send`, if the breaker lets it through.
    #[inline(always)]
    pub(crate) fn attempt<Req, F>(
        &self,
        request: Req,
        send: impl FnOnce(Req) -> F,
    ) -> ResponseFuture<F, P::Judge>
    where
        P: Address<Req>,
    {
        let admission = self.admit(&request);
        let inner = if admission.is_granted() { Some(send(request)) } else { None };
        ResponseFuture::new(admission, inner, self.protocol.judge())
    }
}

impl<S, P: Clone> Layer<S> for CircuitBreakerLayer<P> {
    type Service = CircuitBreaker<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        CircuitBreaker { inner, layer: PerThread::new(self.clone()) }
    }
}

/// The service of a [`CircuitBreakerLayer`].
#[derive(Clone, Debug)]
pub struct CircuitBreaker<S, P = Http> {
    inner: S,
    layer: PerThread<CircuitBreakerLayer<P>>,
}

impl<S, P, Req> Service<Req> for CircuitBreaker<S, P>
where
    S: Service<Req, Error: Into<BoxError>> + Clone,
    P: Address<Req, Judge: Judge<S::Response>>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future, P::Judge>;

    /// An error here would mean a dead service, so an open breaker answers from the future.
    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::adopt)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let admission = self.layer.admit(&request);
        let inner = call_if(admission.is_granted(), &mut self.inner, request);
        ResponseFuture::new(admission, inner, self.layer.protocol.judge())
    }
}
