//! Every metric and event, in one place. Nothing of a request reaches them but its upstream, the
//! name of its route and the kind of its failure.

mod catalog;
mod keys;
mod resume;
mod success;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use metrics::{Key, Label};
use tokio::sync::broadcast;

use catalog::{METADATA, with_recorder};
use keys::Keys;
pub(crate) use success::SuccessCounter;

use crate::classify::Cause;
use crate::upstream::{State, StateChange};
use crate::{Report, Stop};

/// The upstreams that have a label of their own. The facade cannot remove a series, so none leaves.
#[derive(Default)]
pub(crate) struct Labels(HashSet<Arc<str>>);

impl Labels {
    pub(crate) fn admit(&mut self, name: &Arc<str>, limit: u32) -> bool {
        self.0.contains(name) || (self.0.len() < limit as usize && self.0.insert(name.clone()))
    }
}

/// Reports on one route of one upstream.
pub(crate) struct Telemetry {
    name: Arc<str>,
    keys: Arc<Keys>,
    changes: broadcast::WeakSender<StateChange>,
}

impl Telemetry {
    pub(crate) fn new(
        name: Arc<str>,
        has_label: bool,
        changes: broadcast::WeakSender<StateChange>,
    ) -> Self {
        static OTHER: LazyLock<Arc<Keys>> = LazyLock::new(|| Keys::new(None, None));
        let keys = if has_label { Keys::new(Some(&name), None) } else { OTHER.clone() };
        Self { name, keys, changes }
    }

    pub(crate) fn for_route(&self, route: &str) -> Self {
        let keys = Keys::new(self.keys.has_label.then_some(&self.name), Some(route.into()));
        Self { name: self.name.clone(), keys, changes: self.changes.clone() }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(crate) fn attempt_failed(&self, cause: Cause) {
        self.count(catalog::FAILED_ATTEMPTS, Some(Label::new("cause", cause.label())));
    }

    pub(crate) fn retrying(&self, attempts: u32, cause: Cause, wait: Duration) {
        self.count(catalog::RETRIES, Some(Label::new("cause", cause.label())));
        let (upstream, route) = self.fields();
        tracing::info!(target: "seawall", upstream, route, attempts, %cause, ?wait, "retrying");
    }

    pub(crate) fn hedging(&self) {
        self.count(catalog::RETRIES, Some(Label::new("cause", "hedge")));
        let (upstream, route) = self.fields();
        tracing::debug!(target: "seawall", upstream, route, "hedging");
    }

    pub(crate) fn riding(&self) {
        let (upstream, route) = self.fields();
        tracing::debug!(target: "seawall", upstream, route, "waiting for the breaker to close");
    }

    pub(crate) fn call_ended(&self, report: Report, last_failure: Option<Cause>) {
        let Report { attempts, waited, stop } = report;
        if !waited.is_zero() {
            let key = self.keys.of(catalog::WAIT, None);
            with_recorder(|recorder| recorder.register_histogram(&key, &METADATA).record(waited));
        }
        let ((upstream, route), reason) = (self.fields(), stop.as_str());
        match (stop, attempts) {
            (Stop::Succeeded, 1) => increment(&self.keys.success),
            (Stop::Succeeded, _) => {
                self.count(catalog::CALLS, Some(Label::new("outcome", "recovered")));
            }
            (_, 0) => {
                self.keys.refusal(stop).iter().for_each(increment);
                // An outage turns away every call, and its change of state has been logged.
                tracing::debug!(target: "seawall", upstream, route, reason, "call refused");
            }
            _ => {
                self.keys.giving_up("failure", stop).iter().for_each(increment);
                let cause = last_failure.map(tracing::field::display);
                tracing::warn!(target: "seawall", upstream, route, attempts, ?waited, reason, cause, "giving up");
            }
        }
    }

    pub(crate) fn budget_balance(&self, tokens: f64) {
        self.set(&self.keys.balance, tokens);
    }

    pub(crate) fn budget_spent(&self) {
        self.count(catalog::BUDGET_SPENT, None);
    }

    pub(crate) fn budget_denied(&self) {
        self.count(catalog::BUDGET_DENIED, None);
    }

    pub(crate) fn breaker_state(&self, state: State) {
        self.set(&self.keys.state, (state as u8).into());
    }

    pub(crate) fn state_changed(&self, state: State) {
        self.breaker_state(state);
        self.count(catalog::BREAKER_CHANGES, Some(Label::new("state", state.as_str())));
        let (upstream, route) = self.fields();
        match state {
            State::Closed => {
                tracing::info!(target: "seawall", upstream, route, "breaker closed, or pause ended");
            }
            State::Open => tracing::warn!(target: "seawall", upstream, route, "breaker opened"),
            State::Paused => tracing::warn!(target: "seawall", upstream, route, "upstream paused"),
        }
        let change =
            StateChange { upstream: upstream.to_owned(), route: route.map(str::to_owned), state };
        // It is no error if nobody listens.
        let _ = self.changes.upgrade().map(|changes| changes.send(change));
    }

    pub(crate) fn paused_after_failures(&self, failures: u32, cause: Cause) {
        self.count(catalog::AUTO_PAUSES, None);
        let (upstream, route) = self.fields();
        tracing::error!(target: "seawall", upstream, route, failures, %cause, "pausing a failing upstream");
        self.state_changed(State::Paused);
    }

    fn fields(&self) -> (&str, Option<&str>) {
        (&self.name, self.keys.route.as_deref())
    }

    fn count(&self, name: &'static str, extra: Option<Label>) {
        increment(&self.keys.of(name, extra));
    }

    /// A gauge that several upstreams share would mean nothing.
    fn set(&self, key: &Key, value: f64) {
        if self.keys.has_label {
            with_recorder(|recorder| recorder.register_gauge(key, &METADATA).set(value));
        }
    }
}

fn increment(key: &Key) {
    with_recorder(|recorder| recorder.register_counter(key, &METADATA).increment(1));
}
