//! The kinds of call that are measured. Each request is built afresh, as clients do.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::Full;
use metrics_exporter_prometheus::PrometheusBuilder;
use seawall::{CircuitBreakerLayer, ClassifyLayer, Hedge, Policy, RetryLayer, Route, SeawallLayer};
use tower::{BoxError, Layer, Service, ServiceBuilder};

use super::inner::{Answer, Echo, Server};
use super::measure::{Contestant, Row, Usage, finish};
use super::peers;

type HttpRequest = Request<Full<Bytes>>;

const ECHO: Echo = Echo(|| Ok(7));
const FAILING: Echo = Echo(|| Err(std::io::ErrorKind::ConnectionRefused.into()));
const SERVER: Server<()> = Server(|| Ok(Response::new(())));

pub const HEADERS: [(&str, &str); 8] = [
    ("accept", "application/json"),
    ("accept-encoding", "gzip, br"),
    ("accept-language", "en-GB"),
    ("authorization", "Bearer 0123456789abcdef0123456789abcdef"),
    ("cache-control", "no-cache"),
    ("user-agent", "bench/1.0"),
    ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
    ("x-request-id", "f47ac10b-58cc-4372-a567-0e02b2c3d479"),
];

fn get(url: &str) -> HttpRequest {
    let builder = HEADERS
        .iter()
        .fold(Request::get(url), |builder, (name, value)| builder.header(*name, *value));
    builder.body(Full::default()).expect("a valid request")
}

fn plain_get(_: usize) -> HttpRequest {
    get("https://api.example.com/v1/things7/42?expand=owner")
}

fn get_from_eight_hosts(number: usize) -> HttpRequest {
    let mut url = *b"https://api-0.example.com/v1/things7/42?expand=owner";
    url[12] += (number % 8) as u8;
    get(str::from_utf8(&url).expect("ASCII"))
}

fn get_with_extension(number: usize) -> HttpRequest {
    let mut request = plain_get(number);
    request.extensions_mut().insert(number);
    request
}

fn get_with_forty_headers(number: usize) -> HttpRequest {
    let mut request = plain_get(number);
    for letter in 0..32 {
        let name =
            http::HeaderName::from_bytes(&[b'x', b'-', b'a' + letter / 8, b'a' + letter % 8]);
        request
            .headers_mut()
            .insert(name.expect("a valid name"), "some value".parse().expect("a valid value"));
    }
    request
}

fn post<const SIZE: usize>(number: usize) -> HttpRequest {
    static PAYLOAD: [u8; 1 << 20] = [0; 1 << 20];
    let mut request = plain_get(number).map(|_| Full::from(&PAYLOAD[..SIZE]));
    *request.method_mut() = Method::POST;
    request
}

pub fn all() -> Result<Vec<Row>, BoxError> {
    let default = SeawallLayer::default;
    let recorder = Arc::new(PrometheusBuilder::new().build_recorder());
    let mut recorded = http("GET, Prometheus recorder", &default(), plain_get, Usage::OneByOne);
    recorded.seawall =
        recorded.seawall.inside(move |turn| metrics::with_local_recorder(&*recorder, turn));
    let route = |index| {
        Route::new(format!("/v1/things{index}/{{id}}"), Policy::new()).name(format!("r{index}"))
    };
    let routed = SeawallLayer::new((0..1000).map(route).fold(Policy::new(), Policy::route))?;
    let limit = Duration::from_secs(10);
    let hurried = SeawallLayer::new(Policy::new().deadline(limit))?;
    let mut hurried = http("GET, a deadline", &hurried, plain_get, Usage::OneByOne);
    hurried.peers.push(peers::fastest_with_timeout(SERVER, plain_get, limit));
    let hedged = SeawallLayer::new(Policy::new().hedge(Hedge::After(limit)))?;
    Ok(vec![
        copy(),
        Row {
            peers: peers::all(SERVER, plain_get, Usage::OneByOne),
            ..http("GET, 8 headers", &default(), plain_get, Usage::OneByOne)
        },
        http("GET, 8 hosts in turn", &default(), get_from_eight_hosts, Usage::OneByOne),
        http("GET, an extension", &default(), get_with_extension, Usage::OneByOne),
        http("GET, 40 headers", &default(), get_with_forty_headers, Usage::OneByOne),
        http("GET, 1,024 in flight", &default(), plain_get, Usage::InFlight(1024)),
        http("GET, a clone per call", &default(), plain_get, Usage::ClonePerCall),
        recorded,
        http("GET, 1,000 routes", &routed, plain_get, Usage::OneByOne),
        hurried,
        http("GET, hedging on", &hedged, plain_get, Usage::OneByOne),
        http("POST, 1 KiB", &default(), post::<1024>, Usage::OneByOne),
        http("POST, 1 MiB", &default(), post::<{ 1 << 20 }>, Usage::OneByOne),
        closure("Closure, retry alone", {
            let layer = RetryLayer::default().plain("bench");
            move |_| drop(finish(layer.retry(work)))
        }),
        closure("Closure, whole stack", {
            let layer = default().plain("bench");
            move |_| drop(finish(layer.retry(work)))
        }),
        rejection(),
        rejection_by_the_stack(),
    ])
}

