//! Successes that one thread has counted and not yet passed on to the shared state.

use std::time::Duration;

use tokio::time::Instant;

use super::binding::Binding;
use crate::telemetry::SuccessCounter;

/// A batch doubles up to this size for as long as each one fills quickly. So the shared state is
/// written for only one success in 256 of a busy thread, and is exact for a quiet one.
const LARGEST_BATCH: u32 = 256;
/// A thread is busy once its batches have grown to this.
const BUSY: u32 = 64;
const QUICKLY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Tally {
    /// For the budget.
    calls: Batch,
    /// For the breaker.
    attempts: Batch,
    counter: SuccessCounter,
}

#[derive(Default)]
struct Batch {
    count: u32,
    size: u32,
    began: Option<Instant>,
}

impl Tally {
    /// Counts a call that succeeded at its first attempt.
    #[inline(always)]
    pub(super) fn call_succeeded(&mut self, binding: &Binding) {
        self.deposit(binding);
        self.counter.increment(&binding.telemetry);
    }

    #[inline(always)]
    pub(super) fn deposit(&mut self, binding: &Binding) {
        if self.calls.add_one() || binding.budget.account().is_low() {
            self.flush_calls(binding);
        }
    }

    /// Counts a healthy outcome for a breaker that is in no hurry to hear of it.
    #[inline(always)]
    pub(super) fn attempt_succeeded(&mut self, binding: &Binding) {
        if self.attempts.add_one() {
            self.flush_attempts(binding);
        }
    }

    pub(super) fn flush(&mut self, binding: &Binding) {
        self.flush_calls(binding);
        self.flush_attempts(binding);
    }

    #[cold]
    fn flush_calls(&mut self, binding: &Binding) {
        if let Some((successes, since, now)) = self.calls.take() {
            binding.budget.deposit(successes, since, now);
            self.counter.renew(&binding.telemetry, self.calls.size >= BUSY);
        }
    }

    #[cold]
    fn flush_attempts(&mut self, binding: &Binding) {
        if let Some((successes, _, now)) = self.attempts.take() {
            binding.breaker.count_successes(successes, now);
        }
    }
}

impl Batch {
    /// Returns whether the batch is full.
    #[inline(always)]
    fn add_one(&mut self) -> bool {
        self.count += 1;
        self.count >= self.size
    }

    /// The count, a time that none of it is older than, and the time now.
    fn take(&mut self) -> Option<(u32, Instant, Instant)> {
        let count = Some(std::mem::take(&mut self.count)).filter(|count| *count > 0)?;
        let now = Instant::now();
        let began = self.began.replace(now).unwrap_or(now);
        let was_kept_waiting = self.size > 1;
        self.size = if now - began < QUICKLY { (2 * self.size).clamp(1, LARGEST_BATCH) } else { 1 };
        Some((count, if was_kept_waiting { began } else { now }, now))
    }
}
