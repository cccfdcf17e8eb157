//! A check that a vendor's cursors live as long as assumed.

use std::time::Duration;

use futures_util::{TryFuture, TryFutureExt};
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;

use super::call::{Stack, judge, lane};
use crate::protocol::Plain;
use crate::{Error, ErrorKind, SeawallLayer, Verdict};

/// The share of the assumed life at which a cursor is used. The rest allows for the time in transit.
const AGE: f64 = 0.9;
/// No call may stall the schedule for longer.
const PATIENCE: Duration = Duration::from_secs(60);

/// Takes a cursor, lets it age, uses it, and raises an alert if it has died.
///
/// Of the layer it uses the upstream's name, the classifier and the pause switch. Its two calls are
/// made once each and go around the budget and the breaker, so give them a bare client.
///
/// ```no_run
/// # async fn first_cursor() -> std::io::Result<String> { Ok(String::new()) }
/// # async fn fetch(_: String) -> Result<(), seawall::resume::Stale> { Ok(()) }
/// use seawall::{SeawallLayer, resume::Canary};
/// use std::time::Duration;
///
/// let canary = Canary::new(SeawallLayer::default().plain("crm"), Duration::from_secs(600));
/// tokio::spawn(canary.run(first_cursor, fetch));
/// ```
#[derive(Clone, Debug)]
pub struct Canary {
    stack: Stack,
    assumed_life: Duration,
    period: Duration,
}

/// What one check found.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Finding {
    /// The cursor still worked.
    Held,
    /// The cursor was stale before its time.
    #[non_exhaustive]
    Expired {
        /// The most that its age can have been.
        age: Duration,
    },
    /// The upstream is paused, or failed in a way that says nothing of its cursors.
    Inconclusive(Error),
}

impl Canary {
    /// A canary for `layer`'s upstream, whose cursors are assumed to live for `assumed_life`.
    pub fn new(layer: SeawallLayer<Plain>, assumed_life: Duration) -> Self {
        Self { stack: layer, assumed_life, period: Duration::from_secs(3600) }
    }

    /// The time from the start of one check to the next, at least a second. Default: an hour.
    #[must_use]
    pub fn every(self, period: Duration) -> Self {
        Self { period: period.max(Duration::from_secs(1)), ..self }
    }

    /// Checks now, and then on the schedule until it is dropped.
    pub async fn run<Taking, Using>(
        self,
        take: impl Fn() -> Taking,
        use_cursor: impl Fn(Taking::Ok) -> Using,
    ) where
        Taking: TryFuture<Error: Into<BoxError>>,
        Using: TryFuture<Error: Into<BoxError>>,
    {
        loop {
            let next_check = sleep(self.period);
            let _reported = self.check(&take, &use_cursor).await;
            next_check.await;
        }
    }

    /// Checks once, and reports the finding. `use_cursor` fails with [`Stale`](super::Stale), or with
    /// an error that the layer classifies as [stale](Verdict::STALE), if the cursor has died.
    pub async fn check<Taking, Using>(
        &self,
        take: impl FnOnce() -> Taking,
        use_cursor: impl FnOnce(Taking::Ok) -> Using,
    ) -> Finding
    where
        Taking: TryFuture<Error: Into<BoxError>>,
        Using: TryFuture<Error: Into<BoxError>>,
    {
        let asked = Instant::now();
        let finding = match self.call(take).await {
            Ok(cursor) => {
                let age = self.assumed_life.mul_f64(AGE);
                sleep(age.saturating_sub(asked.elapsed())).await;
                match (self.call(|| use_cursor(cursor)).await, asked.elapsed()) {
                    (Ok(_), _) => Finding::Held,
                    (Err(error), age) if error.verdict().is_stale() && age < self.assumed_life => {
                        Finding::Expired { age }
                    }
                    (Err(error), _) => Finding::Inconclusive(error),
                }
            }
            Err(error) => Finding::Inconclusive(error),
        };
        let telemetry = &lane(&self.stack).telemetry;
        match finding {
            Finding::Held => telemetry.cursor_held(),
            Finding::Expired { age } => telemetry.cursor_expired(age, self.assumed_life),
            Finding::Inconclusive(_) => telemetry.canary_failed(),
        }
        finding
    }

    async fn call<F>(&self, send: impl FnOnce() -> F) -> Result<F::Ok, Error>
    where
        F: TryFuture<Error: Into<BoxError>>,
    {
        let lane = lane(&self.stack);
        if lane.state.is_paused() {
            return Err(Error::local(ErrorKind::Paused, Verdict::REJECTED).at(lane.name()));
        }
        let (_, _, classify) = self.stack.clone().into_layers();
        let attempt = classify.attempt((), |()| send().map_err(judge));
        let outcome = timeout(PATIENCE, attempt).await.unwrap_or_else(|late| Err(judge(late)));
        outcome.map_err(|error| error.at(lane.name()))
    }
}
