//! Alerts read the gauges, so they must stay true with no traffic.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use seawall::{Policy, Route, SeawallLayer, UpstreamPolicy};
use tower::{Layer, ServiceExt, service_fn};

fn gauge(recorder: &PrometheusRecorder, name: &str, upstream: &str, route: &str) -> f64 {
    let series = format!("seawall_{name}{{upstream=\"{upstream}\",route=\"{route}\"}} ");
    let text = recorder.handle().render();
    text.lines().find_map(|line| line.strip_prefix(&series)).expect(&text).parse().unwrap()
}

async fn fail(layer: &SeawallLayer, url: &str) {
    let busy = async |_| Ok::<_, Infallible>(Response::builder().status(503).body(()).unwrap());
    let request = Request::get(url).body(String::new()).unwrap();
    let response = layer.layer(service_fn(busy)).oneshot(request).await.unwrap();
    assert_eq!(response.status(), 503);
}

fn with_route(policy: Policy) -> SeawallLayer {
    SeawallLayer::new(Policy::new().route(Route::new("/", policy).name("own"))).unwrap()
}

#[test]
fn a_pause_follows_an_upstream_that_is_renamed() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = SeawallLayer::default();
    layer.upstreams().pause("http://a");
    let named = Policy::new().upstream(UpstreamPolicy::new("mail", Policy::new()).url("http://a"));
    layer.upstreams().reload(named).unwrap();
    layer.upstreams().list();
    let states =
        ["http://a", "mail"].map(|name| gauge(&recorder, "breaker_state", name, "default"));
    assert_eq!(states, [0.0, 2.0]);
}

#[tokio::test(start_paused = true)]
async fn a_routes_own_budget_is_seen_to_refill() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = with_route(Policy::new().budget_reserve(5));
    fail(&layer, "http://a/").await;
    assert!(gauge(&recorder, "budget_balance", "http://a", "own") < 4.0);
    tokio::time::sleep(Duration::from_secs(10)).await;
    layer.upstreams().list();
    assert_eq!(gauge(&recorder, "budget_balance", "http://a", "own"), 5.0);
}

#[tokio::test(start_paused = true)]
async fn the_breaker_of_a_route_that_is_removed_does_not_stay_open() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = with_route(Policy::new().max_attempts(1).breaker_consecutive_failures(1));
    fail(&layer, "http://a/").await;
    assert_eq!(gauge(&recorder, "breaker_state", "http://a", "own"), 1.0);
    layer.upstreams().reload(Policy::new()).unwrap();
    layer.upstreams().list();
    assert_eq!(gauge(&recorder, "breaker_state", "http://a", "own"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_breaker_of_an_upstream_that_is_forgotten_does_not_stay_open() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let policy = Policy::new().max_attempts(1).breaker_consecutive_failures(1).max_upstreams(1);
    let layer = SeawallLayer::new(policy).unwrap();
    fail(&layer, "http://a/").await;
    fail(&layer, "http://b/").await;
    let states =
        ["http://a", "http://b"].map(|at| gauge(&recorder, "breaker_state", at, "default"));
    assert_eq!(states, [0.0, 1.0]);
}
