//! Values that are checked as they are read, so that an error points at its line.

use std::fmt::Display;
use std::ops::RangeInclusive;

use http::StatusCode;
use serde::Deserialize;

const WEEK: f64 = 7.0 * 24.0 * 3600.0;

/// Enough for any time in range, and too few to overflow the parser, which would panic.
const MOST_DIGITS: usize = 18;

/// From none (0) to all (1).
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

/// Events a second.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Rate(pub(crate) f64);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct Count(pub(crate) u32);

/// Seconds since the storm began.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Moment(pub(crate) f64);

/// Seconds, and at least one tick of tokio's timer.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Moment")]
pub(crate) struct Period(pub(crate) f64);

/// The status of a failure.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct Status(pub(crate) StatusCode);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Method(pub(crate) http::Method);

fn within<T: PartialOrd + Display>(value: T, range: RangeInclusive<T>) -> Result<T, String> {
    match range.contains(&value) {
        true => Ok(value),
        false => Err(format!("must be from {} to {}", range.start(), range.end())),
    }
}

impl Share {
    pub(super) fn all() -> Self {
        Self(1.0)
    }
}

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        within(share, 0.0..=1.0).map(Self).map_err(|problem| problem + ": 5% is 0.05")
    }
}

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(rate: f64) -> Result<Self, String> {
        within(rate, 1e-4..=1e6).map(Self).map_err(|problem| problem + " a second")
    }
}

impl TryFrom<u32> for Count {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        within(count, 1..=1_000_000_000).map(Self)
    }
}

impl TryFrom<toml::Value> for Moment {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().ok_or("must be a time with its unit, such as \"10s\"")?;
        if text.bytes().filter(u8::is_ascii_digit).count() > MOST_DIGITS {
            return Err(format!("must have at most {MOST_DIGITS} digits"));
        }
        let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
        let seconds = time.as_secs_f64();
        if seconds <= WEEK { Ok(Self(seconds)) } else { Err("must be at most 7 days".into()) }
    }
}

impl TryFrom<Moment> for Period {
    type Error = &'static str;

    fn try_from(Moment(seconds): Moment) -> Result<Self, Self::Error> {
        if seconds >= 0.001 { Ok(Self(seconds)) } else { Err("must be at least 1 ms") }
    }
}

impl Default for Status {
    fn default() -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE)
    }
}

impl TryFrom<u16> for Status {
    type Error = String;

    fn try_from(status: u16) -> Result<Self, String> {
        let status = StatusCode::from_u16(within(status, 400..=599)?);
        status.map(Self).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for Method {
    type Error = http::method::InvalidMethod;

    fn try_from(method: String) -> Result<Self, Self::Error> {
        method.to_ascii_uppercase().parse().map(Self)
    }
}
