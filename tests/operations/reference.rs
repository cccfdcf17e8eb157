//! The manual, the rules and the dashboard name the metrics that there are.

use std::collections::BTreeSet;

const CATALOG: &str = include_str!("../../crates/seawall/src/telemetry/catalog.rs");
const FLEET_CATALOG: &str = include_str!("../../crates/seawall-redis/src/telemetry.rs");
const MANUAL: &str = include_str!("../../docs/operations.md");
const RULES: &str = include_str!("../../monitoring/rules.yml");
const DASHBOARD: &str = include_str!("../../monitoring/dashboard.json");

fn words<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(prefix) && *word != prefix).collect()
}

#[test]
fn the_manual_lists_every_metric_with_its_type() {
    let mut entries = CATALOG.split("\n    describe_").skip(1).peekable();
    assert!(entries.peek().is_some());
    for entry in entries {
        let (kind, name) = (entry.split(' ').next().unwrap(), entry.split('"').nth(1).unwrap());
        assert!(MANUAL.contains(&format!("| `{name}` | {kind} |")), "{name} is not listed");
    }
}

#[test]
fn the_manual_lists_every_alert() {
    let alerts = words(RULES, "Seawall");
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(MANUAL.contains(&format!("| `{alert}` |")), "{alert} is not listed");
    }
}

#[test]
fn nothing_names_a_metric_that_does_not_exist() {
    let metrics = &words(CATALOG, "seawall_") | &words(FLEET_CATALOG, "seawall_");
    for name in [MANUAL, RULES, DASHBOARD].into_iter().flat_map(|text| words(text, "seawall_")) {
        assert!(metrics.contains(name.trim_end_matches("_bucket")), "{name}");
    }
}
