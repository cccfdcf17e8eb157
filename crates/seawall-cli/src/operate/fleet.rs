//! A whole fleet, through its Redis.

use std::time::Duration;

use anyhow::{Context, bail};
use seawall::upstream::normalise;
use seawall_redis::{Fleet, FleetStatus, UpstreamStatus};

use super::Status;
use crate::terminal::{self, printable, warn};

/// Replicas take a second to tell Redis of a new upstream, or of all again after it was emptied.
const NEWS_DELAY: Duration = Duration::from_millis(1500);

pub(super) fn at(url: &str, namespace: Option<&str>) -> anyhow::Result<Fleet> {
    let fleet = Fleet::new(url)?;
    match namespace {
        Some(namespace) => fleet.namespace(namespace).context("--namespace"),
        None => Ok(fleet),
    }
}

pub(super) async fn set_paused(fleet: &Fleet, name: &str, paused: bool) -> anyhow::Result<Status> {
    let name = normalise(name);
    let mut standing = fleet.status().await?;
    if is_misspelt(&standing, &name) {
        tokio::time::sleep(NEWS_DELAY).await;
        standing = fleet.status().await?;
    }
    // A misspelt name would pause nothing, and look as if it had.
    if is_misspelt(&standing, &name) {
        bail!("no upstream is named `{}`; {}", printable(&name), known(&standing));
    }
    if paused {
        fleet.pause(&name).await?;
    } else {
        fleet.resume(&name).await?;
    }

    let upstream = find(&standing, &name);
    if standing.replicas == 0 {
        warn("no replica is running in this namespace; those that start will obey");
    } else if upstream.is_none() {
        warn(&format!("no replica has called this URL; {}", known(&standing)));
    }
    let (name, budget) = upstream.map_or((&name, None), |known| (&known.name, known.budget));
    Ok(Status { name: name.clone(), state: state(paused), budget })
}

impl From<UpstreamStatus> for Status {
    fn from(upstream: UpstreamStatus) -> Self {
        Self { name: upstream.name, state: state(upstream.is_paused), budget: upstream.budget }
    }
}

/// Not `closed`, because each replica has a breaker of its own.
fn state(is_paused: bool) -> String {
    if is_paused { "paused" } else { "active" }.into()
}

fn find<'a>(standing: &'a FleetStatus, name: &str) -> Option<&'a UpstreamStatus> {
    standing.upstreams.iter().find(|upstream| upstream.name == name || upstream.key == name)
}

/// A URL may be paused before any replica calls it, and anything before there is a replica to ask.
fn is_misspelt(standing: &FleetStatus, name: &str) -> bool {
    standing.replicas > 0 && !name.contains("://") && find(standing, name).is_none()
}

fn known(standing: &FleetStatus) -> String {
    terminal::known(standing.upstreams.iter().map(|upstream| upstream.name.as_str()))
}
