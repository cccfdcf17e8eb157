use futures_util::future::join_all;
use futures_util::poll;
use seawall::breaker::CircuitBreaker;
use seawall::upstream::State;
use seawall::{CircuitBreakerLayer, ErrorKind, Jitter, JitterBackoff, Policy, Stop, Upstreams};
use tokio::time::{sleep, timeout};
use tower::Layer;

use crate::mock::*;

fn state(upstreams: &Upstreams) -> State {
    upstreams.status(HOST).unwrap().state
}

fn alone(upstream: &Mock) -> (CircuitBreaker<Mock>, Upstreams) {
    let layer = CircuitBreakerLayer::new(Policy::new().seed(1)).unwrap();
    (layer.layer(upstream.clone()), layer.upstreams().clone())
}

/// A breaker that has opened, and is ready to probe.
async fn ready_to_probe(then: Answer) -> (CircuitBreaker<Mock>, Upstreams, Mock) {
    let upstream = Mock::new(move |arrival| if arrival.number < 10 { UNAVAILABLE } else { then });
    let (client, upstreams) = alone(&upstream);
    repeat(&client, 10).await;
    sleep(ms(100)).await;
    (client, upstreams, upstream)
}

#[tokio::test(start_paused = true)]
async fn opens_as_fast_after_many_successes_as_after_none_and_then_fails_at_once() {
    for successes in [0, 100_000] {
        let upstream =
            Mock::new(move |arrival| if arrival.number < successes { OK } else { UNAVAILABLE });
        let (client, _) = alone(&upstream);
        repeat(&client, successes + 50).await;
        assert_eq!(upstream.count(), successes + 10);
        let error = send(&client, get(HOST)).await.unwrap_err();
        assert_eq!((error.kind(), upstream.elapsed()), (ErrorKind::BreakerOpen, ms(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_calls_make_one_probe() {
    let (client, upstreams, upstream) = ready_to_probe(OK.after(ms(10))).await;
    let outcomes = join_all((0..1000).map(|_| send(&client, get(HOST)))).await;
    assert_eq!(
        (outcomes.iter().filter(|outcome| outcome.is_ok()).count(), upstream.count()),
        (1, 11)
    );
    assert_eq!(state(&upstreams), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_or_says_nothing_lets_another_go() {
    for probe in [NEVER, status(429)] {
        let (client, upstreams, upstream) = ready_to_probe(probe).await;
        drop(timeout(ms(1), send(&client, get(HOST))).await);
        assert_eq!(state(&upstreams), State::Open);
        upstream.switch_to(OK);
        assert_eq!(send(&client, get(HOST)).await.unwrap().status(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_success_from_before_the_outage_changes_nothing() {
    let (client, upstreams) = alone(&Mock::answering([OK.after(ms(20)), UNAVAILABLE]));
    let (slow, ()) = tokio::join!(biased; send(&client, get(HOST)), repeat(&client, 10));
    assert_eq!((slow.unwrap().status().as_u16(), state(&upstreams)), (200, State::Open));
}

#[tokio::test(start_paused = true)]
async fn not_found_too_many_requests_and_cancelled_calls_leave_it_closed() {
    for answer in [status(404), status(429), NEVER] {
        let upstream = Mock::answering([answer]);
        let (client, upstreams) = alone(&upstream);
        for _ in 0..500 {
            drop(timeout(ms(1), send(&client, get(HOST))).await);
        }
        assert_eq!((upstream.count(), state(&upstreams)), (500, State::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn attempt_timeouts_open_it_and_deadlines_do_not() {
    let once = || Policy::new().max_attempts(1);
    for (policy, expected) in
        [(once().attempt_timeout(ms(5)), State::Open), (once().deadline(ms(5)), State::Closed)]
    {
        let layer = layer(policy);
        repeat(&layer.layer(Mock::answering([NEVER])), 10).await;
        assert_eq!(state(layer.upstreams()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn posts_ride_through_a_restart_for_free_and_leave_spread_out() {
    let upstream =
        Mock::new(|arrival| if arrival.at < ms(2000) { REFUSED } else { OK.after(ms(1)) });
    let layer = layer(Policy::new());
    let client = layer.layer(upstream.clone());
    let outcomes = join_all((0..2000).map(|_| send(&client, post(HOST)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(outcomes.iter().filter(|outcome| report(outcome).attempts == 1).count() > 1950);
    assert!(layer.budget().of(HOST).balance() >= 100.0);

    let served: Vec<_> =
        upstream.arrivals().iter().map(|arrival| arrival.at).filter(|at| *at >= ms(2000)).collect();
    assert_eq!(served.len(), 2000);
    assert!((ms(150)..=ms(205)).contains(&(served[1990] - served[0])));
}

/// A stack whose breaker has just opened on an upstream that stays down.
async fn just_opened(policy: Policy) -> (seawall::Seawall<Mock>, Upstreams, Mock) {
    let (layer, upstream) = (layer(policy), Mock::answering([UNAVAILABLE]));
    let client = layer.layer(upstream.clone());
    join_all((0..10).map(|_| send(&client, post(HOST)))).await;
    assert_eq!(state(layer.upstreams()), State::Open);
    (client, layer.upstreams().clone(), upstream)
}

#[tokio::test(start_paused = true)]
async fn riding_ends_with_the_window_and_later_calls_fail_at_once() {
    let (client, _, upstream) = just_opened(Policy::new()).await;
    let outcomes = join_all((0..500).map(|_| send(&client, post(HOST)))).await;
    let refused = outcomes.iter().filter(|outcome| report(outcome).stop == Stop::BreakerOpen);
    assert!(refused.count() > 450);
    assert_eq!(upstream.elapsed(), ms(3000));
    repeat(&client, 100).await;
    assert_eq!(upstream.elapsed(), ms(3000));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_bounded_and_keep_their_deadline() {
    let (client, _, upstream) =
        just_opened(Policy::new().breaker_max_waiters(3).deadline(ms(40))).await;
    for _ in 0..2 {
        let outcomes = join_all((0..5).map(|_| timeout(ms(1), send(&client, get(HOST))))).await;
        assert_eq!(
            outcomes.iter().map(Result::is_err).collect::<Vec<_>>(),
            [true, true, true, false, false]
        );
    }
    let error = send(&client, get(HOST)).await.unwrap_err();
    assert_eq!((error.kind(), upstream.elapsed()), (ErrorKind::DeadlineExceeded, ms(42)));
    assert!(error.verdict().is_unsent());
}

#[tokio::test(start_paused = true)]
async fn opening_between_attempts_gives_an_error_that_names_the_last_failure() {
    let backoff = JitterBackoff::fixed(ms(10)).jitter(Jitter::None);
    let layer = layer(Policy::new().backoff(backoff).ride_through(ms(5)).budget_per_second(0.0));
    let client = layer.layer(Mock::answering([RESET, UNAVAILABLE]));
    let others = join_all((0..9).map(|_| send(&client, post(HOST))));
    let (outcome, _) = tokio::join!(biased; send(&client, get(HOST)), others);
    let error = outcome.unwrap_err();
    assert_eq!(
        error.to_string(),
        "call to http://host refused: the circuit breaker is open; last failure: the connection broke \
         (1 attempt, waited 10 ms, breaker open)"
    );
    assert_eq!(error.find::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::ConnectionReset);
    assert!(!error.verdict().is_unsent());
    assert_eq!(layer.budget().of(HOST).balance(), 100.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_of_an_old_outage_gives_the_real_failure_without_a_sleep() {
    let (client, _, upstream) = just_opened(Policy::new()).await;
    sleep(ms(10_000)).await;
    let outcome = send(&client, get(HOST)).await;
    assert_eq!((report(&outcome).stop, upstream.elapsed()), (Stop::BreakerOpen, ms(10_000)));
    assert_eq!(outcome.unwrap().status(), 503);
}

#[tokio::test(start_paused = true)]
async fn a_pause_ends_rides_at_once_and_lasts_until_resumed() {
    let (client, upstreams, upstream) = just_opened(Policy::new()).await;
    let mut changes = upstreams.subscribe();
    let (rider, ()) = tokio::join!(biased; send(&client, get(HOST)), async { upstreams.pause("HTTP://Host:80/") });
    assert_eq!((rider.unwrap_err().kind(), upstream.elapsed()), (ErrorKind::Paused, ms(0)));

    upstream.switch_to(OK);
    sleep(ms(86_400_000)).await;
    assert_eq!(report(&send(&client, get(HOST)).await).stop, Stop::Paused);
    upstreams.resume(HOST);
    assert_eq!(send(&client, get(HOST)).await.unwrap().status(), 200);
    let seen = [(); 3].map(|()| changes.try_recv().unwrap().state);
    assert_eq!(seen, [State::Paused, State::Open, State::Closed]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_does_not_fail_the_others() {
    let mut failures = Vec::new();
    for is_parked in [false, true] {
        let upstream = Mock::answering([UNAVAILABLE]);
        let client = layer(Policy::new()).layer(upstream.clone());
        for _ in 0..10 {
            drop(send(&client, post(HOST)).await);
        }
        upstream.switch_to(OK.after(ms(5)));
        let mut parked = Box::pin(send(&client, get(HOST)));
        if is_parked {
            assert!(poll!(&mut parked).is_pending());
        }
        let outcomes = join_all((0..50).map(|_| send(&client, get(HOST)))).await;
        failures.push(outcomes.iter().filter(|outcome| outcome.is_err()).count());
    }
    assert_eq!(failures, [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn turning_the_breaker_off_ends_its_refusals() {
    let upstream = Mock::answering([UNAVAILABLE]);
    let layer = CircuitBreakerLayer::default();
    let client = layer.layer(upstream.clone());
    repeat(&client, 10).await;
    layer.upstreams().reload(Policy::new().breaker_enabled(false)).unwrap();
    sleep(ms(60_000)).await;
    repeat(&client, 10).await;
    assert_eq!(upstream.count(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_the_breaker_alone_is_unsent() {
    let client = CircuitBreakerLayer::default().layer(Mock::answering([UNAVAILABLE]));
    repeat(&client, 10).await;
    let error = send(&client, post(HOST)).await.unwrap_err();
    assert_eq!((error.kind(), error.verdict().is_unsent()), (ErrorKind::BreakerOpen, true));
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_under_the_breaker_alone() {
    let upstream = Mock::answering([OK]);
    let (client, upstreams) = alone(&upstream);
    upstreams.pause(HOST);
    assert_eq!(send(&client, get(HOST)).await.unwrap_err().kind(), ErrorKind::Paused);
    assert_eq!(upstream.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_error_through_the_breaker_alone_has_its_verdict() {
    let (client, _) = alone(&Mock::answering([RESET]));
    assert!(send(&client, get(HOST)).await.unwrap_err().verdict().is_retryable());
}

#[tokio::test(start_paused = true)]
async fn a_healthy_spell_outweighs_the_flakiness_before_it() {
    let upstream = Mock::new(|arrival| match arrival.number {
        number @ ..400 if number % 2 == 0 => UNAVAILABLE,
        ..2000 => OK,
        _ => UNAVAILABLE,
    });
    repeat(&alone(&upstream).0, 2100).await;
    assert_eq!(upstream.count(), 2000 + 10);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_probes_soon_after_another_probe_has_failed() {
    let (client, _, upstream) = just_opened(Policy::new().max_attempts(1)).await;
    upstream.switch_to(UNAVAILABLE.after(ms(10)));
    let before = upstream.count();
    join_all((0..3).map(|_| send(&client, get(HOST)))).await;
    let probes = &upstream.arrivals()[before..];
    assert_eq!(probes.len(), 3);
    assert!(probes.windows(2).all(|pair| pair[1].at - pair[0].at <= ms(120)));
}
