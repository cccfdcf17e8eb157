use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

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
    /// Whether `paused_since` is set, for calls to read without the lock.
    paused: AtomicBool,
    life: AtomicU8,
    pub(crate) in_flight: AtomicU32,
    pub(crate) hopeless: Hopeless,
    pub(super) shared: Guards,
    extras: OnceLock<Box<Extras>>,
}

/// What a healthy upstream under the defaults does without.
#[derive(Debug, Default)]
pub(crate) struct Extras {
    paused_since: Mutex<Option<Instant>>,
    pub(crate) refundable_requeues: AtomicU32,
    /// Wakes the calls that ride through, when a breaker closes or the pause switch moves.
    pub(crate) changed: Notify,
    pub(crate) latencies: Latencies,
    /// For routes that have a budget or a breaker of their own, by name.
    own: Mutex<Vec<(String, Guards)>>,
}

#[derive(Clone, Debug)]
pub(super) struct Guards {
    pub(super) account: Arc<Account>,
    pub(super) circuit: Arc<Circuit>,
}

impl Guards {
    fn new(account: Account) -> Self {
        Self { account: Arc::new(account), circuit: Arc::default() }
    }
}

impl UpstreamState {
    pub(super) fn new(account: Account) -> Arc<Self> {
        Arc::new(Self {
            paused: AtomicBool::new(false),
            life: AtomicU8::new(IDLE),
            in_flight: AtomicU32::new(0),
            hopeless: Hopeless::default(),
            shared: Guards::new(account),
            extras: OnceLock::new(),
        })
    }

    /// What the state is kept under.
    pub(super) fn id(&self) -> &str {
        self.shared.account.upstream()
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    pub(super) fn guards_of(&self, route: &str, settings: &Settings) -> Guards {
        let mut own = self.extras().own.lock();
        if let Some((_, guards)) = own.iter().find(|(name, _)| name == route) {
            return guards.clone();
        }
        let guards = Guards::new(self.shared.account.for_route(route, settings));
        own.push((route.to_owned(), guards.clone()));
        guards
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
            self.shared.circuit.forget_run();
            self.extras().own.lock().iter().for_each(|(_, guards)| guards.circuit.forget_run());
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
