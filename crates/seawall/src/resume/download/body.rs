use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::Stream;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use pin_project::pin_project;
use tower::BoxError;

type Frames = dyn Stream<Item = Result<Frame<Bytes>, BoxError>> + Send;

/// The client's response body `B`, which goes on with another response if it breaks.
#[pin_project]
pub struct DownloadBody<B>(#[pin] Kind<B>);

#[pin_project(project = KindProjection)]
enum Kind<B> {
    Plain(#[pin] B),
    /// The lock is never taken: it makes the body `Sync`.
    Resuming {
        frames: Mutex<Pin<Box<Frames>>>,
        left: Option<u64>,
    },
}

impl<B> DownloadBody<B> {
    pub(super) fn plain(body: B) -> Self {
        Self(Kind::Plain(body))
    }

    pub(super) fn resuming(
        length: Option<u64>,
        frames: impl Stream<Item = Result<Frame<Bytes>, BoxError>> + Send + 'static,
    ) -> Self {
        Self(Kind::Resuming { frames: Mutex::new(Box::pin(frames)), left: length })
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for DownloadBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.project().0.project() {
            KindProjection::Plain(body) => body.poll_frame(cx).map_err(Into::into),
            KindProjection::Resuming { frames, left } => {
                let frame = ready!(frames.get_mut().as_mut().poll_next(cx)?);
                let length = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
                *left = left.map(|left| left.saturating_sub(length as u64));
                Poll::Ready(frame.map(Ok))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Kind::Plain(body) if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Plain(body) => body.size_hint(),
            Kind::Resuming { left, .. } => left.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}

impl<B> fmt::Debug for DownloadBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DownloadBody").finish_non_exhaustive()
    }
}
