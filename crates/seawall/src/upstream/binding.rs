use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cache::Place;
use super::gauges::GaugedRoutes;
use super::state::UpstreamState;
use crate::breaker::Breaker;
use crate::budget::Budget;
use crate::policy::{Rules, Settings, UpstreamRules};
use crate::support::Random;
use crate::telemetry::Telemetry;

/// An upstream's state joined to the rules in force, for one route or for none: all that a call
/// needs, resolved once.
#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) settings: Arc<Settings>,
    pub(crate) state: Arc<UpstreamState>,
    pub(crate) budget: Budget,
    pub(crate) breaker: Breaker,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(super) upstream_rules: Arc<UpstreamRules>,
    /// `None` if the upstream has no routes.
    pub(super) gauged_routes: Option<Arc<GaugedRoutes>>,
    rules: Arc<Rules>,
    /// With `route`, the same in all copies of one binding.
    pub(super) serial: u64,
    pub(super) route: Option<u32>,
    /// In the cache of the thread that this copy belongs to.
    pub(super) place: Place,
    /// The same upstream in a shared `BudgetService`, whose budget this one uses.
    lender: Option<Arc<Binding>>,
}

/// A number that is never given again.
pub(super) fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Binding {
    pub(super) fn new(
        state: Arc<UpstreamState>,
        (rules, upstream_rules): (&Arc<Rules>, &Arc<UpstreamRules>),
        telemetry: Arc<Telemetry>,
        random: Arc<Random>,
        lender: Option<Arc<Self>>,
    ) -> Self {
        let settings = upstream_rules.settings.clone();
        let budget = match &lender {
            Some(lender) => lender.budget.clone(),
            None => Budget {
                holder: state.clone(),
                settings: settings.clone(),
                telemetry: telemetry.clone(),
            },
        };
        let breaker = Breaker {
            holder: state.clone(),
            upstream: state.clone(),
            settings: settings.clone(),
            telemetry: telemetry.clone(),
            random,
        };
        let (rules, upstream_rules) = (rules.clone(), upstream_rules.clone());
        Self {
            settings,
            state,
            budget,
            breaker,
            telemetry,
            gauged_routes: upstream_rules.has_routes().then(Arc::default),
            upstream_rules,
            rules,
            serial: serial(),
            route: None,
            place: Place::default(),
            lender,
        }
    }

    pub(super) fn for_route(&self, index: u32) -> Self {
        let route = self.rules.route(&self.upstream_rules, index as usize);
        let settings = Arc::new(route.settings);
        let telemetry = Arc::new(self.telemetry.for_route(route.name));
        let mut binding = Self {
            settings: settings.clone(),
            telemetry: telemetry.clone(),
            route: Some(index),
            ..self.clone()
        };
        let own = || self.state.of_route(route.name, &settings);
        if route.own_budget {
            binding.budget =
                Budget { holder: own(), settings: settings.clone(), telemetry: telemetry.clone() };
        }
        if route.own_breaker {
            binding.breaker = Breaker { holder: own(), settings, telemetry, ..binding.breaker };
        }
        if let Some(gauged) = &self.gauged_routes
            && (route.own_budget || route.own_breaker)
        {
            gauged.add(index, &binding);
        }
        binding
    }

    pub(super) fn at(&self, place: Place) -> Self {
        Self { place, ..self.clone() }
    }

    /// For one call, which is then like no other.
    pub(super) fn with_settings(&self, settings: Settings) -> Self {
        Self { settings: Arc::new(settings), serial: serial(), ..self.clone() }
    }

    /// Whether either can stand in for the other.
    #[inline]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.serial == other.serial && self.route == other.route
    }

    /// Notes a use, and returns whether the rules and the state are still the ones in force.
    #[inline(always)]
    pub(super) fn touch(&self) -> bool {
        self.state.touch()
            && self.is_current()
            && self.lender.as_deref().is_none_or(Self::touch_lender)
    }

    /// Whether the rules are the ones in force. This does not count as a use.
    #[inline]
    pub(super) fn is_current(&self) -> bool {
        !self.rules.is_retired()
    }

    /// Not inlined, so that `touch` can be.
    #[inline(never)]
    fn touch_lender(&self) -> bool {
        self.touch()
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        self.telemetry.name()
    }

    pub(crate) fn random(&self) -> f64 {
        self.breaker.random.unit()
    }
}
