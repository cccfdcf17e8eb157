use std::convert::Infallible;
use std::future::pending;

use seawall::resume::Dedup;
use tokio::time::{sleep, timeout};

use crate::SECOND;
use crate::observed::Observed;

async fn is_handled(dedup: &Dedup, source: &str, key: u32) -> bool {
    dedup.once(source, key, async || Ok::<_, Infallible>(())).await.unwrap().is_some()
}

/// Whether a new key's repeat is dropped, if it comes this many seconds later.
async fn remembers(dedup: &Dedup, source: &str, key: u32, seconds: u32) -> bool {
    assert!(is_handled(dedup, source, key).await);
    sleep(seconds * SECOND).await;
    !is_handled(dedup, source, key).await
}

#[tokio::test(start_paused = true)]
async fn a_key_is_remembered_for_the_window_and_for_its_source_only() {
    let (observed, dedup) = (Observed::start(), Dedup::new(30 * SECOND));
    assert!(is_handled(&dedup, "crm", 1).await && is_handled(&dedup, "billing", 1).await);
    sleep(30 * SECOND).await;
    assert!(!is_handled(&dedup, "crm", 1).await);
    sleep(SECOND).await;
    assert!(is_handled(&dedup, "billing", 1).await);
    assert_eq!(observed.sum("seawall_dedup_keys_total", &["crm", "duplicate"]), 1.0);
}

#[tokio::test(start_paused = true)]
async fn the_window_follows_the_depth_of_one_sources_retries() {
    let dedup = Dedup::new(30 * SECOND);
    assert!(is_handled(&dedup, "crm", 1).await);
    for wait in [2, 8, 32, 128, 512, 2048] {
        sleep(wait * SECOND).await;
        assert!(!is_handled(&dedup, "crm", 1).await, "after {wait} s");
    }
    assert!(!remembers(&dedup, "billing", 1, 31).await);
    assert!(remembers(&dedup, "crm", 2, 2048).await, "the source's other keys gain too");

    sleep(11 * 8 * 2730 * SECOND).await;
    assert!(!remembers(&dedup, "crm", 3, 31).await);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_source_keeps_its_wide_window_while_others_are_busy() {
    let dedup = Dedup::new(30 * SECOND);
    assert!(remembers(&dedup, "crm", 1, 20).await);
    sleep(2 * 8 * 20 * SECOND).await;
    for key in 0..10 {
        assert!(is_handled(&dedup, "billing", key).await);
    }
    assert!(remembers(&dedup, "crm", 2, 80).await);
}

#[tokio::test(start_paused = true)]
async fn an_event_whose_handling_failed_or_was_cancelled_is_not_seen() {
    let dedup = Dedup::new(30 * SECOND);
    assert_eq!(dedup.once("crm", 1_u32, async || Err::<(), _>("no")).await, Err("no"));
    assert!(timeout(SECOND, dedup.once("crm", 1_u32, pending::<Result<(), ()>>)).await.is_err());
    assert!(is_handled(&dedup, "crm", 1).await);
    assert!(!is_handled(&dedup, "crm", 1).await);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_waits_for_slow_handling_to_succeed_or_fail() {
    for outcome in [Ok(()), Err(())] {
        let dedup = Dedup::new(SECOND).capacity(1);
        let slow = dedup.once("crm", 0_u32, async || {
            sleep(100 * SECOND).await;
            outcome
        });
        let duplicate = async {
            sleep(50 * SECOND).await;
            for other in 1..20 {
                assert!(is_handled(&dedup, "crm", other).await);
            }
            is_handled(&dedup, "crm", 0).await
        };
        assert_eq!(tokio::join!(slow, duplicate).1, outcome.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn many_sources_share_the_capacity_and_a_bounded_set_of_labels() {
    let (observed, dedup) = (Observed::start(), Dedup::new(3600 * SECOND).capacity(100));
    let crowd = tokio::spawn(async move {
        for source in 0..2000 {
            assert!(is_handled(&dedup, &source.to_string(), 1).await);
        }
    });
    crowd.await.unwrap();
    assert!(observed.sum("seawall_dedup_keys_total", &["forgotten_early"]) >= 1890.0);
    assert!(observed.sum("seawall_dedup_keys_total", &["other"]) >= 1890.0 - 256.0);
}

#[tokio::test(start_paused = true)]
async fn a_noisy_source_loses_its_own_oldest_keys() {
    let (observed, dedup) = (Observed::start(), Dedup::new(3600 * SECOND).capacity(100));
    assert!(is_handled(&dedup, "quiet", 1).await);
    for key in 0..2000 {
        sleep(SECOND / 10).await;
        assert!(is_handled(&dedup, "noisy", key).await);
    }
    assert!(observed.sum("seawall_dedup_keys_total", &["noisy", "forgotten_early"]) >= 1890.0);
    assert!(!is_handled(&dedup, "quiet", 1).await && !is_handled(&dedup, "noisy", 1950).await);
    assert!(is_handled(&dedup, "noisy", 0).await);
}
