use std::fmt;
use std::sync::{Arc, Weak};

use tokio::time::Instant;

use super::balance::Balance;
use super::keeper::KeeperAddress;
use super::{Funds, KeeperSlot, Terms};
use crate::policy::Settings;
use crate::support::sync::Mutex;
use crate::support::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use crate::telemetry::Telemetry;
use crate::upstream::UpstreamState;

/// The part of a budget that outlives a reload of the policy.
pub(crate) struct Account {
    holding: Mutex<Holding>,
    successes: AtomicU64,
    keeper: KeeperAddress,
    /// What a keeper knows the account by.
    upstream: Arc<str>,
    route: Option<Box<str>>,
    low: AtomicBool,
}

#[derive(Debug)]
enum Holding {
    Local(Balance),
    Kept(Box<dyn Funds>),
}

/// An account under the settings in force.
#[derive(Clone)]
pub(crate) struct Budget {
    /// Holds the account: the upstream's state, or that of a route with a budget of its own.
    pub(crate) holder: Arc<UpstreamState>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) telemetry: Arc<Telemetry>,
}

impl Account {
    pub(crate) fn new(upstream: Arc<str>, keeper: KeeperSlot, settings: &Settings) -> Self {
        Self::open(upstream, None, keeper.address, settings)
    }

    /// A new account for one route of the same upstream.
    pub(crate) fn for_route(&self, route: &str, settings: &Settings) -> Self {
        Self::open(self.upstream.clone(), Some(route.into()), self.keeper.clone(), settings)
    }

    fn open(
        upstream: Arc<str>,
        route: Option<Box<str>>,
        keeper: KeeperAddress,
        settings: &Settings,
    ) -> Self {
        let balance = Balance::new(Terms::of(settings), Instant::now());
        Self {
            holding: Mutex::new(Holding::Local(balance)),
            low: AtomicBool::new(false),
            successes: AtomicU64::new(0),
            keeper,
            upstream,
            route,
        }
    }

    /// The key of the upstream.
    pub(crate) fn upstream(&self) -> &str {
        &self.upstream
    }

    /// Whether each success matters now, so that none should wait in a batch.
    #[inline]
    pub(crate) fn is_low(&self) -> bool {
        self.low.load(Relaxed)
    }

    /// All successes that were ever deposited.
    pub(crate) fn successes(&self) -> u64 {
        self.successes.load(Relaxed)
    }

    /// The funds, which move to the keeper as soon as there is one.
    fn funds<'a>(&self, holding: &'a mut Holding, terms: Terms) -> &'a mut dyn Funds {
        if let Holding::Local(_) = holding
            && let Some(keeper) = self.keeper.get().and_then(Weak::upgrade)
        {
            *holding = Holding::Kept(keeper.open(&self.upstream, self.route.as_deref(), terms));
        }
        match holding {
            Holding::Local(balance) => balance,
            Holding::Kept(funds) => funds.as_mut(),
        }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("holding", &self.holding).finish_non_exhaustive()
    }
}

impl Budget {
    #[inline]
    pub(crate) fn account(&self) -> &Account {
        &self.holder.account
    }

    pub(crate) fn deposit(&self, successes: u32, since: Instant, now: Instant) {
        self.account().successes.fetch_add(successes.into(), Relaxed);
        self.update(now, |funds, terms| funds.deposit(successes, since, terms, now));
    }

    pub(crate) fn reserve(&self) -> Option<RetryToken> {
        let now = Instant::now();
        let granted = self.update(now, |funds, terms| funds.withdraw(terms, now));
        if !granted {
            self.telemetry.budget_denied();
        }
        granted.then(|| RetryToken { budget: self.clone(), spent: false })
    }

    pub(crate) fn balance(&self) -> f64 {
        let now = Instant::now();
        self.update(now, |funds, terms| funds.balance(terms, now))
    }

    /// Pays back one retry.
    pub(crate) fn refund(&self) {
        let now = Instant::now();
        self.update(now, |funds, terms| funds.refund(terms, now));
    }

    fn update<T>(&self, now: Instant, change: impl FnOnce(&mut dyn Funds, Terms) -> T) -> T {
        let terms = Terms::of(&self.settings);
        let mut holding = self.account().holding.lock();
        let funds = self.account().funds(&mut holding, terms);
        let result = change(funds, terms);
        let tokens = funds.balance(terms, now);
        self.account().low.store(funds.is_low(terms), Relaxed);
        drop(holding);
        self.telemetry.budget_balance(tokens);
        result
    }
}

/// One retry, taken from a budget. Dropping it pays the retry back.
#[must_use = "a token that is dropped is paid back"]
pub struct RetryToken {
    budget: Budget,
    spent: bool,
}

impl RetryToken {
    /// Keeps the retry: it was sent, and did not succeed.
    pub fn spend(mut self) {
        self.set_spent(true);
    }

    /// Decides what dropping the token will do.
    pub(crate) fn set_spent(&mut self, spent: bool) {
        self.spent = spent;
    }

    /// Whether a retry that succeeds is paid back.
    pub(crate) fn refunds(&self) -> bool {
        self.budget.settings.budget_refund
    }
}

impl Drop for RetryToken {
    fn drop(&mut self) {
        if self.spent {
            self.budget.telemetry.budget_spent();
        } else {
            self.budget.refund();
        }
    }
}

impl fmt::Debug for RetryToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryToken").finish_non_exhaustive()
    }
}
