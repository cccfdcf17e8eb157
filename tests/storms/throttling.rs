use seawall::{ErrorKind, Policy, Stop};
use seawall_sim::Client;

use crate::support::{Rig, answer, built_in, defaults, mean, request, storm};

fn throttled() -> Client {
    Client::seawall(Policy::new().throttle(true))
}

#[test]
fn halves_the_refusals_of_a_rate_limit_and_fails_hardly_more_calls() {
    let storm = built_in("rate-limit");
    let (with, bare) = (mean(&storm, &throttled()), mean(&storm, &Client::NoRetry));
    println!("throttled: {with:?}\nno retry: {bare:?}");
    assert!(with.wasted <= bare.wasted / 2.0 && with.failed <= bare.failed + 0.02);
}

#[test]
fn does_less_for_a_slower_client() {
    let limit = "{ rate = 15, burst = 2, status = 429, retry_after = '1s' }";
    let storm = storm(&format!("rate = 20\nduration = '120s'\nlimit = [{limit}]"));
    let (with, bare) = (mean(&storm, &throttled()), mean(&storm, &Client::NoRetry));
    println!("slower, throttled: {with:.4?}\nslower, no retry: {bare:.4?}");
    assert!((bare.wasted / 2.0..bare.wasted).contains(&with.wasted));
}

#[test]
fn does_the_same_at_other_limits() {
    for (rate, limit) in [(400, 150), (1500, 150), (1000, 750)] {
        let limit = format!("rate = {limit}, burst = {}, status = 429", limit / 10);
        let storm = storm(&format!("rate = {rate}\nduration = '20s'\nlimit = [{{ {limit} }}]"));
        let [with, bare] =
            [throttled(), Client::NoRetry].map(|client| storm.play(&client, 1).unwrap().figures());
        assert!(with.wasted <= bare.wasted / 2.0, "{rate}/s: {with:?}, {bare:?}");
        assert!(with.failed <= bare.failed + 0.02, "{rate}/s: {with:?}, {bare:?}");
    }
}

#[test]
fn sheds_nothing_for_faults_or_stray_refusals() {
    for errors in ["share = 0.2", "share = 0.005, status = 429"] {
        let storm = storm(&format!("rate = 200\nduration = '30s'\nerrors = [{{ {errors} }}]"));
        let [with, without] =
            [throttled(), defaults()].map(|client| storm.play(&client, 1).unwrap());
        assert_eq!(with.figures(), without.figures(), "{errors}");
    }
}

#[test]
fn does_not_run_away_where_shedding_does_not_help() {
    let storm = storm("rate = 200\nduration = '60s'\nerrors = [{ share = 0.1, status = 429 }]");
    let figures = storm.play(&throttled(), 1).unwrap().figures();
    assert!(figures.failed <= 0.25, "{figures:?}");
}

#[test]
fn stops_once_the_limit_is_lifted() {
    let limit = "{ rate = 10, burst = 10, status = 429, when = { until = '10s' } }";
    let failed = |seconds| {
        let storm = storm(&format!("rate = 200\nduration = '{seconds}s'\nlimit = [{limit}]"));
        storm.play(&throttled(), 1).unwrap().failed
    };
    assert_eq!(failed(20), failed(40));
}

#[tokio::test(start_paused = true)]
async fn a_shed_call_fails_at_once_unsent_and_says_why() {
    let rig = Rig::answering(Policy::new().throttle(true).max_attempts(1), [answer(429, 1)]);
    let mut shed = Vec::new();
    for _ in 0..500 {
        shed.extend(rig.send(request("POST", "/", "")).await.err());
    }
    assert_eq!(rig.attempts().len() + shed.len(), 500);
    assert!((250..475).contains(&shed.len()), "some calls must still go: {} shed", shed.len());
    let report = shed[0].report().unwrap();
    assert_eq!(shed[0].kind(), ErrorKind::Shed);
    assert_eq!((report.attempts, report.stop), (0, Stop::Shed));
    assert!(shed[0].verdict().is_unsent() && report.waited.is_zero());
}
