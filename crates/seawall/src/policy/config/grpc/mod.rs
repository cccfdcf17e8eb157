//! The retry, hedging and timeout settings of a gRPC service config, as gRFC A6 defines them.

mod json;

use std::collections::HashSet;
use std::time::Duration;

use json::{Node, Object};

use super::{BYTE_ORDER_MARK, check_size};
use crate::policy::error::quote;
use crate::policy::matching::Pattern;
use crate::policy::names;
use crate::{Hedge, Jitter, JitterBackoff, Policy, PolicyError, Repeat, Route, UpstreamPolicy};

/// gRPC takes a greater `maxAttempts` for this.
const MOST_ATTEMPTS: f64 = 5.0;
const JITTER: Jitter = Jitter::Proportional(0.2);

/// What a service config comes to.
#[derive(Default)]
pub(super) struct Import {
    /// The pattern and the policy of each route.
    routes: Vec<(String, Policy)>,
    budget: Policy,
    warnings: Vec<String>,
}

impl Policy {
    /// Adds the retry, hedging and timeout settings of a gRPC service config, with the meaning that
    /// gRFC A6 gives them, as routes of the upstream with this name. If the policy has no such
    /// [`UpstreamPolicy`] yet, it gets one.
    ///
    /// ```
    /// let json = r#"{"methodConfig": [{
    ///     "name": [{"service": "shop.Catalog"}],
    ///     "timeout": "2s",
    ///     "retryPolicy": {
    ///         "maxAttempts": 3, "initialBackoff": "0.1s", "maxBackoff": "1s",
    ///         "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]
    ///     }
    /// }]}"#;
    /// let policy = seawall::Policy::new().grpc_service_config("shop", json)?;
    /// assert!(policy.warnings().is_empty());
    /// # Ok::<(), seawall::PolicyError>(())
    /// ```
    ///
    /// What seawall cannot express is logged, and listed by [`warnings`](Self::warnings).
    ///
    /// # Errors
    ///
    /// If the config is over 1 MiB or breaks gRPC's rules. The error's key is the path in the JSON.
    pub fn grpc_service_config(mut self, upstream: &str, json: &str) -> Result<Self, PolicyError> {
        let import = Import::read(upstream, json)?;
        let index = self.upstreams.iter().position(|it| it.name == upstream).unwrap_or_else(|| {
            self.upstreams.push(UpstreamPolicy::new(upstream, Self::new()));
            self.upstreams.len() - 1
        });
        import.add_to(&mut self, index);
        Ok(self)
    }

    /// What [`grpc_service_config`](Self::grpc_service_config) left out or could only come close to.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Import {
    pub(super) fn read(upstream: &str, json: &str) -> Result<Self, PolicyError> {
        // Early, because each route gets a copy of it.
        names::upstream(upstream)?;
        check_size(json.as_bytes())?;
        let json = serde_json::from_str(json.trim_start_matches(BYTE_ORDER_MARK))
            .map_err(|error| PolicyError::new("", format!("this is not valid JSON: {error}")))?;
        let mut config = Node::root(json).object()?;
        let (mut import, mut paths) = (Self::default(), HashSet::new());
        for entry in config.optional("methodConfig").map_or(Ok(Vec::new()), Node::items)? {
            let mut entry = entry.object()?;
            let policy = import.method(&mut entry)?;
            for name in entry.optional("name").map_or(Ok(Vec::new()), Node::items)? {
                let repeated = name.error("names what another entry does, which gRPC forbids");
                let path = Self::path(name)?;
                if !paths.insert(path.clone()) {
                    return Err(repeated);
                }
                import.routes.push((path, policy.clone()));
            }
            import.leave(&entry);
        }
        if let Some(throttling) = config.optional("retryThrottling") {
            import.throttling(throttling)?;
        }
        import.leave(&config);
        Ok(import)
    }

    /// The upstream's own `budget` options come before the config's.
    pub(super) fn add_to(self, policy: &mut Policy, upstream: usize) {
        let upstream = &mut policy.upstreams[upstream];
        upstream.policy.overrides.fill_from(self.budget.overrides);
        let route = |(path, policy)| Route::new(path, policy).upstream(&upstream.name);
        policy.routes.extend(self.routes.into_iter().map(route));
        for warning in self.warnings {
            let warning =
                format!("service config of upstream {}: {warning}", quote(&upstream.name));
            tracing::warn!(target: "seawall", "{warning}");
            policy.warnings.push(warning);
        }
    }

