use std::fmt;

use seawall::Upstreams;
use seawall::upstream::normalise;

use crate::pause::{self, Switch};
use crate::store::Store;
use crate::{Error, FleetStatus, budget};

/// The replicas that use one namespace on one Redis or Valkey, be it a single server or a cluster.
///
/// A replica [joins](Self::join) it. An operator's tool pauses, resumes and inspects it without
/// joining. Clones share one connection.
#[derive(Clone)]
pub struct Fleet {
    store: Store,
}

impl Fleet {
    /// The fleet at `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]`, or `rediss://…` for TLS, in the
    /// namespace `seawall`. For a cluster, name any node. Nothing connects yet.
    ///
    /// # Errors
    ///
    /// If the URL cannot be read.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { store: Store::new(url)? })
    }

    /// Another fleet on the same Redis. Only replicas in one namespace share anything.
    ///
    /// # Errors
    ///
    /// Unless the name is 1 to 64 ASCII letters, digits, `-`, `_`, `.` or `:`.
    pub fn namespace(self, name: &str) -> Result<Self, Error> {
        Ok(Self { store: self.store.in_namespace(name)? })
    }

    /// Makes a stack draw on the fleet's budgets and obey its pauses, for as long as it lives.
    ///
    /// When this returns, the fleet's pauses are in force. If Redis is down or slow, it returns all
    /// the same, within a few seconds, and the stack joins up when Redis is back.
    ///
    /// Stacks that share a [`BudgetService`](seawall::BudgetService) count as one replica. Join
    /// each of them for the pauses; the budgets stay with the fleet that the first one joined.
    ///
    /// # Errors
    ///
    /// If Redis refuses the credentials or the database, its certificate is not trusted, or a newer
    /// release has moved the namespace to another format. The stack is then as it was.
    pub async fn join(&self, upstreams: &Upstreams) -> Result<(), Error> {
        let mut follower = pause::Follower::new(self.store.clone());
        if let Err(error) = follower.follow(upstreams).await
            && error.is_lasting()
        {
            return Err(error);
        }
        follower.spawn(upstreams.downgrade());
        budget::share(self.store.clone(), upstreams).await;
        Ok(())
    }

    /// Pauses the upstream with this name or URL on every replica, also on those that join later,
    /// until it is resumed. No replica need know it yet.
    ///
    /// # Errors
    ///
    /// If Redis did not confirm the pause.
    pub async fn pause(&self, name: &str) -> Result<(), Error> {
        self.store.give_order(&normalise(name), Switch::Paused).await
    }

    /// Ends the upstream's pause on every replica, also where the replica paused it itself.
    ///
    /// # Errors
    ///
    /// If Redis did not confirm it.
    pub async fn resume(&self, name: &str) -> Result<(), Error> {
        self.store.give_order(&normalise(name), Switch::Resumed).await
    }

    /// How the fleet stands. This changes nothing in Redis.
    ///
    /// # Errors
    ///
    /// If Redis did not answer.
    pub async fn status(&self) -> Result<FleetStatus, Error> {
        FleetStatus::read(&self.store).await
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet")
            .field("redis", &self.store.address())
            .field("namespace", &self.store.namespace())
            .finish()
    }
}
