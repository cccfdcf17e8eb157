//! Every metric and event. Each has the namespace as its label or field `fleet`: on Kubernetes, the
//! label `namespace` is taken.

use metrics::{counter, describe_counter, describe_gauge, gauge};

use crate::Error;

const CONNECTED: &str = "seawall_fleet_connected";
const REPLICAS: &str = "seawall_fleet_replicas";
const LOCAL_BUDGETS: &str = "seawall_fleet_local_budgets";
const ERRORS: &str = "seawall_fleet_errors_total";

/// Runs with every heartbeat, so that a recorder that is installed late misses nothing.
pub(crate) fn standing(fleet: &str, is_connected: bool, replicas: u32, local_budgets: usize) {
    describe_gauge!(CONNECTED, "1 if Redis answered the last heartbeat, or else 0.");
    describe_gauge!(REPLICAS, "The size of the fleet, as this replica reckons it.");
    describe_gauge!(LOCAL_BUDGETS, "Budgets that run on a local share, for want of Redis.");
    describe_counter!(ERRORS, "Requests to Redis that failed.");
    let labels = [("fleet", fleet.to_owned())];
    gauge!(CONNECTED, &labels).set(u8::from(is_connected));
    gauge!(REPLICAS, &labels).set(replicas);
    gauge!(LOCAL_BUDGETS, &labels).set(local_budgets as f64);
    counter!(ERRORS, &labels).increment(0);
}

pub(crate) fn request_failed(fleet: &str, error: &Error) {
    counter!(ERRORS, "fleet" => fleet.to_owned()).increment(1);
    tracing::debug!(target: "seawall", fleet, %error, "request to Redis failed");
}

pub(crate) fn joined(fleet: &str, replicas: u32) {
    tracing::info!(target: "seawall", fleet, replicas, "joined the fleet");
}

pub(crate) fn cut_off(fleet: &str, error: &Error) {
    tracing::warn!(target: "seawall", fleet, %error, "cut off from the fleet; going on with a local share of the budget");
}

pub(crate) fn cannot_follow(fleet: &str, error: &Error) {
    tracing::error!(target: "seawall", fleet, %error, "cannot follow the fleet's pauses");
}
