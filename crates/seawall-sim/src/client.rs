//! The clients that come with the simulator.

use std::io;
use std::time::Duration;

use seawall::upstream::State;
use seawall::{Policy, SeawallLayer};
use tower::Service;

use crate::run::Recorder;
use crate::{Request, Response, Server};

const NAIVE_ATTEMPTS: u32 = 4;
const NAIVE_WAIT: Duration = Duration::from_millis(100);

/// What stands between a storm's calls and its upstream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Client {
    /// A [`SeawallLayer`], made by [`Client::seawall`].
    #[non_exhaustive]
    Seawall(Box<Policy>),
    /// Nothing: each call is one attempt.
    NoRetry,
    /// The loop that one writes first: after any failure, wait 100 ms, for four attempts in all.
    NaiveRetry,
}

impl Client {
    /// seawall, under `policy`. The run's seed replaces the policy's.
    pub fn seawall(policy: Policy) -> Self {
        Self::Seawall(Box::new(policy))
    }

    /// The name in tables and plots.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Seawall(_) => "seawall",
            Self::NoRetry => "no retry",
            Self::NaiveRetry => "naive retry",
        }
    }
}

pub(crate) fn has_succeeded<B, E>(outcome: &Result<http::Response<B>, E>) -> bool {
    outcome.as_ref().is_ok_and(|response| response.status().is_success())
}

pub(crate) async fn retry_naively(mut server: Server, request: Request) -> io::Result<Response> {
    for _ in 1..NAIVE_ATTEMPTS {
        let outcome = server.call(request.clone()).await;
        if has_succeeded(&outcome) {
            return outcome;
        }
        tokio::time::sleep(NAIVE_WAIT).await;
    }
    server.call(request).await
}

/// Records the layer's budget and breaker, for as long as it is polled.
pub(crate) async fn watch(layer: &SeawallLayer, origin: &str, recorder: &Recorder) {
    let mut changes = layer.upstreams().subscribe();
    let watch_breaker = async {
        let mut was_open = false;
        while let Ok(change) = changes.recv().await {
            let is_open = change.state != State::Closed;
            if std::mem::replace(&mut was_open, is_open) != is_open {
                recorder.breaker(is_open);
            }
        }
    };
    let budget = layer.budget().of(origin);
    tokio::join!(recorder.sample_budget(|| budget.balance()), watch_breaker);
}
