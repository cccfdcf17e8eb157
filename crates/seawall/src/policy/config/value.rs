//! How each type of option is spelled in a file. What is written reads back as the same value.

use std::collections::BTreeSet;
use std::time::Duration;

use toml::Value as Toml;
use toml::de::DeValue;

use super::entry::{Entry, is_word};
use crate::backoff::{Growth, Jitter};
use crate::policy::preset::Preset;
use crate::{FailureRate, Hedge, PolicyError, Repeat};

/// Enough for any duration in range, and too few to overflow the parser, which would panic.
const MOST_DIGITS: usize = 18;

/// gRPC's status codes, by number.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// The type of an option.
pub(crate) trait Spelled: Sized {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError>;

    fn spell(&self) -> Toml;

    /// Reads a value that may be the word `none` instead.
    fn parse_or(entry: &Entry<'_>, none: &'static str) -> Result<Option<Self>, PolicyError> {
        if entry.is(none) {
            return Ok(None);
        }
        Self::parse(&Entry { none: Some(none), ..entry.clone() }).map(Some)
    }
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Spelled for $type {
            fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
                let Some(number) = integer(entry).filter(|number| *number >= 0) else {
                    return Err(entry.mismatch("a whole number with no sign"));
                };
                number.try_into().map_err(|_| entry.mismatch(format!("at most {}", Self::MAX)))
            }

            fn spell(&self) -> Toml {
                Toml::Integer((*self as u64).try_into().unwrap_or(i64::MAX))
            }
        }
    )*};
}

counts!(u32, u64, usize);

macro_rules! words {
    ($($type:ident { $($word:literal $variant:ident),* })*) => {$(
        impl Spelled for $type {
            fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
                $(if entry.is($word) {
                    return Ok(Self::$variant);
                })*
                Err(entry.mismatch(format!("one of {}", [$(stringify!($word)),*].join(", "))))
            }

            fn spell(&self) -> Toml {
                Toml::from(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }
    )*};
}

words! {
    Repeat { "if-unsent" IfUnsent, "if-idempotent" IfIdempotent, "on-busy" OnBusy, "always" Always }
    Growth { "immediate" Immediate, "fixed" Fixed, "linear" Linear, "exponential" Exponential }
    Preset { "interactive" Interactive, "background" Background }
}

impl Spelled for bool {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let quoted = || entry.is("true").then_some(true).or(entry.is("false").then_some(false));
        entry.value().as_bool().or_else(quoted).ok_or_else(|| entry.mismatch("true or false"))
    }

    fn spell(&self) -> Toml {
        Toml::from(*self)
    }
}

impl Spelled for f64 {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let number = match entry.value() {
            DeValue::Float(float) => float.as_str().parse().ok(),
            DeValue::String(quoted) => quoted.trim().parse().ok(),
            _ => integer(entry).map(|number| number as f64),
        };
        number.ok_or_else(|| entry.mismatch("a number such as 2 or 0.05"))
    }

    fn spell(&self) -> Toml {
        Toml::from(*self)
    }
}

impl Spelled for Duration {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let expected = r#"a duration with a unit, such as "500ms" or "1.5s""#;
        entry.value().as_str().and_then(duration).ok_or_else(|| entry.mismatch(expected))
    }

    fn spell(&self) -> Toml {
        humantime::format_duration(*self).to_string().into()
    }
}

impl Spelled for Hedge {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let after = entry.value().as_str().and_then(duration).map(Self::After);
        let hedge = after.or(entry.is("p95").then_some(Self::P95));
        hedge.ok_or_else(|| entry.mismatch(r#"a duration with a unit, such as "50ms", or "p95""#))
    }

    fn spell(&self) -> Toml {
        match self {
            Self::After(delay) => delay.spell(),
            Self::P95 => "p95".into(),
        }
    }
}

impl Spelled for Jitter {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let mut plain = [Self::None, Self::Equal, Self::Full, Self::Decorrelated].into_iter();
        if let Some(jitter) = plain.find(|it| it.spell().as_str().is_some_and(|it| entry.is(it))) {
            return Ok(jitter);
        }
        let expected = r#"one of "none", "equal", "full", "decorrelated", { proportional = 0.2 }"#;
        let [share] = entry.exactly(["proportional"], expected)?;
        f64::parse(&share).map(Self::Proportional)
    }

    fn spell(&self) -> Toml {
        match self {
            Self::None => "none".into(),
            Self::Equal => "equal".into(),
            Self::Full => "full".into(),
            Self::Decorrelated => "decorrelated".into(),
            Self::Proportional(share) => table(["proportional"], [share.spell()]),
        }
    }
}

const RATE_KEYS: [&str; 3] = ["threshold", "window", "min_calls"];

impl Spelled for FailureRate {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let expected = r#"a table such as { threshold = 0.5, window = "10s", min_calls = 20 }"#;
        let [threshold, window, min_calls] = entry.exactly(RATE_KEYS, expected)?;
        Ok(Self {
            threshold: Spelled::parse(&threshold)?,
            window: Spelled::parse(&window)?,
            min_calls: Spelled::parse(&min_calls)?,
        })
    }

    fn spell(&self) -> Toml {
        table(RATE_KEYS, [self.threshold.spell(), self.window.spell(), self.min_calls.spell()])
    }
}

/// HTTP statuses.
impl Spelled for Vec<u16> {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let expected = "a list of HTTP statuses, such as [429, 503]";
        set(entry, expected, |item| integer(item)?.try_into().ok())
    }

    fn spell(&self) -> Toml {
        Toml::Array(self.iter().map(|status| i64::from(*status).into()).collect())
    }
}

/// gRPC codes.
impl Spelled for Vec<u8> {
    fn parse(entry: &Entry<'_>) -> Result<Self, PolicyError> {
        let expected = r#"a list of gRPC's error codes, such as ["UNAVAILABLE", "ABORTED"]"#;
        set(entry, expected, |item| {
            let by_number = || integer(item)?.try_into().ok();
            item.value().as_str().and_then(code).or_else(by_number).filter(|code| *code != 0)
        })
    }

    fn spell(&self) -> Toml {
        Toml::Array(self.iter().map(|code| CODES[usize::from(*code)].into()).collect())
    }
}

pub(super) fn code(name: &str) -> Option<u8> {
    CODES.into_iter().zip(0..).find_map(|(known, code)| is_word(name, known).then_some(code))
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
    is_short.then(|| humantime::parse_duration(text).ok())?
}

fn integer(entry: &Entry<'_>) -> Option<i128> {
    match entry.value() {
        DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix()).ok(),
        // Templates often put every value in quotes.
        other => other.as_str()?.trim().parse().ok(),
    }
}

fn set<T: Ord>(
    entry: &Entry<'_>,
    expected: &str,
    parse: impl Fn(&Entry<'_>) -> Option<T>,
) -> Result<Vec<T>, PolicyError> {
    let items = entry.items(expected)?;
    let items = items.iter().map(|item| parse(item).ok_or_else(|| item.mismatch(expected)));
    Ok(items.collect::<Result<BTreeSet<_>, _>>()?.into_iter().collect())
}

fn table<const N: usize>(keys: [&str; N], values: [Toml; N]) -> Toml {
    Toml::Table(keys.map(String::from).into_iter().zip(values).collect())
}
