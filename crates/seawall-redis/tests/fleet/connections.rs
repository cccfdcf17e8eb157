//! Passwords, TLS, clusters, and the stored format.

use seawall::{Policy, SeawallLayer};
use seawall_redis::Fleet;
use tracing_subscriber::util::SubscriberInitExt;

use crate::server::{Server, free_port};
use crate::support::{Replica, SECOND, UPSTREAM, eventually, pool, storm, this_test, timeless};

/// Uses every script and command that there is.
async fn exercise(fleet: &Fleet) {
    let replica = Replica::join(fleet, timeless()).await;
    assert_eq!(replica.call(UPSTREAM, usize::MAX).await, 4);
    eventually("the pool pays", async || pool(fleet, UPSTREAM).await == Some(97.0)).await;
    for paused in [true, false] {
        let order = if paused { fleet.pause(UPSTREAM).await } else { fleet.resume(UPSTREAM).await };
        order.unwrap();
        replica.until_paused(UPSTREAM, paused).await;
    }
}

/// Reads what this test logs from now on. Its tasks run on its own thread, so other tests neither
/// add to the log nor pay for it.
fn log() -> impl Fn() -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
    let installed = subscriber.with_writer(file.reopen().unwrap()).set_default();
    // With one subscriber, `tracing` lets whichever thread meets an event first decide for all.
    let second = tracing::Dispatch::new(tracing_subscriber::registry());
    move || {
        let _kept = (&installed, &second);
        std::fs::read_to_string(&file).unwrap()
    }
}

