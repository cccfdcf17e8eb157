//! The upstreams of a stack: their state, and the switches that an operator needs.

mod binding;
mod cache;
mod gauges;
mod key;
mod lane;
mod map;
mod registry;
mod state;
mod tally;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use tokio::sync::broadcast;
use tokio::time::Instant;

use binding::Binding;
pub(crate) use key::Key;
pub use key::normalise;
pub(crate) use lane::Lane;
use registry::Registry;
pub(crate) use state::UpstreamState;

use crate::budget::Keeper;
use crate::policy::Reader;
use crate::protocol::Address;
use crate::{Policy, PolicyError};

/// A cheap handle on all that a stack knows of its upstreams, and on the policy in force.
///
/// An upstream is known by its scheme, host and port (`https://api.example`), by the name that the
/// policy gives it, or by the key that the stack was given.
///
/// ```
/// use seawall::upstream::State;
///
/// let layer = seawall::SeawallLayer::default();
/// let upstreams = layer.upstreams();
/// upstreams.pause("https://api.example");
/// assert_eq!(upstreams.list()[0].state, State::Paused);
/// ```
#[derive(Clone)]
pub struct Upstreams(Arc<Registry>);

/// A handle on [`Upstreams`] that does not keep them alive, for a task that should end with the
/// stack.
#[derive(Clone, Debug)]
pub struct WeakUpstreams(Weak<Registry>);

/// Whether calls to an upstream go out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// They do.
    Closed,
    /// The breaker is open: only probes do.
    Open,
    /// None do, until someone resumes it.
    Paused,
}

/// How one upstream stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The upstream's name.
    pub name: String,
    /// Its URL if it has one, or else its name, [`normalise`]d: the same whatever a policy calls it.
    pub key: String,
    /// Whether its calls go out.
    pub state: State,
    /// When its pause began.
    pub paused_since: Option<Instant>,
    /// The retries left in its budget.
    pub budget: f64,
}

/// An upstream's state has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateChange {
    /// The upstream's name.
    pub upstream: String,
    /// The route, if the change is that of a route's own breaker.
    pub route: Option<String>,
    /// The new state.
    pub state: State,
}

/// How finely a layer needs to tell requests to one upstream apart.
#[derive(Clone, Copy)]
pub(crate) enum Routing {
    ByRoute,
    /// Only as far as it picks the breaker.
    ByBreaker,
}

impl Upstreams {
    /// Sends nothing more to the upstream until it is resumed. A new call fails at once, and one
    /// that waits to retry fails when its wait ends. The upstream need not have been called yet.
    pub fn pause(&self, name: &str) {
        self.set_paused(name, true);
    }

    /// Ends a pause.
    pub fn resume(&self, name: &str) {
        self.set_paused(name, false);
    }

    fn set_paused(&self, name: &str, paused: bool) {
        let (binding, moved) = self.0.bind(&normalise(name), |state| state.set_paused(paused));
        if moved {
            binding.telemetry.state_changed(binding.breaker.state());
        }
    }

    /// How an upstream stands, if it has been called or paused, or the policy names it.
    pub fn status(&self, name: &str) -> Option<Status> {
        let key = normalise(name);
        self.0.knows(&key).then(|| Status::of(&self.0.binding(&key)))
    }

    /// How all upstreams stand, by name.
    ///
    /// This also brings the gauges up to date, which otherwise move only with traffic.
    pub fn list(&self) -> Vec<Status> {
        let mut all: Vec<_> = self.0.bindings().iter().map(|binding| Status::of(binding)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Every change of state from now on. A receiver that falls 256 behind is told so, and can
    /// catch up with [`list`](Self::list).
    pub fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        self.0.changes.subscribe()
    }

    /// Puts another policy in force, all at once. Budgets, breakers and pauses are kept, and calls
    /// under way keep the retry settings that they began with.
    ///
    /// # Errors
    ///
    /// If the layer could not have been built with `policy`. The old one then stays in force.
    pub fn reload(&self, policy: Policy) -> Result<(), PolicyError> {
        self.0.reload(policy)
    }

    /// Puts `keeper` in charge of these upstreams' budgets for good, those in use too. If they come
    /// from a shared [`BudgetService`](crate::BudgetService), that holds for every stack that shares it.
    ///
    /// Returns `false`, and changes nothing, if they have a keeper already.
    #[must_use]
    pub fn entrust_budgets(&self, keeper: impl Keeper) -> bool {
        self.0.keeper.fill(keeper)
    }

    /// A handle that does not keep the stack's state alive.
    pub fn downgrade(&self) -> WeakUpstreams {
        WeakUpstreams(Arc::downgrade(&self.0))
    }

    /// With a `lender`, its budgets are used instead of these upstreams' own.
    pub(crate) fn new(
        policy: Policy,
        reader: Reader,
        lender: Option<&Self>,
    ) -> Result<Self, PolicyError> {
        Ok(Self(Arc::new(Registry::new(policy, reader, lender.cloned())?)))
    }

    pub(crate) fn with_defaults(reader: Reader) -> Self {
        Self::new(Policy::new(), reader, None).expect("the defaults are valid")
    }

    #[inline]
    pub(crate) fn times_attempts(&self) -> bool {
        self.0.times_attempts.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn lane<P: Address<Req>, Req>(
        &self,
        protocol: &P,
        request: &Req,
        routing: Routing,
    ) -> Lane {
        let lane = self.0.lane(&protocol.key(request));
        let route_matters = match routing {
            Routing::ByRoute => lane.upstream_rules.has_routes(),
            Routing::ByBreaker => lane.upstream_rules.splits_breaker,
        };
        match route_matters.then(|| P::method_and_path(request)).flatten() {
            Some((method, path)) => lane.routed(method, path),
            None => lane,
        }
    }

    pub(crate) fn named_lane(&self, name: &str) -> Lane {
        self.0.lane(&Key::name(name))
    }
}

impl WeakUpstreams {
    /// The upstreams, unless the stack and all other handles have been dropped.
    pub fn upgrade(&self) -> Option<Upstreams> {
        self.0.upgrade().map(Upstreams)
    }
}

impl fmt::Debug for Upstreams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstreams").finish_non_exhaustive()
    }
}

impl Status {
    fn of(binding: &Binding) -> Self {
        binding.refresh_gauges();
        Self {
            name: binding.name().to_string(),
            key: binding.state.id().to_owned(),
            state: binding.breaker.state(),
            paused_since: binding.state.paused_since(),
            budget: binding.budget.balance(),
        }
    }
}

impl State {
    /// The name in metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::Paused => "paused",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
