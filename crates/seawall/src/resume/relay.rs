//! Delivery of what a job has committed.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use tower::BoxError;

use super::call::{Stack, judge, lane, own_stack};
use super::{Event, Receipt, ResumeError, Store};
use crate::protocol::Plain;
use crate::{Error, SeawallLayer};

/// Receipts are written in batches, since a write costs more than a delivery. These two bound what
/// a crash makes the next run deliver again.
const BATCH: usize = 256;
const BATCH_TIME: Duration = Duration::from_millis(200);

/// Delivers the events in a store's outbox: in order, one at a time, and each at least once.
///
/// `send` passes on the event's [key](Event::key), by which the sink knows a repeat. It answers
/// with the sink's [`Receipt`]. An error is never the event's fault, so the event keeps its place.
pub struct Relay<'a, S, F> {
    store: &'a S,
    send: F,
    stack: Stack,
}

/// What left the outbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drained {
    /// The events that the sink accepted.
    pub delivered: u64,
    /// The events that it refused for good.
    pub set_aside: u64,
}

impl<'a, S, F, Fut, E> Relay<'a, S, F>
where
    S: Store<Payload: Clone>,
    F: Fn(Event<S::Payload>) -> Fut,
    Fut: Future<Output = Result<Receipt, E>>,
    E: Into<BoxError>,
{
    /// A relay for the outbox of `store`. Its deliveries go through a default stack of its own,
    /// named `relay:` and the store's name.
    pub fn new(store: &'a S, send: F) -> Self {
        Self { store, send, stack: own_stack("relay", store.name()) }
    }

    /// Delivers through `layer`, as [`Job::through`](super::Job::through) runs steps.
    #[must_use]
    pub fn through(self, layer: SeawallLayer<Plain>) -> Self {
        Self { stack: layer, ..self }
    }

    /// Delivers events until the outbox is empty.
    ///
    /// # Errors
    ///
    /// If the stack gives up on a delivery, or the store fails. Drain again to go on.
    pub async fn drain(&self) -> Result<Drained, ResumeError> {
        let mut drained = Drained::default();
        loop {
            let mut events =
                self.store.pending(BATCH).await.map_err(ResumeError::Store)?.into_iter();
            if events.len() == 0 {
                return Ok(drained);
            }
            while events.len() > 0 {
                let mut receipts = Vec::new();
                let outcome = self.deliver(&mut events, &mut receipts).await;
                self.settle(receipts, &mut drained).await?;
                outcome.map_err(ResumeError::Call)?;
            }
        }
    }

    /// Delivers events until one fails, or it is time to write the receipts.
    async fn deliver(
        &self,
        events: &mut impl Iterator<Item = (u64, Event<S::Payload>)>,
        receipts: &mut Vec<(u64, Receipt)>,
    ) -> Result<(), Error> {
        let start = Instant::now();
        for (number, event) in events {
            let send = || async { (self.send)(event.clone()).await.map_err(judge) };
            let receipt = self.stack.retry(send).await?;
            receipts.push((number, receipt));
            if start.elapsed() >= BATCH_TIME {
                break;
            }
        }
        Ok(())
    }

    async fn settle(
        &self,
        receipts: Vec<(u64, Receipt)>,
        drained: &mut Drained,
    ) -> Result<(), ResumeError> {
        if receipts.is_empty() {
            return Ok(());
        }
        let accepted = receipts.iter().filter(|(_, receipt)| *receipt == Receipt::Accepted).count();
        let (delivered, set_aside) = (accepted as u64, (receipts.len() - accepted) as u64);
        self.store.settle(receipts).await.map_err(ResumeError::Store)?;
        lane(&self.stack).telemetry.relayed(self.store.name(), delivered, set_aside);
        drained.delivered += delivered;
        drained.set_aside += set_aside;
        Ok(())
    }
}

impl<S: Store, F> fmt::Debug for Relay<'_, S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("name", &self.store.name()).finish_non_exhaustive()
    }
}
