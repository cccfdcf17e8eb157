//! A caller's body, kept chunk by chunk as the first attempt reads it.

use std::error::Error as StdError;
use std::fmt;
use std::hash::Hasher;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use tower::BoxError;

pub(super) struct Recording<B> {
    source: B,
    /// As it was before anything was read, so that each attempt chooses the same framing.
    size: SizeHint,
    /// Most bodies are one chunk, which then needs no list.
    first: Option<Bytes>,
    more: Vec<Bytes>,
    trailers: Option<Box<HeaderMap>>,
    /// The chunks and bytes that the source has given, whether or not they are still kept.
    chunks: usize,
    bytes: usize,
    limit: usize,
    is_whole: bool,
    end: Option<Result<(), BodyFailed>>,
    /// The one attempt that may read on from the source.
    owner: u32,
    waiting_owner: Option<Waker>,
}

/// How far one attempt has read. It answers a client's questions without the recording's lock.
#[derive(Debug)]
pub(super) struct Cursor {
    attempt: u32,
    chunks: usize,
    left: SizeHint,
    has_trailers: bool,
    is_at_end: bool,
}

type Next = Option<Result<Frame<Bytes>, BoxError>>;

impl<B: Body<Error: Into<BoxError>> + Unpin> Recording<B> {
    pub(super) fn new(source: B, limit: usize) -> Self {
        Self {
            size: source.size_hint(),
            source,
            first: None,
            more: Vec::new(),
            trailers: None,
            chunks: 0,
            bytes: 0,
            limit,
            is_whole: true,
            end: None,
            owner: 0,
            waiting_owner: None,
        }
    }

    /// Hands the source to a new attempt, if all that was read of it can be played again.
    pub(super) fn rewind(&mut self) -> Option<Cursor> {
        if !self.is_whole || self.error().is_some() {
            return None;
        }
        self.owner += 1;
        // The earlier attempt has to learn that it is cut off, or it keeps its connection.
        self.waiting_owner.take().inspect(Waker::wake_by_ref);
        Some(self.cursor())
    }

    /// The start, for the attempt that owns the source.
    pub(super) fn cursor(&self) -> Cursor {
        let (attempt, left) = (self.owner, self.size);
        Cursor { attempt, chunks: 0, left, has_trailers: false, is_at_end: false }
    }

    /// Plays the next frame, or reads it. `may_retry` says whether it is still worth keeping.
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        cursor: &mut Cursor,
        may_retry: bool,
    ) -> Poll<Next> {
        let next = self.advance(cx, cursor, may_retry);
        cursor.is_at_end = matches!(self.end, Some(Ok(())))
            && cursor.chunks == self.chunks
            && cursor.has_trailers == self.trailers.is_some();
        next
    }

    fn advance(
        &mut self,
        cx: &mut Context<'_>,
        cursor: &mut Cursor,
        may_retry: bool,
    ) -> Poll<Next> {
        if cursor.chunks < self.chunks {
            let chunk = if cursor.chunks == 0 {
                self.first.as_ref()
            } else {
                self.more.get(cursor.chunks - 1)
            };
            return Poll::Ready(Some(
                chunk.map(|chunk| cursor.pass(chunk.clone())).ok_or(Superseded.into()),
            ));
        }
        if let (Some(trailers), false) = (&self.trailers, cursor.has_trailers) {
            cursor.has_trailers = true;
            return Poll::Ready(Some(Ok(Frame::trailers(HeaderMap::clone(trailers)))));
        }
        if let Some(end) = &self.end {
            return Poll::Ready(end.clone().err().map(|error| Err(error.into())));
        }
        if cursor.attempt != self.owner {
            // A clean end would make a cut request look whole.
            return Poll::Ready(Some(Err(Superseded.into())));
        }
        match Pin::new(&mut self.source).poll_frame(cx) {
            Poll::Pending => {
                self.waiting_owner = Some(cx.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(None) => self.end = Some(Ok(())),
            Poll::Ready(Some(Err(error))) => self.end = Some(Err(BodyFailed(error.into().into()))),
            Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                Ok(mut data) => {
                    let chunk = data.copy_to_bytes(data.remaining());
                    return Poll::Ready(Some(Ok(self.record(chunk, cursor, may_retry))));
                }
                Err(frame) => {
                    self.trailers = frame.into_trailers().ok().map(Box::new);
                    self.end = Some(Ok(()));
                }
            },
        }
        self.advance(cx, cursor, may_retry)
    }

    fn record(&mut self, chunk: Bytes, cursor: &mut Cursor, may_retry: bool) -> Frame<Bytes> {
        if self.source.is_end_stream() {
            self.end = Some(Ok(()));
        }
        if chunk.is_empty() {
            return Frame::data(chunk);
        }
        self.chunks += 1;
        self.bytes = self.bytes.saturating_add(chunk.len());
        // A lone chunk is a body that was whole in memory, so sharing it costs nothing.
        self.is_whole &= may_retry && (self.chunks == 1 || self.bytes <= self.limit);
        if !self.is_whole {
            (self.first, self.more) = (None, Vec::new());
        } else if self.chunks == 1 {
            self.first = Some(chunk.clone());
        } else {
            self.more.push(chunk.clone());
        }
        cursor.pass(chunk)
    }

    /// Whether all of the body has been read and kept.
    pub(super) fn is_complete(&self) -> bool {
        self.is_whole && matches!(self.end, Some(Ok(())))
    }

    pub(super) fn error(&self) -> Option<&BodyFailed> {
        self.end.as_ref()?.as_ref().err()
    }

    pub(super) fn hash(&self, hasher: &mut impl Hasher) {
        self.first.iter().chain(&self.more).for_each(|chunk| hasher.write(chunk));
    }
}

impl Cursor {
    /// Never before the first read, so that each attempt chooses the same framing.
    pub(super) fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub(super) fn size_left(&self) -> SizeHint {
        self.left
    }

    fn pass(&mut self, chunk: Bytes) -> Frame<Bytes> {
        self.chunks += 1;
        let less = |size: u64| size.saturating_sub(chunk.len() as u64);
        self.left.set_lower(less(self.left.lower()));
        if let Some(upper) = self.left.upper() {
            self.left.set_upper(less(upper));
        }
        Frame::data(chunk)
    }
}

/// The caller's body failed. Both the client and the caller are told, so the cause is shared.
#[derive(Clone, Debug)]
pub(super) struct BodyFailed(Arc<dyn StdError + Send + Sync>);

impl fmt::Display for BodyFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the request's body failed")
    }
}

impl StdError for BodyFailed {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}

#[derive(Debug)]
struct Superseded;

impl fmt::Display for Superseded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a later attempt has taken over the request's body")
    }
}

impl StdError for Superseded {}
