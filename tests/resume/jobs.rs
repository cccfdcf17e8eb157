use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;

use futures_util::{StreamExt, TryStreamExt};
use seawall::resume::{Job, MemoryStore, Receipt, Relay, ResumeError, Stale, Step, Store};
use seawall::{Policy, Stop, Verdict};
use tower::BoxError;

use crate::observed::Observed;
use crate::{SECOND, chain, layer, reset};

/// Page `number` of `last`, whose one event is its number.
pub(crate) fn page<W: Default>(number: Option<u32>, last: u32) -> Step<u32, u32, W> {
    let number = number.unwrap_or(1);
    Step::new([number], (number < last).then_some(number + 1))
}

pub(crate) async fn outbox<S: Store>(store: &S) -> Vec<S::Payload> {
    store.pending(usize::MAX).await.unwrap().into_iter().map(|(_, event)| event.payload).collect()
}

#[tokio::test(start_paused = true)]
async fn each_step_has_attempts_of_its_own_and_none_is_run_again() {
    let (store, asked) = (MemoryStore::new("pages"), RefCell::new(Vec::new()));
    let job = Job::new(&store, async |number| {
        asked.borrow_mut().push(number.unwrap_or(1));
        if asked.borrow().len() % 4 == 0 { Ok(page(number, 3)) } else { Err(reset()) }
    });
    job.run().await.unwrap();
    assert_eq!(*asked.borrow(), [1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]);
    assert_eq!(outbox(&store).await, [1, 2, 3]);

    job.run().await.unwrap();
    assert_eq!(asked.borrow().len(), 12, "a finished job has no steps left");
}

#[tokio::test(start_paused = true)]
async fn a_second_run_goes_on_from_the_last_commit() {
    let (store, is_broken) = (MemoryStore::new("pages"), Cell::new(true));
    let job = Job::new(&store, async |number| match number {
        Some(190) if is_broken.get() => Err(reset()),
        number => Ok(page(number, 200)),
    });
    let Err(ResumeError::Call(error)) = job.run().await else { panic!("page 190 is broken") };
    assert_eq!(error.report().unwrap().stop, Stop::AttemptsExhausted);
    is_broken.set(false);
    assert_eq!(job.stream().try_concat().await.unwrap(), Vec::from_iter(190..=200));
    assert_eq!(outbox(&store).await, Vec::from_iter(1..=200));
}

