//! A consumer's guard against events that arrive more than once.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::telemetry::{Labels, Telemetry};

/// The most by which one default wait exceeds the one before: a factor of 4, and 2 for jitter.
const HEADROOM: u32 = 8;
/// Keeps a key that never stops coming from widening its source's window without end.
const WIDEST: Duration = Duration::from_secs(24 * 3600);
/// A widened window narrows again after this many of its lengths without retries as deep.
const MEMORY: u32 = 10;

/// Handles each event once, however often it arrives within its source's window.
///
/// A source's window starts at the given length, counted from a key's last arrival. The deeper a
/// source is seen to retry, the wider its window gets: to 8 times the span of one key's arrivals,
/// which outlasts the next wait of an exponential backoff.
///
/// ```
/// # async fn example() -> std::io::Result<()> {
/// # async fn charge() -> std::io::Result<()> { Ok(()) }
/// let dedup = seawall::resume::Dedup::new(std::time::Duration::from_secs(30));
/// assert!(dedup.once("crm", "key-1", charge).await?.is_some());
/// assert!(dedup.once("crm", "key-1", charge).await?.is_none());
/// # Ok(()) }
/// ```
pub struct Dedup {
    window: Duration,
    capacity: usize,
    hasher: RandomState,
    table: Mutex<Table>,
}

/// Keys and sources are kept as 128-bit hashes, so that each has the same small size.
#[derive(Default)]
struct Table {
    sources: HashMap<u128, Source>,
    len: usize,
    sweep_at: usize,
    labels: Labels,
}

struct Source {
    keys: HashMap<u128, Arrivals>,
    /// The wider window, and when it was last called for.
    widened: Option<(Duration, Instant)>,
    telemetry: Arc<Telemetry>,
}

struct Arrivals {
    first: Instant,
    last: Instant,
    is_handled: IsHandled,
}

/// Locked while the event is being handled.
type IsHandled = Arc<tokio::sync::Mutex<bool>>;

impl Dedup {
    /// A filter whose windows start at `window`.
    pub fn new(window: Duration) -> Self {
        Self { window, capacity: 100_000, hasher: RandomState::new(), table: Mutex::default() }
    }

    /// How many keys to remember. Before there are a tenth more, the sources that have the most
    /// lose their oldest, and an event warns of it. Default: 100,000.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Runs `handle`, unless the event with this key has been handled: then it returns `None`.
    ///
    /// An event counts as handled only if `handle` succeeds. A duplicate that arrives meanwhile
    /// waits to see if it does. The name of the source appears in logs and metrics.
    ///
    /// # Errors
    ///
    /// The error of `handle`.
    pub async fn once<T, E, Fut>(
        &self,
        source: &str,
        key: impl Hash,
        handle: impl FnOnce() -> Fut,
    ) -> Result<Option<T>, E>
    where
        Fut: Future<Output = Result<T, E>>,
    {
        let (source_id, key) = (self.hash(source), self.hash(key));
        let (entry, telemetry) = self.arrive(source, source_id, key);
        let mut is_handled = entry.lock().await;
        if *is_handled {
            telemetry.duplicate_dropped();
            return Ok(None);
        }
        let result = handle().await?;
        *is_handled = true;
        // Slow handling must not use up the window.
        let mut table = self.table.lock();
        if let Some(arrivals) = table.sources.get_mut(&source_id).and_then(|s| s.keys.get_mut(&key))
        {
            arrivals.last = Instant::now();
        }
        Ok(Some(result))
    }

    fn hash(&self, value: impl Hash) -> u128 {
        let [high, low] = [0_u8, 1].map(|half| u128::from(self.hasher.hash_one((half, &value))));
        high << 64 | low
    }

    fn arrive(&self, name: &str, source: u128, key: u128) -> (IsHandled, Arc<Telemetry>) {
        let (table, now) = (&mut *self.table.lock(), Instant::now());
        let source = table.sources.entry(source).or_insert_with(|| {
            let telemetry = Arc::new(Telemetry::of_source(name, &mut table.labels));
            Source { keys: HashMap::new(), widened: None, telemetry }
        });
        let window = source.window(self.window, now);
        let arrivals = source.keys.entry(key).or_insert_with(|| {
            table.len += 1;
            Arrivals::new(now)
        });
        if !arrivals.is_live(window, now) {
            *arrivals = Arrivals::new(now);
        }
        arrivals.last = now;
        let needed = ((now - arrivals.first) * HEADROOM).min(WIDEST);
        // A need that comes near the window keeps it wide.
        if needed > window / 2 {
            source.widened = Some((needed.max(window).min(WIDEST), now));
        }
        let entry = (arrivals.is_handled.clone(), source.telemetry.clone());
        if table.len > table.sweep_at {
            table.sweep(self.window, self.capacity, now);
        }
        entry
    }
}

impl Table {
    /// Forgets what has expired or does not fit. It runs each time the table has grown by a tenth,
    /// which spreads its cost thinly.
    fn sweep(&mut self, base: Duration, capacity: usize, now: Instant) {
        for source in self.sources.values_mut() {
            let window = source.window(base, now);
            source.keys.retain(|_, arrivals| arrivals.is_live(window, now));
        }
        if self.count() > capacity {
            self.evict_down_to(capacity);
        }
        // A widened window outlasts the source's keys, unless there are too many sources.
        let has_room = self.sources.len() <= capacity;
        self.sources.retain(|_, source| {
            source.keys.shrink_to(2 * source.keys.len());
            !source.keys.is_empty() || (has_room && source.window(base, now) > base)
        });
        self.len = self.count();
        self.sweep_at = self.len + self.len.max(self.sources.len()) / 10;
    }

    fn evict_down_to(&mut self, kept: usize) {
        // Each source's newest key ranks first, then each one's second newest, and so on.
        let mut ranked = Vec::new();
        for (id, source) in &self.sources {
            let idle = source.keys.iter().filter(|(_, arrivals)| !arrivals.is_in_use());
            let mut keys: Vec<_> = idle.map(|(key, idle)| (Reverse(idle.last), *key)).collect();
            keys.sort_unstable();
            ranked.extend(keys.into_iter().enumerate().map(|(rank, key)| (rank, key, *id)));
        }
        ranked.sort_unstable();
        let mut losses = HashMap::<_, Vec<_>>::new();
        for (_, (_, key), id) in ranked.into_iter().skip(kept) {
            losses.entry(id).or_default().push(key);
        }
        for (id, source) in &mut self.sources {
            if let Some(keys) = losses.remove(id) {
                source.telemetry.forgot_early(keys.len());
                keys.iter().for_each(|key| drop(source.keys.remove(key)));
            }
        }
    }

    fn count(&self) -> usize {
        self.sources.values().map(|source| source.keys.len()).sum()
    }
}

impl Source {
    fn window(&self, base: Duration, now: Instant) -> Duration {
        let widened = self.widened.filter(|(window, since)| now - *since < *window * MEMORY);
        widened.map_or(base, |(window, _)| window.max(base))
    }
}

impl Arrivals {
    fn new(now: Instant) -> Self {
        Self { first: now, last: now, is_handled: Arc::default() }
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.is_handled) > 1
    }

    fn is_live(&self, window: Duration, now: Instant) -> bool {
        now - self.last <= window || self.is_in_use()
    }
}

impl fmt::Debug for Dedup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dedup").field("window", &self.window).finish_non_exhaustive()
    }
}
