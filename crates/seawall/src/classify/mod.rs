//! What an outcome means.

mod common;
mod ending;
mod future;
mod stamp;
mod verdict;

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use tower::{BoxError, Layer, Service};

pub(crate) use common::judge_common;
pub(crate) use ending::Ending;
pub use future::ResponseFuture;
use future::Watch;
pub(crate) use stamp::{Outcome, Stamp, verdict_on};
pub(crate) use verdict::{Advice, Cause, Delivery};
pub use verdict::{Health, Verdict};

use crate::policy::Settings;
use crate::protocol::{Address, Http, Judge, Protocol, Refine};
use crate::support::PerThread;
use crate::upstream::Routing;
use crate::{Error, Upstreams};

/// Gives each outcome a [`Verdict`] for the layers above, and keeps the `attempt_timeout`.
///
/// The layers above know the protocol's own rules, so this one is needed only for a timeout or for
/// a classifier. A classifier gets the verdict so far, and so refines it or replaces it:
///
/// ```
/// # #[cfg(feature = "http")] {
/// use seawall::{ClassifyLayer, Verdict};
///
/// let layer = ClassifyLayer::default().classify(|response, verdict| match response.status.as_u16() {
///     409 => Verdict::TRANSIENT,
///     _ => verdict,
/// });
/// # }
/// ```
#[derive(Clone)]
pub struct ClassifyLayer<P = Http> {
    classifier: PerThread<Classifier<P>>,
}

struct Classifier<P> {
    protocol: P,
    upstreams: Upstreams,
    error_rules: Vec<ErrorRule>,
}

type ErrorRule = Arc<dyn Fn(&Error, Verdict) -> Verdict + Send + Sync>;

impl<P> Classifier<P> {
    #[inline(never)]
    fn refine<Res>(
        &self,
        mut outcome: Result<Res, Error>,
        settings: &Settings,
    ) -> Result<Res, Error>
    where
        P: Protocol<Judge: Judge<Res>> + Refine<Res>,
    {
        let judge = self.protocol.judge();
        let found = outcome.verdict(&judge, settings);
        let refined = match &outcome {
            Ok(response) => self.protocol.refine(response, found),
            Err(error) => self.error_rules.iter().fold(found, |verdict, rule| rule(error, verdict)),
        };
        if refined != found {
            outcome.restamp(&judge, |stamp| stamp.verdict = Some(refined));
        }
        outcome
    }
}

impl<P> ClassifyLayer<P> {
    pub(crate) fn from_parts(protocol: P, upstreams: Upstreams) -> Self {
        Self {
            classifier: PerThread::new(Classifier { protocol, upstreams, error_rules: Vec::new() }),
        }
    }

    pub(crate) fn parts(&self) -> (&P, &Upstreams) {
        (&self.classifier.protocol, &self.classifier.upstreams)
    }

    pub(crate) fn with_parts<Q>(&self, protocol: Q, upstreams: Upstreams) -> ClassifyLayer<Q> {
        let error_rules = self.classifier.error_rules.clone();
        ClassifyLayer {
            classifier: PerThread::new(Classifier { protocol, upstreams, error_rules }),
        }
    }

    /// Refines the verdict on each error that is an `E`, or has one among its causes.
    ///
    /// ```
    /// use seawall::{ClassifyLayer, Verdict};
    /// use std::io;
    ///
    /// let layer = ClassifyLayer::default().classify_error(|error: &io::Error, verdict| {
    ///     if error.kind() == io::ErrorKind::WouldBlock { Verdict::THROTTLED } else { verdict }
    /// });
    /// ```
    #[must_use]
    pub fn classify_error<E>(
        self,
        rule: impl Fn(&E, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self
    where
        E: StdError + 'static,
        P: Clone,
    {
        let (protocol, upstreams) =
            (self.classifier.protocol.clone(), self.classifier.upstreams.clone());
        let mut error_rules = self.classifier.error_rules.clone();
        error_rules.push(Arc::new(move |error, verdict| {
            error.find().map_or(verdict, |found| rule(found, verdict).over(verdict))
        }));
        Self { classifier: PerThread::new(Classifier { protocol, upstreams, error_rules }) }
    }

    /// Judges the outcome of an attempt that was made elsewhere.
    pub(crate) fn refine<Res>(
        &self,
        outcome: Result<Res, Error>,
        settings: &Settings,
    ) -> Result<Res, Error>
    where
        P: Protocol<Judge: Judge<Res>> + Refine<Res>,
    {
        self.classifier.refine(outcome, settings)
    }

    /// Makes one attempt with `send`, and judges it.
    #[inline(always)]
    pub(crate) fn attempt<Req, F>(
        &self,
        request: Req,
        send: impl FnOnce(Req) -> F,
    ) -> ResponseFuture<F, P>
    where
        P: Address<Req>,
    {
        let watch = self.watch(&request);
        ResponseFuture::new(send(request), watch)
    }

    /// `None` when the protocol's own rules are all there is to say.
    #[inline(always)]
    fn watch<Req>(&self, request: &Req) -> Option<Watch<P>>
    where
        P: Address<Req>,
    {
        let Classifier { protocol, upstreams, error_rules } = &*self.classifier;
        let has_rules = protocol.has_classifier() || !error_rules.is_empty();
        let may_time_out = upstreams.times_attempts() || P::policy(request).is_some();
        (has_rules || may_time_out).then(|| self.start_watch(request))
    }

    #[inline(never)]
    fn start_watch<Req>(&self, request: &Req) -> Watch<P>
    where
        P: Address<Req>,
    {
        let (protocol, upstreams) = self.parts();
        let lane = upstreams.lane(protocol, request, Routing::ByRoute);
        // It is the retry layer that refuses a request whose own policy is invalid.
        let own = P::policy(request).and_then(|policy| lane.under(policy).ok());
        Watch { classifier: self.classifier.local(), lane: own.unwrap_or(lane) }
    }
}

impl<S, P: Clone> Layer<S> for ClassifyLayer<P> {
    type Service = Classify<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Classify { inner, layer: self.clone() }
    }
}

impl<P> fmt::Debug for ClassifyLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassifyLayer").finish_non_exhaustive()
    }
}

/// The service of a [`ClassifyLayer`].
#[derive(Clone, Debug)]
pub struct Classify<S, P = Http> {
    inner: S,
    layer: ClassifyLayer<P>,
}

impl<S, P, Req> Service<Req> for Classify<S, P>
where
    S: Service<Req, Error: Into<BoxError>>,
    P: Address<Req, Judge: Judge<S::Response>> + Refine<S::Response>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future, P>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::adopt)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let watch = self.layer.watch(&request);
        ResponseFuture::new(self.inner.call(request), watch)
    }
}
