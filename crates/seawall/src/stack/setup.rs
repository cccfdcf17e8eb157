//! The methods that several layers have in common, so that each is set up in the same way.

use std::borrow::Cow;
use std::sync::Arc;

use super::SeawallLayer;
use crate::policy::Reader;
use crate::protocol::{Http, Plain};
use crate::{
    BudgetService, CircuitBreakerLayer, ClassifyLayer, Policy, PolicyError, RetryLayer, Upstreams,
    Verdict,
};

macro_rules! constructors {
    ($($layer:ident),*) => {$(
        impl Default for $layer {
            fn default() -> Self {
                Self::from_parts(Http::default(), Upstreams::with_defaults(Reader::$layer))
            }
        }

        impl $layer {
            /// The layer under `policy`.
            ///
            /// # Errors
            ///
            /// If a setting makes no sense, or is one that only another of the three layers reads.
            pub fn new(policy: Policy) -> Result<Self, PolicyError> {
                Ok(Self::from_parts(Http::default(), Upstreams::new(policy, Reader::$layer, None)?))
            }

            /// The same layer for a service of any cloneable, idempotent request, as one upstream
            /// of this name. See [`Plain`]. It keeps the policy, the state and `classify_error`; `classify`
            /// and `key_by` are about HTTP, so they start afresh.
            pub fn plain(&self, upstream: &str) -> $layer<Plain> {
                self.with_parts(Plain { key: Arc::from(upstream), classifier: () }, self.upstreams().clone())
            }

            /// Names each request's upstream with `key`, instead of by scheme, host and port.
            ///
            /// The name appears in logs, errors and metrics, so keep secrets out of it.
            #[cfg(feature = "http")]
            #[must_use]
            pub fn key_by(
                self,
                key: impl for<'a> Fn(&'a http::Uri, &'a http::HeaderMap) -> Cow<'a, str> + Send + Sync + 'static,
            ) -> Self {
                self.with_parts(self.parts().0.keyed_by(Arc::new(key)), self.upstreams().clone())
            }
        }

        impl<K: Clone, C: Clone> $layer<Plain<K, C>> {
            /// Names each request's upstream with `key`.
            ///
            /// The name appears in logs, errors and metrics, so keep secrets out of it.
            pub fn key_by<Req, F>(self, key: F) -> $layer<Plain<F, C>>
            where
                F: Fn(&Req) -> Cow<'_, str> + Clone + Send + Sync,
            {
                let classifier = self.parts().0.classifier.clone();
                self.with_parts(Plain { key, classifier }, self.upstreams().clone())
            }
        }

        impl<P: Clone> $layer<P> {
            /// The handle to pause, resume and watch this layer's upstreams, and to reload its policy.
            pub fn upstreams(&self) -> &Upstreams {
                self.parts().1
            }
        }
    )*};
}

constructors!(SeawallLayer, RetryLayer, CircuitBreakerLayer, ClassifyLayer);

macro_rules! budgets {
    ($($layer:ident),*) => {$(
        impl $layer {
            /// The layer under `policy`, but paying for retries from `budget`. Its breakers and
            /// pauses stay its own.
            ///
            /// # Errors
            ///
            /// As for [`new`](Self::new), and if `policy` has a `budget_*` option outside a route:
            /// those belong in the policy of `budget`.
            pub fn with_budget(policy: Policy, budget: &BudgetService) -> Result<Self, PolicyError> {
                let upstreams = Upstreams::new(policy, Reader::$layer, Some(&budget.upstreams))?;
                Ok(Self::from_parts(Http::default(), upstreams))
            }
        }

        impl<P: Clone> $layer<P> {
            /// The budgets that this layer pays from, by the names in its policy.
            pub fn budget(&self) -> BudgetService {
                BudgetService { upstreams: self.upstreams().clone() }
            }
        }
    )*};
}

budgets!(SeawallLayer, RetryLayer);

macro_rules! http_classifiers {
    ($($layer:ident),*) => {$(
        #[cfg(feature = "http")]
        impl $layer {
            /// Refines the verdict on each response. `rule` gets the verdict so far; a server's
            /// hint, and its wish for no retry, hold whatever it answers.
            #[must_use]
            pub fn classify(
                self,
                rule: impl Fn(&crate::ResponseHead<'_>, Verdict) -> Verdict + Send + Sync + 'static,
            ) -> Self {
                self.with_parts(self.parts().0.refined_by(rule), self.upstreams().clone())
            }
        }
    )*};
}

http_classifiers!(SeawallLayer, ClassifyLayer);

macro_rules! plain_classifiers {
    ($($layer:ident),*) => {$(
        impl<K: Clone> $layer<Plain<K>> {
            /// Gives each `Ok` value its verdict, which would otherwise be [`Verdict::HEALTHY`].
            ///
            /// A plain value cannot carry a verdict from layer to layer, so each layer that is
            /// built on its own needs the rule.
            pub fn classify<Res, F>(self, rule: F) -> $layer<Plain<K, F>>
            where
                F: Fn(&Res, Verdict) -> Verdict + Clone + Send + Sync,
            {
                let key = self.parts().0.key.clone();
                self.with_parts(Plain { key, classifier: rule }, self.upstreams().clone())
            }
        }
    )*};
}

plain_classifiers!(SeawallLayer, RetryLayer, CircuitBreakerLayer);
