use std::ops::Deref;
use std::sync::Arc;

use super::binding::Binding;
use super::cache::{self, Address};
use super::tally::Tally;
use crate::budget::RetryToken;
use crate::{Policy, PolicyError};

/// A call's hold on a [`Binding`], borrowed from its thread's cache and given back to it.
///
/// A healthy call counts its success and gives the hold back in one visit to the cache, so it makes
/// no atomic operation and writes nothing that is shared.
#[derive(Clone)]
pub(crate) struct Lane(Option<Arc<Binding>>);

impl Lane {
    /// The lane at an address in this thread's cache, to a copy of `bind`'s if there is none.
    #[inline(always)]
    pub(super) fn at(address: Address<'_>, bind: impl FnOnce() -> Arc<Binding>) -> Self {
        let Address { owner, scheme, rest } = address;
        let cached = cache::lend(owner, scheme, rest);
        Self(Some(cached.unwrap_or_else(|| open(Address { owner, scheme, rest }, bind))))
    }

    /// The lane for a request to this one's upstream: that of its route, if it has one.
    #[inline(never)]
    pub(super) fn routed(self, method: &str, path: &str) -> Self {
        let Some(index) = self.upstream_rules.find_route(method, path) else { return self };
        let index = index as u32;
        let address = Address { owner: self.state.serial, scheme: &[], rest: &index.to_ne_bytes() };
        let bind = || Arc::new(self.for_route(index));
        let lane = Self::at(address, bind);
        // A route's number means something only in the rules that it was found in.
        if lane.serial == self.serial { lane } else { Self(Some(open(address, bind))) }
    }

    /// A lane for one request that carries a policy of its own.
    pub(crate) fn under(&self, policy: &Policy) -> Result<Self, PolicyError> {
        Ok(Self(Some(Arc::new(self.with_settings(self.settings.for_call(policy)?)))))
    }

    /// Moves the hold out. The lane is of no use afterwards.
    pub(crate) fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    /// Counts a call that succeeded at its first attempt. The lane is of no use afterwards.
    #[inline(always)]
    pub(crate) fn end_call(&mut self) {
        self.give_back(Tally::call_succeeded);
    }

    /// Counts a healthy outcome for a calm breaker. The lane is of no use afterwards.
    #[inline(always)]
    pub(crate) fn end_attempt(&mut self) {
        self.give_back(Tally::attempt_succeeded);
    }

    pub(crate) fn deposit(&self) {
        count_in_like_slot(self, Tally::deposit);
    }

    /// Passes on the successes that this thread has counted, before a decision that needs them.
    pub(crate) fn flush(&self) {
        count_in_like_slot(self, Tally::flush);
    }

    pub(crate) fn reserve(&self) -> Option<RetryToken> {
        self.flush();
        self.budget.reserve()
    }

    pub(crate) fn balance(&self) -> f64 {
        self.flush();
        self.budget.balance()
    }

    #[inline(always)]
    fn give_back(&mut self, count: fn(&mut Tally, &Binding)) {
        cache::visit(
            #[inline(always)]
            |cache| {
                let binding = self.0.as_ref()?;
                let slot = cache.home(binding)?;
                count(&mut slot.tally, binding);
                slot.take_back(self.0.take());
                Some(())
            },
        );
        if let Some(stray) = self.0.take() {
            count_stray(stray, count);
        }
    }
}

#[cold]
fn open(address: Address<'_>, bind: impl FnOnce() -> Arc<Binding>) -> Arc<Binding> {
    let binding = bind();
    cache::visit(|cache| Some(cache.insert(address, &binding))).unwrap_or(binding)
}

/// For a call that has moved to another thread, or has outlived its slot.
#[cold]
#[expect(clippy::needless_pass_by_value, reason = "dropping it here keeps the callers small")]
fn count_stray(binding: Arc<Binding>, count: fn(&mut Tally, &Binding)) {
    count_in_like_slot(&binding, count);
}

fn count_in_like_slot(binding: &Binding, count: fn(&mut Tally, &Binding)) {
    cache::visit(|cache| cache.like(binding).map(|slot| count(&mut slot.tally, &slot.binding)))
        // A new tally passes its first success on without a wait.
        .unwrap_or_else(|| count(&mut Tally::default(), binding));
}

impl Drop for Lane {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn give_back(binding: Arc<Binding>) {
            cache::visit(|cache| cache.home(&binding).map(|slot| slot.take_back(Some(binding))));
        }
        if let Some(binding) = self.0.take() {
            give_back(binding);
        }
    }
}

impl Deref for Lane {
    type Target = Binding;

    #[inline]
    fn deref(&self) -> &Binding {
        self.0.as_deref().expect("a future was polled after it ended")
    }
}
