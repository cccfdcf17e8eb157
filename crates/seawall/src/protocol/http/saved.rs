use std::cell::RefCell;
use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body::Body;
use tower::BoxError;

use super::body::{ReplayBody, SharedRecording};
use super::head::PackedHead;
use super::recording::{Cursor, Recording};
use super::witness::Witness;
use crate::classify::Delivery;
use crate::policy::Settings;
use crate::protocol::Saved;
use crate::support::sync::Mutex;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// How many buffers a thread keeps for reuse, and the largest that it keeps.
const POOL_SIZE: usize = 2048;
const LARGEST_POOLED: usize = 8 * 1024;

thread_local! {
    #[expect(clippy::vec_box, reason = "the boxes move in and out of futures, which stay small")]
    static POOL: RefCell<Vec<Box<Scratch>>> = const { RefCell::new(Vec::new()) };
}

/// The allocations that one call hands on to the next.
#[derive(Default)]
struct Scratch {
    head: PackedHead,
    witness: Arc<Witness>,
}

/// An HTTP request, kept for retries.
pub struct SavedRequest<B> {
    /// `None` only while being dropped.
    scratch: Option<Box<Scratch>>,
    recording: Option<SharedRecording<B>>,
    is_idempotent: bool,
}

impl<B: Body<Error: Into<BoxError>> + Unpin> SavedRequest<B> {
    #[inline]
    pub(crate) fn of(request: &Request<B>, is_idempotent: bool) -> Self {
        let mut scratch = Scratch::take();
        scratch.head.pack(request);
        Self { scratch: Some(scratch), recording: None, is_idempotent }
    }

    /// The first attempt's body.
    #[inline]
    pub(super) fn record(&mut self, body: B, settings: &Settings) -> ReplayBody<B> {
        let playback = (!body.is_end_stream()).then(|| {
            let begun = Recording::new(body, settings.max_replay_bytes);
            let cursor = begun.cursor();
            (self.recording.insert(Arc::new(Mutex::new(begun))).clone(), cursor)
        });
        self.body(playback)
    }

    #[inline]
    fn body(&self, playback: Option<(SharedRecording<B>, Cursor)>) -> ReplayBody<B> {
        let witness = self.scratch.as_ref().map(|scratch| scratch.witness.clone());
        ReplayBody::new(playback, witness, self.is_idempotent)
    }
}

impl Scratch {
    #[inline]
    fn take() -> Box<Self> {
        let mut scratch =
            POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten().unwrap_or_default();
        // A connection may still hold the body of the call that had this witness.
        if Arc::strong_count(&scratch.witness) == 1 {
            scratch.witness.reset();
        } else {
            scratch.witness = Arc::default();
        }
        scratch
    }
}

/// Whether a request is idempotent, once it has been given a key if the settings ask for one.
#[inline]
pub(super) fn make_idempotent<B>(request: &mut Request<B>, settings: &Settings) -> bool {
    let is_a_key = |key: &HeaderValue| !key.as_bytes().trim_ascii().is_empty();
    request.method().is_idempotent()
        || request.headers().get(IDEMPOTENCY_KEY).is_some_and(is_a_key)
        || (settings.idempotency_key && add_key(request.headers_mut()))
}

fn add_key(headers: &mut HeaderMap) -> bool {
    // Never from the policy's seed: two processes with one seed would share their keys.
    let key = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    HeaderValue::try_from(key.to_string())
        .is_ok_and(|key| headers.try_insert(IDEMPOTENCY_KEY, key).is_ok())
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Saved for SavedRequest<B> {
    type Request = Request<ReplayBody<B>>;

    fn is_idempotent(&self) -> bool {
        self.is_idempotent
    }

    fn is_read_only(&self) -> bool {
        self.scratch.as_ref().is_some_and(|scratch| scratch.head.method.is_safe())
    }

    fn rebuild(&mut self) -> Option<Self::Request> {
        let scratch = self.scratch.as_mut()?;
        let head = scratch.head.unpack()?;
        let playback = match &self.recording {
            Some(recording) => Some((recording.clone(), recording.lock().rewind()?)),
            None => None,
        };
        scratch.witness = Arc::default();
        Some(Request::from_parts(head, self.body(playback)))
    }

    fn is_complete(&self) -> bool {
        self.recording.as_ref().is_none_or(|recording| recording.lock().is_complete())
    }

    fn prepare(&self, request: &mut Self::Request, _: u32, time_left: Option<std::time::Duration>) {
        crate::hop::timeout::announce(request.headers_mut(), time_left);
    }

    fn confirms(&self, claim: Delivery) -> Option<bool> {
        Some(self.scratch.as_ref()?.witness.confirms(claim))
    }

    fn body_error(&self) -> Option<BoxError> {
        Some(self.recording.as_ref()?.lock().error()?.clone().into())
    }

    fn fingerprint(&self) -> Option<u64> {
        // Unlike faster hashers, this one gives the same result however the body is cut up.
        let mut hasher = DefaultHasher::new();
        self.scratch.as_ref()?.head.hash_identity(&mut hasher);
        if let Some(recording) = &self.recording {
            let recording = recording.lock();
            recording.is_complete().then(|| recording.hash(&mut hasher))?;
        }
        Some(hasher.finish())
    }
}

impl<B> Drop for SavedRequest<B> {
    #[inline]
    fn drop(&mut self) {
        let Some(mut scratch) = self.scratch.take() else { return };
        if scratch.head.retire() <= LARGEST_POOLED {
            // The pool is gone if the thread is ending.
            let _ = POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < POOL_SIZE {
                    pool.push(scratch);
                }
            });
        }
    }
}

impl<B> fmt::Debug for SavedRequest<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedRequest").finish_non_exhaustive()
    }
}
