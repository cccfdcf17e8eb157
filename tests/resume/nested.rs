//! Steps that call servers, through a seawall client or a bare one.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use seawall::resume::{Job, MemoryStore, ResumeError, Stale, Step, check_status};
use seawall::upstream::State;
use seawall::{JitterBackoff, Policy, UpstreamPolicy, Verdict};
use tokio::time::sleep;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

use crate::downloads::Files;
use crate::jobs::{outbox, page};
use crate::observed::Observed;
use crate::support::{Reply, Server, WIRES, Wire, get};
use crate::{SECOND, layer};

fn quick() -> Policy {
    Policy::new().backoff(JitterBackoff::fixed(Duration::from_millis(1)))
}

async fn fetch<S, B>(client: &S, url: &str, number: Option<u32>) -> Result<Step<u32, u32>, BoxError>
where
    S: Service<Request<axum::body::Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: http_body::Body<Error: Into<BoxError>>,
{
    let response = client.clone().oneshot(get(url)).await.map_err(Into::into)?;
    check_status(&response)?;
    response.into_body().collect().await.map_err(Into::into)?;
    Ok(page(number, 2))
}

#[tokio::test]
async fn a_seawall_client_in_a_step_is_neither_retried_nor_counted_again() {
    let observed = Observed::start();
    let server = Server::replying([200, 503, 503, 503, 503]);
    let url = server.url("/");
    let layer = layer(quick().upstream(UpstreamPolicy::new("crm", Policy::new()).url(&url)));
    let (client, store) = (Wire::Http1.under(&layer), MemoryStore::new("crm"));
    let outcome = Job::new(&store, |number| fetch(&client, &url, number)).run().await;
    let Err(ResumeError::Call(error)) = outcome else { panic!("the server fails") };
    assert_eq!((server.count(), error.report().unwrap().attempts), (5, 4));
    assert_eq!(observed.sum("seawall_calls_total", &["crm"]), 2.0);
    assert_eq!(observed.sum("seawall_failed_attempts_total", &["crm"]), 4.0);
}

#[tokio::test]
async fn a_failure_moves_the_breaker_once_even_if_the_job_shares_its_clients_upstream() {
    let server = Server::closed();
    let (url, layer) = (server.url("/"), layer(quick().pause_after(5)));
    let (client, store) = (Wire::Http1.under(&layer), MemoryStore::new("pages"));
    let job = Job::new(&store, |number| fetch(&client, &url, number)).through(layer.plain(&url));
    assert!(job.run().await.is_err());
    assert_eq!(layer.upstreams().status(&url).unwrap().state, State::Closed);
}

#[tokio::test]
async fn a_status_that_the_clients_policy_does_not_retry_stays_final() {
    let server = Server::replying([500]);
    let (client, url) = (Wire::Http1.under(&layer(quick().retry_statuses([503]))), server.url("/"));
    let store = MemoryStore::new("pages");
    assert!(Job::new(&store, |number| fetch(&client, &url, number)).run().await.is_err());
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn a_bare_client_is_retried_by_the_jobs_stack() {
    for wire in WIRES {
        let server = Server::replying([503.into(), Reply::hang_up(), 200.into(), 404.into()]);
        let (client, url, store) = (wire.client(), server.url("/"), MemoryStore::new("pages"));
        let job = Job::new(&store, |number| fetch(&client, &url, number));
        let error = job.through(layer(quick()).plain("crm")).run().await.unwrap_err();
        assert!(error.to_string().starts_with("call to crm failed: status 404"), "{error}");
        assert!(error.to_string().ends_with("not retryable)"), "{error}");
        assert_eq!((server.count(), outbox(&store).await), (4, vec![1]));
    }
}

#[tokio::test]
async fn a_page_that_breaks_off_is_fetched_again() {
    for wire in WIRES {
        let files = Files::serve(|request, reply| reply.cut((request == 0).then_some(100))).await;
        let (client, store) = (wire.stack(), MemoryStore::new("pages"));
        Job::new(&store, |number| fetch(&client, &files.url, number)).run().await.unwrap();
        assert_eq!((files.requests().len(), outbox(&store).await), (3, vec![1, 2]));
    }
}

#[tokio::test]
async fn a_clients_stale_verdict_reaches_the_job() {
    let dead = Reply::status(400).body("InvalidCursor");
    let server = Server::replying([200.into(), dead, 200.into()]);
    let layer = layer(quick()).classify_body(|_, body, verdict| match body {
        b"InvalidCursor" => Verdict::STALE,
        _ => verdict,
    });
    let (client, url, store) =
        (layer.layer(Wire::Http1.client()), server.url("/"), MemoryStore::new("pages"));
    let job = Job::new(&store, |number| fetch(&client, &url, number));
    job.refresh(async |_| Ok::<_, Infallible>(7)).run().await.unwrap();
    assert_eq!((server.count(), outbox(&store).await), (3, vec![1, 7]));
}

/// Runs `job` through a minute's outage, and once more after it.
async fn outlast_outage(is_down: &Cell<bool>, job: impl AsyncFn() -> Result<(), ResumeError>) {
    for _ in 0..12 {
        job().await.unwrap_err();
        sleep(5 * SECOND).await;
    }
    is_down.set(false);
    job().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_died_in_an_outage_does_not_keep_the_jobs_breaker_open() {
    let (layer, store, is_down) = (layer(quick()), MemoryStore::new("pages"), Cell::new(true));
    let step = async |number| match number {
        Some(2) if is_down.get() => Err(BoxError::from(crate::reset())),
        Some(2) => Err(Stale.into()),
        number => Ok(page(number, 3)),
    };
    let job = || Job::new(&store, step).refresh(async |_| Ok::<_, Infallible>(3));
    outlast_outage(&is_down, async || job().through(layer.plain("crm")).run().await).await;
    assert_eq!(outbox(&store).await, [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_died_in_an_outage_does_not_keep_the_clients_breaker_open() {
    let (store, is_down) = (MemoryStore::new("pages"), Cell::new(true));
    let layer =
        layer(quick()).classify(
            |response, verdict| if response.status == 410 { Verdict::STALE } else { verdict },
        );
    let client = layer.layer(service_fn(async |request: Request<_>| {
        let status = match request.uri().path() {
            "/2" if is_down.get() => 503,
            "/2" => 410,
            _ => 200,
        };
        Response::builder().status(status).body(String::new())
    }));
    let step = async |number: Option<u32>| {
        fetch(&client, &format!("http://crm/{}", number.unwrap_or(1)), number).await
    };
    let job = || Job::new(&store, step).refresh(async |_| Ok::<_, Infallible>(3));
    outlast_outage(&is_down, async || job().run().await).await;
    assert_eq!(outbox(&store).await, [1, 3]);
}
