//! `seawall simulate`, as a user runs it.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const STORM: &str = "rate = 100\nduration = \"10s\"\n\n[[errors]]\nshare = 0.2\n";

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    fn output(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seawall"));
        command.current_dir(&self.0).arg("simulate").args(arguments).output().unwrap()
    }

    /// Standard output, or standard error if the command failed.
    fn simulate(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.output(arguments);
        let text = |bytes| String::from_utf8(bytes).unwrap();
        match output.status.code() {
            Some(0) => Ok(text(output.stdout)),
            Some(1) => Err(text(output.stderr)),
            other => panic!("ended with {other:?}: {}", text(output.stderr)),
        }
    }

    /// seawall's run of the first storm.
    fn run(&self, arguments: &[&str]) -> Value {
        let json = self.simulate(&[arguments, &["--json"]].concat()).unwrap();
        serde_json::from_str::<Value>(&json).unwrap()["storms"][0]["runs"][0].take()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn prints_each_storm_beside_no_retry_and_a_naive_retry() {
    let table =
        Folder::with(&[("mine.toml", STORM.as_bytes())]).simulate(&["restart", "mine.toml"]);
    let table = table.unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1][..4], ["restart", "seawall", "0%", "1.00"], "{table}");
    assert_eq!([rows[2][0], rows[3][0], rows[4][0]], ["no", "naive", "mine"], "{table}");
}

#[test]
fn one_seed_gives_one_result() {
    let folder = Folder::with(&[("s.toml", STORM.as_bytes())]);
    let run = |seed| folder.run(&["s.toml", "--seed", seed]);
    assert_eq!(run("7"), run("7"));
    assert_ne!(run("7"), run("8"));
}

#[test]
fn the_timeline_shows_the_outage_in_budget_and_breaker() {
    let storm =
        "rate = 100\nduration = '30s'\nerrors = [{ when = { from = '10s', until = '20s' } }]";
    let run = Folder::with(&[("s.toml", storm.as_bytes())]).run(&["s.toml"]);
    let at = |second: usize, key: &str| run["timeline"][2 * second][key].as_f64().unwrap();
    assert_eq!([5, 15, 25].map(|second| at(second, "open").round()), [0.0, 1.0, 0.0]);
    assert_eq!([5, 15, 25].map(|second| at(second, "successes") > 50.0), [true, false, true]);
    assert!(at(15, "attempts") < 5.0 && at(9, "budget") > 150.0 && at(19, "budget") < 120.0);
}

#[test]
fn a_policy_applies_to_the_upstream_route_and_method_of_the_storm() {
    let storm = format!("method = 'post'\nurl = 'https://pay.example/charges/{{n}}'\n{STORM}");
    let policy = "[upstream.pay]\nurl = 'https://pay.example'\nbudget = { reserve = 5000 }\n\
        [[route]]\nname = 'charge'\nmethod = 'POST'\npath = '/charges/{id}'\nrepeat = 'on-busy'\n";
    let folder = Folder::with(&[("s.toml", storm.as_bytes()), ("p.toml", policy.as_bytes())]);
    assert_eq!(folder.run(&["s.toml"])["load"], 1.0);
    let run = folder.run(&["s.toml", "--policy", "p.toml"]);
    assert!(run["failed"].as_f64().unwrap() < 0.01, "{run}");
    assert!(run["timeline"][0]["budget"].as_f64().unwrap() > 4900.0, "{run}");
}

#[test]
fn the_storm_in_the_manual_plays() {
    let manual = include_str!("../../../docs/storms.md");
    let storm = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let run = Folder::with(&[("s.toml", storm.as_bytes())]).run(&["s.toml"]);
    assert!(run["wasted"].as_f64().unwrap() > 0.0, "{run}");
}

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    let windows = format!("\u{feff}{}", STORM.replace('\n', "\r\n"));
    let folder = Folder::with(&[("a.toml", STORM.as_bytes()), ("b.toml", windows.as_bytes())]);
    assert_eq!(folder.run(&["a.toml"]), folder.run(&["b.toml"]));
}

