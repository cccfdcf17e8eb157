//! Keys, and the bounded map.

use seawall::upstream::State;
use seawall::{ErrorKind, Policy, RetryLayer, SeawallLayer, UpstreamPolicy};
use tokio::time::sleep;
use tower::Layer;

use crate::mock::*;

fn names(layer: &SeawallLayer) -> Vec<String> {
    layer.upstreams().list().into_iter().map(|status| status.name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_key_function_names_the_upstreams() {
    let layer = SeawallLayer::default().key_by(|uri, _| uri.path().into());
    let client = layer.layer(Mock::answering([OK]));
    for url in ["http://a/x", "http://b/x", "http://a/y"] {
        send(&client, get(url)).await.unwrap();
    }
    assert_eq!(names(&layer), ["/x", "/y"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_map_keeps_the_paused_the_failing_and_the_busy() {
    let layer = layer(
        Policy::new().max_upstreams(100).budget_ratio(0.0).max_attempts(1).ride_through(ms(0)),
    );
    let client =
        layer.layer(Mock::new(|arrival| if arrival.head.uri == HOST { UNAVAILABLE } else { OK }));
    layer.upstreams().pause("http://paused");
    repeat(&client, 10).await;
    send(&client, get("http://busy")).await.unwrap();
    layer.budget().of("http://busy").reserve().unwrap().spend();
    for host in 0..5000 {
        send(&client, get(&format!("http://host{host}"))).await.unwrap();
        if host % 20 == 0 {
            send(&client, get("http://busy")).await.unwrap();
        }
    }
    let upstreams = layer.upstreams();
    assert_eq!(upstreams.list().len(), 100);
    assert_eq!(upstreams.status("http://paused").unwrap().state, State::Paused);
    assert_eq!(upstreams.status(HOST).unwrap().state, State::Open);
    assert_eq!(layer.budget().of("http://busy").balance(), 99.0);
    assert_eq!(upstreams.status("http://host0"), None);
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_was_forgotten_can_still_be_paused() {
    let layer = layer(Policy::new().max_upstreams(1));
    let client = layer.layer(Mock::answering([OK]));
    send(&client, get(HOST)).await.unwrap();
    send(&client, get("http://other")).await.unwrap();
    assert_eq!(names(&layer), ["http://other"]);
    layer.upstreams().pause(HOST);
    assert_eq!(send(&client, get(HOST)).await.unwrap_err().kind(), ErrorKind::Paused);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_under_the_retry_layer_alone() {
    let (layer, upstream) = (RetryLayer::default(), Mock::answering([OK]));
    layer.upstreams().pause(HOST);
    let error = send(&layer.layer(upstream.clone()), get(HOST)).await.unwrap_err();
    assert_eq!((error.kind(), upstream.count()), (ErrorKind::Paused, 0));
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_a_sleeping_retry_under_the_retry_layer_alone() {
    let upstream = Mock::answering([UNAVAILABLE.with("retry-after", "20"), OK]);
    let layer = RetryLayer::default();
    let call = tokio::spawn(send(&layer.layer(upstream.clone()), get(HOST)));
    sleep(ms(1000)).await;
    layer.upstreams().pause(HOST);
    drop(call.await);
    assert_eq!(upstream.count(), 1);
}

#[test]
fn a_reload_announces_the_pauses_that_it_carries_over_in_the_order_of_their_names() {
    let (layer, names) = (SeawallLayer::default(), Vec::from_iter(('a'..='l').map(String::from)));
    names.iter().for_each(|name| layer.upstreams().pause(name));
    let mut changes = layer.upstreams().subscribe();
    let policy = names.iter().fold(Policy::new(), |policy, name| {
        policy.upstream(UpstreamPolicy::new(name, Policy::new()).url(format!("http://{name}")))
    });
    layer.upstreams().reload(policy).unwrap();
    let announced = names.iter().map(|_| changes.try_recv().unwrap().upstream);
    assert_eq!(Vec::from_iter(announced), names);
}
