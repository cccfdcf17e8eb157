use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tower::BoxError;

use super::recording::{Cursor, Recording};
use super::witness::Witness;
use crate::support::sync::Mutex;

pub(super) type SharedRecording<B> = Arc<Mutex<Recording<B>>>;

/// The body that the client gets: the caller's body `B`, recorded as it is sent so that a retry can
/// send the same bytes and trailers.
///
/// A hyper client takes it by inference; to name that client, write
/// `Client<HttpConnector, ReplayBody<B>>`. A client that is fixed to another body type needs a
/// one-line adapter below the stack:
///
/// ```
/// # use {axum::body::Body, http::Request, tower::{ServiceBuilder, ServiceExt}};
/// # let client = tower::service_fn(async |_: Request<Body>| Ok::<_, std::io::Error>(http::Response::new(())));
/// let client = ServiceBuilder::new()
///     .layer(seawall::SeawallLayer::default())
///     .map_request(|request: Request<_>| request.map(Body::new))
///     .service(client);
/// # drop(client.oneshot(Request::new(Body::empty())));
/// ```
pub struct ReplayBody<B> {
    /// `None` for an empty body.
    playback: Option<(SharedRecording<B>, Cursor)>,
    witness: Option<Arc<Witness>>,
    /// Whether the request is sent again only if it provably was not processed.
    needs_proof: bool,
    /// The next question comes from a known wrapper, and so says nothing of a connection.
    expects_wrapper: AtomicBool,
}

impl<B> ReplayBody<B> {
    #[inline]
    pub(super) fn new(
        playback: Option<(SharedRecording<B>, Cursor)>,
        witness: Option<Arc<Witness>>,
        is_idempotent: bool,
    ) -> Self {
        Self { playback, witness, needs_proof: !is_idempotent, expects_wrapper: false.into() }
    }

    /// For a client that itself asks one question of a body, before hyper gets it.
    #[cfg(any(feature = "tonic", feature = "reqwest"))]
    pub(crate) fn for_wrapper(self) -> Self {
        Self { expects_wrapper: true.into(), ..self }
    }

    #[inline]
    fn is_wrapper_asking(&self) -> bool {
        self.expects_wrapper.load(Relaxed) && self.expects_wrapper.swap(false, Relaxed)
    }
}

/// An empty body, as layers that follow redirects need.
impl<B> Default for ReplayBody<B> {
    fn default() -> Self {
        Self { playback: None, witness: None, needs_proof: false, expects_wrapper: false.into() }
    }
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.witness.as_deref().inspect(|witness| witness.asked_for_frame());
        let Some((recording, cursor)) = &mut self.playback else { return Poll::Ready(None) };
        // The call holds the other reference for as long as it may retry.
        let may_retry = Arc::strong_count(recording) > 1;
        recording.lock().poll_frame(cx, cursor, may_retry)
    }

    fn is_end_stream(&self) -> bool {
        if self.is_wrapper_asking() {
            // It would drop a body that has ended, and the witness would never hear from hyper.
            return false;
        }
        let has_ended = self.playback.as_ref().is_none_or(|(_, cursor)| cursor.is_at_end());
        self.witness
            .as_deref()
            .is_none_or(|witness| witness.asked_for_end(has_ended, self.needs_proof))
    }

    fn size_hint(&self) -> SizeHint {
        if !self.is_wrapper_asking() {
            self.witness.as_deref().inspect(|witness| witness.asked_for_size());
        }
        match &self.playback {
            Some((_, cursor)) => cursor.size_left(),
            None => SizeHint::with_exact(0),
        }
    }
}

impl<B> fmt::Debug for ReplayBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayBody").finish_non_exhaustive()
    }
}
