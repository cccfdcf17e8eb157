//! Each thread's slots: the bindings that it has at hand, by the key as requests spell it, so that a
//! call neither locks the map nor normalises its key.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::binding::Binding;
use super::tally::Tally;

/// How many slots a thread keeps, over all stacks, besides one for each upstream that a stack may
/// track: for routes, and for other spellings of a key.
const EXTRA_SLOTS: usize = 4096;
const GUESSES: usize = 32;

thread_local! {
    static CACHE: RefCell<Cache> = const {
        RefCell::new(Cache { slots: Vec::new(), places: HashTable::new(), guesses: [0; GUESSES], hand: 0 })
    };
}

pub(super) struct Cache {
    slots: Vec<Slot>,
    places: HashTable<Place>,
    /// The place that each stack used last. Most call one upstream, and then need no hash.
    guesses: [u32; GUESSES],
    /// The next slot to consider for reuse.
    hand: usize,
}

/// Where a slot is, and the hash of its address: with that at hand, the table is rebuilt without a
/// visit to each slot, which would be a pause.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Place {
    hash: u32,
    index: u32,
}

/// The table reads both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

pub(super) struct Slot {
    owner: u64,
    scheme: Box<[u8]>,
    rest: Box<[u8]>,
    /// This thread's own copy, so that no other writes its reference count.
    pub(super) binding: Arc<Binding>,
    /// References that the layers of the last call gave back. Moving them to the next call needs no
    /// atomic operation.
    spares: [Option<Arc<Binding>>; 2],
    pub(super) tally: Tally,
}

/// What a slot is found by.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    /// The serial number of a stack or, for a route, of its upstream's state.
    pub(super) owner: u64,
    pub(super) scheme: &'a [u8],
    /// The rest of the key as the request spells it, or the route's number.
    pub(super) rest: &'a [u8],
}

impl Address<'_> {
    /// The same on every thread.
    #[inline]
    fn hash(self) -> u32 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        HASHER.hash_one((self.owner, self.rest)) as u32
    }
}

/// Lends the binding at an address, if this thread has it and it is still good. The address comes
/// in parts, so that it travels in registers.
pub(super) fn lend(owner: u64, scheme: &[u8], rest: &[u8]) -> Option<Arc<Binding>> {
    visit(|cache| {
        let (address, guess) = (Address { owner, scheme, rest }, owner as usize % GUESSES);
        match cache.slots.get_mut(cache.guesses[guess] as usize) {
            Some(slot) if slot.is_at(address) => slot.lend(),
            _ => {
                cache.guesses[guess] = cache.search(owner, scheme, rest)?;
                cache.slots[cache.guesses[guess] as usize].lend()
            }
        }
    })
}

/// Visits this thread's cache. There is none while the thread ends, nor inside another visit.
#[inline(always)]
pub(super) fn visit<T>(visitor: impl FnOnce(&mut Cache) -> Option<T>) -> Option<T> {
    CACHE
        .try_with(
            #[inline(always)]
            |cache| visitor(&mut *cache.try_borrow_mut().ok()?),
        )
        .ok()?
}

impl Cache {
    #[inline(never)]
    fn search(&self, owner: u64, scheme: &[u8], rest: &[u8]) -> Option<u32> {
        let address = Address { owner, scheme, rest };
        self.find(address.hash(), |slot| slot.is_at(address))
    }

    /// The table compares only a few bits of a hash, and `is_it` may hold for other spellings too.
    #[inline]
    fn find(&self, hash: u32, is_it: impl Fn(&Slot) -> bool) -> Option<u32> {
        let is_there =
            |place: &Place| place.hash == hash && is_it(&self.slots[place.index as usize]);
        Some(self.places.find(widen(hash), is_there)?.index)
    }

    /// The slot that lent a binding, if it is this thread's.
    #[inline(always)]
    pub(super) fn home(&mut self, binding: &Arc<Binding>) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(binding.place.index as usize)?;
        Arc::ptr_eq(&slot.binding, binding).then_some(slot)
    }

    /// The slot with this thread's copy of a binding, under the same spelling of its key.
    pub(super) fn like(&mut self, binding: &Binding) -> Option<&mut Slot> {
        let index = self.find(binding.place.hash, |slot| slot.binding.is_like(binding))?;
        self.slots.get_mut(index as usize)
    }

    /// Keeps a copy of a binding.
    pub(super) fn insert(&mut self, address: Address<'_>, binding: &Binding) -> Arc<Binding> {
        let capacity = binding.settings.max_upstreams as usize + EXTRA_SLOTS;
        let Address { owner, scheme, rest } = address;
        let reused = self.search(owner, scheme, rest).or_else(|| self.reusable(capacity));
        let place =
            Place { hash: address.hash(), index: reused.unwrap_or(self.slots.len() as u32) };
        let binding = Arc::new(binding.at(place));
        let slot = Slot {
            owner,
            scheme: scheme.into(),
            rest: rest.into(),
            binding: binding.clone(),
            spares: [None, None],
            tally: Tally::default(),
        };
        match self.slots.get_mut(place.index as usize) {
            None => self.slots.push(slot),
            Some(old) => {
                let was = old.binding.place;
                if let Ok(entry) = self.places.find_entry(widen(was.hash), |other| *other == was) {
                    entry.remove();
                }
                // Not in `Drop`, which would call the metrics recorder while a thread is torn down.
                old.tally.flush(&old.binding);
                *old = slot;
            }
        }
        self.places.insert_unique(widen(place.hash), place, |place| widen(place.hash));
        binding
    }

    /// The next slot in turn, if its binding is out of date or there is no room for more. It looks
    /// at two, so that the hand goes round faster than the slots grow.
    fn reusable(&mut self, capacity: usize) -> Option<u32> {
        (0..2).find_map(|_| {
            self.hand = (self.hand + 1).checked_rem(self.slots.len())?;
            let binding = &self.slots[self.hand].binding;
            let is_outdated = !binding.is_current() || binding.state.is_forgotten();
            (is_outdated || self.slots.len() >= capacity).then_some(self.hand as u32)
        })
    }
}

impl Slot {
    #[inline(always)]
    fn lend(&mut self) -> Option<Arc<Binding>> {
        if !self.binding.touch() {
            return None;
        }
        self.spares.iter_mut().find_map(Option::take).or_else(|| Some(self.binding.clone()))
    }

    #[inline(always)]
    pub(super) fn take_back(&mut self, binding: Option<Arc<Binding>>) {
        if let Some(free) = self.spares.iter_mut().find(|spare| spare.is_none()) {
            *free = binding;
        }
    }

    #[inline(always)]
    fn is_at(&self, address: Address<'_>) -> bool {
        self.owner == address.owner
            && same(&self.rest, address.rest)
            && same(&self.scheme, address.scheme)
    }
}

/// Compares a scheme, or a name as short, without `memcmp`: the call costs more than the comparison,
/// and over 100 ns on some processors for an empty string's dangling pointer.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            4..=8 => {
                a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk()
            }
            _ => a == b,
        }
}
