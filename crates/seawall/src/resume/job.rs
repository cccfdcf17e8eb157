//! Work that goes on from its last committed checkpoint.

use std::convert::Infallible;
use std::fmt;
use std::future::Ready;

use futures_util::{Stream, TryStreamExt, stream};
use tokio::time::sleep_until;
use tower::BoxError;

use super::call::{Stack, judge, lane, next_probe, own_stack};
use super::{Event, Position, ResumeError, Stale, Store};
use crate::protocol::Plain;
use crate::{Error, SeawallLayer};

/// How many refreshes in a row may fail to get past a stale checkpoint.
const REFRESHES: u32 = 2;

/// What one step did. It is committed whole or not at all.
#[non_exhaustive]
pub struct Step<C, E, W = ()> {
    /// What the outbox gets, in order.
    pub events: Vec<E>,
    /// Where the next step starts, or `None` if the job is finished.
    pub next: Option<C>,
    /// What else joins the commit. See [`Store::Writes`].
    pub writes: W,
}

impl<C, E, W: Default> Step<C, E, W> {
    /// A step with these events, which leads to `next` or, if that is `None`, finishes the job.
    pub fn new(events: impl IntoIterator<Item = E>, next: Option<C>) -> Self {
        Self { events: events.into_iter().collect(), next, writes: W::default() }
    }
}

type StepOf<S> = Step<<S as Store>::Checkpoint, <S as Store>::Payload, <S as Store>::Writes>;
type NoRefresh<C> = fn(C) -> Ready<Result<C, Infallible>>;

/// Paged or stepped work, which a failure or a killed process sets back by one step at most.
///
/// The step gets the last committed checkpoint, or `None` at the start. Each step is one call
/// through a stack, with attempts of its own, so it must be safe to repeat: its effects belong in
/// the [`Step`] that it returns.
pub struct Job<'a, S, F, R> {
    store: &'a S,
    step: F,
    refresh: Option<R>,
    stack: Stack,
}

/// What a run remembers between its steps.
struct Run<C> {
    /// `None` until it is loaded.
    position: Option<Position<C>>,
    /// The last refreshed checkpoint from which a step was committed.
    refreshed: Option<C>,
}

impl<'a, S: Store, F> Job<'a, S, F, NoRefresh<S::Checkpoint>> {
    /// The job that `store` keeps. Its steps go through a default stack of its own, named
    /// `job:` and the store's name.
    pub fn new<Fut, E>(store: &'a S, step: F) -> Self
    where
        F: Fn(Option<S::Checkpoint>) -> Fut,
        Fut: Future<Output = Result<StepOf<S>, E>>,
    {
        Self { store, step, refresh: None, stack: own_stack("job", store.name()) }
    }
}

impl<'a, S: Store, F, R> Job<'a, S, F, R> {
    /// Runs the steps under the policy, budget, breaker and pause switch of `layer`'s upstream.
    ///
    /// This is for a step that calls the upstream directly. One whose client has a seawall layer
    /// is under that layer already.
    #[must_use]
    pub fn through(self, layer: SeawallLayer<Plain>) -> Self {
        Self { stack: layer, ..self }
    }

