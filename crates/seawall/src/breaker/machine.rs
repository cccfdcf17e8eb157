//! The breaker's decisions: pure functions of state, verdict and time.

use std::time::Duration;

use tokio::time::Instant;

use super::throttle::Throttle;
use crate::classify::Cause;
use crate::policy::Settings;
use crate::support::Window;
use crate::{ErrorKind, Health, Verdict};

const SHORTEST_RUN: u32 = 10;
/// A run is no accident when it is less likely than this.
const CHANCE: f64 = 1e-7;
/// How much of the usual failure rate each outcome leaves standing: an average over about 100.
const MEMORY: f64 = 0.99;
const WORST_USUAL_RATE: f64 = 0.9;
/// After this long a probe that has not ended no longer keeps the next one back.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Machine {
    /// Counts every opening and closing, so that a result from before either can be told apart.
    epoch: u64,
    /// The failure rate before the current run.
    usual_rate: f64,
    /// Failures in a row.
    run: u32,
    outage: Option<Box<Outage>>,
    recent: Option<Box<Recent>>,
    throttle: Throttle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Outage {
    pub(crate) since: Instant,
    pub(crate) next_probe: Instant,
    pub(super) last_failure: Cause,
    probes: u64,
}

/// The outcomes that a [`FailureRate`](crate::FailureRate) looks at.
#[derive(Debug)]
struct Recent {
    outcomes: Window,
    failures: Window,
}

/// Leave to make one attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ticket {
    pub(super) epoch: u64,
    /// The number of the probe, counted from 1, or 0 for an ordinary call.
    pub(super) probe: u64,
}

impl Machine {
    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        self.outage.as_deref().copied()
    }

    pub(super) fn run(&self) -> u32 {
        self.run
    }

    pub(super) fn forget_run(&mut self) {
        self.run = 0;
    }

    pub(super) fn hasten_probe(&mut self, now: Instant) {
        self.outage.iter_mut().for_each(|outage| outage.next_probe = now);
    }

    /// Whether some calls are turned away.
    pub(super) fn is_guarded(&self) -> bool {
        self.outage.is_some() || self.throttle.is_shedding()
    }

    /// Whether the next success changes a decision, so that it cannot wait in a batch.
    pub(super) fn is_troubled(&self) -> bool {
        self.is_guarded() || self.run > 0 || self.recent.is_some()
    }

    pub(super) fn admit(
        &mut self,
        now: Instant,
        random: impl FnOnce() -> f64,
    ) -> Result<Ticket, ErrorKind> {
        let probe = match &mut self.outage {
            None if self.throttle.sheds(now, random) => return Err(ErrorKind::Shed),
            None => 0,
            Some(outage) if outage.refuses(now) => return Err(ErrorKind::BreakerOpen),
            Some(outage) => {
                outage.next_probe = now + PROBE_PATIENCE;
                outage.probes += 1;
                outage.probes
            }
        };
        Ok(Ticket { epoch: self.epoch, probe })
    }

    /// Counts successes that were reported late. They tell the failure rate, but end no run.
    pub(super) fn count_successes(&mut self, count: u32, settings: &Settings, now: Instant) {
        self.usual_rate *= MEMORY.powf(count.into());
        self.throttle.count_successes(count, settings.throttle, now);
        if let Some(rule) = settings.breaker_failure_rate {
            let recent = self.recent.get_or_insert_with(|| Recent::new(now));
            recent.outcomes.add(count, now, rule.window);
        }
    }

    pub(super) fn record(
        &mut self,
        ticket: Ticket,
        verdict: Verdict,
        settings: &Settings,
        now: Instant,
        random: impl FnOnce() -> f64,
    ) {
        if ticket.epoch != self.epoch {
            return;
        }
        if verdict.health != Health::Healthy {
            self.throttle.count(verdict, settings.throttle, now);
        }
        match (verdict.health, &mut self.outage) {
            (Health::Healthy, _) => self.succeed(settings, now),
            (Health::Failing, _) => self.fail(verdict.cause, settings, now, random),
            (Health::Unknown, Some(outage)) if outage.probes == ticket.probe => {
                outage.next_probe = now;
            }
            (Health::Unknown, _) => {}
        }
    }

    fn succeed(&mut self, settings: &Settings, now: Instant) {
        if self.outage.take().is_some() {
            self.epoch += 1;
        } else {
            self.learn_from_run();
        }
        self.run = 0;
        self.count_successes(1, settings, now);
    }

    fn fail(
        &mut self,
        cause: Cause,
        settings: &Settings,
        now: Instant,
        random: impl FnOnce() -> f64,
    ) {
        self.run = self.run.saturating_add(1);
        if self.outage.is_none() {
            let rate_is_too_high = self.count_failure(settings, now);
            if !settings.breaker_enabled || !(rate_is_too_high || self.run_is_too_long(settings)) {
                return;
            }
            self.learn_from_run();
            self.epoch += 1;
            self.recent = None;
        }
        let (since, probes) =
            self.outage().map_or((now, 0), |outage| (outage.since, outage.probes));
        let period =
            ((now - since) / 5).clamp(settings.breaker_min_open, settings.breaker_max_open);
        let next_probe = now + period.mul_f64((1.0 + random()) / 2.0);
        self.outage = Some(Box::new(Outage { since, next_probe, last_failure: cause, probes }));
    }

    fn learn_from_run(&mut self) {
        self.usual_rate = 1.0 - (1.0 - self.usual_rate) * MEMORY.powf(self.run.into());
    }

    fn run_is_too_long(&self, settings: &Settings) -> bool {
        match settings.breaker_consecutive_failures {
            Some(exactly) => self.run >= exactly,
            None => {
                let chance = self.usual_rate.min(WORST_USUAL_RATE).powf(self.run.into());
                self.run >= SHORTEST_RUN && chance < CHANCE
            }
        }
    }

    /// Returns whether the failure rate is now too high.
    fn count_failure(&mut self, settings: &Settings, now: Instant) -> bool {
        let Some(rule) = settings.breaker_failure_rate else {
            self.recent = None;
            return false;
        };
        let recent = self.recent.get_or_insert_with(|| Recent::new(now));
        recent.outcomes.add(1, now, rule.window);
        recent.failures.add(1, now, rule.window);
        let outcomes = recent.outcomes.total(now, rule.window);
        outcomes >= rule.min_calls.into()
            && recent.failures.total(now, rule.window) >= rule.threshold * outcomes
    }
}

