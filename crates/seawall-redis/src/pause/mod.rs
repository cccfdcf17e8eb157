//! The fleet's pause switch: each replica follows the orders in Redis, and keeps a copy of them.

mod directory;
mod orders;

use std::collections::HashMap;
use std::time::Duration;

use seawall::Upstreams;
use seawall::upstream::{WeakUpstreams, normalise};
use tokio::time::{Instant, sleep};

use directory::Directory;
pub(crate) use orders::{Order, Orders, Switch};

use crate::store::{Bulletin, Store};
use crate::{Error, telemetry};

/// Short enough that an order which one replica has to copy for another arrives within a second.
const POLL_EVERY: Duration = Duration::from_millis(250);

/// Carries out the fleet's orders on one stack.
pub(crate) struct Follower {
    store: Store,
    bulletin: Option<Bulletin>,
    /// Whether the bulletin has been given orders that Redis lacks.
    has_news: bool,
    /// By the upstream's key. An order is carried out once, so what is done locally after it stands.
    obeyed: HashMap<String, (Order, Instant)>,
    directory: Directory,
}

impl Follower {
    pub(crate) fn new(store: Store) -> Self {
        let (obeyed, directory) = Default::default();
        Self { store, bulletin: None, has_news: false, obeyed, directory }
    }

    /// Follows the orders for as long as the stack lives.
    pub(crate) fn spawn(mut self, stack: WeakUpstreams) {
        tokio::spawn(async move {
            let mut is_reported = false;
            loop {
                sleep(POLL_EVERY).await;
                let Some(stack) = stack.upgrade() else { return };
                // Whatever goes wrong, the next round tries again.
                match self.follow(&stack).await {
                    Ok(()) => is_reported = false,
                    Err(error) if error.is_lasting() && !is_reported => {
                        telemetry::cannot_follow(self.store.namespace(), &error);
                        is_reported = true;
                    }
                    Err(_) => {}
                }
            }
        });
    }

    pub(crate) async fn follow(&mut self, stack: &Upstreams) -> Result<(), Error> {
        let synced = self.sync().await;
        // Also without Redis: a reload may have put another upstream behind a paused name.
        self.obey(stack);
        synced?;
        self.directory.update(&self.store, stack).await;
        Ok(())
    }

    /// If Redis has other orders than ours, merges the two. That also restores what it has lost.
    async fn sync(&mut self) -> Result<(), Error> {
        let revision = self.store.revision().await?;
        let merged = match &self.bulletin {
            Some(known) if known.revision == revision && !self.has_news => return Ok(()),
            Some(known) => self.store.merge(&known.orders).await?,
            None => self.store.merge(&Orders::default()).await?,
        };
        (self.bulletin, self.has_news) = (Some(merged), false);
        // If Redis has been emptied, the directory has gone too.
        self.directory = Directory::default();
        Ok(())
    }

    fn obey(&mut self, stack: &Upstreams) {
        let Some(bulletin) = &mut self.bulletin else { return };
        let names = Vec::from_iter(bulletin.orders.iter().map(|(name, _)| name.to_owned()));
        let mut obeyed = HashMap::new();
        for given in names {
            let (key, name, paused_since) = match stack.status(&given) {
                Some(status) => (status.key, normalise(&status.name), status.paused_since),
                None => (given.clone(), given, None),
            };
            self.has_news |= bulletin.orders.reconcile(&key, &name);
            let Some(order) = bulletin.orders.latest(&key, &name) else { continue };
            let previous = obeyed.get(&key).or(self.obeyed.get(&key)).copied();
            if let Some(done) = previous.filter(|(previous, _)| *previous >= order) {
                obeyed.insert(key, done);
                continue;
            }
            // A reload may have carried the fleet's pause over from the name to this key.
            let previous = previous.or(self.obeyed.get(&name).copied());
            match (order.switch, paused_since) {
                (Switch::Paused, _) => stack.pause(&key),
                (Switch::Resumed, Some(since)) if lifts(order, since, previous, bulletin) => {
                    stack.resume(&key);
                }
                (Switch::Resumed, _) => {}
            }
            obeyed.insert(key, (order, Instant::now()));
        }
        self.obeyed = obeyed;
    }
}

/// Whether a resume ends the pause that began at `since`. It ends the fleet's own, and any that is
/// older than itself, but not one that this replica made after it was given.
fn lifts(
    resume: Order,
    since: Instant,
    previous: Option<(Order, Instant)>,
    bulletin: &Bulletin,
) -> bool {
    let was_ordered =
        previous.is_some_and(|(order, obeyed)| order.switch == Switch::Paused && since <= obeyed);
    let age = Duration::from_millis(bulletin.server_time.saturating_sub(resume.at));
    was_ordered || since + age <= bulletin.asked
}