    /// Entries do not inherit from each other, so even the one for all services is a route.
    fn path(name: Node) -> Result<String, PolicyError> {
        let key = name.key.clone();
        let mut name = name.object()?;
        let mut part = |field| name.optional(field).map_or(Ok(String::new()), Node::identifier);
        let (service, method) = (part("service")?, part("method")?);
        // A misspelt `method` would otherwise let all the service's methods be repeated.
        if let Some(stray) = name.unread().next() {
            return Err(PolicyError::new(
                &stray,
                "is an unknown key: expected `service` or `method`",
            ));
        }
        let path = match (service.as_str(), method.as_str()) {
            ("", "") => "/{service}/{method}".to_owned(),
            ("", _) => {
                return Err(PolicyError::new(&key, "must have a `service` for its `method`"));
            }
            (service, "") => format!("/{service}/{{method}}"),
            (service, method) => format!("/{service}/{method}"),
        };
        Pattern::parse(&path).map(|_| path).map_err(|_| PolicyError::new(&key, "is too long"))
    }

    fn method(&mut self, entry: &mut Object) -> Result<Policy, PolicyError> {
        let policy = match (entry.optional("retryPolicy"), entry.optional("hedgingPolicy")) {
            (Some(retry), None) => self.retry(retry.object()?)?,
            (None, Some(hedging)) => self.hedging(hedging.object()?)?,
            // All that is left is what gRPC calls transparent retries.
            (None, None) => Policy::new().repeat(Repeat::IfUnsent),
            (Some(_), Some(hedging)) => {
                return Err(hedging.error("cannot stand beside `retryPolicy`"));
            }
        };
        Ok(match entry.optional("timeout") {
            Some(timeout) => policy.deadline(timeout.period()?),
            None => policy,
        })
    }

    fn retry(&mut self, mut retry: Object) -> Result<Policy, PolicyError> {
        let attempts = attempts(&retry.required("maxAttempts")?)?;
        let base = retry.required("initialBackoff")?.period()?;
        let max = retry.required("maxBackoff")?.period()?;
        let multiplier = retry.required("backoffMultiplier")?;
        let asked = multiplier.number("a number above 0", |it| it > 0.0)?;
        let factor = asked.clamp(1.0, 1000.0);
        if factor != asked {
            self.warn(
                &multiplier.key,
                &format!("is taken as {factor}: a factor is from 1 to 1000"),
            );
        }
        let codes = retry.required("retryableStatusCodes")?;
        let empty = codes.error("must have at least one error code");
        let codes = Some(codes.codes()?).filter(|codes| !codes.is_empty()).ok_or(empty)?;
        self.leave(&retry);
        let backoff = JitterBackoff::exponential(base.min(max)).factor(factor).max(max);
        Ok(repeating(attempts, codes).backoff(backoff.jitter(JITTER)).hedge(None))
    }

    fn hedging(&mut self, mut hedging: Object) -> Result<Policy, PolicyError> {
        let limit = hedging.required("maxAttempts")?;
        let attempts = attempts(&limit)?;
        if attempts > 2 {
            let reason = "only two attempts run side by side, and the others follow a failure";
            self.warn(&limit.key, &format!("is not fully kept: {reason}"));
        }
        let delay =
            hedging.optional("hedgingDelay").map_or(Ok(Duration::ZERO), |it| it.duration())?;
        let codes = hedging.optional("nonFatalStatusCodes").map_or(Ok(Vec::new()), Node::codes)?;
        self.leave(&hedging);
        Ok(repeating(attempts, codes)
            .backoff(JitterBackoff::immediate())
            .hedge(Hedge::After(delay)))
    }

    fn throttling(&mut self, throttling: Node) -> Result<(), PolicyError> {
        let reason = "which charges retries instead of failures, and grows with traffic";
        self.warn(&throttling.key, &format!("becomes the upstream's budget, {reason}"));
        let mut throttling = throttling.object()?;
        let mut number = |name| {
            let fits = |number| number > 0.0 && number <= 1000.0;
            throttling.required(name)?.number("above 0 and at most 1000", fits)
        };
        // gRPC takes a token for a failure, and then retries only while over half are left.
        let reserve = ((number("maxTokens")? / 2.0).ceil() - 1.0) as u32;
        let budget = Policy::new().budget_reserve(reserve).budget_ratio(number("tokenRatio")?);
        self.budget = budget.budget_per_second(0.0).budget_refund(false);
        self.leave(&throttling);
        Ok(())
    }

    fn leave(&mut self, object: &Object) {
        for key in object.unread() {
            self.warn(&key, "is not imported: seawall has no such option");
        }
    }

    fn warn(&mut self, key: &str, problem: &str) {
        self.warnings.push(format!("{} {problem}", quote(key)));
    }
}

fn attempts(limit: &Node) -> Result<u32, PolicyError> {
    let attempts = limit.number("a whole number above 1", |it| it > 1.0 && it.fract() == 0.0)?;
    Ok(attempts.min(MOST_ATTEMPTS) as u32)
}

/// The service's owner vouches for a repeat after these codes only, so no inherited
/// `attempt_timeout` may bring one about.
fn repeating(attempts: u32, codes: Vec<u8>) -> Policy {
    let mut policy =
        Policy::new().max_attempts(attempts).repeat(Repeat::Always).attempt_timeout(None);
    policy.overrides.retry_codes = Some(codes);
    policy
}
