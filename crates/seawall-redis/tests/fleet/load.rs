//! What one replica with 100 upstreams costs Redis. The manual's figures are what these print.

use seawall::budget::UpstreamBudget;
use seawall::{Policy, SeawallLayer};
use tokio::time::{Instant, interval, sleep};

use crate::server::Server;
use crate::support::SECOND;

const UPSTREAMS: usize = 100;

/// Returns the requests a second that Redis gets while each upstream sees `traffic` 100 times a
/// second. The fleet's other replicas are only names on its roll, so their part of what time earns
/// is left out.
async fn requests(what: &str, replicas: usize, traffic: impl Fn(&UpstreamBudget)) -> f64 {
    let server = Server::start().await;
    let others = String::from_iter((0..replicas).map(|index| format!(" 9e12 other-{index}")));
    server.run::<()>(&format!("ZADD seawall:v1:replicas{others}"));
    server.run::<()>("ZREM seawall:v1:replicas other-0");
    let layer = SeawallLayer::new(Policy::new().budget_per_second(1.0 / replicas as f64)).unwrap();
    server.fleet().join(layer.upstreams()).await.unwrap();
    let budget = layer.budget();
    let upstreams = Vec::from_iter((0..UPSTREAMS).map(|index| budget.of(&index.to_string())));
    upstreams.iter().for_each(UpstreamBudget::deposit);
    sleep(SECOND).await;
    let run = async |seconds: u32| {
        let mut ticks = interval(SECOND / 100);
        for _ in 0..=seconds * 100 {
            ticks.tick().await;
            upstreams.iter().for_each(&traffic);
        }
    };

    run(7).await;
    let began = Instant::now();
    server.run::<()>("CONFIG RESETSTAT");
    run(20).await;
    let (stats, seconds): (String, _) = (server.run("INFO all"), began.elapsed().as_secs_f64());

    let rate = |prefix: &str| {
        let rest = stats.lines().find_map(|line| line.strip_prefix(prefix)).unwrap();
        Vec::from_iter(
            rest.split([',', '=']).filter_map(|word| Some(word.parse::<f64>().ok()? / seconds)),
        )
    };
    let (scripts, polls) = (rate("cmdstat_evalsha:"), rate("cmdstat_hget:"));
    let (requests, micros) = (scripts[0] + polls[0], scripts[1] + polls[1]);
    let commands = rate("total_commands_processed:")[0];
    println!(
        "{what}, fleet of {replicas}: {requests:.1} requests/s, {commands:.0} commands/s, {micros:.0} µs/s"
    );
    requests
}

fn fail(upstream: &UpstreamBudget) {
    if let Some(token) = upstream.reserve() {
        token.spend();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn idle_upstreams_cost_nothing_beyond_the_poll_and_the_heartbeat() {
    assert!(requests("idle", 4, |_| {}).await < 5.5);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_busy_upstream_is_settled_once_a_period_whether_it_serves_or_fails() {
    let (healthy, failing, large_healthy, large_failing) = tokio::join!(
        requests("healthy", 4, UpstreamBudget::deposit),
        requests("failing", 4, fail),
        requests("healthy", 1000, UpstreamBudget::deposit),
        requests("failing", 1000, fail),
    );
    assert!(healthy.max(failing) < 115.0, "{healthy} {failing}");
    assert!(large_healthy.max(large_failing) < 32.0, "{large_healthy} {large_failing}");
}
