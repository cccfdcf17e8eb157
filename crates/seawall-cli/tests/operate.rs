//! `seawall status`, `pause` and `resume`, against a real admin service.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Command;

use axum::Router;
use seawall::admin::AdminService;
use seawall::upstream::State;
use seawall::{Policy, SeawallLayer, UpstreamPolicy, Upstreams};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

const SEAWALL: &str = env!("CARGO_BIN_EXE_seawall");

struct Server {
    url: String,
    _runtime: Runtime,
}

fn serve(app: Router) -> Server {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/ops", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, app).into_future());
    Server { url, _runtime: runtime }
}

fn admin(token: Option<&str>) -> (Server, Upstreams) {
    let payments = UpstreamPolicy::new("payments", Policy::new()).url("https://payments.example");
    let policy =
        Policy::new().upstream(payments).upstream(UpstreamPolicy::new("mail", Policy::new()));
    let upstreams = SeawallLayer::new(policy).unwrap().upstreams().clone();
    let mut service = AdminService::new(&upstreams);
    if let Some(token) = token {
        service = service.with_token(token).unwrap();
    }
    (serve(Router::new().nest_service("/ops", service)), upstreams)
}

/// Standard output after a success, and standard error after a failure.
fn seawall(args: &[&str], url: &str, token: Option<&str>) -> Result<String, String> {
    let mut command = Command::new(SEAWALL);
    command.args(args).args(["--admin", url]).env_remove("SEAWALL_ADMIN_TOKEN");
    let output = command.envs(token.map(|token| ("SEAWALL_ADMIN_TOKEN", token))).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn an_upstream_is_paused_listed_and_resumed() {
    let (server, upstreams) = admin(None);
    let run = |args| seawall(args, &server.url, None).unwrap();
    assert_eq!(run(&["pause", "payments"]), "payments is paused\n");
    assert_eq!(upstreams.status("payments").unwrap().state, State::Paused);
    let table = "UPSTREAM  STATE   BUDGET\nmail      closed   100.0\npayments  paused   100.0\n";
    assert_eq!(run(&["status"]), table);
    assert_eq!(run(&["resume", "HTTPS://payments.example:443/v1"]), "payments takes calls\n");
    assert_eq!(upstreams.status("payments").unwrap().state, State::Closed);
}

#[test]
fn scripts_get_json() {
    let (server, _) = admin(None);
    let run = |args| seawall(args, &server.url, None).unwrap().parse::<Value>().unwrap();
    let mail = json!({ "name": "mail", "state": "paused", "budget": 100.0 });
    assert_eq!(run(&["pause", "mail", "--json"]), mail);
    assert_eq!(run(&["status", "--json"])[0], mail);
}

#[test]
fn an_unknown_name_lists_the_known_ones_and_pauses_nothing() {
    let (server, upstreams) = admin(None);
    for action in ["pause", "resume"] {
        assert_eq!(
            seawall(&[action, "paymnets"], &server.url, None).unwrap_err(),
            "error: no upstream is named `paymnets`; known: `mail`, `payments`\n"
        );
    }
    assert_eq!(upstreams.list().len(), 2);
}

#[test]
fn a_name_stays_text_in_the_url_and_on_the_terminal() {
    let (server, upstreams) = admin(None);
    let name = "../a+b &upstream=mail#%41 \"é\"\u{1b}[2J\u{202e}\n";
    let shown = r#"../a+b &upstream=mail#%41 "é"\u{1b}[2J\u{202e}\n"#;
    upstreams.resume(name);
    assert_eq!(seawall(&["pause", name], &server.url, None), Ok(format!("{shown} is paused\n")));
    assert_eq!(upstreams.status("mail").unwrap().state, State::Closed);
    assert!(seawall(&["status"], &server.url, None).unwrap().contains(shown));
    assert!(seawall(&["pause", "?"], &server.url, None).unwrap_err().contains(shown));
    let all: Value = seawall(&["status", "--json"], &server.url, None).unwrap().parse().unwrap();
    assert_eq!(all[0]["name"], name);
}

#[test]
fn the_token_comes_from_the_environment_and_is_never_printed() {
    let (server, _) = admin(Some("s3cret"));
    assert!(seawall(&["status"], &server.url, Some("s3cret\n")).is_ok());
    for (token, complaint) in [
        (None, "demands a token"),
        (Some("s3cre"), "refuses the token"),
        (Some("s3\ncret"), "one line"),
    ] {
        let error = seawall(&["pause", "mail"], &server.url, token).unwrap_err();
        assert!(error.contains(complaint) && error.contains("SEAWALL_ADMIN_TOKEN"), "{error}");
        assert!(!error.contains("s3"), "{error}");
    }
}

#[test]
fn the_address_may_lack_its_scheme_or_end_in_a_slash() {
    let (server, _) = admin(None);
    for url in [server.url.trim_start_matches("http://"), &format!("{}/", server.url)] {
        assert!(seawall(&["status"], url, None).unwrap().contains("payments"));
    }
}

#[test]
fn a_wrong_address_is_named_as_the_cause() {
    let other = serve(Router::new().fallback(async || "<html>"));
    let url = &other.url;
    for (url, complaint) in [
        (url.clone(), "not as seawall's admin service"),
        (url.replace("http:", "https:"), "cannot reach"),
        (url.replace("http://", "http://me:s3cret@"), "cannot hold credentials"),
        (url.replace("http:", "ftp:"), "must be a URL"),
        (url.replace("/ops", "00000"), "must be a URL"),
        (format!("{url}?x"), "must be a URL"),
        (String::new(), "must be a URL"),
    ] {
        let error = seawall(&["status"], &url, None).unwrap_err();
        assert!(error.contains(complaint) && !error.contains("s3cret"), "{url}: {error}");
    }
}

/// The URL of a server that answers one request with `start`, and then so many spaces.
fn answering(start: &'static str, spaces: u64) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
        socket.write_all(start.as_bytes())?;
        std::io::copy(&mut std::io::repeat(b' ').take(spaces), &mut socket)
    });
    url
}

