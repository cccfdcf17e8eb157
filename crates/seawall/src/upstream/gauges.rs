//! Keeps an upstream's gauges true when no call moves them.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::State;
use super::binding::Binding;
use crate::breaker::Breaker;
use crate::budget::Budget;

/// The routes in use that have a budget or a breaker of their own, by index.
#[derive(Default)]
pub(super) struct GaugedRoutes(Mutex<BTreeMap<u32, Gauged>>);

type Gauged = (Budget, Breaker);

impl GaugedRoutes {
    pub(super) fn add(&self, index: u32, route: &Binding) {
        self.0.lock().insert(index, (route.budget.clone(), route.breaker.clone()));
        show(&route.breaker);
    }
}

impl Binding {
    fn gauged(&self) -> Vec<Gauged> {
        let routes = self.gauged_routes.as_ref();
        routes.map(|routes| routes.0.lock().values().cloned().collect()).unwrap_or_default()
    }

    /// Reading a balance sets its gauge, so the upstream's own is left to whoever wants to know it.
    pub(super) fn refresh_gauges(&self) {
        show(&self.breaker);
        for (budget, breaker) in self.gauged() {
            budget.balance();
            show(&breaker);
        }
    }

    /// For a binding that is replaced or forgotten. A series cannot be removed, and one that was
    /// left open or paused under a name no longer in use would alert for ever.
    pub(super) fn clear_gauges(&self) {
        let routes = self.gauged().into_iter().map(|(_, breaker)| breaker);
        for breaker in routes.chain([self.breaker.clone()]) {
            breaker.telemetry.breaker_state(State::Closed);
        }
    }
}

fn show(breaker: &Breaker) {
    breaker.telemetry.breaker_state(breaker.state());
}
