//! Each limit in docs/guarantees.md at ten times its size, with a cap on the memory that it takes.

#[allow(dead_code, reason = "these tests use a part of it")]
#[path = "layers/mock.rs"]
mod mock;

use std::borrow::Cow;
use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use mock::{HOST, Mock, NEVER, OK, REFUSED, UNAVAILABLE, get, layer, ms, repeat, report, send};
use seawall::resume::{Dedup, Job, MemoryStore, ResumeError, Stale, Step};
use seawall::{ErrorKind, JitterBackoff, Policy, ReplayBody, Route, Stop};
use tokio::sync::broadcast::error::TryRecvError;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Runs `test` on paused time, and fails if it ever holds more than `cap` bytes.
#[track_caller]
fn within(cap: usize, test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let peak = allocation_counter::measure(|| runtime.block_on(test)).bytes_max;
    assert!(peak <= cap as u64, "{peak} bytes are more than {cap}");
}

/// A body whose chunks are each made when they are read.
fn streamed(chunks: usize, size: usize) -> impl http_body::Body<Error = Infallible> + Unpin {
    let chunk = move |_| Ok(Frame::data(Bytes::from(vec![7; size])));
    StreamBody::new(stream::iter(0..chunks).map(chunk))
}

#[test]
fn a_streamed_body_is_sent_whole_and_once_however_it_is_cut() {
    for (chunks, size, cap) in [(640, KIB, 256 * KIB), (640 * KIB, 1, 8 * MIB)] {
        within(cap, async {
            let received = Cell::new(0);
            let upstream = service_fn(async |request: Request<ReplayBody<_>>| {
                let mut body = request.into_body().into_data_stream();
                while let Some(chunk) = body.next().await {
                    received.set(received.get() + chunk.unwrap().len());
                }
                Response::builder().status(503).body(())
            });
            let request = Request::put(HOST).body(streamed(chunks, size)).unwrap();
            let outcome = layer(Policy::new()).layer(upstream).oneshot(request).await;
            assert_eq!((report(&outcome).stop, received.get()), (Stop::NotReplayable, 640 * KIB));
        });
    }
}

#[test]
fn a_classifier_gets_the_start_of_a_body_and_the_caller_all_of_it() {
    within(256 * KIB, async {
        let layer = layer(Policy::new()).classify_body(|_, start, verdict| {
            assert_eq!(start.len(), 8 * KIB);
            verdict
        });
        let upstream =
            service_fn(async |_| Response::builder().status(400).body(streamed(80, KIB)));
        let response = layer.layer(upstream).oneshot(get(HOST)).await.unwrap();
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes().len(), 80 * KIB);
    });
}

#[test]
fn a_classifier_does_not_wait_for_a_slow_body() {
    within(256 * KIB, async {
        let layer = layer(Policy::new()).classify_body(|_, start, verdict| {
            assert!(start.is_empty());
            verdict
        });
        let upstream = service_fn(async |_| {
            let late = sleep(ms(5000)).map(|()| Ok::<_, Infallible>(Frame::data(&b"late"[..])));
            Response::builder().status(400).body(StreamBody::new(late.boxed().into_stream()))
        });
        let start = Instant::now();
        let response = layer.layer(upstream).oneshot(get(HOST)).await.unwrap();
        assert_eq!(start.elapsed(), ms(500));
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "late");
    });
}

#[test]
fn a_hint_ends_the_call_at_once() {
    within(256 * KIB, async {
        let upstream = Mock::answering([UNAVAILABLE.with("retry-after", "300")]);
        let outcome = send(&layer(Policy::new()).layer(upstream.clone()), get(HOST)).await;
        assert_eq!((report(&outcome).stop, upstream.elapsed()), (Stop::HintTooLong, ms(0)));
    });
}

#[test]
fn failures_past_the_budget_are_returned_as_they_are() {
    within(8 * MIB, async {
        let upstream = Mock::answering([UNAVAILABLE]);
        let policy = Policy::new().breaker_enabled(false).budget_per_second(0.0);
        let client = layer(policy).layer(upstream.clone());
        let calls = Vec::from_iter((0..1000).map(|_| tokio::spawn(send(&client, get(HOST)))));
        for call in calls {
            assert_eq!(call.await.unwrap().unwrap().status(), 503);
        }
        assert_eq!(upstream.count(), 1000 + 100);
    });
}

/// Starts `count` calls, each of which either waits or fails with `kind`. Returns how many wait.
fn waiting(client: &seawall::Seawall<Mock>, count: usize, kind: ErrorKind) -> usize {
    let calls = (0..count).filter_map(|_| {
        let mut call = Box::pin(send(client, get(HOST)));
        let Some(outcome) = tokio::task::unconstrained(&mut call).now_or_never() else {
            return Some(call);
        };
        assert_eq!(outcome.unwrap_err().kind(), kind);
        None
    });
    Vec::from_iter(calls).len()
}

#[test]
fn calls_past_the_waiters_fail_at_once() {
    within(48 * MIB, async {
        let client = layer(Policy::new().max_attempts(1)).layer(Mock::answering([REFUSED]));
        repeat(&client, 10).await;
        assert_eq!(waiting(&client, 100_000, ErrorKind::BreakerOpen), 10_000);
    });
}

#[test]
fn calls_past_those_in_flight_fail_at_once() {
    within(MIB, async {
        let client = layer(Policy::new().max_in_flight(100)).layer(Mock::answering([NEVER]));
        assert_eq!(waiting(&client, 1000, ErrorKind::Saturated), 100);
    });
}

