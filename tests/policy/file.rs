use std::time::Duration;

use seawall::{
    FailureRate, Hedge, Jitter, JitterBackoff, Policy, Repeat, Route, SeawallLayer, UpstreamPolicy,
};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn top(options: &str) -> Policy {
    Policy::from_toml(&format!("[default]\n{options}")).unwrap()
}

const SAMPLE: &str = r#"
[default]
max_attempts = 4
backoff = { kind = "exponential", base = "100ms", factor = 4, max = "5s", jitter = "equal" }

[upstream.payments]
url = "https://payments.example"
budget = { ratio = 0.05 }
breaker = { consecutive_failures = 10 }

[[route]]
name = "charge"
method = "POST"
path = "/v1/charges/{id}"     # as in axum
repeat = "on-busy"            # or "always"
deadline = "2s"
"#;

fn sample() -> Policy {
    let payments = Policy::new().budget_ratio(0.05).breaker_consecutive_failures(10);
    let charge = Policy::new().repeat(Repeat::OnBusy).deadline(ms(2000));
    Policy::new()
        .max_attempts(4)
        .backoff(JitterBackoff::default().max(ms(5000)))
        .upstream(UpstreamPolicy::new("payments", payments).url("https://payments.example"))
        .route(Route::new("/v1/charges/{id}", charge).name("charge").method("POST"))
}

#[test]
fn a_file_and_the_builder_make_the_same_policy() {
    assert_eq!(Policy::from_toml(SAMPLE).unwrap(), sample());
    assert_eq!(Policy::from_toml("# nothing yet").unwrap(), Policy::new());
    let layer = SeawallLayer::from_toml(SAMPLE).unwrap();
    assert_eq!(layer.upstreams().list()[0].name, "payments");
}

/// Users keep files in this format, so these spellings may only be added to.
#[test]
fn every_option_can_be_set_in_a_file() {
    let file = top(r#"
        max_attempts = 7
        repeat = "always"
        retry_statuses = [503, 409]
        backoff = { kind = "linear", base = "20ms", factor = 3, max = "1m", jitter = { proportional = 0.25 } }
        max_hint = "1min 30s"
        deadline = "9s"
        attempt_timeout = "1.5s"
        max_replay_bytes = 1_000_000
        idempotency_key = true
        ride_through = "0s"
        hedge = "p95"
        remember_failures = "1h"
        budget = { reserve = 5, ratio = 1, per_second = 0.5, window = "2s", refund = false }
        breaker.enabled = false
        breaker.consecutive_failures = 3
        breaker.failure_rate = { min_calls = 20, threshold = 0.5, window = "10s" }
        breaker.min_open = "1s"
        breaker.max_open = "4s"
        breaker.max_waiters = 8
        throttle = true
        pause_after = 10
        max_in_flight = 64
        max_upstreams = 12
        max_labels = 6
        seed = 42
    "#);
    let backoff = JitterBackoff::linear(ms(20)).factor(3.0).max(ms(60_000));
    let built = Policy::new()
        .max_attempts(7)
        .repeat(Repeat::Always)
        .retry_statuses([409, 503])
        .backoff(backoff.jitter(Jitter::Proportional(0.25)))
        .max_hint(ms(90_000))
        .deadline(ms(9000))
        .attempt_timeout(ms(1500))
        .max_replay_bytes(1_000_000)
        .idempotency_key(true)
        .ride_through(Duration::ZERO)
        .hedge(Hedge::P95)
        .remember_failures(ms(3_600_000))
        .budget_reserve(5)
        .budget_ratio(1.0)
        .budget_per_second(0.5)
        .budget_window(ms(2000))
        .budget_refund(false)
        .breaker_enabled(false)
        .breaker_consecutive_failures(3)
        .breaker_failure_rate(FailureRate { threshold: 0.5, window: ms(10_000), min_calls: 20 })
        .breaker_min_open(ms(1000))
        .breaker_max_open(ms(4000))
        .breaker_max_waiters(8)
        .throttle(true)
        .pause_after(10)
        .max_in_flight(64)
        .max_upstreams(12)
        .max_labels(6)
        .seed(42);
    assert_eq!(file, built);
}

#[test]
fn optional_values_can_be_turned_off() {
    let file = top(r#"
        deadline = "off"
        attempt_timeout = "off"
        hedge = "off"
        pause_after = "off"
        max_in_flight = "off"
        breaker = { failure_rate = "off", consecutive_failures = "auto" }
    "#);
    let built = Policy::new().deadline(None).attempt_timeout(None).hedge(None).pause_after(None);
    let built = built.max_in_flight(None).breaker_failure_rate(None);
    assert_eq!(file, built.breaker_consecutive_failures(None));
}

#[test]
fn a_kind_of_backoff_starts_afresh() {
    let built = |backoff| Policy::new().backoff(backoff);
    assert_eq!(top(r#"backoff.kind = "immediate""#), built(JitterBackoff::immediate()));
    assert_eq!(top(r#"backoff.kind = "fixed""#), built(JitterBackoff::fixed(ms(100))));
}

#[test]
fn a_preset_yields_to_the_keys_beside_it_in_any_order() {
    assert_eq!(top(r#"preset = "background""#), Policy::background());
    let file = top("max_attempts = 2\npreset = 'interactive'\ndeadline = 'off'");
    assert_eq!(file, Policy::interactive().max_attempts(2).deadline(None));
}

#[test]
fn a_file_as_people_save_and_type_it_means_the_same() {
    let typed = SAMPLE
        .replace(r#""POST""#, "'post'")
        .replace("100ms", "100 ms")
        .replace(r#""5s""#, r#""5.0 seconds""#)
        .replace("on-busy", "On_Busy")
        .replace(r#"example""#, r#"example ""#)
        .replace("budget = { ratio = 0.05 }", "\tbudget.ratio=5e-2")
        .replace(
            "breaker = { consecutive_failures = 10 }",
            "[upstream.payments.breaker]\nconsecutive_failures = 10",
        );
    let saved = format!("\u{feff}{}", typed.trim().replace('\n', "\r\n"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my policy.toml");
    std::fs::write(&path, saved).unwrap();
    assert_eq!(Policy::from_file(&path).unwrap(), sample());
}

#[test]
fn a_value_in_needless_quotes_means_the_same() {
    let plain = "max_attempts = 3\nbudget = { ratio = 0.5, refund = false }\nretry_codes = [14]";
    let quoted =
        "max_attempts = '3'\nbudget = { ratio = '0.5', refund = 'False' }\nretry_codes = ['14']";
    assert_eq!(top(quoted), top(plain));
}

#[test]
fn codes_are_read_by_name_or_number() {
    assert_eq!(
        top("retry_codes = ['unavailable', 'DEADLINE_EXCEEDED']"),
        top("retry_codes = [4, 14]")
    );
}

#[test]
fn the_example_is_valid() {
    let layer = SeawallLayer::new(Policy::from_file("examples/policy.toml").unwrap()).unwrap();
    assert_eq!(layer.upstreams().list().len(), 2);
}
