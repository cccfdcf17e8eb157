//! What happened in a storm.

mod recorder;

use std::time::Duration;

use serde::Serialize;

pub(crate) use recorder::Recorder;

/// One storm, played once through one client.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The calls that were made.
    pub calls: u64,
    /// The calls that ended in an error, or a status other than 2xx.
    pub failed: u64,
    /// The calls to URLs that always fail, which no client can save.
    pub poisoned: u64,
    /// The attempts that the client sent.
    pub attempts: u64,
    /// The attempts that the upstream did not serve.
    pub wasted: u64,
    /// The storm's duration, in equal slices.
    pub timeline: Vec<Slice>,
    /// How long each call took, in order of length.
    millis: Vec<u32>,
}

/// A stretch of a [`Run`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Slice {
    /// Its middle, in seconds since the storm began.
    pub time: f64,
    /// Calls that ended well, a second.
    pub successes: f64,
    /// Attempts sent, a second.
    pub attempts: f64,
    /// The retries in the upstream's budget at its middle. Zero for a client other than seawall.
    pub budget: f64,
    /// The share of it for which seawall's breaker was open, or the upstream paused.
    pub open: f64,
}

/// What a client is judged by, for each call made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// Calls that failed.
    pub failed: f64,
    /// Attempts sent.
    pub load: f64,
    /// Attempts that the upstream did not serve.
    pub wasted: f64,
}

impl Run {
    /// This run's figures.
    pub fn figures(&self) -> Figures {
        let per_call = |count: u64| count as f64 / self.calls.max(1) as f64;
        Figures {
            failed: per_call(self.failed),
            load: per_call(self.attempts),
            wasted: per_call(self.wasted),
        }
    }

    /// The time within which this share of the calls ended, well or not: 0.99 for the 99th
    /// percentile.
    pub fn latency(&self, share: f64) -> Duration {
        let rank = (share.min(1.0) * self.millis.len() as f64).ceil() as usize;
        let millis = self.millis.get(rank.saturating_sub(1)).copied().unwrap_or_default();
        Duration::from_millis(millis.into())
    }
}

impl Figures {
    /// The mean over several runs.
    pub fn mean(runs: &[Run]) -> Self {
        let mean = |figure: fn(Self) -> f64| {
            runs.iter().map(|run| figure(run.figures())).sum::<f64>() / runs.len() as f64
        };
        Self {
            failed: mean(|run| run.failed),
            load: mean(|run| run.load),
            wasted: mean(|run| run.wasted),
        }
    }
}
