//! What a policy means for one request.

use std::time::Duration;

use super::{Policy, PolicyError, Rules, Settings, worst_case};
use crate::upstream::normalise;

/// What a policy means for one request, and the worst that can come of it. See [`Policy::explain`].
///
/// Times run to the response's head. A `deadline` is a hard bound. One that comes from
/// `attempt_timeout` alone assumes that the client is ready when asked, and that no attempt rides
/// through more than one outage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The upstream's name, if the policy names it.
    pub upstream: Option<String>,
    /// The name of the route that matches, if one does.
    pub route: Option<String>,
    /// Whether the route has a budget of its own.
    pub own_budget: bool,
    /// Whether the route has a breaker of its own.
    pub own_breaker: bool,
    /// The value of every option, and where it came from.
    #[cfg(feature = "config")]
    pub options: Vec<super::Effective>,
    settings: Settings,
}

impl Policy {
    /// What this policy means for a request. `upstream` is a name or a URL. A query after `path`
    /// makes no difference, as in a real request.
    ///
    /// ```
    /// use seawall::Policy;
    /// use std::time::Duration;
    ///
    /// let get = Policy::interactive().explain("https://api.example", "GET", "/items")?;
    /// assert_eq!(get.max_attempts(), 3);
    /// assert_eq!(get.duplicate_window(true), Some(Duration::from_secs(2)));
    /// # Ok::<(), seawall::PolicyError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a setting makes no sense.
    pub fn explain(
        &self,
        upstream: &str,
        method: &str,
        path: &str,
    ) -> Result<Explanation, PolicyError> {
        let rules = Rules::new(self.clone())?;
        let upstream = rules.upstream(&normalise(upstream));
        let name = upstream.identity.as_ref().map(|identity| identity.name.clone());
        let path = path.split(['?', '#']).next().unwrap_or_default();
        let index = upstream.find_route(&method.to_ascii_uppercase(), path);
        let route = index.map(|index| rules.route(upstream, index));
        let settings = route.as_ref().map_or(&*upstream.settings, |route| &route.settings).clone();
        Ok(Explanation {
            #[cfg(feature = "config")]
            options: self.effective(name.as_deref(), index, &settings),
            upstream: name,
            route: route.as_ref().map(|route| route.name.to_owned()),
            own_budget: route.as_ref().is_some_and(|route| route.own_budget),
            own_breaker: route.as_ref().is_some_and(|route| route.own_breaker),
            settings,
        })
    }
}

impl Explanation {
    /// The most attempts that the call makes, a hedge included.
    pub fn max_attempts(&self) -> u32 {
        self.settings.max_attempts
    }

    /// The most that the backoff's waits add up to, leaving out servers' hints and the breaker.
    pub fn longest_backoff(&self) -> Duration {
        worst_case::backoff(&self.settings)
    }

    /// The longest that the call can take. `None` if there is no limit, for want of a timeout.
    pub fn longest_call(&self) -> Option<Duration> {
        worst_case::call(&self.settings)
    }

    /// The longest time over which a server can be sent copies of the request: what its window for
    /// removing duplicates has to cover, with a margin for the network and its own queues.
    ///
    /// A request `is_idempotent` by its method or by an `Idempotency-Key`. The window is zero if no
    /// copy follows one that may have been processed, and `None` if there is no limit, for want of
    /// a timeout.
    pub fn duplicate_window(&self, is_idempotent: bool) -> Option<Duration> {
        worst_case::duplicates(&self.settings, is_idempotent)
    }
}