#[test]
fn upstreams_are_forgotten_even_if_all_of_them_fail() {
    within(48 * MIB, async {
        let layer = layer(Policy::new().max_attempts(1));
        let client = layer.layer(service_fn(async |_| Response::builder().status(503).body(())));
        for host in 0..100_000 {
            send(&client, get(&format!("http://host{host}"))).await.unwrap();
        }
        assert_eq!(layer.upstreams().list().len(), 10_000);
    });
}

#[test]
fn no_paused_upstream_is_forgotten() {
    within(192 * MIB, async {
        let layer = layer(Policy::new());
        (0..100_000).for_each(|host| layer.upstreams().pause(&format!("http://host{host}")));
        let client = layer.layer(Mock::answering([OK]));
        let refusal = send(&client, get("http://host0")).await.unwrap_err();
        assert_eq!((refusal.kind(), layer.upstreams().list().len()), (ErrorKind::Paused, 100_000));
        assert_eq!(send(&client, get(HOST)).await.unwrap().status(), 200);
    });
}

#[test]
fn the_oldest_known_failures_are_retried_again() {
    within(MIB, async {
        let policy = Policy::new().backoff(JitterBackoff::fixed(ms(1))).max_attempts(2);
        let policy = policy.budget_reserve(100_000).breaker_enabled(false);
        let client = layer(policy).layer(service_fn(async |request: Request<_>| {
            Response::builder().status(if request.uri().path() == "/" { 200 } else { 500 }).body(())
        }));
        let stop = async |path: u32| {
            let poison = send(&client, get(&format!("{HOST}/{path}")));
            report(&tokio::join!(biased; poison, repeat(&client, 3)).0).stop
        };
        for path in 0..10_240 {
            stop(path).await;
        }
        assert_eq!(
            [stop(10_239).await, stop(0).await],
            [Stop::KnownFailure, Stop::AttemptsExhausted]
        );
    });
}

#[test]
fn a_key_is_cut() {
    within(256 * KIB, async {
        let layer = layer(Policy::new()).key_by(|_, _| Cow::Owned("é".repeat(3000)));
        send(&layer.layer(Mock::answering([OK])), get(HOST)).await.unwrap();
        assert_eq!(*layer.upstreams().list()[0].name, "é".repeat(300));
    });
}

#[test]
fn a_subscriber_that_falls_behind_is_told_so() {
    within(256 * KIB, async {
        let layer = layer(Policy::new());
        let mut changes = layer.upstreams().subscribe();
        for _ in 0..1280 {
            layer.upstreams().pause(HOST);
            layer.upstreams().resume(HOST);
        }
        assert_eq!(changes.try_recv().unwrap_err(), TryRecvError::Lagged(2560 - 256));
    });
}

#[test]
fn a_policy_is_refused_with_the_limit_that_it_passes() {
    let text = format!("{{}}{}", " ".repeat(10 * MIB));
    let route =
        |name: &str, path: String| Policy::new().route(Route::new(path, Policy::new()).name(name));
    within(2 * MIB, async {
        for (policy, limit) in [
            (Policy::from_toml(&text), "1 MiB"),
            (Policy::new().grpc_service_config("shop", &text), "1 MiB"),
            (Ok(Policy::new().deadline(Duration::from_secs(300 * 86_400))), "30 days"),
            (Ok(route("long", format!("/{}", "a".repeat(10_240)))), "1024 bytes"),
            (Ok(route("deep", "/a".repeat(640))), "64 segments"),
            (Ok(route(&"n".repeat(2560), "/".into())), "256 characters"),
        ] {
            let message = policy.and_then(seawall::SeawallLayer::new).unwrap_err().to_string();
            assert!(message.contains(limit) && message.len() < 400, "{message}");
        }
    });
}

#[test]
fn a_job_whose_cursor_needs_more_refreshes_ends_and_loses_nothing() {
    within(256 * KIB, async {
        let (store, refreshes) = (MemoryStore::new("pages"), Cell::new(0));
        // Only the cursor from the twentieth refresh works.
        let job = Job::new(&store, async |cursor| match cursor {
            None => Ok(Step::new(["first"], Some(0))),
            Some(20) => Ok(Step::new(["last"], None)),
            Some(_) => Err(Stale),
        });
        let job = job.refresh(async |stale| {
            assert_eq!(stale, 0, "a refreshed cursor that failed is not committed");
            refreshes.update(|refreshes| refreshes + 1);
            Ok::<_, Infallible>(refreshes.get())
        });
        for run in 1..10 {
            assert!(matches!(job.run().await, Err(ResumeError::Stale(_))));
            assert_eq!(refreshes.get(), 2 * run);
            // So many failures open the breaker, and this is past its next probe.
            sleep(ms(2000)).await;
        }
        assert_eq!(job.stream().try_concat().await.unwrap(), ["last"]);
    });
}

#[test]
#[ignore = "a million keys are slow in a debug build"]
fn a_filter_of_duplicates_loses_its_oldest_keys() {
    within(64 * MIB, async {
        let dedup = Dedup::new(Duration::from_secs(3600));
        let is_new = async |key: u32| {
            dedup.once("shop", key, async || Ok::<_, Infallible>(())).await.unwrap().is_some()
        };
        for key in 0..1_000_000 {
            assert!(is_new(key).await);
            if key % 1000 == 0 {
                sleep(ms(1)).await;
            }
        }
        assert_eq!([is_new(999_999).await, is_new(0).await], [false, true]);
    });
}
