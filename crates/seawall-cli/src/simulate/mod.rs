//! `seawall simulate`: storms through a policy, beside no retry and a naive retry.

mod page;
mod plot;
mod summary;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use seawall::Policy;
use seawall_sim::{Client, Run, Storm};

use crate::policy::load;
use crate::terminal::printable;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Play storms through a policy, beside no retry and a naive retry
    #[command(after_help = format!("Built-in storms: {}", built_in_names()))]
    Simulate(Simulate),
}

#[derive(clap::Args)]
pub(crate) struct Simulate {
    /// Names of built-in storms, or TOML files that describe your own [default: all built in]
    #[arg(value_name = "STORM")]
    storms: Vec<PathBuf>,
    /// The policy to try [default: seawall's defaults]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// One seed always gives the same result
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print JSON, with the timelines, instead of a table
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page of plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// One storm, and each client's name and run. seawall's comes first.
struct Played {
    storm: Storm,
    runs: Vec<(&'static str, Run)>,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let Self::Simulate(Simulate { storms, policy, seed, json, html }) = self;
        if let Some(html) = &html {
            check_is_no_input(html, storms.iter().chain(&policy))?;
        }
        let rules = policy.as_deref().map(load).transpose()?.unwrap_or_default();
        let storms = match storms.as_slice() {
            [] => Storm::all_built_in().collect(),
            named => named.iter().map(|storm| find(storm)).collect::<Result<_>>()?,
        };
        let played = play(storms, rules, seed)?;

        // Neither output is lost when the other fails.
        let written = html.map_or(Ok(()), |path| {
            std::fs::write(&path, page::render(&played, policy.as_deref(), seed)?)
                .with_context(|| format!("cannot write {}", path.display()))
        });
        let text = if json { summary::json(&played, seed)? } else { summary::table(&played) };
        let printed = writeln!(io::stdout(), "{text}");
        written.and(Ok(printed?))
    }
}

fn built_in_names() -> String {
    Vec::from_iter(Storm::all_built_in().map(|storm| storm.name().to_owned())).join(", ")
}

fn find(storm: &Path) -> Result<Storm> {
    match storm.to_str().and_then(Storm::built_in) {
        Some(built_in) => Ok(built_in),
        None if storm.exists() => Ok(Storm::from_file(storm)?),
        None => {
            bail!("`{}` is neither a file nor one of {}", storm.display(), built_in_names())
        }
    }
}

/// `--html storm.toml` is an easy slip, and would overwrite the storm.
fn check_is_no_input<'a>(html: &Path, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let is_input = html.canonicalize().is_ok_and(|html| {
        inputs.any(|input| input.canonicalize().is_ok_and(|input| input == html))
    });
    if is_input || html.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    {
        bail!("--html takes the page to write, and {} looks like an input", html.display());
    }
    Ok(())
}

fn play(storms: Vec<Storm>, policy: Policy, seed: u64) -> Result<Vec<Played>> {
    let clients = [Client::seawall(policy), Client::NoRetry, Client::NaiveRetry];
    let calls = storms.iter().map(Storm::expected_calls).sum::<u64>() * clients.len() as u64;
    let progress = ProgressBar::new(calls)
        .with_style(ProgressStyle::with_template("{spinner} {bar:30} {percent:>3}% {msg}")?)
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(100));
    let play_one = |storm: Storm| {
        let runs = clients.iter().map(|client| {
            let label = format!("{}, with {}", printable(storm.name()), client.name());
            progress.set_message(label.clone());
            let run = storm.play(client, seed).context(label)?;
            progress.inc(storm.expected_calls());
            Ok((client.name(), run))
        });
        Ok(Played { runs: runs.collect::<Result<_>>()?, storm })
    };
    storms.into_iter().map(play_one).collect()
}
