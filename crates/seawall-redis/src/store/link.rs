//! The connection to Redis: made on demand, replaced when it fails, and never waited on for long.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue,
    IntoConnectionInfo, RedisError, RedisResult, Value,
};
use rustls::crypto::CryptoProvider;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::Error;

/// A Redis that is slower than this counts as down.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// Several round trips: TCP, TLS, the password, and a cluster's other nodes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// After a failure to connect, requests fail at once for this long.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Link {
    info: ConnectionInfo,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    last_failure: Option<(Instant, Error)>,
}

struct Connection {
    transport: Transport,
    is_suspect: AtomicBool,
}

enum Transport {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// Not `redis::Script`, which loads a missing script on all of a cluster's nodes and fails if one
/// is down.
pub(super) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub(super) fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }
}

impl Link {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        // The URL is not quoted: what makes it unreadable is often a character in the password.
        let unreadable = |problem: &dyn std::fmt::Display| {
            Error::lasting(format!(
                "cannot read the Redis URL ({problem}): expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], \
                 or rediss:// for TLS, with any `/`, `?`, `#` or `%` in the password percent-encoded"
            ))
        };
        let authority_and_rest = url.split_once("://").map_or("", |(_, rest)| rest);
        if let Some((authority, rest)) = authority_and_rest.split_once(['/', '?', '#'])
            && !authority.is_empty()
            && rest.contains('@')
        {
            // The start of the password would be taken for the host or the port.
            return Err(unreadable(&"it has an `@` after the host"));
        }
        let info = url.into_connection_info().map_err(|error| unreadable(&error))?;
        Ok(Self { info, state: Mutex::default() })
    }

    pub(super) fn address(&self) -> String {
        self.info.addr().to_string()
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.connection().await?.query(command).await.map_err(|error| self.explain(&error))
    }

    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        key: &str,
        arguments: Vec<Vec<u8>>,
    ) -> Result<T, Error> {
        let command = |verb, script: &str| {
            let mut command = redis::cmd(verb);
            command.arg(script).arg(1).arg(key).arg(&arguments);
            command
        };
        let connection = self.connection().await?;
        let mut answer = connection.query(&command("EVALSHA", &script.hash)).await;
        if answer.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            answer = connection.query(&command("EVAL", script.source)).await;
        }
        answer.map_err(|error| self.explain(&error))
    }

    async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let mut state = self.state.lock().await;
        if let Some(sound) = state.connection.as_ref().filter(|old| !old.is_suspect.load(Relaxed)) {
            return Ok(sound.clone());
        }
        if let Some((when, error)) = &state.last_failure
            && when.elapsed() < RECONNECT_PAUSE
        {
            return Err(error.clone());
        }
        let connected = within(CONNECT_TIMEOUT, Box::pin(self.connect())).await;
        let old = state.connection.take();
        let connection = match (connected, old) {
            (Ok(transport), _) => Arc::new(Connection { transport, is_suspect: false.into() }),
            // The URL names one node, which may be gone for good. The old connection knows the rest.
            (Err(_), Some(old)) if matches!(old.transport, Transport::Cluster(_)) => {
                old.is_suspect.store(false, Relaxed);
                old
            }
            (Err(error), _) => {
                let error = self.explain(&error);
                state.last_failure = Some((Instant::now(), error.clone()));
                return Err(error);
            }
        };
        Ok(state.connection.insert(connection).clone())
    }

    async fn connect(&self) -> RedisResult<Transport> {
        if matches!(self.info.addr(), ConnectionAddr::TcpTls { .. }) {
            ensure_crypto_provider()?;
        }
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = Client::open(self.info.clone())?;
        let mut single = client.get_multiplexed_async_connection_with_config(&config).await?;
        match redis::cmd("CLUSTER").arg("SLOTS").query_async::<Value>(&mut single).await {
            Ok(_) => {
                let cluster = ClusterClient::builder([self.info.clone()])
                    .connection_timeout(CONNECT_TIMEOUT)
                    // Enough to follow a slot that moves. Waiting for a node is not our way.
                    .retries(3)
                    .min_retry_wait(10)
                    .max_retry_wait(100);
                Ok(Transport::Cluster(cluster.build()?.get_async_connection().await?))
            }
            // Cluster support is off, or none of this user's business.
            Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => {
                Ok(Transport::Single(single))
            }
            Err(error) => Err(error),
        }
    }

    fn explain(&self, error: &RedisError) -> Error {
        let mut cause = error.to_string();
        // A server that does not know a command repeats its arguments.
        if let Some(password) = self.info.redis_settings().password().filter(|it| !it.is_empty()) {
            cause = cause.replace(password, "***");
        }
        let message = format!("Redis at {}: {cause}", self.address());
        if is_refusal(error) { Error::lasting(message) } else { Error::passing(message) }
    }
}

