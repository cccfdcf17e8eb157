//! Both sides of each line that a decision draws.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use seawall::budget::{Funds, Keeper, Terms};
use seawall::upstream::State;
use seawall::{
    ErrorKind, FailureRate, Hedge, Jitter, JitterBackoff, Policy, Repeat, ReplayBody, Report,
    Route, SeawallLayer, Stop,
};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::mock::*;

fn state(layer: &SeawallLayer) -> State {
    layer.upstreams().status(HOST).unwrap().state
}

/// Each call is one attempt, and none waits for the breaker.
fn once() -> Policy {
    Policy::new().max_attempts(1).ride_through(ms(0))
}

fn waiting(millis: u64) -> Policy {
    Policy::new().backoff(JitterBackoff::fixed(ms(millis)).jitter(Jitter::None))
}

fn failing_one_in(calls: usize) -> Mock {
    Mock::new(move |arrival| if arrival.number % calls == 0 { UNAVAILABLE } else { OK })
}

#[tokio::test(start_paused = true)]
async fn one_success_ends_a_run_of_failures() {
    let upstream = failing_one_in(2);
    repeat(&layer(once().breaker_consecutive_failures(2)).layer(upstream.clone()), 200).await;
    assert_eq!(upstream.count(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_failure_rate_opens_the_breaker_only_from_its_threshold() {
    for (one_in, expected) in [(3, State::Closed), (2, State::Open)] {
        let rate = FailureRate { threshold: 0.5, window: ms(10_000), min_calls: 20 };
        let layer = layer(once().breaker_failure_rate(rate));
        repeat(&layer.layer(failing_one_in(one_in)), 200).await;
        assert_eq!(state(&layer), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_has_closed_opens_again() {
    let layer = layer(once().breaker_consecutive_failures(1));
    let client = layer.layer(failing_one_in(2));
    for expected in [State::Open, State::Closed, State::Open] {
        repeat(&client, 1).await;
        assert_eq!(state(&layer), expected);
        sleep(ms(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_takes_a_whole_run_of_failures_also_after_a_resume() {
    let layer = layer(once().pause_after(3));
    let client = layer.layer(Mock::answering([UNAVAILABLE]));
    for _ in 0..2 {
        repeat(&client, 2).await;
        assert_eq!(state(&layer), State::Closed);
        repeat(&client, 1).await;
        assert_eq!(state(&layer), State::Paused);
        layer.upstreams().resume(HOST);
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_an_old_probe_makes_no_way_past_the_latest() {
    let upstream = Mock::answering([UNAVAILABLE, NEVER]);
    let client = layer(once().breaker_consecutive_failures(1)).layer(upstream.clone());
    repeat(&client, 1).await;
    let mut probes = [(); 2].map(|()| Box::pin(send(&client, get(HOST))));
    for probe in &mut probes {
        sleep(ms(1000)).await;
        assert!(probe.now_or_never().is_none());
    }
    let [old, _latest] = probes;
    drop(old);
    drop(send(&client, get(HOST)).now_or_never());
    assert_eq!(upstream.count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_retry_sleeps_only_if_it_can_then_ride_or_probe() {
    // The ride ends after 100 ms, and the next probe is due after 1 to 2 s.
    for (wait, status, waited) in [(50, None, 100), (500, Some(503), 0), (2500, Some(200), 2500)] {
        let policy = waiting(wait).ride_through(ms(100)).breaker_min_open(ms(2000));
        let upstream = Mock::answering([UNAVAILABLE, OK]);
        let client = layer(policy.breaker_consecutive_failures(1)).layer(upstream.clone());
        let outcome = send(&client, get(HOST)).await;
        assert_eq!(outcome.ok().map(|response| response.status().as_u16()), status);
        assert_eq!(upstream.elapsed(), ms(waited));
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_spread_out_only_as_far_as_their_deadline_allows() {
    // The breaker closes within 100 ms.
    let policy = Policy::new().max_attempts(1).breaker_consecutive_failures(1).deadline(ms(120));
    let client = layer(policy).layer(Mock::answering([UNAVAILABLE, OK]));
    repeat(&client, 1).await;
    let outcomes = join_all((0..50).map(|_| send(&client, get(HOST)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_meets_a_pause_is_no_attempt_and_costs_nothing() {
    let layer = layer(waiting(100).budget_per_second(0.0));
    let call = tokio::spawn(send(&layer.layer(Mock::answering([UNAVAILABLE])), get(HOST)));
    sleep(ms(50)).await;
    layer.upstreams().pause(HOST);
    let report = report(&call.await.unwrap());
    assert_eq!((report.attempts, report.stop), (1, Stop::Paused));
    assert_eq!(layer.upstreams().status(HOST).unwrap().budget, 100.0);
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_calls_in_flight_is_exact_and_places_come_back() {
    let client = layer(Policy::new().max_in_flight(2)).layer(Mock::answering([OK.after(ms(10))]));
    for _ in 0..2 {
        let outcomes = join_all([(); 3].map(|()| send(&client, get(HOST)))).await;
        let refusals = outcomes.into_iter().map(|outcome| outcome.err().map(|error| error.kind()));
        assert_eq!(Vec::from_iter(refusals), [None, None, Some(ErrorKind::Saturated)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_has_a_report_only_if_it_was_retried() {
    for (first, attempts) in [(OK, None), (UNAVAILABLE, Some(2))] {
        let policy = Policy::new().backoff(JitterBackoff::immediate()).deadline(ms(1000));
        let response = send(&layer(policy).layer(Mock::answering([first, OK])), get(HOST)).await;
        let report = response.unwrap().extensions().get::<Report>().copied();
        assert_eq!(report.map(|report| report.attempts), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outer_stack_retries_only_what_the_inner_one_had_no_view_on() {
    let (unknown, no) = (status(507), UNAVAILABLE.with("retry-after", "20"));
    for (answers, attempts) in [([unknown; 2], 4), ([UNAVAILABLE, unknown], 2), ([no; 2], 1)] {
        let upstream = Mock::answering(answers);
        let inner = layer(Policy::new().max_hint(ms(1000))).layer(upstream.clone());
        repeat(&layer(Policy::new().retry_statuses([503, 507])).layer(inner), 1).await;
        assert_eq!(upstream.count(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hint_to_the_last_attempt_of_a_race_holds() {
    let slow = UNAVAILABLE.after(ms(100));
    let upstream = Mock::answering([slow, slow.with("retry-after", "2"), OK]);
    repeat(&layer(Policy::new().hedge(Hedge::After(ms(50)))).layer(upstream.clone()), 1).await;
    assert!(upstream.arrivals()[2].at >= ms(2150));
}

#[tokio::test(start_paused = true)]
async fn one_failed_attempt_makes_no_known_failure() {
    let client = layer(Policy::new()).layer(Mock::answering([OK, UNAVAILABLE]));
    repeat(&client, 1).await;
    let mut request = get(HOST);
    request.extensions_mut().insert(once());
    assert_eq!(report(&send(&client, request).await).attempts, 1);
    assert_eq!(report(&send(&client, get(HOST)).await).attempts, 4);
}

#[tokio::test(start_paused = true)]
async fn each_attempts_body_knows_its_size_and_its_end() {
    let seen = Mutex::new(Vec::new());
    let upstream = service_fn(async |request: Request<ReplayBody<Full<Bytes>>>| {
        let mut body = request.into_body();
        let before = (body.is_end_stream(), body.size_hint().exact());
        body.frame().await.unwrap().unwrap();
        seen.lock().unwrap().push([before, (body.is_end_stream(), body.size_hint().exact())]);
        Response::builder().status(503).body(())
    });
    let client = layer(Policy::new().repeat(Repeat::Always)).layer(upstream);
    client.oneshot(post(HOST)).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [[(false, Some(7)), (true, Some(0))]; 4]);
}

/// Notes the budgets that it is asked for.
#[derive(Clone, Default)]
struct Miser(Arc<Mutex<Vec<String>>>);

#[derive(Debug)]
struct NoFunds;

impl Keeper for Miser {
    fn open(&self, upstream: &str, route: Option<&str>, _: Terms) -> Box<dyn Funds> {
        self.0.lock().unwrap().push(format!("{upstream} {route:?}"));
        Box::new(NoFunds)
    }
}

impl Funds for NoFunds {
    fn deposit(&mut self, _: u32, _: Instant, _: Terms, _: Instant) {}

    fn withdraw(&mut self, _: Terms, _: Instant) -> bool {
        false
    }

    fn refund(&mut self, _: Terms, _: Instant) {}

    fn balance(&mut self, _: Terms, _: Instant) -> f64 {
        0.0
    }

    fn is_low(&self, _: Terms) -> bool {
        true
    }
}

#[tokio::test(start_paused = true)]
async fn a_keeper_can_tell_a_routes_budget_from_its_upstreams() {
    let export = Route::new("/export", Policy::new().budget_reserve(5)).name("export");
    let (layer, miser) = (layer(Policy::new().route(export)), Miser::default());
    assert!(layer.upstreams().entrust_budgets(miser.clone()));
    let client = layer.layer(Mock::answering([UNAVAILABLE]));
    for url in [HOST, "http://host/export"] {
        assert_eq!(report(&send(&client, get(url)).await).stop, Stop::BudgetExhausted);
    }
    let key = layer.upstreams().status(HOST).unwrap().key;
    assert_eq!(
        *miser.0.lock().unwrap(),
        [format!("{key} None"), format!(r#"{key} Some("export")"#)]
    );
}
