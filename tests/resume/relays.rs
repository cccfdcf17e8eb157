use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::convert::Infallible;

use futures_util::TryStreamExt;
use http::Response;
use seawall::resume::{Event, Job, MemoryStore, Receipt, Relay, ResumeError, Store};
use seawall::{ErrorKind, Policy};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use crate::jobs::{outbox, page};
use crate::observed::Observed;
use crate::{SECOND, layer, reset};

async fn store_of(events: u32) -> MemoryStore<u32, u32> {
    let store = MemoryStore::new("pages");
    Job::new(&store, async |number| Ok::<_, Infallible>(page(number, events))).run().await.unwrap();
    store
}

fn answer(status: u16) -> Result<Receipt, seawall::Error> {
    Receipt::of(&Response::builder().status(status).body(()).unwrap())
}

#[tokio::test(start_paused = true)]
async fn delivers_in_order_with_one_key_for_each_event() {
    let (store, sent) = (store_of(600).await, RefCell::new(Vec::new()));
    let relay = Relay::new(&store, async |Event { key, payload }| {
        sent.borrow_mut().push((payload, key));
        if sent.borrow().len() % 3 == 0 { Err(reset()) } else { Ok(Receipt::Accepted) }
    });
    assert_eq!(relay.drain().await.unwrap().delivered, 600);
    let mut sent = sent.take();
    sent.dedup();
    assert!(sent.iter().map(|(payload, _)| *payload).eq(1..=600));
    assert_eq!(sent.iter().map(|(_, key)| key).collect::<HashSet<_>>().len(), 600);
    assert_eq!(outbox(&store).await, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_event_is_set_aside_and_blocks_nothing() {
    let observed = Observed::start();
    let store = store_of(4).await;
    let (_, second) = store.pending(2).await.unwrap().remove(1);
    let relay = Relay::new(&store, async |event| answer([422, 200][event.payload as usize % 2]));
    let drained = relay.drain().await.unwrap();
    assert_eq!((drained.delivered, drained.set_aside), (2, 2));
    let aside = &store.set_aside(9)[0];
    assert_eq!((&aside.event, &*aside.reason), (&second, "422 Unprocessable Entity"));
    assert_eq!(observed.sum("seawall_relayed_events_total", &["set_aside"]), 2.0);
    assert!(observed.log().contains("ERROR seawall: setting refused events aside"));

    assert_eq!(store.requeue(), 2);
    assert_eq!(outbox(&store).await, [2, 4]);
}

#[tokio::test(start_paused = true)]
async fn no_trouble_of_the_sink_sets_an_event_aside() {
    let statuses = [301, 401, 403, 404, 405, 408, 409, 410, 429, 500, 501, 503, 507, 521];
    let failures = statuses.map(Ok).into_iter().chain([Err(true), Err(false)]);
    for failure in failures {
        let store = store_of(3).await;
        let relay = Relay::new(&store, async |event| -> Result<_, BoxError> {
            match failure {
                _ if event.payload == 1 => Ok(Receipt::Accepted),
                Ok(status) => Ok(answer(status)?),
                Err(true) => Err(reset().into()),
                Err(false) => Err("an error of no known kind".into()),
            }
        });
        assert!(matches!(relay.drain().await, Err(ResumeError::Call(_))), "{failure:?}");
        assert_eq!((outbox(&store).await, store.set_aside(1)), (vec![2, 3], vec![]), "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_sink_keeps_its_events_until_it_is_resumed() {
    let (store, layer) = (store_of(3).await, layer(Policy::new()));
    let relay = Relay::new(&store, async |_| answer(204)).through(layer.plain("sink"));
    layer.upstreams().pause("sink");
    let Err(ResumeError::Call(error)) = relay.drain().await else { panic!("it is paused") };
    assert_eq!(error.kind(), ErrorKind::Paused);
    layer.upstreams().resume("sink");
    assert_eq!(relay.drain().await.unwrap().delivered, 3);
}

/// A slow relay writes its receipt after a quick one has emptied the outbox and a new event has come.
pub(crate) async fn assert_late_receipts_are_ignored<S>(store: &S)
where
    S: Store<Checkpoint = u32, Payload = u32, Writes: Default>,
{
    let job = Job::new(store, async |number| Ok::<_, Infallible>(page(number, 2)));
    let mut steps = job.stream();
    steps.try_next().await.unwrap();
    let (number, _) = store.pending(1).await.unwrap()[0];
    store.settle(vec![(number, Receipt::Accepted)]).await.unwrap();
    steps.try_next().await.unwrap();
    for late in [Receipt::Refused("late".into()), Receipt::Accepted] {
        store.settle(vec![(number, late)]).await.unwrap();
        assert_eq!(outbox(store).await, [2]);
    }
}

#[tokio::test]
async fn a_late_receipt_takes_no_other_event_out() {
    assert_late_receipts_are_ignored(&MemoryStore::new("pages")).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_sink_gets_little_again_after_a_cancelled_drain() {
    let (store, sent) = (store_of(100).await, Cell::new(0));
    let relay = Relay::new(&store, async |_| {
        sent.update(|sent| sent + 1);
        sleep(2 * SECOND).await;
        answer(200)
    });
    assert!(timeout(101 * SECOND, relay.drain()).await.is_err());
    relay.drain().await.unwrap();
    assert_eq!(sent.get(), 101);
}
