use std::convert::Infallible;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Empty;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use seawall::upstream::State;
use seawall::{Policy, Report, SeawallLayer};
use seawall_redis::Fleet;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};

use crate::server::Server;

pub(crate) const UPSTREAM: &str = "http://upstream.test";
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// A policy under which only the budget stops retries.
pub(crate) fn unguarded() -> Policy {
    Policy::new().breaker_enabled(false).remember_failures(Duration::ZERO)
}

/// The same with a budget that time does not fill, so that counts do not depend on the machine.
pub(crate) fn timeless() -> Policy {
    unguarded().budget_per_second(0.0)
}

#[derive(Clone)]
pub(crate) struct Replica(pub(crate) SeawallLayer);

impl Replica {
    pub(crate) async fn join(fleet: &Fleet, policy: Policy) -> Self {
        let layer = SeawallLayer::new(policy).unwrap();
        fleet.join(layer.upstreams()).await.unwrap();
        Self(layer)
    }

    /// Replicas that have had the time to hear of each other.
    pub(crate) async fn several(count: usize, server: &Server, policy: &Policy) -> Vec<Self> {
        let mut replicas = Vec::new();
        for _ in 0..count {
            replicas.push(Self::join(&server.fleet(), policy.clone()).await);
        }
        sleep(2 * SECOND).await;
        replicas
    }

    /// Makes a call whose first attempts are refused, and returns how many attempts it made.
    pub(crate) async fn call(&self, url: &str, refusals: usize) -> usize {
        let attempts = Arc::new(AtomicUsize::new(0));
        let counted = attempts.clone();
        let upstream = tower::service_fn(move |_| {
            let status = if counted.fetch_add(1, Relaxed) < refusals { 503 } else { 200 };
            let response = Response::builder().status(status).body(Empty::<Bytes>::new());
            async { Ok::<_, Infallible>(response.unwrap()) }
        });
        let request = Request::get(url).body(Empty::<Bytes>::new()).unwrap();
        let outcome = self.0.layer(upstream).oneshot(request).await;
        let attempts = attempts.load(Relaxed);
        if let Some(report) = outcome.ok().and_then(|it| it.extensions().get::<Report>().copied()) {
            assert_eq!(report.attempts as usize, attempts);
        }
        attempts
    }

    pub(crate) async fn succeed(&self, url: &str, calls: usize) {
        for _ in 0..calls {
            assert_eq!(self.call(url, 0).await, 1);
        }
    }

    pub(crate) fn is_paused(&self, name: &str) -> bool {
        self.0.upstreams().status(name).is_some_and(|status| status.state == State::Paused)
    }

    pub(crate) async fn until_paused(&self, name: &str, paused: bool) {
        let what = format!("{name} is {}", if paused { "paused" } else { "resumed" });
        eventually(&what, async || self.is_paused(name) == paused).await;
    }
}

/// Has each replica make 300 calls, 10 ms apart, that are refused for good. Returns their retries.
pub(crate) async fn storm(replicas: &[Replica], url: &str) -> usize {
    let mut calls = JoinSet::new();
    for _ in 0..300 {
        for replica in replicas {
            let (replica, url) = (replica.clone(), url.to_owned());
            calls.spawn(async move { replica.call(&url, usize::MAX).await - 1 });
        }
        sleep(SECOND / 100).await;
    }
    calls.join_all().await.into_iter().sum()
}

/// What is in an upstream's pool.
pub(crate) async fn pool(fleet: &Fleet, key: &str) -> Option<f64> {
    let status = fleet.status().await.ok()?;
    status.upstreams.into_iter().find(|upstream| upstream.key == key)?.budget
}

/// Waits for far longer than anything takes on a machine that is merely busy.
pub(crate) async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + 30 * SECOND;
    while !is_so().await {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        sleep(SECOND / 100).await;
    }
}

/// Install it with `metrics::set_default_local_recorder`: each test's tasks run on its own thread.
pub(crate) fn recorder() -> PrometheusRecorder {
    PrometheusBuilder::new().build_recorder()
}

pub(crate) async fn until_metric(recorder: &PrometheusRecorder, name: &str, value: u32) {
    let line = format!("seawall_fleet_{name}{{fleet=\"seawall\"}} {value}\n");
    eventually(&line, async || recorder.handle().render().contains(&line)).await;
}

/// Runs the current test again in another process, which the caller's variables tell what to do.
pub(crate) fn this_test() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command
}
