//! Outages of Redis itself.

use std::pin::pin;
use std::task::{Context, Waker};

use seawall_redis::Fleet;
use tokio::time::{Instant, sleep};

use crate::server::{Server, free_port};
use crate::support::{
    Replica, SECOND, UPSTREAM, eventually, pool, recorder, storm, timeless, until_metric,
};

/// Four leases of 6, and the pool but for the tenth that only quiet replicas may have.
const FOUR_SHARES: std::ops::RangeInclusive<usize> = 108..=124;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_replicas_have_a_share_each_and_then_join_up_again() {
    let recorder = recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let mut server = Server::start().await;
    let replicas = Replica::several(4, &server, &timeless()).await;
    until_metric(&recorder, "connected", 1).await;

    server.kill();

    let retries = storm(&replicas, UPSTREAM).await;
    assert!(FOUR_SHARES.contains(&retries), "{retries}");
    until_metric(&recorder, "connected", 0).await;
    until_metric(&recorder, "local_budgets", 1).await;
    until_metric(&recorder, "replicas", 4).await;

    server.restart().await;

    until_metric(&recorder, "connected", 1).await;
    until_metric(&recorder, "local_budgets", 0).await;
    let more = storm(&replicas, UPSTREAM).await;
    assert!(retries + more <= *FOUR_SHARES.end(), "{retries} + {more}");
    assert_eq!(server.fleet().status().await.unwrap().replicas, 4);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_go_on_while_redis_hangs() {
    let recorder = recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = Server::start().await;
    let replicas = Replica::several(4, &server, &timeless()).await;

    server.signal("STOP");

    replicas[0].succeed("http://healthy.test", 1000).await;
    assert_eq!(replicas[0].call("http://healthy.test", 2).await, 3);
    let retries = storm(&replicas, UPSTREAM).await + storm(&replicas, UPSTREAM).await;
    assert!(FOUR_SHARES.contains(&retries), "{retries}");
    until_metric(&recorder, "connected", 0).await;

    server.signal("CONT");

    until_metric(&recorder, "connected", 1).await;
    let more = storm(&replicas, UPSTREAM).await;
    assert!(retries + more <= *FOUR_SHARES.end(), "{retries} + {more}");
}

/// Ten times the time that it has to answer.
#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_hangs_for_ten_seconds_delays_no_call_and_fills_no_memory() {
    const CAP: u64 = 2 << 20;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let recorder = recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = runtime.block_on(Server::start());
    let replica = runtime.block_on(Replica::join(&server.fleet(), timeless()));
    let traffic = async |time| {
        let end = Instant::now() + time;
        while Instant::now() < end {
            for host in 0..100 {
                let url = format!("http://host{host}.test");
                let call = pin!(tokio::task::unconstrained(replica.succeed(&url, 5)));
                assert!(call.poll(&mut Context::from_waker(Waker::noop())).is_ready());
            }
            sleep(SECOND / 20).await;
        }
    };
    let test = async {
        traffic(SECOND).await;
        server.signal("STOP");
        let (fleet, stopped) = (server.fleet(), Instant::now());
        let order = async { (fleet.pause("shop").await.unwrap_err(), stopped.elapsed()) };
        let ((error, waited), ()) = tokio::join!(order, traffic(10 * SECOND));
        assert!(error.to_string().contains("no answer within"), "{error}");
        assert!(waited < 10 * SECOND, "{waited:?}");
        until_metric(&recorder, "connected", 0).await;
        until_metric(&recorder, "local_budgets", 100).await;
        assert_eq!(replica.call("http://host0.test", 3).await, 4);

        server.signal("CONT");
        until_metric(&recorder, "connected", 1).await;
        until_metric(&recorder, "local_budgets", 0).await;
    };
    let peak = allocation_counter::measure(|| runtime.block_on(test)).bytes_max;
    println!("100 upstreams, with Redis stopped for 10 s: a peak of {} KiB", peak >> 10);
    assert!(peak <= CAP, "{peak} bytes are more than {CAP}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_was_spent_stays_spent_when_redis_is_emptied() {
    let server = Server::start().await;
    let replicas = Replica::several(4, &server, &timeless()).await;
    let retries = storm(&replicas, UPSTREAM).await;

    server.run::<()>("FLUSHALL");
    server.run::<()>("SCRIPT FLUSH");

    let more = storm(&replicas, UPSTREAM).await;
    assert!(FOUR_SHARES.contains(&(retries + more)), "{retries} + {more}");
    assert!(pool(&server.fleet(), UPSTREAM).await.is_some_and(|pool| pool <= 10.0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_was_spent_stays_spent_when_redis_goes_back_to_a_snapshot() {
    let mut server = Server::start().await;
    let replicas = Replica::several(4, &server, &timeless()).await;
    replicas[0].succeed(UPSTREAM, 1).await;
    let fleet = server.fleet();
    eventually("it has a pool", async || pool(&fleet, UPSTREAM).await == Some(100.0)).await;
    server.run::<()>("SAVE");
    let retries = storm(&replicas, UPSTREAM).await;

    server.restart().await;

    let more = storm(&replicas, UPSTREAM).await + storm(&replicas, UPSTREAM).await;
    assert!(FOUR_SHARES.contains(&(retries + more)), "{retries} + {more}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_is_out_of_memory_counts_as_down_but_still_tells_of_pauses() {
    let recorder = recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = Server::start().await;
    server.fleet().pause("shop").await.unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");

    let replica = Replica::join(&server.fleet(), timeless()).await;

    assert!(replica.is_paused("shop"));
    assert_eq!(replica.call(UPSTREAM, 3).await, 4);
    until_metric(&recorder, "connected", 0).await;
    assert!(server.fleet().resume("shop").await.unwrap_err().to_string().contains("OOM"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_starts_before_redis_joins_up_later() {
    let mut server = Server::start().await;
    server.kill();
    let replica = Replica::join(&server.fleet(), timeless()).await;

    server.restart().await;

    server.fleet().pause(UPSTREAM).await.unwrap();
    replica.until_paused(UPSTREAM, true).await;
    let fleet = server.fleet();
    eventually("it is counted", async || fleet.status().await.unwrap().replicas == 1).await;
}

#[tokio::test]
async fn a_replica_that_never_reached_redis_takes_a_tenth_of_the_budget() {
    let fleet = Fleet::new(&format!("redis://127.0.0.1:{}", free_port())).unwrap();
    let replica = Replica::join(&fleet, timeless()).await;
    let budget = replica.0.budget().of(UPSTREAM);

    eventually("it takes its share", async || budget.balance() == 2.0 + 9.0).await;

    let retries = (0..100).map_while(|_| budget.reserve()).map(|token| token.spend()).count();
    sleep(SECOND / 10).await;
    assert_eq!((retries, budget.balance()), (11, 0.0));
    assert!(fleet.pause(UPSTREAM).await.unwrap_err().to_string().contains("Redis at 127.0.0.1:"));
}
