use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const CAPACITY: usize = 1024;

/// The fingerprints of requests that fail every time, which a retry would only make dearer.
#[derive(Debug, Default)]
pub(crate) struct Hopeless {
    /// Lets a healthy client skip fingerprints altogether.
    is_in_use: AtomicBool,
    table: Mutex<Option<Table>>,
}

#[derive(Debug)]
struct Table {
    expiries: BTreeMap<u64, Instant>,
    last_expiry: Instant,
}

impl Hopeless {
    pub(super) fn remember(&self, fingerprint: u64, period: Duration) {
        let expiry = Instant::now() + period;
        let mut table = self.table.lock();
        let table =
            table.get_or_insert_with(|| Table { expiries: BTreeMap::new(), last_expiry: expiry });
        table.expiries.insert(fingerprint, expiry);
        table.last_expiry = table.last_expiry.max(expiry);
        if table.expiries.len() > CAPACITY {
            let oldest =
                table.expiries.iter().min_by_key(|(_, expiry)| **expiry).map(|(oldest, _)| *oldest);
            oldest.and_then(|oldest| table.expiries.remove(&oldest));
        }
        self.is_in_use.store(true, Relaxed);
    }

    /// Removes a request, and returns its fingerprint if it was still remembered.
    #[inline]
    pub(crate) fn take(&self, fingerprint: impl FnOnce() -> Option<u64>) -> Option<u64> {
        self.is_in_use.load(Relaxed).then(|| self.take_in_use(fingerprint()))?
    }

    #[cold]
    fn take_in_use(&self, fingerprint: Option<u64>) -> Option<u64> {
        let now = Instant::now();
        let mut slot = self.table.lock();
        let table = slot.as_mut()?;
        let found =
            fingerprint.filter(|key| table.expiries.remove(key).is_some_and(|expiry| now < expiry));
        if table.expiries.is_empty() || now >= table.last_expiry {
            *slot = None;
            self.is_in_use.store(false, Relaxed);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn the_oldest_leaves_a_full_table() {
        let table = Hopeless::default();
        for fingerprint in (0..=CAPACITY as u64).rev() {
            table.remember(fingerprint, MINUTE);
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        assert_eq!(table.take(|| Some(CAPACITY as u64)), None);
        assert_eq!(table.take(|| Some(0)), Some(0));
    }

    #[tokio::test(start_paused = true)]
    async fn fingerprints_stop_once_all_have_expired() {
        let table = Hopeless::default();
        table.remember(1, MINUTE);
        tokio::time::advance(MINUTE).await;
        assert_eq!(table.take(|| Some(2)), None);
        assert_eq!(table.take(|| panic!("a healthy client computes no fingerprints")), None);
    }
}
