use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::binding::Binding;
use super::state::UpstreamState;

/// How many upstreams are compared to find one to forget, so that the search takes constant time.
const SAMPLE: usize = 16;
/// How far the search looks for them among paused ones.
const REACH: usize = 4 * SAMPLE;

/// The bounded map of upstreams, by id.
#[derive(Default)]
pub(super) struct Map {
    /// A hash table of this size would now and then pause to rehash.
    bindings: BTreeMap<Arc<str>, Arc<Binding>>,
    /// The order in which they are considered for forgetting.
    queue: VecDeque<Candidate>,
    /// Counts the searches, as a clock that no call has to read.
    searches: u64,
}

struct Candidate {
    state: Arc<UpstreamState>,
    last_seen_in_use: u64,
}

impl Map {
    pub(super) fn get(&self, id: &str) -> Option<&Arc<Binding>> {
        self.bindings.get(id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<Binding>)> {
        self.bindings.iter()
    }

    pub(super) fn insert(&mut self, id: Arc<str>, binding: Arc<Binding>, limit: usize) {
        if let Some(outdated) = self.bindings.get(&id) {
            outdated.clear_gauges();
            binding.refresh_gauges();
        } else {
            while self.bindings.len() >= limit && self.forget_one() {}
            let state = binding.state.clone();
            self.queue.push_back(Candidate { state, last_seen_in_use: self.searches });
        }
        self.bindings.insert(id, binding);
    }

    /// Forgets all but these.
    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.bindings.iter().filter(|(id, _)| !keep(id)).for_each(|(_, binding)| forget(binding));
        self.bindings.retain(|_, binding| !binding.state.is_forgotten());
        self.queue.retain(|candidate| !candidate.state.is_forgotten());
    }

    /// Forgets the upstream that is worth least, of a sample. Fails if all in reach are paused.
    fn forget_one(&mut self) -> bool {
        self.searches += 1;
        let now = self.searches;
        let in_reach = self.queue.iter_mut().take(REACH).enumerate();
        let unpaused = in_reach.filter(|(_, candidate)| !candidate.state.is_paused());
        let mut looked_at = 0;
        let least = unpaused.take(SAMPLE).map(|(index, candidate)| {
            looked_at = index;
            (candidate.worth(now), index)
        });
        let Some(forgotten) = least.min().and_then(|(_, index)| self.queue.remove(index)) else {
            self.queue.rotate_left(REACH.min(self.queue.len()));
            return false;
        };
        self.queue.rotate_left(looked_at);
        self.bindings.remove(forgotten.state.id()).inspect(|binding| forget(binding));
        true
    }
}

fn forget(binding: &Binding) {
    binding.state.forget();
    binding.clear_gauges();
}

impl Candidate {
    /// Healthy before troubled, then the longest idle, then the least used.
    fn worth(&mut self, now: u64) -> (bool, u64, u64) {
        if self.state.take_use() {
            self.last_seen_in_use = now;
        }
        let UpstreamState { account, circuit, .. } = &*self.state;
        let is_troubled = circuit.is_troubled() || account.is_low();
        (is_troubled, self.last_seen_in_use, account.successes())
    }
}
