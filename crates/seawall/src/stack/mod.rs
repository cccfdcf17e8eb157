//! The three layers as one.

mod misuse;
mod queue;
mod run;
mod setup;

use std::error::Error as StdError;

use tower::Layer;

pub use queue::Decision;

use crate::breaker::CircuitBreaker;
use crate::classify::Classify;
use crate::protocol::Http;
use crate::retry::Retry;
use crate::{CircuitBreakerLayer, ClassifyLayer, RetryLayer, Upstreams, Verdict};

/// Retries, a budget and a circuit breaker for each upstream, with defaults that need no tuning.
///
/// ```
/// use seawall::{Policy, SeawallLayer};
/// use std::time::Duration;
///
/// let defaults = SeawallLayer::default();
/// let hurried = SeawallLayer::new(Policy::new().deadline(Duration::from_secs(2)))?;
/// # Ok::<(), seawall::PolicyError>(())
/// ```
///
/// Clones share their budgets and breakers, and so do all services made from them. Build the layer
/// once: one for each request would know nothing of the others' failures.
#[derive(Clone, Debug)]
pub struct SeawallLayer<P = Http> {
    retry: RetryLayer<P>,
    breaker: CircuitBreakerLayer<P>,
    classify: ClassifyLayer<P>,
}

/// The service of a [`SeawallLayer`].
pub type Seawall<S, P = Http> = Retry<CircuitBreaker<Classify<S, P>, P>, P>;

impl<P: Clone> SeawallLayer<P> {
    fn from_parts(protocol: P, upstreams: Upstreams) -> Self {
        Self::around(ClassifyLayer::from_parts(protocol, upstreams))
    }

    pub(crate) fn parts(&self) -> (&P, &Upstreams) {
        self.retry.parts()
    }

    pub(crate) fn with_parts<Q: Clone>(
        &self,
        protocol: Q,
        upstreams: Upstreams,
    ) -> SeawallLayer<Q> {
        SeawallLayer::around(self.classify.with_parts(protocol, upstreams))
    }

    fn around(classify: ClassifyLayer<P>) -> Self {
        let (protocol, upstreams) = classify.parts();
        let retry = RetryLayer::from_parts(protocol.clone(), upstreams.clone());
        let breaker = CircuitBreakerLayer::from_parts(protocol.clone(), upstreams.clone());
        Self { retry, breaker, classify }
    }

    /// Refines the verdict on each error that is an `E`, or has one among its causes. See
    /// [`ClassifyLayer::classify_error`].
    #[must_use]
    pub fn classify_error<E: StdError + 'static>(
        self,
        rule: impl Fn(&E, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self::around(self.classify.classify_error(rule))
    }

    /// The three layers, from the outermost, to put foreign ones between them. They share one
    /// policy and one [`Upstreams`].
    pub fn into_layers(self) -> (RetryLayer<P>, CircuitBreakerLayer<P>, ClassifyLayer<P>) {
        (self.retry, self.breaker, self.classify)
    }
}

impl<S: Clone, P: Clone> Layer<S> for SeawallLayer<P> {
    type Service = Seawall<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        self.retry.layer(self.breaker.layer(self.classify.layer(inner)))
    }
}
