use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::client::legacy::Client as HyperClient;
use hyper_util::rt::TokioExecutor;
use seawall::{Hedge, Policy, Repeat, SeawallLayer, Stop};
use seawall_sim::{Client, Run};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::support::{ORIGIN, Rig, answer, defaults, ms, report, request, storm, three_runs};

fn hedged() -> Policy {
    Policy::new().hedge(Hedge::After(ms(50)))
}

fn times(rig: &Rig) -> Vec<u128> {
    rig.attempts().iter().map(|attempt| attempt.at.as_millis()).collect()
}

#[test]
fn cuts_the_tail_tenfold_for_little_load() {
    // Long enough that the timer's whole milliseconds leave few ties at the percentile.
    let answers =
        "latency = '100ms'\nlatency_spread = 0.5\nslow = [{ share = 0.01, latency = '10s' }]";
    let storm = storm(&format!("rate = 200\nduration = '120s'\n{answers}"));
    let tail = |run: &Run| run.latency(0.999);
    let plain = storm.play(&defaults(), 1).unwrap();
    for hedge in [Hedge::After(ms(200)), Hedge::P95] {
        for run in three_runs(&storm, &Client::seawall(Policy::new().hedge(hedge))) {
            println!("{hedge:?}: {:?} from {:?}, {:?}", tail(&run), tail(&plain), run.figures());
            assert!(tail(&run) * 10 <= tail(&plain) && run.figures().load <= 1.06);
            assert_eq!(run.failed, 0);
        }
    }
}

#[test]
fn the_percentile_follows_an_upstream_that_turns_slow() {
    let slow = "slow = [{ latency = '300ms', when = { from = '10s' } }]";
    let storm = storm(&format!("rate = 200\nduration = '60s'\nlatency_spread = 0.5\n{slow}"));
    let run = storm.play(&Client::seawall(Policy::new().hedge(Hedge::P95)), 1).unwrap();
    assert!((1.03..=1.08).contains(&run.figures().load), "{:?}", run.figures());
}

#[test]
fn the_budget_holds_the_load_when_every_answer_is_slow() {
    let storm = storm("rate = 200\nduration = '60s'\nlatency = '200ms'");
    let load = storm.play(&Client::seawall(hedged()), 1).unwrap().figures().load;
    assert!((1.1..=1.12).contains(&load), "{load}");
}

