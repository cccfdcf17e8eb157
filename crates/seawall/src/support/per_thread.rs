//! An `Arc` whose clones write no reference count that other threads write.
//!
//! Each thread counts on a shard of its own, and each shard holds the value. Something has to hold
//! the shards between calls, and it cannot be the value, or they would keep each other alive. So
//! the handles that are used again and again hold them.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

const SHARDS: usize = 64;
/// A clone that was made for one request is used fewer times than this.
const LONG_LIVED: u8 = 8;

pub(crate) struct PerThread<T> {
    own: ThreadRef<T>,
    uses: AtomicU8,
    shards: OnceLock<Arc<Shards<T>>>,
}

/// Keeps the value of a [`PerThread`] alive, for a future.
pub(crate) struct ThreadRef<T>(Arc<Shard<T>>);

type Shards<T> = [OnceLock<Arc<Shard<T>>>; SHARDS];

/// Aligned so that no two reference counts share a cache line.
#[repr(align(64))]
struct Shard<T>(Arc<Shared<T>>);

struct Shared<T> {
    value: T,
    shards: Mutex<Weak<Shards<T>>>,
}

impl<T> PerThread<T> {
    pub(crate) fn new(value: T) -> Self {
        let shared = Arc::new(Shared { value, shards: Mutex::default() });
        Self::on(ThreadRef(Arc::new(Shard(shared))))
    }

    #[inline]
    fn on(own: ThreadRef<T>) -> Self {
        Self { own, uses: AtomicU8::new(0), shards: OnceLock::new() }
    }

    #[inline(always)]
    pub(crate) fn local(&self) -> ThreadRef<T> {
        let at_hand = self.shards.get().and_then(|shards| shards.get(SHARD.get())?.get());
        ThreadRef(at_hand.unwrap_or_else(|| self.find_shard()).clone())
    }

    #[inline(never)]
    fn find_shard(&self) -> &Arc<Shard<T>> {
        let uses = self.uses.load(Relaxed);
        if uses < LONG_LIVED {
            self.uses.store(uses + 1, Relaxed);
            return &self.own.0;
        }
        let shared = &self.own.0.0;
        let shards = self.shards.get_or_init(|| shared.hold_shards());
        shards[claim_shard()].get_or_init(|| Arc::new(Shard(shared.clone())))
    }
}

impl<T> Shared<T> {
    fn hold_shards(&self) -> Arc<Shards<T>> {
        let mut held = self.shards.lock();
        let shards =
            held.upgrade().unwrap_or_else(|| Arc::new([const { OnceLock::new() }; SHARDS]));
        *held = Arc::downgrade(&shards);
        shards
    }
}

thread_local!(static SHARD: Cell<usize> = const { Cell::new(SHARDS) });

fn claim_shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if SHARD.get() == SHARDS {
        SHARD.set(NEXT.fetch_add(1, Relaxed) % SHARDS);
    }
    SHARD.get()
}

impl<T> Clone for PerThread<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::on(self.local())
    }
}

impl<T> Deref for PerThread<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.own
    }
}

impl<T> Deref for ThreadRef<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0.value
    }
}

impl<T: fmt::Debug> fmt::Debug for PerThread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A clone that has outlived the first handle, and has been used often.
    fn long_lived<T>(value: T) -> PerThread<T> {
        let handle = PerThread::new(value).clone();
        (0..LONG_LIVED).for_each(|_| drop(handle.clone()));
        handle
    }

    fn clone_elsewhere<T: Send + Sync>(handle: &PerThread<T>) -> (usize, PerThread<T>) {
        std::thread::scope(|scope| scope.spawn(|| (claim_shard(), handle.clone())).join().unwrap())
    }

    #[test]
    fn clones_count_on_the_shard_of_their_thread() {
        let handle = long_lived(());
        let (here, (shard, there)) = (handle.clone(), clone_elsewhere(&handle));
        assert!(Arc::ptr_eq(&here.local().0, &handle.local().0));
        assert_eq!(Arc::ptr_eq(&here.local().0, &there.local().0), shard == claim_shard());
    }

    #[test]
    fn the_value_goes_with_the_last_reference() {
        let value = Arc::new(());
        let handle = long_lived(value.clone());
        let for_a_future = clone_elsewhere(&handle).1.local();
        drop(handle);
        assert_eq!(Arc::strong_count(&value), 2);
        drop(for_a_future);
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
