//! Classifying an error response by the start of its body.

mod body;
mod future;

use std::task::{Context, Poll};
use std::time::Duration;

use http::Response;
use http_body::Body;
use tower::{Layer, Service};

pub use body::PeekedBody;
pub use future::PeekFuture;
use future::Prefix;

use super::ResponseHead;
use crate::policy::check::LONGEST;
use crate::{ClassifyLayer, SeawallLayer, Upstreams, Verdict};

/// A layer whose classifier reads the start of error responses. See
/// [`SeawallLayer::classify_body`].
#[derive(Clone, Debug)]
pub struct ClassifyBodyLayer<L = SeawallLayer> {
    pub(crate) layer: L,
    pub(crate) limits: PeekLimits,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PeekLimits {
    bytes: usize,
    time: Duration,
}

impl SeawallLayer {
    /// Refines the verdict on each response of status 400 or above, given the start of its body.
    ///
    /// `rule` gets the first 8 KiB, or as much as came within 500 ms or before the body failed.
    /// The caller still gets the whole body, with its trailers or its error. No other response is
    /// read. The reading is part of the attempt, so `attempt_timeout` and `deadline` cover it.
    ///
    /// ```
    /// use seawall::{SeawallLayer, Verdict};
    ///
    /// let layer = SeawallLayer::default().classify_body(|_response, body, verdict| {
    ///     match String::from_utf8_lossy(body) {
    ///         text if text.contains("InvalidCursor") => Verdict::STALE,
    ///         text if text.contains("Throttled") => Verdict::THROTTLED,
    ///         _ => verdict,
    ///     }
    /// });
    /// ```
    ///
    /// Call it last: the result is a layer of another type, under which a hyper client's responses
    /// have a [`PeekedBody`].
    pub fn classify_body(
        self,
        rule: impl Fn(&ResponseHead<'_>, &[u8], Verdict) -> Verdict + Send + Sync + 'static,
    ) -> ClassifyBodyLayer {
        ClassifyBodyLayer::new(self.classify(given_prefix(rule)))
    }
}

impl ClassifyLayer {
    /// Refines the verdict on each response of status 400 or above, given the start of its body.
    /// See [`SeawallLayer::classify_body`].
    pub fn classify_body(
        self,
        rule: impl Fn(&ResponseHead<'_>, &[u8], Verdict) -> Verdict + Send + Sync + 'static,
    ) -> ClassifyBodyLayer<Self> {
        ClassifyBodyLayer::new(self.classify(given_prefix(rule)))
    }
}

fn given_prefix(
    rule: impl Fn(&ResponseHead<'_>, &[u8], Verdict) -> Verdict,
) -> impl Fn(&ResponseHead<'_>, Verdict) -> Verdict {
    move |head, verdict| match head.extensions.get() {
        Some(Prefix(bytes)) => rule(head, bytes, verdict),
        None => verdict,
    }
}

impl<L> ClassifyBodyLayer<L> {
    fn new(layer: L) -> Self {
        Self { layer, limits: PeekLimits { bytes: 8 * 1024, time: Duration::from_millis(500) } }
    }

    /// How much of a body the classifier gets. Default: 8 KiB.
    #[must_use]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes;
        self
    }

    /// How long after a response's head the classifier gets what has come so far. Default: 500 ms.
    #[must_use]
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.limits.time = time.min(LONGEST);
        self
    }
}

impl ClassifyBodyLayer {
    /// The handle to pause, resume and watch this layer's upstreams, and to reload its policy.
    pub fn upstreams(&self) -> &Upstreams {
        self.layer.upstreams()
    }
}

impl<S, L: Layer<Peek<S>>> Layer<S> for ClassifyBodyLayer<L> {
    type Service = L::Service;

    fn layer(&self, inner: S) -> L::Service {
        self.layer.layer(Peek { inner, limits: self.limits })
    }
}

/// The service that a [`ClassifyBodyLayer`] puts around the client, to read ahead in its error
/// responses.
#[derive(Clone, Debug)]
pub struct Peek<S> {
    inner: S,
    limits: PeekLimits,
}

impl<S, Req, B> Service<Req> for Peek<S>
where
    S: Service<Req, Response = Response<B>>,
    B: Body + Unpin,
{
    type Response = Response<PeekedBody<B>>;
    type Error = S::Error;
    type Future = PeekFuture<S::Future, B>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        PeekFuture::new(self.inner.call(request), self.limits)
    }
}