#[tokio::test(start_paused = true)]
async fn the_first_good_answer_wins_and_the_loser_is_cancelled() {
    for (first, second, ends, answered) in
        [(1000, 10, 60, [false, true]), (70, 1000, 70, [true, false])]
    {
        let rig = Rig::answering(hedged(), [answer(200, first), answer(200, second)]);
        let began = Instant::now();
        let mut call = std::pin::pin!(rig.send(request("PUT", "/", "same bytes")));
        let response = call.as_mut().await.unwrap();
        assert_eq!((began.elapsed(), report(&response).attempts), (ms(ends), 2));
        sleep(ms(2000)).await;
        assert!(rig.attempts().iter().map(|attempt| attempt.was_answered).eq(answered));
        assert!(rig.attempts().iter().all(|attempt| attempt.body == "same bytes"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_paid_for_even_when_it_wins_and_is_not_sent_on_an_empty_budget() {
    let policy = hedged().budget_reserve(1).budget_per_second(0.0).budget_ratio(0.0);
    let rig = Rig::answering(policy, [answer(200, 1000), answer(200, 10), answer(200, 1000)]);
    rig.get("/").await;
    assert_eq!(rig.budget(), 0.0);
    rig.get("/").await;
    assert_eq!(times(&rig), [0, 50, 60]);
}

#[tokio::test(start_paused = true)]
async fn only_a_slow_request_that_may_be_repeated_is_hedged() {
    for (method, policy, latency, attempts) in [
        ("GET", hedged(), 49, 1),
        ("GET", hedged(), 1000, 2),
        ("GET", hedged().max_attempts(1), 1000, 1),
        ("GET", hedged().repeat(Repeat::IfUnsent), 1000, 1),
        ("GET", Policy::new(), 1000, 1),
        ("POST", hedged(), 1000, 1),
        ("PATCH", hedged().repeat(Repeat::OnBusy), 1000, 1),
        ("POST", hedged().repeat(Repeat::Always), 1000, 2),
        ("POST", hedged().idempotency_key(true), 1000, 2),
        ("PUT", hedged().max_attempts(9), 1000, 2),
    ] {
        let rig = Rig::answering(policy.clone(), [answer(200, latency)]);
        rig.send(request(method, "/", "body")).await.unwrap();
        assert_eq!(rig.attempts().len(), attempts, "{method} under {policy:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_answer_to_either_attempt_does_not_cancel_the_other() {
    let refused = answer(429, 60).with("retry-after", "1");
    for bad in [answer(503, 60), answer(409, 60), answer(404, 60), answer(501, 60), refused] {
        for answers in [[answer(204, 500), bad], [bad, answer(204, 500)]] {
            let rig = Rig::answering(hedged(), answers);
            assert_eq!(rig.send(request("DELETE", "/", "")).await.unwrap().status(), 204);
            assert_eq!(times(&rig), [0, 50]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_final_answer_to_both_attempts_ends_the_call() {
    let rig = Rig::answering(hedged(), [answer(404, 100)]);
    assert_eq!(rig.get("/").await.status(), 404);
    assert_eq!(times(&rig), [0, 50]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_counts_among_the_attempts() {
    let rig = Rig::answering(hedged(), [answer(503, 100)]);
    let report = report(&rig.get("/").await);
    assert_eq!((report.attempts, report.stop), (4, Stop::AttemptsExhausted));
    assert_eq!(rig.attempts().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn what_the_server_told_the_attempt_that_dropped_out_still_holds() {
    let told = |name, value| {
        let answers = [answer(503, 100), answer(503, 10).with(name, value), answer(200, 10)];
        Rig::answering(hedged(), answers)
    };
    let rig = told("retry-after", "2");
    assert_eq!(rig.get("/").await.status(), 200);
    assert!(times(&rig)[2] >= 2060, "{:?}", times(&rig));

    let rig = told("x-should-retry", "false");
    assert_eq!(report(&rig.get("/").await).stop, Stop::ServerSaidStop);
    assert_eq!(times(&rig), [0, 50]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_cancels_both_attempts() {
    let rig = Rig::answering(hedged().deadline(ms(200)), [answer(200, 1000)]);
    let error = rig.send(request("GET", "/", "")).await.unwrap_err();
    assert_eq!(error.kind(), seawall::ErrorKind::DeadlineExceeded);
    sleep(ms(2000)).await;
    assert!(rig.attempts().iter().map(|attempt| attempt.was_answered).eq([false, false]));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_never_gets_a_slot_is_paid_back_and_holds_none() {
    let layer = SeawallLayer::new(hedged().budget_per_second(0.0).budget_ratio(0.0)).unwrap();
    let upstream = service_fn(async |_| {
        sleep(ms(500)).await;
        Ok::<_, std::io::Error>(Response::new(String::new()))
    });
    let client = ServiceBuilder::new().layer(layer.clone()).concurrency_limit(1).service(upstream);
    for _ in 0..3 {
        let call = client.clone().oneshot(request("GET", "/", ""));
        timeout(ms(501), call).await.unwrap().unwrap();
    }
    assert_eq!(layer.budget().of(ORIGIN).balance(), 100.0);
}

#[tokio::test]
async fn a_real_server_gets_the_body_twice_and_sees_the_loser_go() {
    let (dropped, mut cancellations) = mpsc::unbounded_channel();
    struct SendOnDrop(mpsc::UnboundedSender<Bytes>, Bytes);
    impl Drop for SendOnDrop {
        fn drop(&mut self) {
            let _ = self.0.send(self.1.clone());
        }
    }
    let seen = Arc::new(AtomicUsize::new(0));
    let handler = async move |body: Bytes| {
        if seen.fetch_add(1, Relaxed) == 0 {
            let _guard = SendOnDrop(dropped, body.clone());
            std::future::pending::<()>().await;
        }
        body
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());

    let client = HyperClient::builder(TokioExecutor::new()).build_http();
    let client = SeawallLayer::new(hedged()).unwrap().layer(client);
    let request = Request::put(url).body(Full::new(Bytes::from("payload"))).unwrap();
    let response = timeout(ms(30_000), client.oneshot(request)).await.unwrap().unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "payload");
    assert_eq!(timeout(ms(30_000), cancellations.recv()).await.unwrap().unwrap(), "payload");
}

#[tokio::test(start_paused = true)]
async fn no_hedge_takes_a_body_from_an_attempt_that_has_yet_to_send_it() {
    let seen = Arc::new(AtomicUsize::new(0));
    let upstream = service_fn(move |request: Request<seawall::ReplayBody<Full<Bytes>>>| {
        let connecting = if seen.fetch_add(1, Relaxed) == 0 { ms(5000) } else { ms(1) };
        async move {
            sleep(connecting).await;
            Ok::<_, tower::BoxError>(Response::new(request.into_body().collect().await?.to_bytes()))
        }
    });
    let client = SeawallLayer::new(hedged()).unwrap().layer(upstream);
    let call = client.oneshot(request("PUT", "/", "payload").map(Full::from));
    let began = Instant::now();
    assert_eq!(call.await.unwrap().into_body(), "payload");
    assert_eq!(began.elapsed(), ms(5000));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_never_left_does_not_vouch_for_the_first_attempt() {
    // As under a layer that follows redirects: the request is served, and the next hop refuses.
    let redirected = service_fn(async |request: Request<seawall::ReplayBody<Full<Bytes>>>| {
        request.into_body().collect().await.unwrap();
        sleep(ms(100)).await;
        Err::<Response<()>, _>(std::io::Error::from(std::io::ErrorKind::ConnectionRefused))
    });
    // The hedge waits for the one slot, and no retry fits in the deadline.
    let layer = SeawallLayer::new(hedged().deadline(ms(120))).unwrap();
    let client = ServiceBuilder::new().layer(layer).concurrency_limit(1).service(redirected);
    let request = Request::put(ORIGIN).body(Full::from("payload")).unwrap();
    let error = client.oneshot(request).await.unwrap_err();
    assert_eq!(error.report().unwrap().attempts, 1);
    assert!(!error.verdict().is_unsent());
}
