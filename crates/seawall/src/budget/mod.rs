//! The cap on what failures may cost an upstream.

mod account;
mod balance;
mod keeper;
#[cfg(seawall_loom)]
mod models;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};

use tower::Service;

pub use account::RetryToken;
pub(crate) use account::{Account, Budget};
pub(crate) use keeper::KeeperSlot;
pub use keeper::{Funds, Keeper, Terms};

use crate::policy::Reader;
use crate::upstream::Lane;
use crate::{Policy, PolicyError, Upstreams};

/// A retry budget for each upstream, behind a cheap handle.
///
/// A budget starts at 100 retries. A success adds 0.1 and a second adds 1, up to 100 plus a tenth
/// of the last 10 seconds' successes. First attempts are free, and a retry that succeeds is paid
/// back, so what is capped is the load that *failed* retries add.
///
/// Each stack has budgets of its own, unless it is given shared ones:
///
/// ```
/// use seawall::{BudgetService, Policy, SeawallLayer};
///
/// let budget = BudgetService::default();
/// let orders = SeawallLayer::with_budget(Policy::interactive(), &budget)?;
/// let reports = SeawallLayer::with_budget(Policy::background(), &budget)?;
/// # Ok::<(), seawall::PolicyError>(())
/// ```
///
/// A layer's [`budget`](crate::SeawallLayer::budget) can be shared in the same way. Its options are
/// then reloaded, and a fleet is joined, through that layer's [`Upstreams`].
///
/// As a [`Service`], it takes an upstream's name and answers with one retry, if there is one.
#[derive(Clone, Debug)]
pub struct BudgetService {
    pub(crate) upstreams: Upstreams,
}

impl BudgetService {
    /// Budgets under the `budget_*` options of `policy`. Those hold for every stack that shares it.
    ///
    /// # Errors
    ///
    /// If a setting makes no sense, or is one that only a layer reads.
    pub fn new(policy: Policy) -> Result<Self, PolicyError> {
        Ok(Self { upstreams: Upstreams::new(policy, Reader::BudgetService, None)? })
    }

    /// The budget of the upstream with this URL, or this name in the policy.
    pub fn of(&self, name: &str) -> UpstreamBudget {
        UpstreamBudget { upstreams: self.upstreams.clone(), name: name.into() }
    }
}

impl Default for BudgetService {
    fn default() -> Self {
        Self { upstreams: Upstreams::with_defaults(Reader::BudgetService) }
    }
}

impl<Name: AsRef<str>> Service<Name> for BudgetService {
    type Response = Option<RetryToken>;
    type Error = Infallible;
    type Future = Ready<Result<Option<RetryToken>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, upstream: Name) -> Self::Future {
        ready(Ok(self.upstreams.named_lane(upstream.as_ref()).reserve()))
    }
}

/// The budget of one upstream. It also fits tower's own [`Budget`](tower::retry::budget::Budget).
#[derive(Clone, Debug)]
pub struct UpstreamBudget {
    upstreams: Upstreams,
    name: Arc<str>,
}

impl UpstreamBudget {
    /// Counts one success.
    pub fn deposit(&self) {
        self.lane().deposit();
    }

    /// Takes one retry, if there is one.
    pub fn reserve(&self) -> Option<RetryToken> {
        self.lane().reserve()
    }

    /// The retries that are left. While the budget is not low, successes arrive in batches of up to
    /// 256, so what the latest have earned may be missing.
    pub fn balance(&self) -> f64 {
        self.lane().balance()
    }

    fn lane(&self) -> Lane {
        self.upstreams.named_lane(&self.name)
    }
}

impl tower::retry::budget::Budget for UpstreamBudget {
    fn deposit(&self) {
        self.deposit();
    }

    fn withdraw(&self) -> bool {
        self.reserve().map(RetryToken::spend).is_some()
    }
}
