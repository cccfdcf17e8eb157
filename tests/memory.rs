//! Allocations and memory, in a binary of its own because it replaces the allocator.

use std::convert::Infallible;
use std::future::ready;

use allocation_counter::measure;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Method, Request, Response};
use http_body_util::Empty;
use metrics_exporter_prometheus::PrometheusBuilder;
use seawall::{CircuitBreakerLayer, ClassifyLayer, Policy, RetryLayer, Route, SeawallLayer};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

fn request(method: Method, url: &str) -> Request<Empty<Bytes>> {
    let builder = Request::builder().method(method).uri(url);
    (0..8)
        .fold(builder, |builder, n| builder.header(format!("x-{n}"), "value"))
        .body(Empty::new())
        .unwrap()
}

/// Calls a healthy upstream through a clone of the stack, as axum does.
fn caller(layer: &SeawallLayer) -> impl Fn(Request<Empty<Bytes>>) + use<> {
    let client = layer.layer(service_fn(|_| ready(Ok::<_, Infallible>(Response::new(())))));
    move |request| assert!(client.clone().oneshot(request).now_or_never().unwrap().is_ok())
}

fn allocations_of_healthy_calls(layer: &SeawallLayer, method: &Method) -> u64 {
    let call = caller(layer);
    let batch = || {
        Vec::from_iter(
            (0..1000).map(|n| request(method.clone(), &format!("http://host{}/things/7", n % 8))),
        )
    };
    batch().into_iter().for_each(&call);
    let requests = batch();
    measure(|| requests.into_iter().for_each(&call)).count_total
}

#[test]
fn a_healthy_http_call_allocates_nothing() {
    let routed = Policy::new()
        .route(Route::new("/things/{id}", Policy::new().max_attempts(2)).name("thing"));
    let classified = SeawallLayer::default().classify(|_, verdict| verdict);
    for layer in [SeawallLayer::default(), SeawallLayer::new(routed).unwrap(), classified] {
        assert_eq!(allocations_of_healthy_calls(&layer, &Method::GET), 0);
        assert_eq!(allocations_of_healthy_calls(&layer, &Method::POST), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_recorder_allocates_only_as_each_batch_sets_its_two_gauges() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    // For each of eight hosts, the calls from the 126th to the 250th end one batch.
    assert_eq!(allocations_of_healthy_calls(&SeawallLayer::default(), &Method::GET), 8 * 2);
}

#[test]
fn the_separate_layers_and_a_closure_allocate_nothing() {
    let work = |n: u32| ready(Ok::<_, Infallible>(n));
    let stack = SeawallLayer::default().plain("x");
    let service = ServiceBuilder::new()
        .layer(RetryLayer::default().plain("x"))
        .layer(CircuitBreakerLayer::default().plain("x"))
        .layer(ClassifyLayer::default().plain("x"))
        .service_fn(work);
    let calls = || {
        for n in 0..1000 {
            assert_eq!(service.clone().oneshot(n).now_or_never().unwrap().unwrap(), n);
            assert_eq!(stack.retry(|| work(n)).now_or_never().unwrap().unwrap(), n);
        }
    };
    calls();
    assert_eq!(measure(calls).count_total, 0);
}

#[test]
fn a_million_hosts_leave_memory_and_series_bounded() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = SeawallLayer::default();
    let call = caller(&layer);
    let crawl = |hosts: std::ops::Range<u32>| {
        let get =
            |host| Request::get(format!("http://host{host}.example/")).body(Empty::new()).unwrap();
        measure(|| hosts.map(get).for_each(&call)).bytes_current
    };
    let (first, rest) = (crawl(0..100_000), crawl(100_000..1_000_000));
    assert!(first < 20 << 20 && rest < 1 << 20, "{first} bytes, then {rest} more");
    assert_eq!(layer.upstreams().list().len(), 10_000);
    let series = recorder
        .handle()
        .render()
        .lines()
        .filter(|line| line.starts_with("seawall_calls_total"))
        .count();
    assert_eq!(series, 256 + 1);
}

#[test]
fn an_idle_upstream_takes_at_most_a_kibibyte() {
    let call = caller(&SeawallLayer::new(Policy::new().max_upstreams(100_000)).unwrap());
    let get = |host| Request::get(format!("https://host{host}.example.com/")).body(Empty::new());
    let held = measure(|| (0..100_000).for_each(|host| call(get(host).unwrap()))).bytes_current;
    assert!(held <= 100_000 * 1024, "{held} bytes");
}

#[test]
fn reloads_of_a_shared_budget_leave_no_routes_behind() {
    let lender = SeawallLayer::default();
    let routed = Policy::new().route(Route::new("/", Policy::new().max_attempts(2)));
    let call = caller(&SeawallLayer::with_budget(routed, &lender.budget()).unwrap());
    let reload_and_call = |_| {
        lender.upstreams().reload(Policy::new()).unwrap();
        call(request(Method::GET, "http://host/"));
    };
    let kept = measure(|| (0..2000).for_each(reload_and_call)).bytes_current;
    assert!(kept < 64 << 10, "{kept} bytes");
}

#[test]
fn stacks_that_are_dropped_leave_next_to_nothing_in_a_threads_cache() {
    let use_once = |_| caller(&SeawallLayer::default())(request(Method::GET, "http://host/"));
    let kept = measure(|| (0..2000).for_each(use_once)).bytes_current;
    assert!(kept < 64 << 10, "{kept} bytes");
}
