//! `seawall status`, `pause` and `resume`.

mod admin;
mod fleet;
mod show;

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Context, ensure};
use seawall_redis::Fleet;
use serde::{Deserialize, Serialize};

use admin::Admin;

/// An operator in a hurry has to learn that nothing answers.
const PATIENCE: Duration = Duration::from_secs(10);

const REDIS: &str = "SEAWALL_REDIS";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the upstreams, with their state and the retries left in their budget
    Status(Options),
    /// Send nothing more to an upstream, and fail its calls, until it is resumed
    Pause(Switch),
    /// Let calls to a paused upstream go out again
    Resume(Switch),
}

#[derive(clap::Args)]
pub(crate) struct Switch {
    /// The upstream's name, as `seawall status` shows it, or its URL
    name: String,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The URL of one process's admin service. Its token, if it has one, is read from
    /// SEAWALL_ADMIN_TOKEN
    #[arg(long, value_name = "URL", conflicts_with_all = ["redis", "namespace"])]
    admin: Option<String>,
    /// The URL of a whole fleet's Redis. With neither flag, it is read from SEAWALL_REDIS
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// The fleet's namespace in Redis [default: seawall]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    // Not left to clap, whose error would repeat the password in a URL that lacks its flag.
    #[arg(hide = true)]
    stray: Vec<String>,
}

/// Where the upstreams' state is kept.
enum Backend {
    Admin(Admin),
    Fleet(Fleet),
}

/// How one upstream stands.
#[derive(Deserialize, Serialize)]
struct Status {
    name: String,
    state: String,
    /// None for a fleet's budget that has lain unused, and so is full.
    budget: Option<f64>,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let output = runtime.block_on(self.output_in_time());
        // Does not wait for a DNS lookup that hangs.
        runtime.shutdown_background();
        Ok(writeln!(stdout(), "{}", output?)?)
    }

    async fn output_in_time(&self) -> anyhow::Result<String> {
        let output = tokio::time::timeout(PATIENCE, self.output()).await;
        output.ok().with_context(|| format!("no complete answer within {PATIENCE:?}"))?
    }

    async fn output(&self) -> anyhow::Result<String> {
        match self {
            Self::Status(options) => {
                let (all, replicas) = options.backend()?.list().await?;
                Ok(match (options.json, replicas) {
                    (true, _) => serde_json::to_string(&all)?,
                    (false, None) => show::table(&all),
                    (false, Some(replicas)) => {
                        format!("{}\nReplicas: {replicas}", show::table(&all))
                    }
                })
            }
            Self::Pause(Switch { name, options }) | Self::Resume(Switch { name, options }) => {
                let status =
                    options.backend()?.set_paused(name, matches!(self, Self::Pause(_))).await?;
                Ok(if options.json { serde_json::to_string(&status)? } else { show::line(&status) })
            }
        }
    }
}

impl Options {
    fn backend(&self) -> anyhow::Result<Backend> {
        ensure!(self.stray.is_empty(), "too many arguments: a URL goes after --admin or --redis");
        if let Some(url) = &self.admin {
            return Ok(Backend::Admin(Admin::at(url)?));
        }
        let url = self.redis.clone().or_else(|| std::env::var(REDIS).ok());
        let url =
            url.with_context(|| format!("give --admin URL or --redis URL, or set {REDIS}"))?;
        Ok(Backend::Fleet(fleet::at(&url, self.namespace.as_deref())?))
    }
}

impl Backend {
    /// The upstreams and, for a fleet, the number of its replicas.
    async fn list(&self) -> anyhow::Result<(Vec<Status>, Option<usize>)> {
        match self {
            Self::Admin(admin) => Ok((admin.list().await?, None)),
            Self::Fleet(fleet) => {
                let standing = fleet.status().await?;
                let all = standing.upstreams.into_iter().map(Status::from).collect();
                Ok((all, Some(standing.replicas)))
            }
        }
    }

    /// Fails on an unknown name, and lists the known ones.
    async fn set_paused(&self, name: &str, paused: bool) -> anyhow::Result<Status> {
        match self {
            Self::Admin(admin) => admin.set_paused(name, paused).await,
            Self::Fleet(fleet) => fleet::set_paused(fleet, name, paused).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test]
    async fn an_answer_that_trickles_for_ten_times_the_limit_is_given_up_on_time() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let admin = Some(listener.local_addr().unwrap().to_string());
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await?;
            socket.read_u8().await?;
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 102\r\n\r\n[]").await?;
            // No sooner, or the clock would skip ahead of the connection.
            tokio::time::pause();
            for _ in 0..100 {
                sleep(Duration::from_secs(1)).await;
                socket.write_all(b" ").await?;
            }
            std::io::Result::Ok(())
        });
        let options = Options { admin, redis: None, namespace: None, json: false, stray: vec![] };
        let began = Instant::now();
        let error = Command::Status(options).output_in_time().await.unwrap_err();
        assert_eq!(error.to_string(), "no complete answer within 10s");
        assert_eq!(began.elapsed().as_secs(), 10);
    }
}