async fn refusal(url: &str) -> String {
    let error = Fleet::new(url).unwrap().join(SeawallLayer::default().upstreams()).await;
    let error = error.unwrap_err();
    format!("{error} {error:?}")
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_works_and_is_never_shown() {
    let logged = log();
    let mut server = Server::with(&["--requirepass", "hunter/2"]).await;
    let url = |credentials| format!("redis://{credentials}127.0.0.1:{}/3", server.port);

    let (wrong, missing) = (refusal(&url(":hunter3@")).await, refusal(&url("")).await);
    assert!(wrong.contains("invalid username-password") && !wrong.contains("hunter"), "{wrong}");
    assert!(missing.contains("uthentication"), "{missing}");

    let fleet = Fleet::new(&url(":hunter%2F2@")).unwrap();
    exercise(&fleet).await;
    let _replica = Replica::join(&fleet, Policy::new()).await;
    server.kill();
    let address = format!("Redis at 127.0.0.1:{}", server.port);
    let is_loss = |line: &str| line.contains("cut off from the fleet") && line.contains(&address);
    eventually("the loss is logged", async || logged().lines().any(is_loss)).await;
    assert!(!logged().contains("hunter"), "{}", logged());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_wrong_database_is_an_error_but_a_full_server_is_only_an_outage() {
    let server = Server::with(&["--requirepass", "hunter2", "--maxclients", "1"]).await;
    let url = format!("redis://:hunter2@127.0.0.1:{}", server.port);
    let join = async |url: &str| Fleet::new(url)?.join(SeawallLayer::default().upstreams()).await;

    let is_refused = async || {
        let joined = join(&format!("{url}/99")).await;
        joined.is_err_and(|error| error.to_string().contains("out of range"))
    };
    eventually("the database is refused", is_refused).await;

    let only_client = Fleet::new(&url).unwrap();
    eventually("it has the one place", async || only_client.status().await.is_ok()).await;
    assert!(Fleet::new(&url).unwrap().status().await.is_err());
    join(&url).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_repeats_the_password_is_not_quoted() {
    let server =
        Server::with(&["--rename-command", "AUTH", "", "--rename-command", "HELLO", ""]).await;

    for query in ["", "?protocol=resp3"] {
        let fleet = Fleet::new(&format!("redis://:hunter2@127.0.0.1:{}{query}", server.port));
        let error = fleet.unwrap().status().await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_acl_in_the_manual_is_enough() {
    let manual = include_str!("../../../../docs/fleets.md");
    let acl = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let server = Server::start().await;
    server.run::<()>(acl);

    exercise(&Fleet::new(&format!("redis://seawall:PASSWORD@127.0.0.1:{}", server.port)).unwrap())
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_works_and_only_with_a_trusted_certificate() {
    if let Ok(url) = std::env::var("TRUSTED_URL") {
        return exercise(&Fleet::new(&url).unwrap()).await;
    }
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let save = |name, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    };
    let certificate = save("certificate.pem", issued.cert.pem());
    let key = save("key.pem", issued.signing_key.serialize_pem());
    let port = free_port().to_string();
    let options = [
        ["--tls-port", &port],
        ["--tls-cert-file", &certificate],
        ["--tls-key-file", &key],
        ["--tls-auth-clients", "no"],
        ["--requirepass", "hunter2"],
    ];
    let _server = Server::with(options.as_flattened()).await;
    let url = format!("rediss://:hunter2@127.0.0.1:{port}");

    let untrusted = refusal(&url).await;
    assert!(untrusted.contains("certificate") && !untrusted.contains("hunter"), "{untrusted}");

    let trusting = this_test().env("TRUSTED_URL", url).env("SSL_CERT_FILE", certificate).output();
    let output = trusting.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_holds_the_bound_and_spreads_the_pools() {
    let nodes = Server::cluster().await;
    exercise(&nodes[0].fleet().namespace("exercise").unwrap()).await;
    let mut replicas = Vec::new();
    for node in nodes.iter().cycle().take(4) {
        replicas.push(Replica::join(&node.fleet(), timeless()).await);
    }

    let retries = storm(&replicas, UPSTREAM).await;
    assert!((100..=132).contains(&retries), "{retries}");

    // Taken for a hash tag, the braces would put all on one node.
    for index in 0..30 {
        replicas[0].0.budget().of(&format!("{{tag}}{index}")).deposit();
    }
    let has_pool = |node: &Server| node.keys().iter().any(|key| key.contains("%7Btag%7D"));
    eventually("each node has a pool", async || nodes.iter().all(has_pool)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_fleet_outlasts_the_restart_of_each_node_of_a_cluster() {
    let mut nodes = Server::cluster().await;
    let (fleet, replica) = (nodes[1].fleet(), Replica::join(&nodes[0].fleet(), timeless()).await);
    fleet.pause("shop").await.unwrap();
    replica.until_paused("shop", true).await;

    for (index, node) in nodes.iter_mut().enumerate() {
        node.kill();
        assert_eq!(replica.call(UPSTREAM, 1).await, 2);
        node.restart().await;

        let name = format!("after-{index}");
        eventually("it takes orders", async || fleet.pause(&name).await.is_ok()).await;
        replica.until_paused(&name, true).await;
    }

    assert!(Replica::join(&nodes[2].fleet(), timeless()).await.is_paused("shop"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_name_comes_back_as_it_was_given() {
    let server = Server::start().await;
    let (fleet, layer) = (server.fleet(), SeawallLayer::default());
    fleet.join(layer.upstreams()).await.unwrap();
    let mut names = ["revision", "a b\r\n", "{x}#%20", "naïve\"')--", "paused 1", ""];
    names.sort();

    for name in names {
        fleet.pause(name).await.unwrap();
    }

    let listed = || Vec::from_iter(layer.upstreams().list().into_iter().map(|status| status.name));
    eventually("all are paused", async || listed() == names).await;
    let upstreams = fleet.status().await.unwrap().upstreams;
    assert!(upstreams.iter().all(|upstream| upstream.is_paused));
    assert_eq!(Vec::from_iter(upstreams.iter().map(|upstream| &upstream.name)), names);
}

/// Written out by hand, with fields that no release has yet: every later one must read this.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn version_1_of_the_keys_is_read() {
    let server = Server::start().await;
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let pool = r#"{"tokens":42.5,"at":1,"born":1,"reserve":10,"per_second":0,"room":{"9000000000000":90},"new":1}"#;
    redis::pipe()
        .set("seawall:v1:budget:https://pay.example", pool)
        .hset("seawall:v1:pauses", "upstream:pay%20ments", "paused 1700000000000")
        .hset("seawall:v1:pauses", "upstream:mail", "resumed 1700000000000")
        .hset("seawall:v1:pauses", "new", "anything")
        .zadd("seawall:v1:upstreams", "https://pay.example pay%20ments", 9e12)
        .zadd_multiple("seawall:v1:replicas", &[(9e12, "alive"), (1.0, "gone")])
        .exec(&mut connection)
        .unwrap();

    let status = server.fleet().status().await.unwrap();

    let rows = status.upstreams.iter().map(|it| (&*it.name, &*it.key, it.is_paused, it.budget));
    assert_eq!(Vec::from_iter(rows), [("pay ments", "https://pay.example", true, Some(42.5))]);
    assert_eq!(status.replicas, 1);
    assert!(Replica::join(&server.fleet(), Policy::new()).await.is_paused("pay ments"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_namespace_that_has_moved_to_another_format_is_an_error_and_is_left_alone() {
    let (logged, server) = (log(), Server::start().await);
    let fleet = server.fleet();
    fleet.pause("shop").await.unwrap();
    let replica = Replica::join(&fleet, timeless()).await;

    server.run::<()>("HSET seawall:v1:pauses superseded_by v2 revision moved");

    let stored = || server.run::<Vec<String>>("HGETALL seawall:v1:pauses");
    let (before, message) = (stored(), "to format v2, and this one knows only v1");
    for error in [
        fleet.join(SeawallLayer::default().upstreams()).await.unwrap_err(),
        fleet.pause("mail").await.unwrap_err(),
        fleet.resume("shop").await.unwrap_err(),
        fleet.status().await.unwrap_err(),
    ] {
        assert!(error.to_string().contains(message), "{error}");
    }
    eventually("the replica says so", async || logged().contains(message)).await;
    tokio::time::sleep(SECOND).await;
    assert_eq!((logged().matches(message).count(), stored()), (1, before));
    assert!(replica.is_paused("shop"));
    assert_eq!(replica.call(UPSTREAM, 1).await, 2);
}