pub async fn fleet(url: &str) -> Result<Row, BoxError> {
    let layer = SeawallLayer::default();
    seawall_redis::Fleet::new(url)?.namespace("seawall-bench")?.join(layer.upstreams()).await?;
    Ok(http("GET, budget in Redis", &layer, plain_get, Usage::OneByOne))
}

/// The breakers alone, open on a service that always fails. This is their whole time.
fn rejection() -> Row {
    let breaker = CircuitBreakerLayer::default().plain("bench").layer(FAILING);
    Row {
        name: "Rejection by an open breaker",
        bare: Contestant::function("bare", |number| _ = std::hint::black_box(number)),
        seawall: Contestant::service("seawall", breaker, |number| number as u64, Usage::OneByOne),
        peers: peers::breakers(FAILING, |number| number as u64),
    }
}

/// No peer's row is like it, since their retry layers would wait and try again.
fn rejection_by_the_stack() -> Row {
    let layer = SeawallLayer::new(Policy::new().max_attempts(1).ride_through(Duration::ZERO));
    let stack = layer.expect("a valid policy").plain("bench").layer(FAILING);
    Row {
        name: "Rejection, whole stack",
        seawall: Contestant::service("seawall", stack, |number| number as u64, Usage::OneByOne),
        peers: Vec::new(),
        ..rejection()
    }
}

fn separate_layers() -> impl Service<u64, Future: Send> + Clone + Send {
    ServiceBuilder::new()
        .layer(RetryLayer::default().plain("bench"))
        .layer(CircuitBreakerLayer::default().plain("bench"))
        .layer(ClassifyLayer::default().plain("bench"))
        .service(ECHO)
}

fn copy() -> Row {
    let request = |number| number as u64;
    Row {
        name: "`Copy` request, separate layers",
        bare: Contestant::service("bare", ECHO, request, Usage::OneByOne),
        seawall: Contestant::service("seawall", separate_layers(), request, Usage::OneByOne),
        peers: peers::all(ECHO, request, Usage::OneByOne),
    }
}

fn http(
    name: &'static str,
    layer: &SeawallLayer,
    request: fn(usize) -> HttpRequest,
    usage: Usage,
) -> Row {
    Row {
        name,
        bare: Contestant::service("bare", SERVER, request, usage),
        seawall: Contestant::service("seawall", layer.layer(SERVER), request, usage),
        peers: vec![peers::fastest(SERVER, request, usage)],
    }
}

fn work() -> Answer<u64> {
    Answer::new(ECHO.0)
}

fn closure(name: &'static str, seawall: impl Fn(usize) + Clone + Send + 'static) -> Row {
    Row {
        name,
        bare: Contestant::function("bare", |_| drop(finish(work()))),
        seawall: Contestant::function("seawall", seawall),
        peers: vec![Contestant::function("backon", |_| {
            drop(finish(work.retry(ExponentialBuilder::default())))
        })],
    }
}