#[test]
fn a_bad_storm_is_refused_with_its_cause() {
    let with = |lines: &str| format!("rate = 10\nduration = '10s'\n{lines}").into_bytes();
    let utf16 = format!("\u{feff}{STORM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let flicker = "rate = 1\nduration = '1h'\n[queue]\nrate = 1\ntimeout = '1s'\n\
        slowdown = [{ rate = 0.1, when = { until = '1ms', every = '2ms' } }]";
    for (bytes, cause) in [
        (flicker.into(), "repeat at most 100000 times"),
        (Vec::new(), "missing field `rate`"),
        (utf16, "not UTF-8"),
        (b"rate = nan\nduration = '1s'".to_vec(), "must be from 0.0001 to 1000000"),
        (b"rate = 10\nduration = 60".to_vec(), "with its unit"),
        (b"rate = 10\nduration = '9000y'".to_vec(), "at most 7 days"),
        (b"rate = 1e6\nduration = '1h'".to_vec(), "from 1 to 5000000"),
        (b"rate = 1e6\nduration = '1s'\nlatency = '1h'".to_vec(), "250000 calls are under way"),
        (with("latency = '18446744073709551615s1000ms'"), "at most 18 digits"),
        (with("latency = '0s'"), "at least 1 ms"),
        (with("urls = 0"), "line 3"),
        (with("url = '/items'"), "`url` must be"),
        (with("url = 'http://host{n}/'"), "one host"),
        (with("[errors]"), "write `[[errors]]`"),
        (with("[queue.slowdown]"), "write `[[queue.slowdown]]`"),
        (with("[[poison]]"), "write `[poison]`"),
        (with("[[error]]"), "unknown field `error`"),
        (with("[[errors]]\nshare = 5"), "5% is 0.05"),
        (with("[[errors]]\nstatus = 200"), "from 400 to 599"),
        (with("[[errors]]\nwhen = { from = '2s', until = '1s' }"), "later than `from`"),
        (with("[[errors]]\nwhen = { every = '5s' }"), "needs an `until`"),
        (with("[[reset]]\nat = '10m'"), "`reset` begins at 600 s"),
        (with(&"[[errors]]\n".repeat(101)), "at most 100 faults"),
        (with(&"#".repeat(70_000)), "at most 64 KiB"),
    ] {
        let error = Folder::with(&[("s.toml", &bytes)]).simulate(&["s.toml"]).unwrap_err();
        assert!(error.contains(cause), "expected `{cause}` in: {error}");
    }
}

#[test]
fn a_policy_that_retries_without_end_is_stopped() {
    let policy = b"[default]\nmax_attempts = 4000000000\nbackoff = { kind = 'immediate' }\n\
        budget = { per_second = 1e9 }\nbreaker = { enabled = false }";
    let storm = b"rate = 10\nduration = '1s'\n[[errors]]";
    let folder = Folder::with(&[("s.toml", storm), ("p.toml", policy)]);
    let error = folder.simulate(&["s.toml", "--policy", "p.toml"]).unwrap_err();
    assert!(error.contains("more than 100000 attempts"), "{error}");
}

#[test]
fn a_storm_with_ten_times_too_many_calls_under_way_is_stopped() {
    let folder = Folder::with(&[("s.toml", b"rate = 250000\nduration = '10s'\nlatency = '1m'")]);
    let error = folder.simulate(&["s.toml"]).unwrap_err();
    assert!(error.contains("more than 250000 calls are under way"), "{error}");
}

#[test]
fn an_unknown_storm_or_a_bad_policy_is_named() {
    let folder = Folder::with(&[("p.toml", b"[default]\nmax_attempts = 0")]);
    assert!(folder.simulate(&["overlaod"]).unwrap_err().contains("overload, metastable"));
    let error = folder.simulate(&["--policy", "p.toml"]).unwrap_err();
    assert!(error.contains("p.toml") && error.contains("max_attempts"), "{error}");
}

#[test]
fn what_an_import_leaves_out_is_a_warning() {
    let policy = br#"upstream.a.grpc_service_config = '{"loadBalancingPolicy": "round_robin"}'"#;
    let folder = Folder::with(&[("s.toml", STORM.as_bytes()), ("p.toml", policy)]);
    let warning = folder.output(&["s.toml", "--policy", "p.toml"]).stderr;
    assert!(String::from_utf8(warning).unwrap().contains("`loadBalancingPolicy` is not imported"));
}

#[test]
fn the_page_is_self_contained_and_keeps_the_users_text_as_text() {
    let storm = format!("about = '</p><script>alert(1)</script>'\n{STORM}");
    let folder = Folder::with(&[("a&b.toml", storm.as_bytes())]);
    folder.simulate(&["a&b.toml", "restart", "--html", "page.html"]).unwrap();
    let page = folder.read("page.html");
    assert_eq!(page.matches("<svg").count(), 8);
    assert!(page.contains("<h2>a&amp;b</h2>") && page.contains("&lt;script&gt;alert(1)"));
    assert!(!["<script", "<link", "src=", "url("].iter().any(|outside| page.contains(outside)));
}

#[test]
fn a_storm_in_which_nothing_succeeds_can_be_plotted() {
    let folder = Folder::with(&[("s.toml", b"rate = 1000\nduration = '1ms'\n[[refuse]]")]);
    folder.simulate(&["s.toml", "--html", "page.html"]).unwrap();
    assert!(!folder.read("page.html").contains("NaN"));
}

#[test]
fn the_page_never_overwrites_an_input() {
    let folder = Folder::with(&[("s.toml", STORM.as_bytes()), ("s", STORM.as_bytes())]);
    for arguments in [&["--html", "s.toml"][..], &["s", "--html", "./s"]] {
        assert!(folder.simulate(arguments).unwrap_err().contains("looks like an input"));
    }
    assert_eq!([folder.read("s.toml"), folder.read("s")], [STORM, STORM]);
}