impl Outage {
    pub(super) fn refuses(&self, now: Instant) -> bool {
        now < self.next_probe
    }
}

impl Recent {
    fn new(now: Instant) -> Box<Self> {
        Box::new(Self { outcomes: Window::new(now), failures: Window::new(now) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Bench {
        machine: Machine,
        settings: Settings,
        now: Instant,
    }

    impl Bench {
        fn new() -> Self {
            Self { machine: Machine::default(), settings: Settings::default(), now: Instant::now() }
        }

        fn admit(&mut self) -> Result<Ticket, ErrorKind> {
            self.machine.admit(self.now, || 1.0)
        }

        fn record(&mut self, ticket: Ticket, verdict: Verdict) {
            self.machine.record(ticket, verdict, &self.settings, self.now, || 1.0);
        }

        fn call(&mut self, verdict: Verdict) -> bool {
            self.admit().map(|ticket| self.record(ticket, verdict)).is_ok()
        }

        fn failures_to_open(&mut self) -> usize {
            (0..1000).take_while(|_| self.call(Verdict::TRANSIENT)).count()
        }

        fn wait_for_probe(&mut self) -> Duration {
            let next_probe = self.machine.outage().unwrap().next_probe;
            next_probe - std::mem::replace(&mut self.now, next_probe)
        }
    }

    #[test]
    fn opens_after_ten_failures_however_many_successes_came_first() {
        for successes in [0, 100_000] {
            let mut bench = Bench::new();
            bench.machine.count_successes(successes, &bench.settings, bench.now);
            assert_eq!(bench.failures_to_open(), 10);
        }
    }

    #[test]
    fn needs_a_longer_run_where_failures_are_usual() {
        for (exactly, expected) in [(None, 24), (Some(3), 3)] {
            let mut bench = Bench::new();
            bench.settings.breaker_consecutive_failures = exactly;
            assert!(
                (0..1000).all(|_| bench.call(Verdict::TRANSIENT) && bench.call(Verdict::HEALTHY))
            );
            assert_eq!(bench.failures_to_open(), expected);
        }
    }

    #[test]
    fn opens_on_a_failure_rate_if_asked() {
        let mut bench = Bench::new();
        let rule =
            crate::FailureRate { threshold: 0.5, window: Duration::from_secs(10), min_calls: 20 };
        bench.settings.breaker_failure_rate = Some(rule);
        let rounds =
            (0..100).take_while(|_| bench.call(Verdict::HEALTHY) && bench.call(Verdict::TRANSIENT));
        assert_eq!(rounds.count(), 10);
    }

    #[test]
    fn stays_open_for_a_fifth_of_the_outage_within_bounds() {
        let mut bench = Bench::new();
        bench.failures_to_open();
        let since = bench.now;
        for (age, period) in [(0, 100), (5000, 1000), (60_000, 2000)] {
            if age > 0 {
                bench.now = since + Duration::from_millis(age);
                assert!(bench.call(Verdict::TRANSIENT));
            }
            assert_eq!(bench.wait_for_probe(), Duration::from_millis(period));
        }
    }

    #[test]
    fn a_probe_that_never_ends_lets_another_go() {
        let mut bench = Bench::new();
        bench.failures_to_open();
        bench.wait_for_probe();
        let stuck = bench.admit().unwrap();
        assert_eq!(bench.admit(), Err(ErrorKind::BreakerOpen));
        assert_eq!(bench.wait_for_probe(), PROBE_PATIENCE);
        assert!(bench.call(Verdict::HEALTHY));
        bench.record(stuck, Verdict::TRANSIENT);
        assert!(!bench.machine.is_troubled());
    }

    #[test]
    fn a_failure_from_before_an_outage_does_not_count_after_it() {
        let mut bench = Bench::new();
        let early = bench.admit().unwrap();
        bench.failures_to_open();
        bench.wait_for_probe();
        assert!(bench.call(Verdict::HEALTHY));
        bench.record(early, Verdict::TRANSIENT);
        assert_eq!(bench.machine.run(), 0);
    }
}
