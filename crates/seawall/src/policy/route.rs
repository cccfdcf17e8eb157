//! The parts of a policy that apply to some requests only.

use std::borrow::Cow;

use super::Policy;

/// Names an upstream, and gives it a policy of its own.
///
/// The name stands for the upstream in metrics, logs and [`Upstreams`](crate::Upstreams).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct UpstreamPolicy {
    pub(super) name: String,
    pub(super) url: Option<String>,
    pub(super) policy: Policy,
}

impl UpstreamPolicy {
    /// The upstream whose key is `name`.
    pub fn new(name: impl Into<String>, policy: Policy) -> Self {
        Self { name: name.into(), url: None, policy }
    }

    /// Makes HTTP requests to this scheme, host and port belong to the upstream.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }
}

/// Requests that match a path pattern, with a policy of their own.
///
/// A route shares its upstream's budget and breaker, unless its policy names a `budget_*` or a
/// `breaker_*` option: that gives it one of its own.
///
/// One route applies to a request, whatever the order in which they were added. A route for the
/// request's upstream comes before one for any. Then the path decides, at the first segment that
/// differs: text comes before `{name}`, and that before `{*name}`. Last, a route for the request's
/// method comes before one for any.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Route {
    pub(super) name: String,
    pub(super) path: String,
    pub(super) method: Option<String>,
    pub(super) upstream: Option<String>,
    pub(super) policy: Policy,
}

impl Route {
    /// A route for any method on any upstream. `path` is a pattern as in axum: `/users/{id}`,
    /// `/files/{*rest}`, or for gRPC `/pkg.Service/{method}`.
    pub fn new(path: impl Into<String>, policy: Policy) -> Self {
        Self { name: String::new(), path: path.into(), method: None, upstream: None, policy }
    }

    /// What metrics and logs call it, in place of its method and pattern.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Matches only this method, given in either case.
    pub fn method(mut self, method: impl AsRef<str>) -> Self {
        self.method = Some(method.as_ref().trim().to_ascii_uppercase());
        self
    }

    /// Matches only on the upstream that an [`UpstreamPolicy`] gives this name.
    pub fn upstream(mut self, name: impl Into<String>) -> Self {
        self.upstream = Some(name.into());
        self
    }

    /// What metrics and logs call it.
    pub(super) fn label(&self) -> Cow<'_, str> {
        match (self.name.as_str(), &self.method) {
            ("", None) => Cow::from(&self.path),
            ("", Some(method)) => format!("{method} {}", self.path).into(),
            (name, _) => name.into(),
        }
    }
}
