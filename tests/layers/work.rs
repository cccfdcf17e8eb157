//! Work that is not HTTP: plain services, closures and queues.

use std::cell::Cell;
use std::io::{self, ErrorKind::*};

use seawall::{
    Decision, ErrorKind, Jitter, JitterBackoff, Policy, Repeat, RetryLayer, Stop, Verdict,
};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::mock::*;

/// Fails with `kind` until it has been called `failures` times.
async fn flaky(calls: &Cell<u32>, failures: u32, kind: io::ErrorKind) -> io::Result<u32> {
    calls.set(calls.get() + 1);
    if calls.get() > failures { Ok(calls.get()) } else { Err(kind.into()) }
}

fn failure(kind: io::ErrorKind) -> io::Result<()> {
    Err(kind.into())
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_borrows_is_retried() {
    let calls = Cell::new(0);
    assert_eq!(
        layer(Policy::new()).plain("db").retry(|| flaky(&calls, 2, TimedOut)).await.unwrap(),
        3
    );
    assert_eq!(
        RetryLayer::default().plain("db").retry(|| flaky(&calls, 4, TimedOut)).await.unwrap(),
        5
    );
}

#[tokio::test]
async fn a_retried_closure_can_be_spawned() {
    let db = layer(Policy::new()).plain("db");
    let task = tokio::spawn(async move {
        let key = String::from("key");
        db.retry(|| async { Ok::<_, anyhow::Error>(key.len()) }).await
    });
    assert_eq!(task.await.unwrap().unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_error_is_final_until_a_classifier_says_otherwise() {
    let (db, calls) = (layer(Policy::new()).plain("db"), Cell::new(0));
    let error = db.retry(|| flaky(&calls, 2, Deadlock)).await.unwrap_err();
    let error = error.downcast::<std::fmt::Error>().unwrap_err();
    assert_eq!((error.downcast::<io::Error>().unwrap().kind(), calls.get()), (Deadlock, 1));
    let db = db.classify_error(|_: &io::Error, _| Verdict::TRANSIENT);
    assert_eq!(db.retry(|| flaky(&calls, 2, Deadlock)).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_inside_a_closure_proves_nothing_of_its_earlier_steps() {
    let (db, calls) = (layer(Policy::new().repeat(Repeat::IfUnsent)).plain("db"), Cell::new(0));
    let error = db.retry(|| flaky(&calls, 1, ConnectionRefused)).await.unwrap_err();
    assert_eq!((error.report().unwrap().stop, calls.get()), (Stop::NotRepeatable, 1));
}

#[tokio::test(start_paused = true)]
async fn closures_under_one_key_share_a_pause() {
    let (layer, calls) = (layer(Policy::new()), Cell::new(0));
    layer.upstreams().pause("db");
    assert_eq!(
        layer.plain("db").retry(|| flaky(&calls, 0, Other)).await.unwrap_err().kind(),
        ErrorKind::Paused
    );
    assert_eq!(layer.plain("cache").retry(|| flaky(&calls, 0, Other)).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_service_is_keyed_and_judged_by_closures() {
    let calls = Cell::new(0);
    let layer = layer(Policy::new())
        .plain("unused")
        .key_by(|shard: &String| shard.into())
        .classify(|reply: &u32, verdict| if *reply < 3 { Verdict::THROTTLED } else { verdict });
    let service = layer.layer(service_fn(|_: String| flaky(&calls, 0, Other)));
    assert_eq!(service.oneshot("eu".to_owned()).await.unwrap(), 3);
    assert_eq!(layer.upstreams().list()[0].name, "eu");
}

#[tokio::test(start_paused = true)]
async fn a_queue_follows_the_schedule_without_sleeping() {
    let start = tokio::time::Instant::now();
    let mail =
        layer(Policy::new().backoff(JitterBackoff::default().jitter(Jitter::None))).plain("mail");
    let decisions = [1, 2, 3, 4].map(|attempts| match mail.decide(attempts, failure(TimedOut)) {
        Decision::Requeue { after, attempts } => Ok((after, attempts)),
        Decision::GiveUp { stop, .. } => Err(stop),
        Decision::Done(()) => panic!("it failed"),
    });
    assert_eq!(
        decisions,
        [Ok((ms(100), 1)), Ok((ms(400), 2)), Ok((ms(1600), 3)), Err(Stop::AttemptsExhausted)]
    );
    assert!(matches!(
        mail.decide(1, failure(InvalidInput)),
        Decision::GiveUp { stop: Stop::NotRetryable, .. }
    ));
    assert!(matches!(mail.decide(u32::MAX, failure(TimedOut)), Decision::GiveUp { .. }));
    assert_eq!(start.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_queue_and_a_closure_pay_from_one_budget() {
    let (mail, calls) = (layer(Policy::new().budget_reserve(1)).plain("mail"), Cell::new(0));
    assert!(matches!(mail.decide(1, failure(TimedOut)), Decision::Requeue { .. }));
    assert!(matches!(
        mail.decide(1, failure(TimedOut)),
        Decision::GiveUp { stop: Stop::BudgetExhausted, .. }
    ));
    assert!(mail.retry(|| flaky(&calls, 2, TimedOut)).await.is_err());
    assert!(matches!(mail.decide(2, io::Result::Ok(())), Decision::Done(())));
    assert_eq!(mail.retry(|| flaky(&calls, 2, TimedOut)).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn during_an_outage_jobs_go_back_without_an_attempt_or_a_charge() {
    let (mail, calls) = (layer(Policy::new()).plain("mail"), Cell::new(0));
    for job in 0..1000 {
        let decision = mail.decide(1, mail.attempt(flaky(&calls, 1000, TimedOut)).await);
        assert!(
            matches!(decision, Decision::Requeue { attempts, .. } if attempts == u32::from(job < 10))
        );
    }
    assert_eq!((calls.get(), mail.budget().of("mail").balance()), (10, 90.0));
}

/// Runs one job until the worker lets go of it, or 50 times.
async fn work_off(upstream: &Mock, request: fn(&str) -> Call) {
    let (client, worker) =
        (layer(Policy::new()).layer(upstream.clone()), layer(Policy::new()).plain("jobs"));
    let mut had = 0;
    for _ in 0..50 {
        let outcome = worker.attempt(send(&client, request(HOST))).await;
        let Decision::Requeue { after, attempts } = worker.decide(had + 1, outcome) else { return };
        had = attempts;
        sleep(after).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_does_not_requeue_a_post_that_the_client_would_not_repeat() {
    let upstream = Mock::answering([RESET]);
    work_off(&upstream, post).await;
    assert_eq!(upstream.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_worker_does_not_multiply_the_clients_attempts() {
    let upstream = Mock::answering([RESET]);
    work_off(&upstream, get).await;
    assert_eq!(upstream.count(), 4);
}

#[tokio::test(start_paused = true)]
async fn another_upstreams_refusal_does_not_make_a_job_unsent() {
    let http = layer(Policy::new());
    http.upstreams().pause("http://ledger");
    let upstream = Mock::answering([OK]);
    let client = http.layer(upstream.clone());
    let worker = layer(Policy::new().repeat(Repeat::IfUnsent)).plain("jobs");
    let mut had = 0;
    for _ in 0..50 {
        let job = async {
            send(&client, post("http://payments")).await?;
            send(&client, post("http://ledger")).await
        };
        let outcome = worker.attempt(job).await;
        let Decision::Requeue { attempts, .. } = worker.decide(had + 1, outcome) else { break };
        had = attempts;
    }
    assert_eq!(upstream.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn work_that_has_run_is_not_reported_unsent() {
    let http = layer(Policy::new());
    http.upstreams().pause("http://ledger");
    let client = http.layer(Mock::answering([OK]));
    let worker = layer(Policy::new()).plain("jobs");
    let job = || async {
        send(&client, post("http://payments")).await?;
        send(&client, post("http://ledger")).await
    };
    assert!(!worker.retry(job).await.unwrap_err().verdict().is_unsent());
}

#[tokio::test(start_paused = true)]
async fn a_requeue_after_throttling_is_not_paid_back() {
    let worker =
        layer(Policy::new()).plain("jobs").classify_error(|_: &io::Error, _| Verdict::THROTTLED);
    for _ in 0..50 {
        drop(worker.decide(1, Err::<(), _>(io::Error::other("slow down"))));
        drop(worker.decide(2, Ok::<_, io::Error>(())));
    }
    let balance = worker.budget().of("jobs").balance();
    assert!(balance < 60.0, "{balance}");
}
