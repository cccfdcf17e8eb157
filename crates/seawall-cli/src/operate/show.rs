//! Upstreams, for a terminal.

use super::Status;
use crate::terminal::{columns, printable};

pub(super) fn table(all: &[Status]) -> String {
    if all.is_empty() {
        return "No upstream has been called yet, and the policy names none.".into();
    }
    let rows = all.iter().map(|Status { name, state, budget }| {
        let budget = budget.map_or("full".into(), |budget| format!("{budget:.1}"));
        [printable(name), printable(state), budget]
    });
    columns([["UPSTREAM", "STATE", "BUDGET"].map(String::from)].into_iter().chain(rows), 1)
}

pub(super) fn line(Status { name, state, .. }: &Status) -> String {
    printable(&match state.as_str() {
        "closed" | "active" => format!("{name} takes calls"),
        "open" => format!("{name} is not paused, but its breaker is open"),
        state => format!("{name} is {state}"),
    })
}
