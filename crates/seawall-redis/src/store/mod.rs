//! All that is said to Redis, and how it is stored there.

mod keys;
mod link;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{FromRedisValue, ToRedisArgs};
use tokio::task::JoinSet;
use tokio::time::Instant;

use keys::{Keys, VERSION, escape, unescape};
use link::{Link, Script};

use crate::budget::{Claim, Grant};
use crate::pause::{Order, Orders, Switch};
use crate::{Error, telemetry};

static POOL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("pool.lua")));
static PAUSES: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("pauses.lua")));
static ROLL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("roll.lua")));

/// The fields of the hash of pauses.
const REVISION: &str = "revision";
const ORDER_PREFIX: &str = "upstream:";
/// Set by a later release that has left these keys for those of another version.
const SUPERSEDED_BY: &str = "superseded_by";

/// How many upstreams are sent or asked about at once, so that Redis is never held up for long.
const BATCH: usize = 500;

#[derive(Clone)]
pub(crate) struct Store {
    link: Arc<Link>,
    keys: Keys,
}

/// The fleet's orders, as Redis had them at one moment.
pub(crate) struct Bulletin {
    /// Differs whenever the orders do, or Redis has lost them.
    pub(crate) revision: Option<String>,
    pub(crate) orders: Orders,
    /// That moment on the server's clock, and just before it on ours.
    pub(crate) server_time: u64,
    pub(crate) asked: Instant,
}

impl Store {
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { link: Arc::new(Link::new(url)?), keys: Keys::default() })
    }

    pub(crate) fn in_namespace(self, name: &str) -> Result<Self, Error> {
        Ok(Self { keys: Keys::new(name)?, ..self })
    }

    pub(crate) fn address(&self) -> String {
        self.link.address()
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.keys.namespace
    }

    /// The key of a budget's pool, for [`settle`](Self::settle).
    pub(crate) fn pool(&self, upstream: &str, route: Option<&str>) -> String {
        self.keys.pool(upstream, route)
    }

    pub(crate) async fn settle(&self, pool: &str, claim: Claim) -> Result<Grant, Error> {
        let Claim { terms, credit, room, room_life, want, leave, seen_at, expected } = claim;
        let terms = (terms.reserve, terms.per_second, millis(terms.window).max(1));
        let claim = (credit, room, millis(room_life), want, leave, seen_at, expected);
        let (tokens, pool, at) = self.run(&POOL, pool, (terms, claim)).await?;
        Ok(Grant { tokens, pool, at })
    }

    /// What is in the pool of each of these upstreams, if it has one.
    pub(crate) async fn balances(
        &self,
        upstreams: impl Iterator<Item = &str>,
    ) -> Result<Vec<Option<f64>>, Error> {
        let pools = Vec::from_iter(upstreams.map(|upstream| self.pool(upstream, None)).enumerate());
        let mut balances = vec![None; pools.len()];
        for batch in pools.chunks(BATCH) {
            let reads = JoinSet::from_iter(batch.iter().cloned().map(|(index, pool)| {
                let store = self.clone();
                async move { (index, store.run(&POOL, &pool, NO_ARGUMENTS).await) }
            }));
            for (index, balance) in reads.join_all().await {
                balances[index] = balance?;
            }
        }
        Ok(balances)
    }

    /// Counts a replica in for `stay`, and returns how many there are.
    pub(crate) async fn check_in(&self, replica: &str, stay: Duration) -> Result<u32, Error> {
        self.run(&ROLL, &self.keys.replicas(), (millis(stay), replica)).await
    }

    pub(crate) async fn replicas(&self) -> Result<usize, Error> {
        let replicas: Vec<String> = self.run(&ROLL, &self.keys.replicas(), NO_ARGUMENTS).await?;
        Ok(replicas.len())
    }

    /// Lists upstreams, each a key and a name, for `stay`.
    pub(crate) async fn announce(
        &self,
        upstreams: &[(String, String)],
        stay: Duration,
    ) -> Result<(), Error> {
        for batch in upstreams.chunks(BATCH) {
            let entries =
                batch.iter().map(|(key, name)| format!("{} {}", escape(key), escape(name)));
            let arguments = (millis(stay), Vec::from_iter(entries));
            self.run::<()>(&ROLL, &self.keys.upstreams(), arguments).await?;
        }
        Ok(())
    }

    /// The key and name of each upstream that was announced, the latest last.
    pub(crate) async fn upstreams(&self) -> Result<Vec<(String, String)>, Error> {
        let entries: Vec<String> = self.run(&ROLL, &self.keys.upstreams(), NO_ARGUMENTS).await?;
        let pairs = entries.iter().filter_map(|entry| entry.split_once(' '));
        Ok(pairs.map(|(key, name)| (unescape(key), unescape(name))).collect())
    }

    pub(crate) async fn revision(&self) -> Result<Option<String>, Error> {
        self.query(redis::cmd("HGET").arg(self.keys.pauses()).arg(REVISION)).await
    }

    pub(crate) async fn orders(&self) -> Result<Orders, Error> {
        let fields = self.query(redis::cmd("HGETALL").arg(self.keys.pauses())).await?;
        self.read_orders(&fields)
    }

    pub(crate) async fn give_order(&self, name: &str, switch: Switch) -> Result<(), Error> {
        let stamped_by_redis = Order { at: 0, switch };
        self.merge(&Orders::from_iter([(name.to_owned(), stamped_by_redis)])).await.map(drop)
    }

    /// Adds those of `orders` that are later than what Redis has, and returns the result.
    pub(crate) async fn merge(&self, orders: &Orders) -> Result<Bulletin, Error> {
        let arguments = Vec::from_iter(orders.iter().map(|(name, order)| {
            (format!("{ORDER_PREFIX}{}", escape(name)), spell(order.switch), order.at)
        }));
        let asked = Instant::now();
        let (server_time, mut fields): (_, HashMap<String, String>) =
            self.run(&PAUSES, &self.keys.pauses(), arguments).await?;
        let revision = fields.remove(REVISION);
        Ok(Bulletin { revision, orders: self.read_orders(&fields)?, server_time, asked })
    }

    /// Skips the fields that it does not know, so that a later release may add some.
    fn read_orders(&self, fields: &HashMap<String, String>) -> Result<Orders, Error> {
        let Some(version) = fields.get(SUPERSEDED_BY) else {
            return Ok(fields
                .iter()
                .filter_map(|(field, value)| read_order(field, value))
                .collect());
        };
        Err(Error::lasting(format!(
            "a newer seawall has moved the namespace `{}` to format {:.16}, and this one knows only {VERSION}",
            self.namespace(),
            escape(version),
        )))
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        key: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        self.reported(self.link.run(script, key, arguments.to_redis_args()).await)
    }

    async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, Error> {
        self.reported(self.link.query(command).await)
    }

    fn reported<T>(&self, answer: Result<T, Error>) -> Result<T, Error> {
        answer.inspect_err(|error| telemetry::request_failed(self.namespace(), error))
    }
}

const NO_ARGUMENTS: Option<&str> = None;

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

fn spell(switch: Switch) -> &'static str {
    match switch {
        Switch::Paused => "paused",
        Switch::Resumed => "resumed",
    }
}

fn read_order(field: &str, value: &str) -> Option<(String, Order)> {
    let (word, at) = value.split_once(' ')?;
    let switch = [Switch::Paused, Switch::Resumed].into_iter().find(|it| spell(*it) == word)?;
    Some((unescape(field.strip_prefix(ORDER_PREFIX)?), Order { at: at.parse().ok()?, switch }))
}
