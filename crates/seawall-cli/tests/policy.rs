//! `seawall check` and `explain`.

use std::process::Command;

use serde_json::{Value, json};

const SEAWALL: &str = env!("CARGO_BIN_EXE_seawall");

const POLICY: &str = r#"
[default]
max_attempts = 3

[upstream.payments]
url = "https://payments.example"
preset = "background"
deadline = "off"

[[route]]
name = "charge"
method = "POST"
path = "/v1/charges/{id}"
repeat = "on-busy"
deadline = "2s"
"#;

struct Run {
    code: i32,
    /// With runs of spaces made one.
    out: String,
    err: String,
}

/// Runs a command line in a folder whose `p.toml` holds `policy`.
fn run(policy: &str, line: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("p.toml"), policy).unwrap();
    let output = Command::new(SEAWALL).current_dir(&folder).args(line.split(' ')).output().unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    let out = out.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    Run { code: output.status.code().unwrap(), out, err: String::from_utf8(output.stderr).unwrap() }
}

impl Run {
    #[track_caller]
    fn shows(&self, lines: &[&str]) {
        for line in lines {
            assert!(
                self.out.lines().any(|it| it.starts_with(line)),
                "{line} in\n{}{}",
                self.out,
                self.err
            );
        }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

#[test]
fn check_passes_a_good_file_and_locates_the_fault_in_a_bad_one() {
    let good = run(POLICY, "check p.toml");
    assert_eq!((good.code, good.out.as_str(), good.err.as_str()), (0, "p.toml: ok\n", ""));

    let bad = run(&POLICY.replace("{id}", ":id"), "check p.toml");
    assert_eq!((bad.code, bad.out.as_str()), (1, ""));
    assert!(bad.err.starts_with("error: p.toml: line 13: route `charge`: `path`"), "{}", bad.err);

    let missing = run(POLICY, "check q.toml");
    assert!(missing.code == 1 && missing.err.contains("q.toml: cannot be read"), "{}", missing.err);
}

#[test]
fn check_answers_a_script_in_json_either_way() {
    let good = run(POLICY, "check p.toml --json");
    assert_eq!(
        (good.code, good.json()),
        (0, json!({ "valid": true, "error": null, "warnings": [] }))
    );

    let bad = run("[default]\nmax_attempts = 0", "check p.toml --json");
    let error = &bad.json()["error"];
    assert_eq!((bad.code, &error["line"], &error["key"]), (1, &json!(2), &json!("max_attempts")));
}

#[test]
fn check_warns_of_what_an_import_leaves_out() {
    let policy = r#"upstream.a.grpc_service_config = '{"loadBalancingPolicy": "round_robin"}'"#;
    let check = run(policy, "check p.toml");
    assert!(check.code == 0 && check.err.contains("`loadBalancingPolicy` is not imported"));
}

#[test]
fn explain_shows_each_value_its_source_and_the_worst_case() {
    run(POLICY, "explain p.toml post https://Payments.example:443/v1/charges/7?x=1").shows(&[
        "upstream payments",
        "route charge",
        "max_attempts 10 upstream payments, preset background",
        r#"repeat "on-busy" route charge"#,
        "budget.ratio 0.1 built in",
        "attempts 10",
        "whole call 2s",
        "duplicates can arrive over 2s",
    ]);
}

#[test]
fn explain_says_when_nothing_bounds_duplicates_and_repeats_no_secret() {
    let post = run(POLICY, "explain p.toml POST https://me:secret@other.example/?token=secret");
    post.shows(&[
        "upstream https://other.example (not named in the policy)",
        "max_attempts 3 [default]",
        "whole call unbounded, as neither `deadline` nor `attempt_timeout` is set",
        "duplicates none",
        "with an Idempotency-Key unbounded",
    ]);
    assert!(!post.out.contains("secret"));
}

#[test]
fn explain_answers_a_script_in_json() {
    let report = run(POLICY, "explain p.toml POST /other --upstream payments --json").json();
    assert_eq!((&report["upstream"], &report["route"]), (&json!("payments"), &Value::Null));
    assert_eq!(
        report["options"][0],
        json!({ "key": "max_attempts", "value": 10, "source": "upstream", "preset": "background" })
    );
    assert_eq!(
        report["worst_case"],
        json!({
            "attempts": 10, "backoff_seconds": 243.0, "call_seconds": null,
            "duplicate_window_seconds": 0.0, "duplicate_window_with_key_seconds": null,
        })
    );
}

#[test]
fn explain_refuses_a_request_that_it_would_have_to_guess() {
    for (request, expected) in [
        ("GET payments.example", "https://"),
        ("GET payments.example/v1", "https://"),
        ("GET /v1", "--upstream"),
        ("https://payments.example GET", "METHOD"),
    ] {
        let explain = run(POLICY, &format!("explain p.toml {request}"));
        assert!(explain.code == 1 && explain.err.contains(expected), "{request}: {}", explain.err);
    }
}

#[test]
fn explain_lists_the_known_upstreams_for_an_unknown_one() {
    let explain = run(POLICY, "explain p.toml GET /v1 --upstream paymnts");
    assert!(explain.code == 0 && explain.err.contains("known: `payments`"), "{}", explain.err);
}
