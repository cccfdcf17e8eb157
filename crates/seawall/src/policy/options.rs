//! Every option: its key, where it may be set, its default and its builder method, in one table.
//!
//! The file format and [`Policy::explain`] follow the table. Its keys are stored in users' files, so
//! none is ever renamed.

use std::time::Duration;

use super::Policy;
#[cfg(feature = "config")]
use super::config::{Field, Spelled};
use crate::backoff::{Growth, Jitter, JitterBackoff};

/// Which requests may be sent again after a transient failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repeat {
    /// Only a request that provably was not processed, whatever its method.
    IfUnsent,
    /// Also a request that is idempotent: GET, HEAD, OPTIONS, TRACE, PUT, DELETE, or any with an
    /// `Idempotency-Key`.
    #[default]
    IfIdempotent,
    /// Also any request that was answered with 429, 503 or gRPC pushback. Right for a server that
    /// is known to give those answers before it does any work.
    OnBusy,
    /// Any request: at-least-once delivery.
    Always,
}

/// When to send a second attempt beside one that is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hedge {
    /// After this long.
    After(Duration),
    /// After the 95th percentile of the upstream's recent answer times.
    P95,
}

/// A rule that opens the breaker when too large a share of recent calls failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FailureRate {
    /// The share of failures, above 0 and at most 1, that opens the breaker.
    pub threshold: f64,
    /// How far back to look.
    pub window: Duration,
    /// The fewest outcomes in the window that can open the breaker.
    pub min_calls: u32,
}

/// What an option governs, from widest to narrowest. It may be set there or anywhere wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Stack,
    Upstream,
    Route,
    Call,
}