    /// After a [stale](crate::Verdict::STALE) verdict, turns the checkpoint into a fresh one for
    /// the same place.
    ///
    /// The job stops after two refreshes in a row that get it nowhere. A refresh that leads back
    /// to where the last one did is such a one: the steps from there are not run again. If the
    /// breaker is open, a refresh waits to be its next probe.
    pub fn refresh<G, Fut, E>(self, refresh: G) -> Job<'a, S, F, G>
    where
        G: Fn(S::Checkpoint) -> Fut,
        Fut: Future<Output = Result<S::Checkpoint, E>>,
    {
        Job { store: self.store, step: self.step, refresh: Some(refresh), stack: self.stack }
    }
}

impl<S, F, Stepping, E, R, Refreshing, RE> Job<'_, S, F, R>
where
    S: Store<Checkpoint: Clone + PartialEq>,
    F: Fn(Option<S::Checkpoint>) -> Stepping,
    Stepping: Future<Output = Result<StepOf<S>, E>>,
    E: Into<BoxError>,
    R: Fn(S::Checkpoint) -> Refreshing,
    Refreshing: Future<Output = Result<S::Checkpoint, RE>>,
    RE: Into<BoxError>,
{
    /// Runs the steps that are left. A job that is finished has none.
    ///
    /// # Errors
    ///
    /// If a step or the store fails for good. Run it again to go on.
    pub async fn run(&self) -> Result<(), ResumeError> {
        self.stream().try_for_each(|_| std::future::ready(Ok(()))).await
    }

    /// Runs one step for each item, which is that step's events, once they are committed. They
    /// also stay in the outbox, until a [`Relay`](super::Relay) takes them. An error is the last item.
    pub fn stream(&self) -> impl Stream<Item = Result<Vec<S::Payload>, ResumeError>> + Unpin {
        let start = Run { position: None, refreshed: None };
        Box::pin(stream::try_unfold(start, |run| self.advance(run)))
    }

    async fn advance(
        &self,
        run: Run<S::Checkpoint>,
    ) -> Result<Option<(Vec<S::Payload>, Run<S::Checkpoint>)>, ResumeError> {
        let Position { steps, next } = match run.position {
            Some(position) => position,
            None => self.store.load().await.map_err(ResumeError::Store)?,
        };
        if steps > 0 && next.is_none() {
            return Ok(None);
        }
        let (step, refreshed) = self.step_from(next.as_ref(), run.refreshed.as_ref()).await?;
        let position = Position { steps: steps + 1, next: step.next };
        let events: Vec<_> = step.events.into_iter().map(Event::new).collect();
        if !self.store.commit(&position, &events, step.writes).await.map_err(ResumeError::Store)? {
            return Err(ResumeError::Superseded);
        }
        let run = Run { position: Some(position), refreshed: refreshed.or(run.refreshed) };
        Ok(Some((events.into_iter().map(|event| event.payload).collect(), run)))
    }

    /// The step from `checkpoint`, and the fresh checkpoint if it took one.
    async fn step_from(
        &self,
        checkpoint: Option<&S::Checkpoint>,
        last_refreshed: Option<&S::Checkpoint>,
    ) -> Result<(StepOf<S>, Option<S::Checkpoint>), ResumeError> {
        let (mut refresh, mut refreshes) = (None, 0);
        loop {
            let attempt = || self.attempt(checkpoint, refresh, last_refreshed);
            let error = match self.stack.retry(attempt).await {
                Ok(stepped) => return Ok(stepped),
                Err(error) if error.verdict().is_stale() => error,
                Err(error) => return Err(ResumeError::Call(error)),
            };
            refresh = self.refresh.as_ref();
            if refresh.is_none() || checkpoint.is_none() || refreshes == REFRESHES {
                return Err(ResumeError::Stale(error));
            }
            refreshes += 1;
            lane(&self.stack).telemetry.refreshing();
            // Otherwise each run would spend an open breaker's probe on the stale checkpoint and
            // have its refresh refused, and the breaker would never close.
            if let Some(probe) = next_probe(&error) {
                sleep_until(probe).await;
            }
        }
    }

    /// A refresh shares its attempt with the step. As a call of its own, its success would end the
    /// upstream's run of failures, and a source whose cursors never work would never be paused.
    async fn attempt(
        &self,
        checkpoint: Option<&S::Checkpoint>,
        refresh: Option<&R>,
        last_refreshed: Option<&S::Checkpoint>,
    ) -> Result<(StepOf<S>, Option<S::Checkpoint>), Error> {
        let fresh = match refresh.zip(checkpoint) {
            Some((refresh, stale)) => Some(refresh(stale.clone()).await.map_err(judge)?),
            None => None,
        };
        if fresh.is_some() && fresh.as_ref() == last_refreshed {
            return Err(judge(Stale));
        }
        let step = (self.step)(fresh.as_ref().or(checkpoint).cloned()).await.map_err(judge)?;
        Ok((step, fresh))
    }
}

impl<C, E, W> fmt::Debug for Step<C, E, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("events", &self.events.len()).finish_non_exhaustive()
    }
}

impl<S: Store, F, R> fmt::Debug for Job<'_, S, F, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.store.name()).finish_non_exhaustive()
    }
}