impl Connection {
    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let answer = within(ANSWER_TIMEOUT, async {
            match &self.transport {
                Transport::Single(single) => command.query_async(&mut single.clone()).await,
                Transport::Cluster(cluster) => command.query_async(&mut cluster.clone()).await,
            }
        });
        answer.await.inspect_err(|error| {
            // After a failover, a new connection may lead to the new primary.
            let is_misdirected = error.is_cluster_error() || error.code() == Some("READONLY");
            if is_misdirected || error.is_io_error() || error.is_unrecoverable_error() {
                self.is_suspect.store(true, Relaxed);
            }
        })
    }
}

/// The `redis` crate uses the process's default provider, and panics if rustls cannot choose one.
fn ensure_crypto_provider() -> RedisResult<()> {
    // This fails, harmlessly, if the application has installed another.
    #[cfg(feature = "ring")]
    #[allow(
        deprecated,
        reason = "an application that wants another provider turns the feature off"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let missing = (ErrorKind::InvalidClientConfig, "TLS needs a default rustls `CryptoProvider`");
    CryptoProvider::get_default().map(drop).ok_or(missing.into())
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}"));
    timeout(limit, work).await.map_err(late)?
}

/// Whether we and the server do not accept each other, which no amount of waiting will change.
fn is_refusal(error: &RedisError) -> bool {
    let source = error.source().and_then(|it| it.downcast_ref::<Arc<dyn StdError + Send + Sync>>());
    let io = source.and_then(|source| source.downcast_ref::<io::Error>());
    let tls = io.and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref());
    // The `redis` crate keeps only the words of an answer to `AUTH` or `SELECT`, not its code.
    let says = |words| error.to_string().contains(words);
    matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
        || matches!(error.code(), Some("NOAUTH" | "NOPERM" | "WRONGPASS"))
        || error.kind() == ErrorKind::InvalidClientConfig
        || (error.kind() == ErrorKind::AuthenticationFailed && !says("max number of clients"))
        || ["Authentication required", "DB index", "SELECT is not allowed"].into_iter().any(says)
}

#[cfg(test)]
mod tests {
    use crate::Fleet;

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for url in [
            "redis://:hunter/2@host",
            "redis://:hunter#2@host",
            "redis://me:12?hunter@host",
            "redis://hunter:12#@host",
            "redis://:hunter@host:port",
            "redis://:hunter@host/db",
            "http://:hunter@host",
            "hunter@host:6379",
            "",
        ] {
            let error = Fleet::new(url).unwrap_err();
            let shown = format!("{error} {error:?}");
            assert!(shown.contains("cannot read the Redis URL"), "{shown}");
            assert!(!shown.contains("hunter"), "{shown}");
        }
    }

    #[test]
    fn debug_output_has_the_address_and_no_password() {
        for url in ["rediss://me:hunter@host:7/2", " redis://:hunter@2%2F@host:7\n"] {
            let shown = format!("{:?}", Fleet::new(url).unwrap());
            assert_eq!(shown, r#"Fleet { redis: "host:7", namespace: "seawall" }"#);
        }
    }
}
