use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};

use futures_util::{FutureExt, StreamExt};
use seawall::resume::sqlite::rusqlite::Connection;
use seawall::resume::sqlite::{Database, SqliteStore};
use seawall::resume::{Job, Receipt, Relay, ResumeError, Step, Store};
use tempfile::TempDir;
use tower::BoxError;

use crate::chain;
use crate::jobs::{outbox, page};
use crate::relays::assert_late_receipts_are_ignored;

type Pages = SqliteStore<u32, u32>;

fn file() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jobs.db");
    (folder, path)
}

async fn open(path: &Path) -> Pages {
    Database::open(path).await.unwrap().job("pages")
}

/// Commits this many more steps of a long job.
async fn advance(store: &Pages, steps: usize) {
    let job = Job::new(store, async |number| Ok::<_, Infallible>(page(number, 1000)));
    job.stream().take(steps).for_each(async |step| drop(step.unwrap())).await;
}

fn number(path: &Path, sql: &str) -> i64 {
    Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn the_checkpoint_the_events_and_their_keys_outlive_the_process() {
    let (_folder, path) = file();
    let store = open(&path).await;
    advance(&store, 2).await;
    let before = store.pending(9).await.unwrap();
    drop(store);
    let store = open(&path).await;
    advance(&store, 1).await;
    assert_eq!(store.pending(2).await.unwrap(), before);
    assert_eq!(outbox(&store).await, [1, 2, 3]);
}

#[tokio::test]
async fn keys_differ_between_jobs_and_even_between_copies_of_one_file() {
    let (_folder, path) = file();
    let (database, copy) = (Database::open(&path).await.unwrap(), path.with_extension("copy"));
    fs::copy(&path, &copy).unwrap();
    let mut keys = std::collections::HashSet::new();
    for store in [database.job("pages"), database.job("'; DROP TABLE x; --"), open(&copy).await] {
        advance(&store, 2).await;
        assert_eq!(outbox(&store).await, [1, 2]);
        keys.extend(store.pending(9).await.unwrap().into_iter().map(|(_, event)| event.key));
    }
    assert_eq!(keys.len(), 6);
}

#[tokio::test]
async fn the_users_writes_commit_with_the_step_or_nothing_does() {
    let (_folder, path) = file();
    let schema = "CREATE TABLE mine (n CHECK (n < 3)); PRAGMA user_version = 41;";
    Connection::open(&path).unwrap().execute_batch(schema).unwrap();
    let (store, runtime_thread) = (open(&path).await, std::thread::current().id());
    let job = Job::new(&store, async |number| {
        Ok::<_, Infallible>(page(number, 9).write(move |transaction| {
            assert_ne!(std::thread::current().id(), runtime_thread);
            transaction.execute("INSERT INTO mine VALUES (?)", [number.unwrap_or(1)])
        }))
    });
    assert!(chain(job.run().await.unwrap_err()).contains("CHECK constraint failed"));
    assert_eq!((outbox(&store).await, store.load().await.unwrap().next), (vec![1, 2], Some(3)));
    assert_eq!(number(&path, "SELECT count(*) FROM mine"), 2);
    assert_eq!(number(&path, "PRAGMA user_version"), 41);
}

#[tokio::test]
async fn connections_can_race_to_create_the_tables() {
    for _ in 0..20 {
        let (_folder, path) = file();
        futures_util::future::join_all([&path; 4].map(|path| open(path))).await;
        assert_eq!(number(&path, "SELECT version FROM seawall_schema"), 1);
    }
}

#[tokio::test]
async fn two_connections_cannot_both_commit_a_step() {
    let (_folder, path) = file();
    let (stores, both_loaded) =
        (tokio::join!(open(&path), open(&path)), tokio::sync::Barrier::new(2));
    let run = async |store: &Pages| {
        let step = async |number| {
            both_loaded.wait().await;
            Ok::<_, Infallible>(page(number, 1))
        };
        Job::new(store, step).run().await
    };
    use ResumeError::Superseded;
    let outcomes = tokio::join!(run(&stores.0), run(&stores.1));
    assert!(matches!(outcomes, (Ok(()), Err(Superseded)) | (Err(Superseded), Ok(()))));
    assert_eq!(outbox(&stores.0).await, [1]);
}

#[tokio::test]
async fn a_run_that_is_dropped_in_its_commit_can_be_followed_at_once() {
    let (_folder, path) = file();
    let store = open(&path).await;
    let job = Job::new(&store, async |number| Ok::<_, Infallible>(page(number, 4)));
    let mut steps = job.stream();
    steps.next().await.unwrap().unwrap();
    drop((steps.next().now_or_never(), steps));
    job.run().await.unwrap();
    assert_eq!(outbox(&store).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn refused_events_are_kept_with_their_reason_until_they_are_requeued() {
    let (_folder, path) = file();
    let store = open(&path).await;
    advance(&store, 3).await;
    let relay = Relay::new(&store, async |event| match event.payload {
        2 => Ok::<_, Infallible>(Receipt::Refused("even".into())),
        _ => Ok(Receipt::Accepted),
    });
    relay.drain().await.unwrap();
    let store = open(&path).await;
    let aside = store.set_aside(9).await.unwrap();
    assert_eq!((aside.len(), aside[0].event.payload, &*aside[0].reason), (1, 2, "even"));
    advance(&store, 1).await;
    assert_eq!(store.requeue().await.unwrap(), 1);
    assert_eq!(outbox(&store).await, [2, 4]);
}

#[tokio::test]
async fn a_late_receipt_takes_no_other_event_out() {
    let (_folder, path) = file();
    assert_late_receipts_are_ignored(&open(&path).await).await;
}

#[tokio::test]
async fn a_batch_of_receipts_rewrites_few_pages_of_a_long_outbox() {
    let (_folder, path) = file();
    let store = open(&path).await;
    let job = Job::new(&store, async |_| Ok::<_, Infallible>(Step::new(0..10_000, None)));
    job.run().await.unwrap();
    let before = fs::read(&path).unwrap();
    let batch = store.pending(256).await.unwrap().into_iter();
    store.settle(batch.map(|(number, _)| (number, Receipt::Accepted)).collect()).await.unwrap();
    let after = fs::read(&path).unwrap();
    let changed = before.chunks(4096).zip(after.chunks(4096)).filter(|(old, new)| old != new);
    assert!((1..20).contains(&changed.count()));
}

#[tokio::test]
async fn a_file_of_schema_version_1_opens() {
    let (_folder, path) = file();
    Connection::open(&path).unwrap().execute_batch(include_str!("schema_1.sql")).unwrap();
    let store = open(&path).await;
    advance(&store, 1).await;
    assert_eq!(outbox(&store).await, [2, 3]);
    assert_eq!(store.pending(1).await.unwrap()[0].1.key, "b".repeat(32));
    assert_eq!(store.set_aside(9).await.unwrap()[0].reason, "400 Bad Request");
}

#[tokio::test]
async fn an_unknown_schema_is_refused_and_left_alone() {
    let unreadable = "jobs.db: cannot read the version in seawall_schema";
    for (change, message) in [
        (
            "UPDATE seawall_schema SET version = 2",
            "jobs.db: a newer seawall wrote it: its schema is version 2",
        ),
        ("UPDATE seawall_schema SET version = 0", unreadable),
        ("UPDATE seawall_schema SET version = -1", unreadable),
        ("UPDATE seawall_schema SET version = 'one'", unreadable),
        ("INSERT INTO seawall_schema VALUES (2)", unreadable),
        ("DELETE FROM seawall_schema", unreadable),
    ] {
        let (_folder, path) = file();
        open(&path).await;
        Connection::open(&path).unwrap().execute(change, []).unwrap();
        let before = fs::read(&path).unwrap();
        let error = chain(Database::open(&path).await.unwrap_err());
        assert!(error.contains(message), "{change}: {error}");
        assert!(fs::read(&path).unwrap() == before);
    }
}

#[tokio::test]
async fn a_value_that_cannot_come_back_is_refused_without_being_quoted() {
    let (_folder, path) = file();
    let database = Database::open(&path).await.unwrap();
    let store = database.job("pages");
    let job = Job::new(&store, async |cursor: Option<String>| {
        Ok::<_, Infallible>(Step::new(cursor.map(|_| f64::NAN), Some("secret".to_owned())))
    });
    assert_eq!(chain(job.run().await.unwrap_err()), "a `f64` cannot be kept as JSON");
    let error = chain(database.job::<u32, u32>("pages").load().await.unwrap_err());
    assert!(error.contains("has its type changed?") && !error.contains("secret"), "{error}");
}

#[tokio::test]
async fn a_full_file_commits_nothing_and_loses_nothing() {
    let (_folder, path) = file();
    let database = Database::open(&path).await.unwrap();
    let limit = |pages: u32| {
        database.transaction(move |it| it.pragma_update(None, "max_page_count", pages))
    };
    let store = database.job("pages");
    let job = Job::new(&store, async |number: Option<u32>| {
        let number = number.unwrap_or(0);
        Ok::<_, Infallible>(Step::new(
            number * 50..(number + 1) * 50,
            (number < 9).then_some(number + 1),
        ))
    });
    limit(14).await.unwrap();
    assert!(chain(job.run().await.unwrap_err()).contains("database or disk is full"));
    let steps = store.load().await.unwrap().steps as u32;
    assert!(steps > 0 && outbox(&store).await.into_iter().eq(0..steps * 50));
    limit(1000).await.unwrap();
    job.run().await.unwrap();
    assert!(outbox(&store).await.into_iter().eq(0..500));
}

#[tokio::test]
async fn a_damaged_byte_is_an_error_or_changes_nothing() {
    let (_folder, path) = file();
    advance(&open(&path).await, 3).await;
    let contents = async || -> Result<_, BoxError> {
        let store: Pages = Database::open(&path).await?.job("pages");
        Ok((store.load().await?, store.pending(9).await?))
    };
    let (whole, expected) = (fs::read(&path).unwrap(), contents().await.unwrap());
    let mut noticed = 0;
    for place in (0..whole.len()).filter(|&place| whole[place] != 0) {
        let mut damaged = whole.clone();
        damaged[place] ^= 1 << (place % 8);
        fs::write(&path, &damaged).unwrap();
        match contents().await {
            Ok(found) => assert_eq!(found, expected, "byte {place}"),
            Err(error) => {
                assert!(chain(error).contains("jobs.db"));
                noticed += 1;
            }
        }
    }
    assert!(noticed > 500, "{noticed}");
}
