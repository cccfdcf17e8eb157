//! The metrics and events of resumable work. No checkpoint, key or payload reaches them.

use std::time::Duration;

use metrics::Label;
use tokio::sync::broadcast;

use super::catalog::{self, METADATA, with_recorder};
use super::{Labels, Telemetry};
use crate::policy::Settings;
use crate::upstream::normalise;

impl Telemetry {
    /// For a source of events, which has no state to announce.
    pub(crate) fn of_source(name: &str, labels: &mut Labels) -> Self {
        let name = normalise(name).into();
        let has_label = labels.admit(&name, Settings::default().max_labels);
        Self::new(name, has_label, broadcast::Sender::new(1).downgrade())
    }

    pub(crate) fn refreshing(&self) {
        self.count(catalog::REFRESHES, None);
        tracing::info!(target: "seawall", upstream = &*self.name, "refreshing a stale checkpoint");
    }

    pub(crate) fn relayed(&self, job: &str, delivered: u64, set_aside: u64) {
        self.add(catalog::RELAYED, "delivered", delivered);
        self.add(catalog::RELAYED, "set_aside", set_aside);
        if set_aside > 0 {
            let upstream = &*self.name;
            tracing::error!(target: "seawall", upstream, job, events = set_aside, "setting refused events aside");
        }
    }

    pub(crate) fn duplicate_dropped(&self) {
        self.add(catalog::DEDUP, "duplicate", 1);
    }

    pub(crate) fn forgot_early(&self, keys: usize) {
        self.add(catalog::DEDUP, "forgotten_early", keys as u64);
        tracing::warn!(target: "seawall", upstream = &*self.name, keys, "the dedup filter is full");
    }

    pub(crate) fn cursor_held(&self) {
        self.add(catalog::CANARY_CHECKS, "held", 1);
    }

    pub(crate) fn cursor_expired(&self, age: Duration, assumed: Duration) {
        self.add(catalog::CANARY_CHECKS, "expired", 1);
        let upstream = &*self.name;
        tracing::error!(target: "seawall", upstream, ?age, ?assumed, "cursors live shorter than assumed");
    }

    pub(crate) fn canary_failed(&self) {
        self.add(catalog::CANARY_CHECKS, "inconclusive", 1);
        tracing::warn!(target: "seawall", upstream = &*self.name, "the canary could not check a cursor");
    }

    fn add(&self, name: &'static str, outcome: &'static str, count: u64) {
        let key = self.keys.of(name, Some(Label::new("outcome", outcome)));
        with_recorder(|recorder| recorder.register_counter(&key, &METADATA).increment(count));
    }
}
