//! Where a job's checkpoint and outbox are kept.

mod memory;
#[cfg(feature = "sqlite")]
pub mod sqlite;

use std::fmt;

use tower::BoxError;

pub use memory::MemoryStore;

type Numbered<E> = (u64, Event<E>);

/// One job's checkpoint, and its outbox of events.
///
/// Each method is atomic. Keep checkpoints and payloads out of its errors, which get logged.
pub trait Store {
    /// Where a step starts.
    type Checkpoint;
    /// What an event holds.
    type Payload;
    /// What a [`Step`](super::Step) can add to its commit, such as rows in tables of the user's.
    type Writes;

    /// The job's name, for logs and metrics.
    fn name(&self) -> &str;

    /// What was last committed, or [`Position::START`].
    fn load(&self) -> impl Future<Output = Result<Position<Self::Checkpoint>, BoxError>> + Send;

    /// Moves to `position`, adds `events` to the outbox and makes `writes`: all of that, or nothing.
    ///
    /// Does nothing and returns `false` unless the stored position has exactly one step less.
    fn commit(
        &self,
        position: &Position<Self::Checkpoint>,
        events: &[Event<Self::Payload>],
        writes: Self::Writes,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Up to `limit` of the oldest events in the outbox, in the order of their commit. Each comes
    /// with a number that the store never gives to another, not even after this one has left.
    fn pending(
        &self,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<Numbered<Self::Payload>>, BoxError>> + Send;

    /// Takes the events with these numbers out of the outbox, and keeps the refused ones aside. One
    /// that is not in the outbox, because another relay was quicker, is ignored.
    fn settle(
        &self,
        receipts: Vec<(u64, Receipt)>,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// How far a job has come.
#[derive(Clone, PartialEq, Eq)]
pub struct Position<C> {
    /// The steps that are committed.
    pub steps: u64,
    /// Where the next step starts. `None` before the first step and after the last.
    pub next: Option<C>,
}

impl<C> Position<C> {
    /// The position of a job that has committed nothing.
    pub const START: Self = Self { steps: 0, next: None };
}

/// An event in an outbox.
#[derive(Clone, PartialEq, Eq)]
pub struct Event<E> {
    /// The idempotency key: 32 hex digits, the same at each delivery of this event and of no other.
    pub key: String,
    /// What the step emitted.
    pub payload: E,
}

impl<E> Event<E> {
    /// The key is random, since a counter would repeat in a copy or a restored backup of the store.
    pub(super) fn new(payload: E) -> Self {
        Self { key: format!("{:032x}", rand::random::<u128>()), payload }
    }
}

/// A sink's final answer to an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// It has the event.
    Accepted,
    /// It will never take this event, for this reason, which is stored and not logged.
    Refused(String),
}

/// An event that was refused for good.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SetAside<E> {
    /// The event.
    pub event: Event<E>,
    /// Why it was refused.
    pub reason: String,
}

impl<C> fmt::Debug for Position<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Position").field("steps", &self.steps).finish_non_exhaustive()
    }
}

impl<E> fmt::Debug for Event<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("key", &self.key).finish_non_exhaustive()
    }
}

impl<E> fmt::Debug for SetAside<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SetAside").field("event", &self.event).finish_non_exhaustive()
    }
}
