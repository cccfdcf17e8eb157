//! Adaptive throttling: sheds calls in step with the share that the upstream refuses.
//!
//! The share shed is proportional to the share refused. A rule that sheds more and more until the
//! refusals stop would shed nearly everything where they do not depend on the load, as when one
//! tenant of several is over its quota.

use tokio::time::Instant;

use crate::Verdict;

/// A stray refusal is for a retry to handle.
const TOLERATED: f64 = 0.03;
/// Against a limit of three quarters of the traffic, this settles where a tenth of what is sent is
/// refused: enough to keep the upstream busy, and to notice when it can take more.
const GAIN: f64 = 2.5;
const MOST_SHED: f64 = 0.95;
/// How much of the refused share each outcome leaves standing: an average over about 200.
const MEMORY: f64 = 0.995;
/// Time wears it down too, so that a client with little traffic recovers.
const HALF_LIFE_SECONDS: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Throttle {
    /// The share of recent attempts that were refused, and when that was worked out.
    refused: Option<(f64, Instant)>,
}

impl Throttle {
    pub(super) fn is_shedding(&self) -> bool {
        self.refused.is_some_and(|(share, _)| share > TOLERATED)
    }

    pub(super) fn sheds(&self, now: Instant, random: impl FnOnce() -> f64) -> bool {
        self.is_shedding() && random() < (GAIN * (self.refused(now) - TOLERATED)).min(MOST_SHED)
    }

    /// Counts an outcome other than a success. Only a request for less traffic is a refusal: a
    /// bare 503 may as well be a fault, which shedding would not mend.
    pub(super) fn count(&mut self, verdict: Verdict, enabled: bool, now: Instant) {
        let weight = if verdict.is_pushback() { 1.0 - MEMORY } else { 0.0 };
        self.refused = enabled.then(|| (self.refused(now) * MEMORY + weight, now));
    }

    pub(super) fn count_successes(&mut self, count: u32, enabled: bool, now: Instant) {
        self.refused = enabled.then(|| (self.refused(now) * MEMORY.powf(count.into()), now));
    }

    fn refused(&self, now: Instant) -> f64 {
        self.refused.map_or(0.0, |(share, at)| {
            share * (-(now - at).as_secs_f64() / HALF_LIFE_SECONDS).exp2()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// In thousandths.
    fn share_shed(throttle: &Throttle, now: Instant) -> usize {
        (0..1000).filter(|draw| throttle.sheds(now, || f64::from(*draw) / 1000.0)).count()
    }

    #[test]
    fn sheds_in_step_with_the_share_refused_and_forgets_with_time() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        for _ in 0..2000 {
            throttle.count_successes(4, true, now);
            throttle.count(Verdict::THROTTLED, true, now);
        }
        // A fifth is refused: 2.5 × (0.2 − 0.03), and 2.5 × (0.1 − 0.03) a half-life later.
        assert!((425..=432).contains(&share_shed(&throttle, now)));
        assert!((175..=180).contains(&share_shed(&throttle, now + Duration::from_secs(10))));
    }

    #[test]
    fn some_calls_go_out_when_all_are_refused() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..2000).for_each(|_| throttle.count(Verdict::THROTTLED, true, now));
        assert_eq!(share_shed(&throttle, now), 950);
    }
}
