use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use http::{Method, Uri};
use seawall::SeawallLayer;
use seawall::policy::{Effective, Explanation, Source};
use serde_json::json;

use crate::terminal::{columns, known, warn};

const UNBOUNDED: &str = "unbounded, as neither `deadline` nor `attempt_timeout` is set";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, in TOML
    file: PathBuf,
    /// The request's method; POST for gRPC
    method: String,
    /// The request's URL, or with --upstream only its path
    url: String,
    /// The upstream's name, for a client that goes by one, as a gRPC channel does
    #[arg(long, value_name = "NAME")]
    upstream: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What is known of a request, with no credentials and no query.
struct Request {
    method: Method,
    upstream: String,
    path: String,
}

impl Options {
    pub(super) fn output(&self) -> anyhow::Result<String> {
        let request = self.request()?;
        let policy = super::load(&self.file)?;
        let explanation =
            policy.explain(&request.upstream, request.method.as_str(), &request.path)?;
        if let (Some(name), None) = (&self.upstream, &explanation.upstream) {
            let all = SeawallLayer::new(policy)?.upstreams().list();
            let known = known(all.iter().map(|upstream| upstream.name.as_str()));
            // Not an error: a client may well go by a name that the policy does not have.
            warn(&format!("the policy names no upstream {name:?}; {known}"));
        }
        Ok(if self.json {
            as_json(&request, &explanation)
        } else {
            as_text(&request, &explanation)
        })
    }

    fn request(&self) -> anyhow::Result<Request> {
        let method = self.method.to_ascii_uppercase().parse();
        let method = method.context("METHOD must be one such as GET or POST")?;
        let url: Uri =
            self.url.parse().context("URL must be one such as https://api.example/items")?;
        let upstream = match (&self.upstream, url.scheme_str(), url.authority()) {
            (Some(name), ..) if url.path().starts_with('/') => name.clone(),
            (None, Some(scheme), Some(authority)) => {
                format!("{scheme}://{}", authority.as_str().rsplit('@').next().unwrap_or_default())
            }
            _ => {
                bail!("URL must start with http:// or https://, or be a /path with --upstream NAME")
            }
        };
        Ok(Request { method, upstream, path: url.path().to_owned() })
    }
}

fn as_json(request: &Request, explanation: &Explanation) -> String {
    let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
    let window = |is_idempotent| seconds(explanation.duplicate_window(is_idempotent));
    let report = json!({
        "upstream": explanation.upstream,
        "route": explanation.route,
        "own_budget": explanation.own_budget,
        "own_breaker": explanation.own_breaker,
        "options": explanation.options,
        "worst_case": {
            "attempts": explanation.max_attempts(),
            "backoff_seconds": explanation.longest_backoff().as_secs_f64(),
            "call_seconds": seconds(explanation.longest_call()),
            "duplicate_window_seconds": window(request.method.is_idempotent()),
            "duplicate_window_with_key_seconds": window(true),
        },
    });
    report.to_string()
}

fn as_text(request: &Request, explanation: &Explanation) -> String {
    let unnamed = || format!("{} (not named in the policy)", request.upstream);
    let whose = |own| if own { "the route's own" } else { "the upstream's" }.to_owned();
    let summary = [
        ("upstream", explanation.upstream.clone().unwrap_or_else(unnamed)),
        ("route", explanation.route.clone().unwrap_or_else(|| "(none matches)".to_owned())),
        ("budget", whose(explanation.own_budget)),
        ("breaker", whose(explanation.own_breaker)),
    ];
    let options = explanation.options.iter().map(|option| {
        [option.key.to_owned(), option.value.to_string(), source(option, explanation)]
    });
    let heading = ["OPTION", "VALUE", "FROM"].map(String::from);
    let pair = |(label, text): (&str, String)| [label.to_owned(), text];
    format!(
        "{}\n\n{}\n\nWORST CASE\n{}",
        columns(summary.map(pair), 0),
        columns([heading].into_iter().chain(options), 0),
        columns(worst_case(request, explanation).into_iter().map(pair), 0),
    )
}

fn source(option: &Effective, explanation: &Explanation) -> String {
    let name = |name: &Option<String>| name.clone().unwrap_or_default();
    let level = match option.source {
        Source::BuiltIn => "built in".to_owned(),
        Source::Default => "[default]".to_owned(),
        Source::Upstream => format!("upstream {}", name(&explanation.upstream)),
        Source::Route => format!("route {}", name(&explanation.route)),
    };
    option.preset.as_ref().map_or(level.clone(), |preset| format!("{level}, preset {preset}"))
}

fn worst_case(request: &Request, explanation: &Explanation) -> Vec<(&'static str, String)> {
    let mut call = explanation.longest_call().map_or(UNBOUNDED.to_owned(), time);
    let is_off =
        |option: &Effective| option.key == "deadline" && option.value.as_str() == Some("off");
    if explanation.longest_call().is_some() && explanation.options.iter().any(is_off) {
        call += " with the longest hints and an outage before each attempt; only a `deadline` is a hard limit";
    }
    let duplicates = |window| match window {
        Some(Duration::ZERO) => "none: never sent again once it may have been processed".to_owned(),
        Some(window) => format!("can arrive over {}", time(window)),
        None => UNBOUNDED.to_owned(),
    };
    let window = explanation.duplicate_window(request.method.is_idempotent());
    let mut rows = vec![
        ("attempts", explanation.max_attempts().to_string()),
        ("backoff", format!("{} in all", time(explanation.longest_backoff()))),
        ("whole call", call),
        ("duplicates", duplicates(window)),
    ];
    let with_key = explanation.duplicate_window(true);
    if with_key != window {
        rows.push(("with an Idempotency-Key", duplicates(with_key)));
    }
    rows
}

/// Rounded up to a millisecond, so that it stays a bound.
fn time(time: Duration) -> String {
    let millis = time.as_nanos().div_ceil(1_000_000).try_into();
    humantime::format_duration(millis.map_or(time, Duration::from_millis)).to_string()
}
