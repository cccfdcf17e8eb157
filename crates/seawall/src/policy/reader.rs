//! Which options each part reads. One that did nothing would leave the user without the protection
//! that they asked for, so it is refused.

use super::options::Scope;
use super::{Policy, PolicyError, Rules};

/// What a policy is given to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reader {
    SeawallLayer,
    RetryLayer,
    CircuitBreakerLayer,
    ClassifyLayer,
    BudgetService,
}

impl Reader {
    pub(crate) fn read(self, policy: Policy, borrows_budget: bool) -> Result<Rules, PolicyError> {
        let rules = Rules::new(policy)?;
        self.refuse_unread(&rules.policy, borrows_budget)?;
        Ok(rules)
    }

    fn refuse_unread(self, policy: &Policy, borrows_budget: bool) -> Result<(), PolicyError> {
        let named = policy
            .levels()
            .flat_map(|(scope, level)| level.named().map(move |(key, _)| (scope, key)));
        for (scope, key) in named {
            // A route's budget is its own.
            let is_for_shared_budget = key.starts_with("budget.") && scope != Scope::Route;
            let is_a_limit = matches!(key, "max_upstreams" | "max_labels");
            let is_for_all = is_a_limit || matches!(key, "retry_statuses" | "retry_codes" | "seed");
            let is_for_breaker =
                key.starts_with("breaker.") || matches!(key, "throttle" | "pause_after");
            let is_read = match self {
                Self::SeawallLayer => true,
                Self::RetryLayer => !is_for_breaker && key != "attempt_timeout",
                Self::CircuitBreakerLayer => is_for_breaker || is_for_all,
                Self::ClassifyLayer => key == "attempt_timeout" || is_for_all,
                Self::BudgetService => is_for_shared_budget || is_a_limit,
            };
            if !is_read {
                let problem = format!("has no effect on a `{self:?}`; {}", self.cure());
                return Err(PolicyError::new(key, problem));
            }
            if borrows_budget && is_for_shared_budget {
                let problem =
                    "has no effect beside a shared budget; set it in that budget's policy";
                return Err(PolicyError::new(key, problem));
            }
        }
        Ok(())
    }

    fn cure(self) -> &'static str {
        match self {
            Self::BudgetService => "set it in the policy of a layer",
            _ => "for three layers under one policy, use `SeawallLayer::into_layers`",
        }
    }
}
