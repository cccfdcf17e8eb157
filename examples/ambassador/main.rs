//! A streaming HTTP proxy that gives a program in any language seawall's retries, budget and
//! breaker: axum in front, hyper and `SeawallLayer` behind.
//!
//! ```sh
//! cargo run --example ambassador -- \
//!     --listen 127.0.0.1:8080 --admin 127.0.0.1:8081 --upstream http://127.0.0.1:3000
//! ```

mod admin;
mod fields;
mod proxy;
mod reload;
mod target;

use std::io::{IsTerminal, stderr};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use seawall::SeawallLayer;
use seawall_redis::Fleet;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use proxy::Proxy;
use target::Target;

/// How long the calls under way get to finish. Kubernetes kills a process after 30 s.
const GRACE: Duration = Duration::from_secs(25);

/// A streaming HTTP proxy with seawall's retries, budget and circuit breaker.
#[derive(Parser)]
#[command(
    name = "ambassador",
    after_help = "\
Environment:
  SEAWALL_ADMIN_TOKEN  The admin service's bearer token, required unless --admin is on loopback
  RUST_LOG             What to log to standard error [default: info]"
)]
struct Args {
    /// Where to take calls, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Where to serve /metrics and `seawall status`, `pause` and `resume`
    #[arg(long, value_name = "ADDR")]
    admin: String,
    /// Where to send every call, such as https://api.example/v1
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// A policy in TOML, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// A Redis through which all ambassadors share one budget and one pause switch
    #[arg(long, value_name = "URL", env = "SEAWALL_REDIS", hide_env_values = true)]
    redis: Option<String>,
    /// The fleet's namespace in Redis [default: seawall]
    #[arg(long, value_name = "NAME", requires = "redis")]
    namespace: Option<String>,
    // Not left to clap, whose error would repeat the password in a URL that lacks its flag.
    #[arg(hide = true)]
    stray: Vec<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .init();
    if let Err(error) = run(Args::parse()).await {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.stray.is_empty(), "an argument lacks its flag: see --help");
    // Not parsed by clap, whose error would repeat a password in the URL.
    let target: Target = args.upstream.parse().context("--upstream")?;
    let layer = SeawallLayer::default();
    if let Some(file) = args.policy {
        reload::follow(file, layer.upstreams()).context("--policy")?;
    }
    // Asking after the upstream makes it known, so that it can be paused before the first call.
    layer.budget().of(&target.to_string()).balance();

    let (calls, listen) = bind("--listen", &args.listen).await?;
    let (operators, admin) = bind("--admin", &args.admin).await?;
    ensure!(!target.is_at(listen), "--upstream is the ambassador's own --listen address");
    let admin_routes = admin::routes(layer.upstreams(), admin)?;
    let proxy = Proxy::new(target.clone(), &layer)?;
    if let Some(url) = &args.redis {
        let mut fleet = Fleet::new(url).context("--redis")?;
        if let Some(namespace) = &args.namespace {
            fleet = fleet.namespace(namespace).context("--namespace")?;
        }
        fleet.join(layer.upstreams()).await.context("--redis")?;
    }
    let mut stop_signal = stop_signals()?;
    tracing::info!(%listen, %admin, upstream = %target, "listening");

    tokio::spawn(axum::serve(operators, admin_routes).into_future());
    let (stop, stopping) = oneshot::channel::<()>();
    let server = tokio::spawn(proxy.serve(calls, async { drop(stopping.await) }));

    stop_signal().await;
    tracing::info!("stopping: the calls under way may finish");
    drop(stop);
    tokio::select! {
        finished = server => Ok(finished??),
        () = stop_signal() => anyhow::bail!("stopped by a second signal, with calls under way"),
        () = tokio::time::sleep(GRACE) => anyhow::bail!("stopped with calls under way"),
    }
}

async fn bind(flag: &str, address: &str) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("{flag}: cannot listen on `{address}`"))?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// Each call of the result waits for a request to stop.
#[cfg(unix)]
fn stop_signals() -> std::io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move || {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(windows)]
fn stop_signals() -> std::io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || interrupt.recv().await.unwrap_or_default())
}
