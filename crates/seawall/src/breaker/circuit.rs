//! One upstream's breaker, as threads share it.

use std::sync::{Arc, OnceLock};

use crossbeam_utils::atomic::AtomicCell;
use tokio::time::Instant;

use super::machine::{Machine, Outage, Ticket};
use super::ride::Waiters;
use crate::classify::Cause;
use crate::policy::Settings;
use crate::support::Random;
use crate::support::sync::Mutex;
use crate::support::sync::atomic::{AtomicU64, Ordering::Relaxed};
use crate::telemetry::Telemetry;
use crate::upstream::{State, UpstreamState};
use crate::{ErrorKind, Health, Verdict};

const TROUBLED: u64 = 1 << 62;
const GUARDED: u64 = 1 << 63;

/// The part of a breaker that outlives a reload of the policy.
#[derive(Debug, Default)]
pub(crate) struct Circuit {
    /// The machine's epoch and two flags: all that a healthy call reads.
    gate: AtomicU64,
    /// Made when the breaker first opens.
    trouble: OnceLock<Box<Trouble>>,
    machine: Mutex<Machine>,
}

#[derive(Debug, Default)]
struct Trouble {
    /// A copy of the machine's, so that the calls that are turned away take no lock.
    outage: AtomicCell<Option<Outage>>,
    waiters: Waiters,
}

/// A circuit under the settings in force.
#[derive(Clone)]
pub(crate) struct Breaker {
    /// Holds the circuit: the upstream's state, or that of a route with a breaker of its own.
    pub(crate) holder: Arc<UpstreamState>,
    pub(crate) upstream: Arc<UpstreamState>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) random: Arc<Random>,
}

impl Circuit {
    pub(crate) fn is_troubled(&self) -> bool {
        self.gate.load(Relaxed) & TROUBLED != 0
    }

    /// Gives a resumed upstream a fresh start, so that one failure does not pause it again.
    pub(crate) fn forget_run(&self) {
        self.update(Machine::forget_run);
    }

    pub(super) fn waiters(&self) -> &Waiters {
        &self.trouble().waiters
    }

    fn trouble(&self) -> &Trouble {
        self.trouble.get_or_init(Box::default)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine.lock();
        let before = machine.outage();
        let result = change(&mut machine);
        if machine.outage() != before {
            self.trouble().outage.store(machine.outage());
        }
        let flags =
            u64::from(machine.is_troubled()) * TROUBLED + u64::from(machine.is_guarded()) * GUARDED;
        self.gate.store(flags | machine.epoch(), Relaxed);
        result
    }
}

impl Breaker {
    #[inline]
    pub(super) fn circuit(&self) -> &Circuit {
        &self.holder.circuit
    }

    /// A ticket, if nothing stands in any attempt's way.
    #[inline(always)]
    pub(super) fn wave_through(&self) -> Option<Ticket> {
        let gate = self.circuit().gate.load(Relaxed);
        let is_clear = gate & GUARDED == 0 && !self.upstream.is_paused();
        is_clear.then_some(Ticket { epoch: gate & !TROUBLED, probe: 0 })
    }

    /// A ticket, or why the attempt is turned away and the last real failure.
    #[inline]
    pub(super) fn admit(&self) -> Result<Ticket, (ErrorKind, Option<Cause>)> {
        // A reload may have turned off a breaker that is open.
        let (now, outage, enabled) = (Instant::now(), self.outage(), self.settings.breaker_enabled);
        let admitted = if self.upstream.is_paused() {
            Err(ErrorKind::Paused)
        } else if enabled && outage.is_some_and(|outage| outage.refuses(now)) {
            Err(ErrorKind::BreakerOpen)
        } else {
            self.circuit().update(|machine| {
                if !enabled {
                    machine.hasten_probe(now);
                }
                machine.admit(now, || self.random.unit())
            })
        };
        admitted.map_err(|kind| (kind, outage.map(|outage| outage.last_failure)))
    }

    /// Whether a success on this ticket can wait in a batch.
    #[inline]
    pub(super) fn is_calm(&self, ticket: Ticket) -> bool {
        self.circuit().gate.load(Relaxed) == ticket.epoch
    }

    pub(crate) fn count_successes(&self, count: u32, now: Instant) {
        self.circuit().update(|machine| machine.count_successes(count, &self.settings, now));
        self.telemetry.breaker_state(self.state());
    }

    pub(super) fn record(&self, ticket: Ticket, verdict: Verdict) {
        let now = Instant::now();
        let (was_open, is_open, run) = self.circuit().update(|machine| {
            let was_open = machine.outage().is_some();
            machine.record(ticket, verdict, &self.settings, now, || self.random.unit());
            (was_open, machine.outage().is_some(), machine.run())
        });
        if was_open != is_open && !self.upstream.is_paused() {
            self.telemetry.state_changed(if is_open { State::Open } else { State::Closed });
        }
        if was_open && !is_open {
            self.upstream.extras().changed.notify_waiters();
        } else if ticket.probe != 0 {
            self.circuit().waiters().probe_ended.notify_waiters();
        }
        let failed_too_often = self.settings.pause_after.is_some_and(|limit| run >= limit);
        if verdict.health == Health::Failing && failed_too_often && self.upstream.set_paused(true) {
            self.telemetry.paused_after_failures(run, verdict.cause);
        }
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        self.circuit().trouble.get()?.outage.load()
    }

    pub(crate) fn state(&self) -> State {
        match self.outage() {
            _ if self.upstream.is_paused() => State::Paused,
            Some(_) => State::Open,
            None => State::Closed,
        }
    }
}
