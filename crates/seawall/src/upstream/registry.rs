use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::binding::{Binding, serial};
use super::cache::Address;
use super::key::Key;
use super::lane::Lane;
use super::map::Map;
use super::state::UpstreamState;
use super::{State, StateChange, Upstreams};
use crate::budget::{Account, KeeperSlot};
use crate::policy::{Reader, Rules};
use crate::support::Random;
use crate::telemetry::{Labels, Telemetry};
use crate::{Policy, PolicyError};

/// How many changes of state a subscriber may fall behind.
const BACKLOG: usize = 256;

/// Finds the state and the rules for a key.
pub(super) struct Registry {
    /// Tells its slots from those of other stacks in a thread's cache.
    serial: u64,
    /// A copy of [`Rules::times_attempts`] that can be read without the lock.
    pub(super) times_attempts: AtomicBool,
    pub(super) changes: broadcast::Sender<StateChange>,
    /// Whose budgets are used instead of these upstreams' own.
    lender: Option<Upstreams>,
    reader: Reader,
    pub(super) keeper: KeeperSlot,
    random: Arc<Random>,
    locked: Mutex<Locked>,
}

struct Locked {
    rules: Arc<Rules>,
    map: Map,
    labels: Labels,
    /// The names that clients go by, of upstreams whose state is kept under a URL.
    called_names: BTreeSet<String>,
}

impl Registry {
    pub(super) fn new(
        policy: Policy,
        reader: Reader,
        lender: Option<Upstreams>,
    ) -> Result<Self, PolicyError> {
        let rules = reader.read(policy, lender.is_some())?;
        Ok(Self {
            serial: serial(),
            times_attempts: AtomicBool::new(rules.times_attempts),
            changes: broadcast::Sender::new(BACKLOG),
            keeper: lender.as_ref().map(|lender| lender.0.keeper.clone()).unwrap_or_default(),
            lender,
            reader,
            random: Arc::new(Random::new(rules.default.settings.seed)),
            locked: Mutex::new(Locked {
                rules: Arc::new(rules),
                map: Map::default(),
                labels: Labels::default(),
                called_names: BTreeSet::new(),
            }),
        })
    }

    /// A name that was paused stays so, since the same moment, where the new rules lead it to other
    /// state. That is settled under the lock, so no call slips through.
    pub(super) fn reload(&self, policy: Policy) -> Result<(), PolicyError> {
        let rules = Arc::new(self.reader.read(policy, self.lender.is_some())?);
        let mut locked = self.locked.lock();
        self.times_attempts.store(rules.times_attempts, Relaxed);
        let old = std::mem::replace(&mut locked.rules, rules.clone());
        let Locked { map, called_names, .. } = &mut *locked;
        let paused: Vec<(String, _)> =
            (rules.keys().chain(called_names.iter().map(String::as_str)))
                .filter_map(|key| Some((key.into(), map.get(old.id(key))?.state.paused_since()?)))
                .collect();
        map.retain(|id| rules.id(id) == id);
        let renamed: Vec<_> = map
            .iter()
            .filter(|(id, was)| **was.name() != *rules.name(id))
            .map(|(id, _)| id.clone())
            .collect();
        let newly_paused: Vec<_> = (paused.iter())
            .filter_map(|(key, since)| {
                Some(self.bind_under(&mut locked, key))
                    .filter(|now| now.state.set_paused_since(Some(*since)))
            })
            .collect();
        old.retire();
        drop(locked);

        // Binding them again moves their gauges to the new name.
        renamed.iter().for_each(|id| drop(self.binding(id)));
        newly_paused.iter().for_each(|binding| binding.telemetry.state_changed(State::Paused));
        Ok(())
    }

    /// The lane to the upstream of `key`, for no route.
    #[inline(always)]
    pub(super) fn lane(&self, key: &Key<'_>) -> Lane {
        let (scheme, rest) = (key.scheme, &*key.rest);
        let address =
            Address { owner: self.serial, scheme: scheme.as_bytes(), rest: rest.as_bytes() };
        Lane::at(address, move || self.called(Key { scheme, rest: rest.into() }.normalise()))
    }

    /// The binding for a normalised key that a client uses.
    fn called(&self, key: String) -> Arc<Binding> {
        let mut locked = self.locked.lock();
        let binding = self.bind_under(&mut locked, &key);
        if locked.rules.id(&key) != key {
            locked.called_names.insert(key);
        }
        binding
    }

    /// The binding for a normalised key, made if need be.
    pub(super) fn binding(&self, key: &str) -> Arc<Binding> {
        self.bind(key, |_| ()).0
    }

    /// The same, and runs `pinned` while the upstream cannot be forgotten.
    pub(super) fn bind<T>(
        &self,
        key: &str,
        pinned: impl FnOnce(&UpstreamState) -> T,
    ) -> (Arc<Binding>, T) {
        let mut locked = self.locked.lock();
        let binding = self.bind_under(&mut locked, key);
        let result = pinned(&binding.state);
        (binding, result)
    }

    fn bind_under(&self, locked: &mut Locked, key: &str) -> Arc<Binding> {
        let Locked { rules, map, labels, .. } = locked;
        let upstream_rules = rules.upstream(key);
        let identity = upstream_rules.identity.as_ref();
        let id = identity.map_or(key, |identity| &identity.id);
        match map.get(id) {
            Some(current) if current.touch() => current.clone(),
            outdated => {
                let settings = &upstream_rules.settings;
                let id = Arc::<str>::from(id);
                let state = match outdated {
                    Some(old) => old.state.clone(),
                    None => {
                        UpstreamState::new(Account::new(id.clone(), self.keeper.clone(), settings))
                    }
                };
                let name =
                    identity.map_or_else(|| id.clone(), |identity| identity.name.as_str().into());
                let has_label = identity.is_some() || labels.admit(&name, settings.max_labels);
                let telemetry = Arc::new(Telemetry::new(name, has_label, self.changes.downgrade()));
                let lender = self.lender.as_ref().map(|lender| lender.0.binding(&id));
                let random = self.random.clone();
                let binding = Arc::new(Binding::new(
                    state,
                    (rules, upstream_rules),
                    telemetry,
                    random,
                    lender,
                ));
                map.insert(id, binding.clone(), settings.max_upstreams as usize);
                binding
            }
        }
    }

    /// The upstreams that are tracked or that the policy names, under the rules in force.
    pub(super) fn bindings(&self) -> Vec<Arc<Binding>> {
        let locked = self.locked.lock();
        let mut ids: Vec<_> = locked.rules.upstream_ids().map(Arc::from).collect();
        let mut bindings = Vec::new();
        for (id, binding) in locked.map.iter() {
            match &locked.rules.upstream(id).identity {
                Some(_) => {}
                None if binding.is_current() => bindings.push(binding.clone()),
                None => ids.push(id.clone()),
            }
        }
        drop(locked);
        bindings.extend(ids.iter().map(|id| self.binding(id)));
        bindings
    }

    /// Whether the upstream with this normalised key is tracked, or named in the policy.
    pub(super) fn knows(&self, key: &str) -> bool {
        let locked = self.locked.lock();
        locked.rules.upstream(key).identity.is_some() || locked.map.get(key).is_some()
    }
}

impl Drop for Registry {
    /// Lets the threads' caches drop what they hold of this stack.
    fn drop(&mut self) {
        self.locked.get_mut().rules.retire();
    }
}
