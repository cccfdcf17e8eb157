use seawall::{Policy, UpstreamPolicy};
use tokio::time::{Instant, sleep};

use crate::server::Server;
use crate::support::{Replica, SECOND, UPSTREAM, eventually};

fn naming(name: &str, url: &str) -> Policy {
    Policy::new().upstream(UpstreamPolicy::new(name, Policy::new()).url(url))
}

/// Returns once the replica has acted on all that Redis holds now.
async fn catch_up(replica: &Replica, server: &Server) {
    let fleet = server.fleet();
    eventually("Redis takes an order", async || fleet.pause("marker").await.is_ok()).await;
    replica.until_paused("marker", true).await;
    fleet.resume("marker").await.unwrap();
    replica.until_paused("marker", false).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_reaches_every_replica_within_a_second() {
    let server = Server::start().await;
    let (fleet, replicas) = (server.fleet(), Replica::several(8, &server, &Policy::new()).await);

    let mut times = Vec::new();
    for _ in 0..9 {
        fleet.pause("HTTP://upstream.test:80/any/path").await.unwrap();
        let given = Instant::now();
        for replica in &replicas {
            replica.until_paused(UPSTREAM, true).await;
            assert_eq!(replica.call(UPSTREAM, 0).await, 0);
        }
        times.push(given.elapsed());
        fleet.resume(UPSTREAM).await.unwrap();
        for replica in &replicas {
            replica.until_paused(UPSTREAM, false).await;
            replica.succeed(UPSTREAM, 1).await;
        }
    }

    times.sort();
    println!("a pause reached 8 replicas in {:?} (median), {:?} at most", times[4], times[8]);
    assert!(times[4] < SECOND, "{times:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_starts_later_sends_not_one_call() {
    let server = Server::start().await;
    server.fleet().pause("shop").await.unwrap();

    let replica = Replica::join(&server.fleet(), naming("shop", UPSTREAM)).await;

    assert_eq!(replica.call(UPSTREAM, 0).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_name_and_its_url_are_one_upstream_also_where_the_policy_has_no_name() {
    let server = Server::start().await;
    let fleet = server.fleet();
    let named = Replica::join(&server.fleet(), naming("shop", UPSTREAM)).await;
    let nameless = Replica::join(&server.fleet(), Policy::new()).await;

    for (paused_as, resumed_as) in [("shop", UPSTREAM), (UPSTREAM, "shop"), ("shop", "shop")] {
        for paused in [true, false] {
            let order =
                if paused { fleet.pause(paused_as).await } else { fleet.resume(resumed_as).await };
            order.unwrap();
            named.until_paused("shop", paused).await;
            nameless.until_paused(UPSTREAM, paused).await;
            let upstreams = fleet.status().await.unwrap().upstreams;
            let rows =
                Vec::from_iter(upstreams.iter().map(|it| (&*it.name, &*it.key, it.is_paused)));
            assert!(rows.contains(&("shop", UPSTREAM, paused)), "{rows:?}");
            assert!(paused || rows.iter().all(|row| !row.2), "{rows:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_outlasts_an_empty_restart_and_a_resume_still_ends_it() {
    let mut server = Server::start().await;
    let replica = Replica::join(&server.fleet(), Policy::new()).await;
    server.fleet().pause(UPSTREAM).await.unwrap();
    replica.until_paused(UPSTREAM, true).await;

    server.kill();
    sleep(SECOND).await;
    assert_eq!(replica.call(UPSTREAM, 0).await, 0);
    server.restart().await;
    catch_up(&replica, &server).await;

    assert!(replica.is_paused(UPSTREAM));
    assert!(Replica::join(&server.fleet(), Policy::new()).await.is_paused(UPSTREAM));
    server.fleet().resume(UPSTREAM).await.unwrap();
    replica.until_paused(UPSTREAM, false).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_resume_on_an_emptied_redis_beats_the_pause_that_replicas_restore() {
    let server = Server::start().await;
    let (fleet, replica) = (server.fleet(), Replica::join(&server.fleet(), Policy::new()).await);
    fleet.pause(UPSTREAM).await.unwrap();
    replica.until_paused(UPSTREAM, true).await;

    // The replica's tasks share this thread, so they cannot come between the two.
    server.run::<()>("FLUSHALL");
    std::thread::scope(|scope| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let fleet = server.fleet();
        scope.spawn(move || runtime.block_on(fleet.resume(UPSTREAM)).unwrap());
    });

    catch_up(&replica, &server).await;
    assert!(!replica.is_paused(UPSTREAM));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_in_an_old_snapshot_does_not_come_back() {
    let mut server = Server::start().await;
    let (fleet, replica) = (server.fleet(), Replica::join(&server.fleet(), Policy::new()).await);
    fleet.pause(UPSTREAM).await.unwrap();
    server.run::<()>("SAVE");
    fleet.resume(UPSTREAM).await.unwrap();
    catch_up(&replica, &server).await;

    server.restart().await;

    catch_up(&replica, &server).await;
    assert!(!replica.is_paused(UPSTREAM));
    assert!(!Replica::join(&server.fleet(), Policy::new()).await.is_paused(UPSTREAM));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_resume_beats_a_pause_from_a_clock_that_was_ahead() {
    let server = Server::start().await;
    let plant = "redis.call('HSET',KEYS[1],'upstream:shop','paused\\32'..'9000000000000')";
    server.run::<()>(&format!("EVAL {plant} 1 seawall:v1:pauses"));
    let replica = Replica::join(&server.fleet(), Policy::new()).await;
    assert!(replica.is_paused("shop"));

    server.fleet().resume("shop").await.unwrap();

    replica.until_paused("shop", false).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_local_pause_stays_local_and_ends_only_with_a_later_resume() {
    let mut server = Server::start().await;
    let fleet = server.fleet();
    let replicas = Replica::several(2, &server, &Policy::new().pause_after(2)).await;
    fleet.resume(UPSTREAM).await.unwrap();
    fleet.resume("by-hand").await.unwrap();
    // Without yielding, so that the replica hears of the resume only after its own pause.
    std::thread::sleep(SECOND / 10);
    replicas[0].0.upstreams().pause("by-hand");
    replicas[0].call(UPSTREAM, 2).await;

    server.restart().await;
    for replica in &replicas {
        catch_up(replica, &server).await;
    }

    for name in ["by-hand", UPSTREAM] {
        assert_eq!((replicas[0].is_paused(name), replicas[1].is_paused(name)), (true, false));
        server.fleet().resume(name).await.unwrap();
        replicas[0].until_paused(name, false).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_local_resume_stands_until_the_fleet_is_paused_again() {
    let server = Server::start().await;
    server.fleet().pause(UPSTREAM).await.unwrap();
    let replica = Replica::join(&server.fleet(), Policy::new()).await;

    replica.0.upstreams().resume(UPSTREAM);

    catch_up(&replica, &server).await;
    assert!(!replica.is_paused(UPSTREAM));
    server.fleet().pause(UPSTREAM).await.unwrap();
    replica.until_paused(UPSTREAM, true).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_follows_its_name_through_a_reload() {
    let server = Server::start().await;
    server.fleet().pause("shop").await.unwrap();
    let replica = Replica::join(&server.fleet(), Policy::new()).await;

    replica.0.upstreams().reload(naming("shop", UPSTREAM)).unwrap();

    replica.until_paused(UPSTREAM, true).await;
    server.fleet().resume("shop").await.unwrap();
    replica.until_paused(UPSTREAM, false).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_resume_just_before_a_reload_ends_the_pause_that_the_reload_carries_over() {
    let server = Server::start().await;
    server.fleet().pause("shop").await.unwrap();
    let replica = Replica::join(&server.fleet(), Policy::new()).await;

    server.fleet().resume("shop").await.unwrap();
    replica.0.upstreams().reload(naming("shop", UPSTREAM)).unwrap();

    replica.until_paused(UPSTREAM, false).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_key_expires_except_while_it_holds_a_pause() {
    let server = Server::start().await;
    let (fleet, replica) = (server.fleet(), Replica::join(&server.fleet(), Policy::new()).await);
    replica.call(UPSTREAM, 1).await;
    let expected = [&format!("budget:{UPSTREAM}"), "pauses", "replicas", "upstreams"];
    let expected = expected.map(|key| format!("seawall:v1:{key}"));
    eventually("all keys exist", async || server.keys() == expected).await;
    let lasting = || {
        let keys = server.keys().into_iter();
        Vec::from_iter(keys.filter(|key| server.run::<i64>(&format!("PTTL {key}")) == -1))
    };

    assert_eq!(lasting(), [""; 0]);
    fleet.pause(UPSTREAM).await.unwrap();
    assert_eq!(lasting(), ["seawall:v1:pauses"]);
    fleet.resume(UPSTREAM).await.unwrap();
    assert_eq!(lasting(), [""; 0]);
}
