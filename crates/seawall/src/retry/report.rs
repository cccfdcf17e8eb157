use std::fmt;
use std::time::Duration;

/// What the retry layer did for one call.
///
/// An [`Error`](crate::Error) carries one. So does an HTTP response, in its extensions, unless the
/// first attempt succeeded at once: `response.extensions().get::<Report>()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The attempts that were made. One that an open breaker turned away is not counted.
    pub attempts: u32,
    /// The time spent between attempts, and waiting for a breaker to close.
    pub waited: Duration,
    /// Why there was no further attempt.
    pub stop: Stop,
}

/// Why a call made no further attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The upstream answered.
    Succeeded,
    /// The failure is not transient.
    NotRetryable,
    /// The request may have been processed, and is not safe to repeat. See [`Repeat`](crate::Repeat).
    NotRepeatable,
    /// The body failed, or is longer than `max_replay_bytes`.
    NotReplayable,
    /// The server asked for no retry.
    ServerSaidStop,
    /// The server asked for a wait above `max_hint`.
    HintTooLong,
    /// The same request used all its attempts a moment ago, while others were served.
    KnownFailure,
    /// The call has made `max_attempts`.
    AttemptsExhausted,
    /// The upstream's budget is empty.
    BudgetExhausted,
    /// The deadline has passed, or would before the next attempt.
    Deadline,
    /// The upstream's breaker is open.
    BreakerOpen,
    /// The upstream is paused.
    Paused,
    /// Adaptive throttling shed the call.
    Shed,
    /// The upstream has `max_in_flight` calls under way.
    Saturated,
}

impl Report {
    /// Why a layer above must not try again, if the one that made this report has had its say.
    pub(crate) fn decision(&self) -> Option<Stop> {
        match self.stop {
            Stop::Succeeded | Stop::NotRetryable => {
                (self.attempts > 1).then_some(Stop::NotRetryable)
            }
            stop => Some(stop),
        }
    }
}

impl Stop {
    /// The name in metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::NotRetryable => "not_retryable",
            Self::NotRepeatable => "not_repeatable",
            Self::NotReplayable => "not_replayable",
            Self::ServerSaidStop => "server_said_stop",
            Self::HintTooLong => "hint_too_long",
            Self::KnownFailure => "known_failure",
            Self::AttemptsExhausted => "attempts_exhausted",
            Self::BudgetExhausted => "budget_exhausted",
            Self::Deadline => "deadline",
            Self::BreakerOpen => "breaker_open",
            Self::Paused => "paused",
            Self::Shed => "shed",
            Self::Saturated => "saturated",
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.as_str().replace('_', " "))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempts, waited, stop } = self;
        let plural = if *attempts == 1 { "" } else { "s" };
        write!(f, "{attempts} attempt{plural}, waited {} ms, {stop}", waited.as_millis())
    }
}
