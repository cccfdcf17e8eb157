//! What users ask for: a [`Policy`], its upstreams and routes, and what it means for a request.

pub(crate) mod check;
#[cfg(feature = "config")]
mod config;
mod error;
mod explain;
mod matching;
mod names;
mod options;
mod preset;
mod reader;
mod route;
mod rules;
mod settings;
mod table;
mod worst_case;

#[cfg(feature = "config")]
pub use config::{Effective, Source};
pub use error::PolicyError;
pub use explain::Explanation;
pub(crate) use options::Settings;
pub use options::{FailureRate, Hedge, Repeat};
pub(crate) use reader::Reader;
pub use route::{Route, UpstreamPolicy};
pub(crate) use rules::{Rules, UpstreamRules};

use crate::JitterBackoff;
use options::{Overrides, Scope};
use preset::Preset;

/// The builder for every default.
///
/// A policy changes only what it names. The same type describes a whole stack, one upstream
/// ([`UpstreamPolicy`]), one [`Route`] and, as a request extension, one call; each overrides the one
/// before.
///
/// ```
/// use seawall::{Policy, Repeat, Route, SeawallLayer};
/// use std::time::Duration;
///
/// let charge = Policy::new().repeat(Repeat::OnBusy).deadline(Duration::from_secs(2));
/// let layer = SeawallLayer::new(
///     Policy::new()
///         .max_attempts(3)
///         .route(Route::new("/v1/charges/{id}", charge).name("charge").method("POST")),
/// )?;
/// # Ok::<(), seawall::PolicyError>(())
/// ```
///
/// Nothing is checked until a layer is built from it; a nonsensical value is then a
/// [`PolicyError`] that names the option.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Policy {
    overrides: Overrides,
    /// The preset that the overrides began as.
    preset: Option<Preset>,
    upstreams: Vec<UpstreamPolicy>,
    routes: Vec<Route>,
    #[cfg(feature = "config")]
    warnings: Vec<String>,
}

impl Policy {
    /// A policy that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The waits between attempts. Default: [`JitterBackoff::default`].
    pub fn backoff(mut self, backoff: JitterBackoff) -> Self {
        self.overrides.set_backoff(backoff);
        self
    }

    /// The gRPC codes that are worth a retry. Default: `Unavailable`.
    #[cfg(feature = "tonic")]
    pub fn retry_codes(mut self, codes: impl IntoIterator<Item = tonic::Code>) -> Self {
        self.overrides.retry_codes = Some(codes.into_iter().map(|code| code as u8).collect());
        self
    }

    /// Names an upstream and gives it a policy of its own.
    pub fn upstream(mut self, upstream: UpstreamPolicy) -> Self {
        self.upstreams.push(upstream);
        self
    }

    /// Gives the requests that match a route a policy of their own.
    pub fn route(mut self, route: Route) -> Self {
        self.routes.push(route);
        self
    }

    /// What each upstream, each route and the top override.
    fn levels(&self) -> impl Iterator<Item = (Scope, &Overrides)> {
        let upstreams = self.upstreams.iter().map(|upstream| (Scope::Upstream, &upstream.policy));
        let routes = self.routes.iter().map(|route| (Scope::Route, &route.policy));
        let levels = upstreams.chain(routes).chain([(Scope::Stack, self)]);
        levels.map(|(scope, level)| (scope, &level.overrides))
    }
}