#[tokio::test(start_paused = true)]
async fn a_stream_yields_only_what_is_committed_and_ends_at_an_error() {
    let store = MemoryStore::new("pages");
    let job = Job::new(&store, async |number| match number {
        Some(3) => Err("broken"),
        number => Ok(page(number, 9)),
    });
    let mut stream = job.stream();
    assert_eq!(stream.try_next().await.unwrap(), Some(vec![1]));
    assert_eq!(outbox(&store).await, [1], "it does not run ahead");
    assert_eq!(stream.map(|step| step.ok()).collect::<Vec<_>>().await, [Some(vec![2]), None]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_checkpoint_is_refreshed_and_never_sent_again() {
    let observed = Observed::start();
    let (store, asked) = (MemoryStore::new("pages"), RefCell::new(Vec::new()));
    // Every cursor is dead by the time it is used, but each refresh gets one page further.
    let job = Job::new(&store, async |cursor: Option<(u32, bool)>| {
        let (number, is_fresh) = cursor.unwrap_or((1, true));
        asked.borrow_mut().push((number, is_fresh));
        let next = (number < 9).then_some((number + 1, false));
        is_fresh.then(|| Step::new([number], next)).ok_or(Stale)
    });
    job.refresh(async |(number, _)| Ok::<_, Infallible>((number, true))).run().await.unwrap();
    assert_eq!(asked.borrow()[..4], [(1, true), (2, false), (2, true), (3, false)]);
    assert_eq!(asked.borrow().len(), 17);
    assert_eq!(outbox(&store).await, Vec::from_iter(1..=9));
    assert_eq!(observed.sum("seawall_refreshes_total", &["job:pages"]), 8.0);
}

#[tokio::test(start_paused = true)]
async fn a_classifier_can_call_an_error_stale() {
    let crm = layer(Policy::new()).plain("crm").classify_error(|_: &io::Error, _| Verdict::STALE);
    let store = MemoryStore::new("pages");
    let job = Job::new(&store, async |number| match number {
        Some(2) => Err(io::Error::other("InvalidCursor")),
        number => Ok(page(number, 3)),
    });
    job.through(crm).refresh(async |_| Ok::<_, Infallible>(3)).run().await.unwrap();
    assert_eq!(outbox(&store).await, [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn refreshing_without_progress_stops_soon() {
    let (store, calls) = (MemoryStore::new("pages"), Cell::new(0));
    let job = Job::new(&store, async |number| {
        calls.update(|calls| calls + 1);
        if number.is_none() { Ok(page(number, 9)) } else { Err(Stale) }
    });
    assert!(matches!(job.run().await, Err(ResumeError::Stale(_))));
    assert_eq!(calls.take(), 2, "with no refresh function, a stale request is sent once");

    let job = job.refresh(async |_| Ok::<_, Infallible>(100 + calls.get()));
    assert!(matches!(job.run().await, Err(ResumeError::Stale(_))));
    assert_eq!(calls.get(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_leads_back_to_the_same_place_is_no_progress() {
    let (store, calls) = (MemoryStore::<u32, u32>::new("pages"), Cell::new(0));
    let job = Job::new(&store, async |number| {
        calls.update(|calls| calls + 1);
        assert!(calls.get() < 10, "it goes in circles");
        if number == Some(3) {
            Err(Stale)
        } else {
            Ok(Step::new([], Some(number.unwrap_or(1) + 1)))
        }
    });
    let outcome = job.refresh(async |_| Ok::<_, Infallible>(2)).run().await;
    assert!(matches!(outcome, Err(ResumeError::Stale(_))));
    assert_eq!(calls.get(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_fails_is_retried() {
    let (store, refreshes) = (MemoryStore::new("pages"), Cell::new(0));
    let job =
        Job::new(&store, async |number| (number != Some(2)).then(|| page(number, 3)).ok_or(Stale));
    let job =
        job.refresh(
            async |_| if refreshes.replace(refreshes.get() + 1) < 2 { Err(reset()) } else { Ok(3) },
        );
    job.run().await.unwrap();
    assert_eq!(refreshes.get(), 3);
}

#[tokio::test(start_paused = true)]
async fn two_runs_cannot_both_commit_a_step() {
    let store = MemoryStore::new("pages");
    let job = Job::new(&store, async |number| {
        tokio::time::sleep(SECOND).await;
        Ok::<_, Infallible>(page(number, 3))
    });
    let outcomes = tokio::join!(job.run(), job.run());
    use ResumeError::Superseded;
    assert!(matches!(outcomes, (Ok(()), Err(Superseded)) | (Err(Superseded), Ok(()))));
    assert_eq!(outbox(&store).await, [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn no_checkpoint_or_payload_is_logged_or_shown() {
    let observed = Observed::start();
    let store = MemoryStore::new("pages");
    let step = || Step::new(["secret"], Some("secret"));
    let job = Job::new(&store, async |cursor| cursor.is_none().then(step).ok_or(Stale));
    let job = job.refresh(async |cursor| Ok::<_, Infallible>(cursor));
    let error = job.run().await.unwrap_err();
    let mut shown =
        format!("{:?}", (&error, &job, step(), store.load().await, store.pending(1).await));
    let relay =
        Relay::new(&store, async |_| Ok::<_, Infallible>(Receipt::Refused("secret".into())));
    relay.drain().await.unwrap();
    shown += &format!("{:?}{}{}", (&store, store.set_aside(1)), chain(error), observed.log());
    assert!(
        shown.contains("refreshing a stale checkpoint") && !shown.contains("secret"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_job_and_its_relay_can_be_spawned() {
    let task = tokio::spawn(async {
        let store = MemoryStore::new("pages");
        let job = Job::new(&store, async |number| Ok::<_, BoxError>(page(number, 3)));
        job.refresh(async |number| Ok::<_, BoxError>(number)).run().await?;
        Relay::new(&store, async |_| Ok::<_, BoxError>(Receipt::Accepted)).drain().await
    });
    assert_eq!(task.await.unwrap().unwrap().delivered, 3);
}
