use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

const KEPT: usize = 512;
/// The percentile is worked out again after this many answers, and first after as many.
const STEP: usize = 32;

/// An upstream's recent answer times, kept only for [`Hedge::P95`](crate::Hedge::P95).
#[derive(Debug, Default)]
pub(crate) struct Latencies(Mutex<Samples>);

#[derive(Debug, Default)]
struct Samples {
    recent: VecDeque<Duration>,
    fresh: usize,
    p95: Option<Duration>,
}

impl Latencies {
    pub(super) fn p95(&self) -> Option<Duration> {
        self.0.lock().p95
    }

    pub(super) fn record(&self, latency: Duration) {
        let mut samples = self.0.lock();
        if samples.recent.len() == KEPT {
            samples.recent.pop_front();
        }
        samples.recent.push_back(latency);
        samples.fresh = (samples.fresh + 1) % STEP;
        if samples.fresh == 0 {
            let mut ranked = Vec::from(samples.recent.clone());
            let rank = ranked.len() * 95 / 100;
            samples.p95 = Some(*ranked.select_nth_unstable(rank).1);
        }
    }
}