macro_rules! options {
    ($(
        $(#[$doc:meta])*
        $scope:ident $key:literal $name:ident $(($argument:ty))?: $type:ty = $default:expr
            $(, none is $none:literal)?;
    )*) => {
        /// The options that one policy names.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub(crate) struct Overrides {
            $(pub(crate) $name: Option<$type>,)*
        }

        /// A value for every option.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(pub(crate) $name: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Overrides {
            /// The key and scope of each option that is named.
            pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, Scope)> {
                [$(self.$name.is_some().then_some(($key, Scope::$scope)),)*].into_iter().flatten()
            }

            pub(super) fn over(&self, below: &Settings) -> Settings {
                Settings { $($name: self.$name.as_ref().unwrap_or(&below.$name).clone(),)* }
            }

            /// Takes from `below` the options that are not named here.
            #[cfg(feature = "config")]
            pub(super) fn fill_from(&mut self, below: Self) {
                $(self.$name = self.$name.take().or(below.$name);)*
            }
        }

        #[cfg(feature = "config")]
        pub(super) const FIELDS: &[Field] = &[$(Field {
            key: $key,
            scope: Scope::$scope,
            read: |overrides, entry| {
                overrides.$name = Some(options!(@read entry $($none)?)?);
                Ok(())
            },
            write: |settings| options!(@write settings.$name $(, $none)?),
        },)*];

        impl Policy {
            $(options!(@method $(#[$doc])* $name $(($argument))?);)*
        }
    };
    (@method $(#[$doc:meta])* $name:ident($argument:ty)) => {
        $(#[$doc])*
        pub fn $name(mut self, value: $argument) -> Self {
            self.overrides.$name = Some(value.into());
            self
        }
    };
    // An option without an argument type has a method that is written by hand.
    (@method $name:ident) => {};
    // An `Option` has a word that stands for `None` in a file.
    (@read $entry:ident) => { Spelled::parse($entry) };
    (@read $entry:ident $none:literal) => { Spelled::parse_or($entry, $none) };
    (@write $value:expr) => { $value.spell() };
    (@write $value:expr, $none:literal) => { $value.as_ref().map_or($none.into(), Spelled::spell) };
}

options! {
    /// The most attempts that one call makes, the first included. Default: 4.
    Call "max_attempts" max_attempts(u32): u32 = 4;

    /// Which requests may be sent again. Default: [`Repeat::IfIdempotent`].
    Call "repeat" repeat(Repeat): Repeat = Repeat::IfIdempotent;

    /// The HTTP statuses that are worth a retry. Default: 408, 429, 500, 502, 503 and 504.
    Call "retry_statuses" retry_statuses(impl Into<Vec<u16>>): Vec<u16> =
        vec![408, 429, 500, 502, 503, 504];

    Call "retry_codes" retry_codes: Vec<u8> = vec![14];

    Call "backoff.kind" backoff_growth: Growth = JitterBackoff::default().growth;
    Call "backoff.base" backoff_base: Duration = JitterBackoff::default().base;
    Call "backoff.factor" backoff_factor: f64 = JitterBackoff::default().factor;
    Call "backoff.max" backoff_max: Option<Duration> = JitterBackoff::default().max,
        none is "auto";
    Call "backoff.jitter" backoff_jitter: Jitter = JitterBackoff::default().jitter;

    /// The longest wait that a server may ask for. A longer hint ends the call at once, with the
    /// response that carried it. Default: 30 s.
    Call "max_hint" max_hint(Duration): Duration = Duration::from_secs(30);

    /// How long a whole call may take to get its response head, waits included. Default: no limit.
    Call "deadline" deadline(impl Into<Option<Duration>>): Option<Duration> = None,
        none is "off";

    /// How long one attempt may take to get its response head. [`ClassifyLayer`](crate::ClassifyLayer)
    /// keeps this time, below the breaker, so that the breaker sees a failure and not a cancelled
    /// call. Default: no limit.
    Call "attempt_timeout" attempt_timeout(impl Into<Option<Duration>>): Option<Duration> = None,
        none is "off";

    /// How much of a streamed request body is kept for a retry. A longer body is sent once. A body
    /// that is whole in memory is shared, whatever its size. Default: 64 KiB.
    Call "max_replay_bytes" max_replay_bytes(usize): usize = 64 * 1024;

    /// Gives a POST or PATCH that has no `Idempotency-Key` a random one, the same on all attempts,
    /// which lets it be repeated. Right only for a server that honours the header. Default: off.
    Call "idempotency_key" idempotency_key(bool): bool = false;

    /// For how long after the breaker opened a call waits for it to close instead of failing.
    /// Default: 3 s, which covers a restart of 2 s.
    Call "ride_through" ride_through(Duration): Duration = Duration::from_secs(3);

    /// Sends a second attempt beside a slow one, if the request may be repeated. The budget pays
    /// for it, the first good answer wins, and the other attempt is cancelled. A request whose
    /// body is still being sent is not hedged. Default: off.
    Call "hedge" hedge(impl Into<Option<Hedge>>): Option<Hedge> = None, none is "off";

    /// For how long a request that used all its attempts, while the upstream served others, is sent
    /// only once. Zero turns this off. Default: a minute after its last failure.
    Upstream "remember_failures" remember_failures(Duration): Duration = Duration::from_secs(60);

    /// The retries that the budget starts with, and holds when there is no traffic. Default: 100.
    Route "budget.reserve" budget_reserve(u32): u32 = 100;

    /// The retries that one success earns. Default: 0.1.
    Route "budget.ratio" budget_ratio(f64): f64 = 0.1;

    /// The retries that one second earns. Default: 1.
    Route "budget.per_second" budget_per_second(f64): f64 = 1.0;

    /// For how long a success raises what the budget can hold above its reserve. Default: 10 s.
    Route "budget.window" budget_window(Duration): Duration = Duration::from_secs(10);

    /// Whether a retry that succeeds is paid back. Turn it off for a strict ratio of retries to
    /// successes. Default: on.
    Route "budget.refund" budget_refund(bool): bool = true;

    /// Whether the breaker ever opens. An upstream can be paused either way. Default: on.
    Route "breaker.enabled" breaker_enabled(bool): bool = true;

    /// Opens the breaker on exactly this many failures in a row. Default: at least 10, and as many
    /// more as it takes to rule out chance at the upstream's usual failure rate.
    Route "breaker.consecutive_failures"
        breaker_consecutive_failures(impl Into<Option<u32>>): Option<u32> = None, none is "auto";

    /// Also opens the breaker on a failure rate over a sliding window. Default: off.
    Route "breaker.failure_rate"
        breaker_failure_rate(impl Into<Option<FailureRate>>): Option<FailureRate> = None,
        none is "off";

    /// The shortest time between probes, before jitter. Default: 100 ms.
    Route "breaker.min_open" breaker_min_open(Duration): Duration = Duration::from_millis(100);

    /// The longest time between probes. In between, it is a fifth of the outage's age. Default: 2 s.
    Route "breaker.max_open" breaker_max_open(Duration): Duration = Duration::from_secs(2);

    /// How many calls may ride through one outage; any more fail at once. Default: 10,000.
    Route "breaker.max_waiters" breaker_max_waiters(u32): u32 = 10_000;

    /// Sheds calls here, in step with the share that the upstream refuses with a 429 or a hint to
    /// wait. Default: off.
    Upstream "throttle" throttle(bool): bool = false;

    /// Pauses an upstream after this many failures in a row, final ones included, until someone
    /// resumes it. Default: never.
    Upstream "pause_after" pause_after(impl Into<Option<u32>>): Option<u32> = None, none is "off";

    /// The most calls that one upstream may have under way, those that wait to retry included; any
    /// more fail at once. Default: no limit.
    Upstream "max_in_flight" max_in_flight(impl Into<Option<u32>>): Option<u32> = None,
        none is "off";

    /// How many upstreams are tracked. Past it, idle healthy ones are forgotten first, and a paused
    /// one never. Default: 10,000.
    Stack "max_upstreams" max_upstreams(u32): u32 = 10_000;

    /// How many upstreams get a metric label of their own, besides those that the policy names.
    /// The rest share the label `other`. Default: 256.
    Stack "max_labels" max_labels(u32): u32 = 256;

    /// Makes all jitter repeatable, for tests and simulations. Default: fresh randomness.
    Stack "seed" seed(u64): Option<u64> = None, none is "off";
}

impl Overrides {
    /// Whether this option is named, or with a `key` such as `budget.`, any of that group.
    pub(super) fn names(&self, key: &str) -> bool {
        self.named()
            .any(|(named, _)| named == key || (key.ends_with('.') && named.starts_with(key)))
    }

    pub(super) fn set_backoff(&mut self, backoff: JitterBackoff) {
        self.backoff_growth = Some(backoff.growth);
        self.backoff_base = Some(backoff.base);
        self.backoff_factor = Some(backoff.factor);
        self.backoff_max = Some(backoff.max);
        self.backoff_jitter = Some(backoff.jitter);
    }
}
