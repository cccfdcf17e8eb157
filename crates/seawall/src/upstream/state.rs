use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::binding::serial;
use crate::breaker::Circuit;
use crate::budget::Account;
use crate::policy::Settings;
use crate::retry::{Hopeless, Latencies};

/// Called since the last search for an upstream to forget.
const USED: u8 = 0;
const IDLE: u8 = 1;
const FORGOTTEN: u8 = 2;

/// All that is known of one upstream. None of it depends on the policy, so a reload keeps it.
#[derive(Debug)]
pub(crate) struct UpstreamState {
    pub(super) serial: u64,
    pub(crate) account: Account,
    /// Whether `paused_since` is set, for calls to read without the lock.
    paused: AtomicBool,
    life: AtomicU8,
    pub(crate) in_flight: AtomicU32,
    extras: OnceLock<Box<Extras>>,
    pub(crate) circuit: Circuit,
}

/// What a healthy upstream under the defaults does without.
#[derive(Debug, Default)]
pub(crate) struct Extras {
    paused_since: Mutex<Option<Instant>>,
    pub(crate) refundable_requeues: AtomicU32,
    /// Wakes the calls that ride through, when a breaker closes or the pause switch moves.
    pub(crate) changed: Notify,
    pub(crate) hopeless: Hopeless,
    pub(crate) latencies: Latencies,
    /// By name, the states in which routes keep an account or a circuit of their own.
    routes: Mutex<Vec<(String, Arc<UpstreamState>)>>,
}

impl UpstreamState {
    pub(super) fn new(account: Account) -> Arc<Self> {
        Arc::new(Self {
            serial: serial(),
            paused: AtomicBool::new(false),
            life: AtomicU8::new(IDLE),
            in_flight: AtomicU32::new(0),
            account,
            circuit: Circuit::default(),
            extras: OnceLock::new(),
        })
    }

    /// What the state is kept under.
    pub(super) fn id(&self) -> &str {
        self.account.upstream()
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    /// Forgets that a request failed every time, and returns its fingerprint if it did.
    #[inline(always)]
    pub(crate) fn take_hopeless(&self, fingerprint: impl FnOnce() -> Option<u64>) -> Option<u64> {
        self.extras.get()?.hopeless.take(fingerprint)
    }

    pub(super) fn of_route(&self, route: &str, settings: &Settings) -> Arc<Self> {
        let mut routes = self.extras().routes.lock();
        if let Some((_, state)) = routes.iter().find(|(name, _)| name == route) {
            return state.clone();
        }
        let state = Self::new(self.account.for_route(route, settings));
        routes.push((route.to_owned(), state.clone()));
        state
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    pub(super) fn paused_since(&self) -> Option<Instant> {
        *self.extras.get()?.paused_since.lock()
    }

    /// Returns whether the switch moved.
    pub(crate) fn set_paused(&self, paused: bool) -> bool {
        self.set_paused_since(paused.then(Instant::now))
    }

    pub(super) fn set_paused_since(&self, began: Option<Instant>) -> bool {
        let (mut since, paused) = (self.extras().paused_since.lock(), began.is_some());
        if self.paused.swap(paused, Relaxed) == paused {
            return false;
        }
        *since = began;
        drop(since);
        if !paused {
            self.circuit.forget_run();
            self.extras().routes.lock().iter().for_each(|(_, route)| route.circuit.forget_run());
        }
        self.extras().changed.notify_waiters();
        true
    }

    /// Notes a use, and returns whether this is still the upstream's state.
    #[inline(always)]
    pub(super) fn touch(&self) -> bool {
        // Reading first keeps the cache line shared.
        self.life.load(Relaxed) == USED || self.wake()
    }

    #[cold]
    fn wake(&self) -> bool {
        self.life.compare_exchange(IDLE, USED, Relaxed, Relaxed) != Err(FORGOTTEN)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        self.life.load(Relaxed) == FORGOTTEN
    }

    /// Whether it has been used since this was last asked.
    pub(super) fn take_use(&self) -> bool {
        self.life.compare_exchange(USED, IDLE, Relaxed, Relaxed).is_ok()
            || self.in_flight.load(Relaxed) > 0
    }

    pub(super) fn forget(&self) {
        self.life.store(FORGOTTEN, Relaxed);
    }
}
