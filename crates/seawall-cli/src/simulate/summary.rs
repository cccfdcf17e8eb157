//! The figures, for a terminal and for programs.

use seawall_sim::Run;
use serde_json::json;

use super::Played;
use crate::terminal::{columns, printable};

pub(super) const COLUMNS: [&str; 4] = ["failed", "load", "wasted", "p99"];

pub(super) const KEY: &str = "failed: calls that ended in failure. load: attempts per call.\n\
    wasted: attempts that failed upstream, per call. p99: time within which 99% of calls ended.";

/// A run's figures, in the order of [`COLUMNS`].
pub(super) fn cells(run: &Run) -> [String; 4] {
    let figures = run.figures();
    let percent = |share: f64| match 100.0 * share {
        0.0 => "0%".to_owned(),
        ..0.005 => "<0.01%".to_owned(),
        percent => format!("{percent:.2}%"),
    };
    let p99 = format!("{} ms", run.latency(0.99).as_millis());
    [percent(figures.failed), format!("{:.2}", figures.load), percent(figures.wasted), p99]
}

pub(super) fn table(played: &[Played]) -> String {
    let header = ["storm", "client"].into_iter().chain(COLUMNS).map(str::to_uppercase);
    let mut rows = vec![Vec::from_iter(header)];
    for Played { storm, runs } in played {
        let mut name = printable(storm.name());
        for (client, run) in runs {
            let labels = [std::mem::take(&mut name), client.to_string()];
            rows.push(labels.into_iter().chain(cells(run)).collect());
        }
    }
    format!("{}\n\n{KEY}", columns(rows, COLUMNS.len()))
}

pub(super) fn json(played: &[Played], seed: u64) -> serde_json::Result<String> {
    let run = |(client, run): &(&str, Run)| {
        let (figures, millis) = (run.figures(), |share| run.latency(share).as_millis());
        json!({
            "client": client,
            "calls": run.calls,
            "failed": figures.failed,
            "load": figures.load,
            "wasted": figures.wasted,
            "latency_ms": { "p50": millis(0.5), "p99": millis(0.99), "p99.9": millis(0.999) },
            "timeline": run.timeline,
        })
    };
    let storms = played.iter().map(|Played { storm, runs }| {
        json!({ "name": storm.name(), "about": storm.about(), "runs": Vec::from_iter(runs.iter().map(run)) })
    });
    serde_json::to_string(&json!({ "seed": seed, "storms": Vec::from_iter(storms) }))
}
