use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::error::{Part, quote};
use super::options::Scope;
use super::table::Table;
use super::{Policy, PolicyError, Settings, UpstreamPolicy, names};
use crate::upstream::normalise;

/// A policy that has been checked, arranged for lookup.
#[derive(Debug)]
pub(crate) struct Rules {
    pub(crate) policy: Policy,
    /// For upstreams that the policy does not name.
    pub(crate) default: Arc<UpstreamRules>,
    /// By name, and by normalised URL. Sorted, so that a reload goes the same way each time.
    named: BTreeMap<String, Arc<UpstreamRules>>,
    /// What metrics call each route.
    labels: Vec<String>,
    /// Whether an attempt can have a timeout without its request asking for one.
    pub(crate) times_attempts: bool,
    retired: AtomicBool,
}

/// The rules for one upstream.
#[derive(Debug)]
pub(crate) struct UpstreamRules {
    pub(crate) identity: Option<Identity>,
    pub(crate) settings: Arc<Settings>,
    /// The routes for this upstream alone, then those for all.
    tables: Vec<Arc<Table>>,
    /// Whether the choice of breaker depends on the route.
    pub(crate) splits_breaker: bool,
}

#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) name: String,
    /// What the state is kept under: the URL if there is one, so that naming an upstream in a
    /// reloaded policy keeps its state.
    pub(crate) id: String,
}

/// The rules for one route of one upstream.
pub(crate) struct RouteRules<'a> {
    pub(crate) name: &'a str,
    pub(crate) settings: Settings,
    pub(crate) own_budget: bool,
    pub(crate) own_breaker: bool,
}

impl Rules {
    pub(crate) fn new(policy: Policy) -> Result<Self, PolicyError> {
        let top = Settings::default().with(&policy, Scope::Stack)?;
        let upstreams = policy.upstreams.iter().enumerate();
        let settings = upstreams
            .clone()
            .map(|(index, it)| it.settings(&top).map_err(|error| it.blame(index, error)))
            .collect::<Result<Vec<_>, _>>()?;
        let mut tables = Table::all(&policy, &top, &settings)?;
        let general = tables.remove(&None).map(Arc::new);

        let mut named = BTreeMap::new();
        for ((index, upstream), settings) in upstreams.zip(settings) {
            let id = normalise(upstream.url.as_ref().unwrap_or(&upstream.name));
            let identity = Identity { name: upstream.name.clone(), id: id.clone() };
            let own = tables.remove(&Some(index)).map(Arc::new);
            let rules = UpstreamRules::new(Some(identity), settings, [own, general.clone()]);
            for (key, alias) in [("name", normalise(&upstream.name)), ("url", id)] {
                let rival =
                    named.insert(alias, rules.clone()).filter(|it| !Arc::ptr_eq(it, &rules));
                if let Some(rival) = rival.as_ref().and_then(|rival| rival.identity.as_ref()) {
                    let problem = format!("is already that of upstream {}", quote(&rival.name));
                    return Err(upstream.blame(index, PolicyError::new(key, problem)));
                }
            }
        }

        let times_attempts =
            policy.levels().any(|(_, level)| level.attempt_timeout.flatten().is_some());
        let labels = policy.routes.iter().map(|route| route.label().into_owned()).collect();
        let default = UpstreamRules::new(None, top, [None, general]);
        Ok(Self { policy, default, named, labels, times_attempts, retired: AtomicBool::new(false) })
    }

    /// The rules for the upstream with this normalised key.
    pub(crate) fn upstream(&self, key: &str) -> &Arc<UpstreamRules> {
        self.named.get(key).unwrap_or(&self.default)
    }

    /// What the state of the upstream with this normalised key is kept under.
    pub(crate) fn id<'a>(&'a self, key: &'a str) -> &'a str {
        self.upstream(key).identity.as_ref().map_or(key, |identity| &identity.id)
    }

    /// What the upstream with this normalised key is called.
    pub(crate) fn name<'a>(&'a self, key: &'a str) -> &'a str {
        self.upstream(key).identity.as_ref().map_or(key, |identity| &identity.name)
    }

    /// The normalised names and URLs in the policy.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.named.keys().map(String::as_str)
    }

    /// The ids of the upstreams that the policy names.
    pub(crate) fn upstream_ids(&self) -> impl Iterator<Item = &str> {
        self.keys().filter(|key| self.id(key) == *key)
    }

    /// The rules for a route that [`UpstreamRules::find_route`] found.
    pub(crate) fn route(&self, upstream: &UpstreamRules, index: usize) -> RouteRules<'_> {
        let overrides = &self.policy.routes[index].policy.overrides;
        RouteRules {
            name: &self.labels[index],
            settings: overrides.over(&upstream.settings),
            own_budget: overrides.names("budget."),
            own_breaker: overrides.names("breaker."),
        }
    }

    /// Tells whoever has cached these rules that others are in force.
    pub(crate) fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }
}

impl UpstreamRules {
    fn new(
        identity: Option<Identity>,
        settings: Settings,
        tables: [Option<Arc<Table>>; 2],
    ) -> Arc<Self> {
        let tables: Vec<_> = tables.into_iter().flatten().collect();
        let splits_breaker = tables.iter().any(|table| table.splits_breaker);
        Arc::new(Self { identity, settings: Arc::new(settings), tables, splits_breaker })
    }

    #[inline]
    pub(crate) fn has_routes(&self) -> bool {
        !self.tables.is_empty()
    }

    pub(crate) fn find_route(&self, method: &str, path: &str) -> Option<usize> {
        self.tables.iter().find_map(|table| table.tree.find(method, path))
    }
}

impl UpstreamPolicy {
    fn settings(&self, top: &Settings) -> Result<Settings, PolicyError> {
        names::upstream(&self.name)?;
        self.url.as_deref().map_or(Ok(()), names::url)?;
        top.with(&self.policy, Scope::Upstream)
    }

    pub(super) fn blame(&self, index: usize, error: PolicyError) -> PolicyError {
        // Normalised, because a name that is a URL may hold a password.
        error.within(Part::Upstream(index), format!("upstream {}", quote(&normalise(&self.name))))
    }
}
