use std::collections::BTreeMap;
use std::{fmt, mem};

use parking_lot::Mutex;
use tower::BoxError;

use super::{Event, Position, Receipt, SetAside, Store};

/// A [`Store`] that lasts as long as the process.
pub struct MemoryStore<C, E> {
    name: String,
    state: Mutex<State<C, E>>,
}

struct State<C, E> {
    position: Position<C>,
    next_number: u64,
    outbox: BTreeMap<u64, Event<E>>,
    aside: BTreeMap<u64, SetAside<E>>,
}

impl<C, E: Clone> MemoryStore<C, E> {
    /// An empty store for the job of this name.
    pub fn new(name: impl Into<String>) -> Self {
        let (outbox, aside) = (BTreeMap::new(), BTreeMap::new());
        let state = State { position: Position::START, next_number: 0, outbox, aside };
        Self { name: name.into(), state: Mutex::new(state) }
    }

    /// Up to `limit` of the oldest events that were refused for good.
    pub fn set_aside(&self, limit: usize) -> Vec<SetAside<E>> {
        self.state.lock().aside.values().take(limit).cloned().collect()
    }

    /// Puts all that were set aside back at the front of the outbox, and returns their number.
    pub fn requeue(&self) -> usize {
        let mut state = self.state.lock();
        let aside = mem::take(&mut state.aside);
        let count = aside.len();
        state.outbox.extend(aside.into_iter().map(|(number, refused)| (number, refused.event)));
        count
    }
}

impl<C: Clone + Send + Sync, E: Clone + Send + Sync> Store for MemoryStore<C, E> {
    type Checkpoint = C;
    type Payload = E;
    type Writes = ();

    fn name(&self) -> &str {
        &self.name
    }

    async fn load(&self) -> Result<Position<C>, BoxError> {
        Ok(self.state.lock().position.clone())
    }

    async fn commit(
        &self,
        position: &Position<C>,
        events: &[Event<E>],
        (): (),
    ) -> Result<bool, BoxError> {
        let state = &mut *self.state.lock();
        let is_next = position.steps == state.position.steps + 1;
        if is_next {
            state.position = position.clone();
            state.outbox.extend((state.next_number..).zip(events.iter().cloned()));
            state.next_number += events.len() as u64;
        }
        Ok(is_next)
    }

    async fn pending(&self, limit: usize) -> Result<Vec<(u64, Event<E>)>, BoxError> {
        let outbox = &self.state.lock().outbox;
        Ok(outbox.iter().take(limit).map(|(number, event)| (*number, event.clone())).collect())
    }

    async fn settle(&self, receipts: Vec<(u64, Receipt)>) -> Result<(), BoxError> {
        let State { outbox, aside, .. } = &mut *self.state.lock();
        for (number, receipt) in receipts {
            if let (Some(event), Receipt::Refused(reason)) = (outbox.remove(&number), receipt) {
                aside.insert(number, SetAside { event, reason });
            }
        }
        Ok(())
    }
}

impl<C, E> fmt::Debug for MemoryStore<C, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("name", &self.name).finish_non_exhaustive()
    }
}