#[test]
fn a_server_that_was_reached_is_not_called_unreachable() {
    for (start, complaint) in [
        ("", "no answer in HTTP from"),
        ("-ERR unknown command\r\n", "no answer in HTTP from"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n[", "broke off"),
    ] {
        let error = seawall(&["status"], &answering(start, 0), None).unwrap_err();
        assert!(error.contains(complaint) && !error.contains("cannot reach"), "{error}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_of_ten_times_the_limit_is_refused_within_a_cap_on_memory() {
    let status = |spaces| {
        let url = answering("HTTP/1.1 200 OK\r\n\r\n[]", spaces);
        // 256 MiB.
        let capped = r#"ulimit -d 262144 && exec "$0" status --json --admin "$1""#;
        let output = Command::new("sh").args(["-c", capped, SEAWALL, &url]).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!(status((64 << 20) - 2), (Some(0), "[]\n".into()));
    let (code, error) = status(640 << 20);
    assert!(code == Some(1) && error.ends_with("longer than the limit of 64 MiB\n"), "{error}");
}

#[test]
fn a_redis_password_is_in_no_error_and_no_help() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("redis://:s3cret@{closed}");
    let unescaped = format!("redis://:s3cret/@{closed}");
    for (args, expected) in [
        (&["status"][..], "Connection refused"),
        (&["status", "--help"], "SEAWALL_REDIS"),
        (&["resume", "mail", "--redis", &unescaped], "percent-encoded"),
        (&["pause", "mail", &url], "a URL goes after --admin or --redis"),
        (&["status", "--redis", &url, "--admin", &url], "cannot be used with"),
        (&["status", "--namespace", "{tag}"], "--namespace: a namespace must be"),
    ] {
        let output = Command::new(SEAWALL).args(args).env("SEAWALL_REDIS", &url).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(expected) && !text.contains("s3cret"), "{args:?}: {text}");
    }
}
