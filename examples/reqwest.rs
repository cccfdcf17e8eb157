//! reqwest under seawall, against a server of its own that misbehaves.
//!
//! `cargo run --example reqwest --features reqwest`

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use axum::Router;
use axum::routing::{get, post};
use http::StatusCode;
use reqwest_middleware::{ClientBuilder, RequestBuilder};
use seawall::hand_over;
use seawall::{Report, SeawallLayer, Verdict};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = serve().await?;

    let seawall = SeawallLayer::default().classify_body(|_, body, verdict| {
        if String::from_utf8_lossy(body).contains("throttled") {
            Verdict::THROTTLED
        } else {
            verdict
        }
    });
    let client = reqwest::Client::builder().retry(hand_over()).no_proxy().build()?;
    let client = ClientBuilder::new(client).with(seawall.reqwest()).build();

    show("GET, two 503s", client.get(format!("{url}/stock"))).await?;
    show("GET, a 400 that says throttled", client.get(format!("{url}/search"))).await?;
    let charge = || client.post(format!("{url}/charge")).body("12.50");
    show("POST, a 503", charge()).await?;
    show("POST with a key, a 503", charge().header("idempotency-key", "order-7")).await
}

async fn show(story: &str, request: RequestBuilder) -> anyhow::Result<()> {
    let response = request.send().await?;
    // A call that succeeds at once has no report.
    let report = response.extensions().get::<Report>().map(Report::to_string);
    println!("{story:32} {:24} {}", response.status().to_string(), report.unwrap_or_default());
    Ok(())
}

async fn serve() -> anyhow::Result<String> {
    type Answer = (StatusCode, &'static str);
    const DOWN: Answer = (StatusCode::SERVICE_UNAVAILABLE, "restarting");
    const THROTTLED: Answer = (StatusCode::BAD_REQUEST, r#"{"error":"throttled"}"#);
    static CALLS: [AtomicU32; 3] = [const { AtomicU32::new(0) }; 3];

    let failing = |route: usize, times: u32, failure: Answer| {
        async move || {
            if CALLS[route].fetch_add(1, Relaxed) < times {
                failure
            } else {
                (StatusCode::OK, "ok")
            }
        }
    };
    let app = Router::new()
        .route("/stock", get(failing(0, 2, DOWN)))
        .route("/search", get(failing(1, 1, THROTTLED)))
        .route("/charge", post(failing(2, 2, DOWN)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}
