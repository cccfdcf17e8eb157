//! Backoff, hints, timeouts and deadlines.

use std::collections::HashSet;

use futures_util::future::join_all;
use seawall::{
    Deadline, ErrorKind, Hedge, Jitter, JitterBackoff, Policy, Report, SeawallLayer, Stop,
};
use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt};

use crate::mock::*;

fn exact() -> Policy {
    Policy::new().backoff(JitterBackoff::default().jitter(Jitter::None))
}

#[tokio::test(start_paused = true)]
async fn four_attempts_follow_the_schedule_and_end_with_the_last_response() {
    let upstream = Mock::answering([UNAVAILABLE]);
    let outcome = send(&layer(exact()).layer(upstream.clone()), get(HOST)).await;
    let times: Vec<_> = upstream.arrivals().iter().map(|arrival| arrival.at).collect();
    assert_eq!(times, [ms(0), ms(100), ms(500), ms(2100)]);
    let Report { attempts, waited, stop, .. } = report(&outcome);
    assert_eq!((attempts, waited, stop), (4, ms(2100), Stop::AttemptsExhausted));
    assert_eq!(outcome.unwrap().status(), 503);
}

#[tokio::test(start_paused = true)]
async fn the_first_call_of_a_new_process_is_retried() {
    let outcome =
        send(&SeawallLayer::default().layer(Mock::answering([RESET, OK])), get(HOST)).await;
    assert_eq!((report(&outcome).attempts, report(&outcome).stop), (2, Stop::Succeeded));
}

#[tokio::test(start_paused = true)]
async fn clones_that_fail_together_wait_differently() {
    for layer in [SeawallLayer::default(), layer(Policy::new())] {
        let upstream = Mock::new(|arrival| if arrival.number < 9 { UNAVAILABLE } else { OK });
        let client = layer.layer(upstream.clone());
        join_all((0..9).map(|_| send(&client, get(HOST)))).await;
        let times: HashSet<_> = upstream.arrivals()[9..].iter().map(|arrival| arrival.at).collect();
        assert!(times.len() > 2, "{times:?}");
        assert!(times.iter().all(|time| (ms(50)..=ms(100)).contains(time)), "{times:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_immediate_retry_takes_no_time() {
    let upstream = Mock::answering([UNAVAILABLE, UNAVAILABLE, OK]);
    let client = layer(Policy::new().backoff(JitterBackoff::immediate())).layer(upstream.clone());
    assert_eq!(send(&client, get(HOST)).await.unwrap().status(), 200);
    assert_eq!(upstream.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_hint_is_stretched_but_never_cut() {
    let client = layer(Policy::new());
    for _ in 0..50 {
        let upstream = Mock::answering([status(429).with("retry-after", "1"), OK]);
        send(&client.layer(upstream.clone()), get(HOST)).await.unwrap();
        assert!((ms(1000)..=ms(1200)).contains(&upstream.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_the_deadline_gives_the_real_failure_now() {
    for (answer, ends) in [(UNAVAILABLE, ms(500)), (UNAVAILABLE.with("retry-after", "2"), ms(0))] {
        let upstream = Mock::answering([answer]);
        let outcome =
            send(&layer(exact().deadline(ms(2000))).layer(upstream.clone()), get(HOST)).await;
        assert_eq!((report(&outcome).stop, upstream.elapsed()), (Stop::Deadline, ends));
        assert_eq!(outcome.unwrap().status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn the_earlier_deadline_ends_an_attempt_and_names_the_last_failure() {
    for (policy, request) in [(1000, 9000), (9000, 1000)] {
        let upstream = Mock::answering([RESET, NEVER]);
        let mut call = get(HOST);
        call.extensions_mut().insert(Deadline::after(ms(request)));
        let error = send(&layer(exact().deadline(ms(policy))).layer(upstream.clone()), call)
            .await
            .unwrap_err();
        assert_eq!((error.kind(), upstream.elapsed()), (ErrorKind::DeadlineExceeded, ms(1000)));
        assert_eq!(
            error.find::<std::io::Error>().unwrap().kind(),
            std::io::ErrorKind::ConnectionReset
        );
        assert!(!error.verdict().is_unsent());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_past_its_deadline_is_not_sent() {
    let upstream = Mock::answering([OK]);
    let mut call = post(HOST);
    call.extensions_mut().insert(Deadline::after(ms(0)));
    let error = send(&layer(Policy::new()).layer(upstream.clone()), call).await.unwrap_err();
    assert_eq!((error.kind(), upstream.count()), (ErrorKind::DeadlineExceeded, 0));
    assert!(error.verdict().is_unsent());
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_times_out_is_retried_only_if_it_may_be_repeated() {
    let layer = layer(exact().attempt_timeout(ms(300)));
    let upstream = Mock::answering([NEVER, OK]);
    assert_eq!(send(&layer.layer(upstream.clone()), get(HOST)).await.unwrap().status(), 200);
    assert_eq!(upstream.elapsed(), ms(400));

    let outcome = send(&layer.layer(Mock::answering([NEVER, OK])), post(HOST)).await;
    assert_eq!(report(&outcome).stop, Stop::NotRepeatable);
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::AttemptTimeout);
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_in_its_sleep_stops_and_is_paid_back() {
    let (layer, upstream) = (layer(exact().budget_per_second(0.0)), Mock::answering([UNAVAILABLE]));
    let mut call = Box::pin(send(&layer.layer(upstream.clone()), get(HOST)));
    assert!(timeout(ms(50), &mut call).await.is_err());
    assert_eq!(layer.budget().of(HOST).balance(), 99.0);
    drop(call);
    sleep(ms(10_000)).await;
    assert_eq!((upstream.count(), layer.budget().of(HOST).balance()), (1, 100.0));
}

#[tokio::test(start_paused = true)]
async fn attempts_that_are_awaited_in_turn_do_not_time_out_before_they_begin() {
    let upstream = Mock::answering([OK.after(ms(600))]);
    let mut client = layer(Policy::new().attempt_timeout(ms(1000))).layer(upstream);
    let mut calls = Vec::new();
    for _ in 0..15 {
        calls.push(ServiceExt::<Call>::ready(&mut client).await.unwrap().call(post(HOST)));
    }
    let mut failures = 0;
    for call in calls {
        failures += usize::from(call.await.is_err());
    }
    let was_refused = timeout(ms(610), send(&client, get(HOST))).await.is_err();
    assert_eq!((failures, was_refused), (0, false));
}

#[tokio::test(start_paused = true)]
async fn a_final_answer_to_a_get_is_not_held_for_a_stuck_hedge() {
    let upstream = Mock::answering([status(404).after(ms(200)), NEVER]);
    let client = layer(Policy::new().hedge(Hedge::After(ms(100)))).layer(upstream);
    assert!(timeout(ms(3_600_000), send(&client, get(HOST))).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_final_answer_is_not_lost_to_a_failed_hedge() {
    let upstream = Mock::answering([status(404).after(ms(200)), RESET.after(ms(200))]);
    let client = layer(Policy::new().hedge(Hedge::After(ms(100)))).layer(upstream);
    assert_eq!(send(&client, get(HOST)).await.unwrap().status(), 404);
}
