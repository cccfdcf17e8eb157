//! The metrics' keys for one route of one upstream. A key allocates, so those that every call
//! needs, while all is well or while an upstream is down, are kept.

use std::sync::{Arc, OnceLock};

use metrics::{Key, Label, SharedString};

use super::catalog;
use crate::Stop;

const NO_ROUTE: &str = "default";
const OTHER_UPSTREAMS: &str = "other";

pub(super) struct Keys {
    pub(super) route: Option<Arc<str>>,
    /// Whether the upstream has a label of its own.
    pub(super) has_label: bool,
    labels: [Label; 2],
    pub(super) success: Key,
    pub(super) balance: Key,
    pub(super) state: Key,
    refusals: OnceLock<Box<Refusals>>,
}

/// The keys of a refused call, by its `Stop`, with room to spare.
type Refusals = [OnceLock<Box<[Key; 2]>>; 32];

impl Keys {
    pub(super) fn new(upstream: Option<&Arc<str>>, route: Option<Arc<str>>) -> Arc<Self> {
        let label = |key, name: Option<&Arc<str>>, otherwise: &'static str| {
            Label::new(key, name.cloned().map_or(otherwise.into(), SharedString::from))
        };
        let labels = [
            label("upstream", upstream, OTHER_UPSTREAMS),
            label("route", route.as_ref(), NO_ROUTE),
        ];
        Arc::new(Self {
            route,
            has_label: upstream.is_some(),
            success: key(catalog::CALLS, &labels, Some(Label::new("outcome", "success"))),
            balance: key(catalog::BUDGET_BALANCE, &labels, None),
            state: key(catalog::BREAKER_STATE, &labels, None),
            labels,
            refusals: OnceLock::new(),
        })
    }

    pub(super) fn of(&self, name: &'static str, extra: Option<Label>) -> Key {
        key(name, &self.labels, extra)
    }

    /// The counters of a call that ended without success.
    pub(super) fn giving_up(&self, outcome: &'static str, stop: Stop) -> [Key; 2] {
        [
            self.of(catalog::CALLS, Some(Label::new("outcome", outcome))),
            self.of(catalog::GIVE_UPS, Some(Label::new("reason", stop.as_str()))),
        ]
    }

    /// The same, of a call that made no attempt.
    pub(super) fn refusal(&self, stop: Stop) -> &[Key; 2] {
        let refusals = self.refusals.get_or_init(Box::default);
        refusals[stop as usize].get_or_init(|| Box::new(self.giving_up("rejected", stop)))
    }
}

fn key(name: &'static str, labels: &[Label], extra: Option<Label>) -> Key {
    // Shared, so that a recorder can keep the key without an allocation.
    Key::from_shared_labels(name, labels.iter().cloned().chain(extra).collect())
}
