use seawall::{BudgetService, Policy, Route, SeawallLayer, UpstreamPolicy};

use crate::server::Server;
use crate::support::{Replica, UPSTREAM, eventually, pool, storm, timeless, unguarded};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn four_replicas_make_at_most_140_retries_where_separate_budgets_make_400() {
    let server = Server::start().await;
    let fleet = Replica::several(4, &server, &unguarded()).await;
    let separate = [(); 4].map(|()| Replica(SeawallLayer::new(unguarded()).unwrap()));

    let (together, apart) = tokio::join!(storm(&fleet, UPSTREAM), storm(&separate, UPSTREAM));

    println!("4 replicas: {together} retries on one budget, {apart} on their own");
    assert!((100..=140).contains(&together), "{together}");
    assert!(apart >= 400, "{apart}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_quiet_replica_gets_its_retries_while_busy_ones_drain_the_pool() {
    let server = Server::start().await;
    let mut busy = Replica::several(13, &server, &timeless()).await;
    let quiet = busy.pop().unwrap();
    storm(&busy[..3], UPSTREAM).await;

    // Its first call. The lease is 2, so the third retry comes from the pool.
    let (attempts, retries) = tokio::join!(quiet.call(UPSTREAM, 3), storm(&busy[..3], UPSTREAM));

    assert_eq!((attempts, retries), (4, 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_starts_during_an_outage_has_only_its_lease() {
    let server = Server::start().await;
    storm(&Replica::several(1, &server, &timeless()).await, UPSTREAM).await;

    let late = Replica::join(&server.fleet(), timeless()).await;

    let retries = storm(&[late], UPSTREAM).await;
    assert!((8..=8 + 10).contains(&retries), "{retries}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_replicas_successes_pay_for_anothers_retries() {
    let server = Server::start().await;
    let replicas = Replica::several(2, &server, &timeless()).await;
    storm(&replicas[..1], UPSTREAM).await;
    assert_eq!(storm(&replicas[..1], UPSTREAM).await, 0);

    replicas[1].succeed(UPSTREAM, 641).await;

    let fleet = server.fleet();
    eventually("they are reported", async || pool(&fleet, UPSTREAM).await > Some(30.0)).await;
    let retries = storm(&replicas[..1], UPSTREAM).await;
    assert!((20..=64 + 10).contains(&retries), "{retries}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn recent_successes_raise_the_pools_cap_and_old_ones_do_not() {
    let server = Server::start().await;
    let (fleet, replica) = (server.fleet(), Replica::join(&server.fleet(), timeless()).await);

    replica.succeed(UPSTREAM, 6401).await;

    eventually("the cap rises", async || pool(&fleet, UPSTREAM).await > Some(300.0)).await;
    eventually("the cap falls", async || pool(&fleet, UPSTREAM).await == Some(100.0)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn retries_that_are_paid_back_cost_the_fleet_nothing() {
    let server = Server::start().await;
    let layer = SeawallLayer::new(timeless()).unwrap();
    let (fleet, upstream) = (server.fleet(), layer.budget().of(UPSTREAM));
    fleet.join(layer.upstreams()).await.unwrap();

    let mut tokens = Vec::new();
    eventually("50 retries are out", async || {
        tokens.extend(upstream.reserve());
        tokens.len() == 50
    })
    .await;
    tokens.drain(..7).for_each(|token| token.spend());
    drop(tokens);

    eventually("43 are back", async || pool(&fleet, UPSTREAM).await == Some(93.0)).await;
    eventually("the replica knows", async || upstream.balance() == 93.0 + 8.0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_upstream_route_budget_and_namespace_has_a_pool_of_its_own() {
    let server = Server::start().await;
    let policy =
        timeless().route(Route::new("/search", Policy::new().budget_reserve(20)).name("search"));
    let replicas = Replica::several(2, &server, &policy).await;
    let apart = [Replica::join(&server.fleet().namespace("apart").unwrap(), policy).await];

    let search = format!("{UPSTREAM}/search");
    let retries = tokio::join!(
        storm(&replicas, &search),
        storm(&replicas, UPSTREAM),
        storm(&replicas, "http://other.test"),
        storm(&apart, UPSTREAM),
    );

    assert!((18 + 4..=20 + 4).contains(&retries.0), "{retries:?}");
    assert!((90 + 16..=100 + 16).contains(&retries.1), "{retries:?}");
    assert!((90 + 16..=100 + 16).contains(&retries.2), "{retries:?}");
    assert!((90 + 8..=100 + 8).contains(&retries.3), "{retries:?}");
    assert!(server.keys().contains(&format!("seawall:v1:budget:{UPSTREAM}#search")));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stacks_that_share_a_budget_are_one_replica_and_all_obey_a_pause() {
    let server = Server::start().await;
    let budget = BudgetService::new(Policy::new().budget_per_second(0.0)).unwrap();
    let fleet = server.fleet();
    let stack = || Replica(SeawallLayer::with_budget(unguarded(), &budget).unwrap());
    let (first, second) = (stack(), stack());
    fleet.join(first.0.upstreams()).await.unwrap();
    fleet.join(second.0.upstreams()).await.unwrap();
    assert_eq!(fleet.status().await.unwrap().replicas, 1);

    drop(first);

    let retries = storm(std::slice::from_ref(&second), UPSTREAM).await;
    assert!((90 + 8..=100 + 8).contains(&retries), "{retries}");
    fleet.pause(UPSTREAM).await.unwrap();
    second.until_paused(UPSTREAM, true).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_budget_in_use_before_joining_gives_way_to_the_fleets() {
    let server = Server::start().await;
    storm(&Replica::several(1, &server, &timeless()).await, UPSTREAM).await;
    let late = Replica(SeawallLayer::new(timeless()).unwrap());
    late.succeed(UPSTREAM, 1).await;

    server.fleet().join(late.0.upstreams()).await.unwrap();

    assert!(storm(&[late], UPSTREAM).await <= 8 + 10);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reload_keeps_the_spent_pool_and_changes_its_terms() {
    let server = Server::start().await;
    let replicas = Replica::several(1, &server, &timeless()).await;
    storm(&replicas, UPSTREAM).await;

    let named = |policy| timeless().upstream(UpstreamPolicy::new("shop", policy).url(UPSTREAM));
    replicas[0].0.upstreams().reload(named(Policy::new())).unwrap();
    assert_eq!(storm(&replicas, UPSTREAM).await, 0);

    replicas[0].0.upstreams().reload(named(Policy::new().budget_per_second(1000.0))).unwrap();
    assert!(storm(&replicas, UPSTREAM).await > 100);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_forgotten_upstream_comes_back_to_its_spent_pool() {
    let server = Server::start().await;
    let replicas = Replica::several(1, &server, &timeless().max_upstreams(1)).await;
    storm(&replicas, UPSTREAM).await;

    replicas[0].succeed("http://other.test", 1).await;

    assert_eq!(replicas[0].0.upstreams().status(UPSTREAM), None);
    assert!(storm(&replicas, UPSTREAM).await <= 8 + 10);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stack_that_is_dropped_leaves_no_task_and_no_connection() {
    let server = Server::start().await;
    let replica = Replica::join(&server.fleet(), unguarded()).await;
    replica.call(UPSTREAM, 1).await;

    drop(replica);

    let runtime = tokio::runtime::Handle::current().metrics();
    eventually("all tasks end", async || runtime.num_alive_tasks() == 0).await;
    let clients = || server.run::<String>("INFO clients");
    eventually("only we are connected", async || clients().contains("connected_clients:1\r")).await;
}
