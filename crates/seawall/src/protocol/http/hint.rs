//! What a response's headers say about coming back.

use std::time::{Duration, SystemTime};

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, TimeDelta, Utc};
use http::header::{DATE, HeaderMap, HeaderName, RETRY_AFTER};

use crate::classify::Advice;
use crate::hop::SHOULD_RETRY;

const RETRY_AFTER_MS: HeaderName = HeaderName::from_static("retry-after-ms");

/// RFC 9110's three spellings, then two that servers send all the same. A zone that is given by
/// name is taken for UTC.
const DATE_FORMATS: [&str; 5] =
    ["%a, %d %b %Y %T %z", "%a, %d %b %Y %T %Z", "%A, %d-%b-%y %T %Z", "%a %b %e %T %Y", "%+"];

pub(super) fn advice(headers: &HeaderMap) -> Advice {
    let values = |name| {
        headers.get_all(name).into_iter().filter_map(|value| Some(value.to_str().ok()?.trim()))
    };
    if values(SHOULD_RETRY).any(|value| value.eq_ignore_ascii_case("false")) {
        return Advice::Never;
    }
    // The server's own clock, so that it does not matter if ours is off.
    let now = || values(DATE).find_map(date).unwrap_or_else(|| SystemTime::now().into());
    // Servers that send both round `Retry-After` up to whole seconds.
    let precise =
        values(RETRY_AFTER_MS).filter_map(number).map(|millis| seconds(millis / 1000.0)).max();
    let wait =
        precise.or_else(|| values(RETRY_AFTER).filter_map(|value| retry_after(value, now())).max());
    wait.map_or(Advice::None, Advice::at_least)
}

fn retry_after(value: &str, now: DateTime<Utc>) -> Option<Duration> {
    if let Some(date) = date(value) {
        return (date - now).to_std().ok();
    }
    // A proxy may have joined two fields into a list.
    let number =
        value.split(',').map(number).try_fold(0.0, |longest, next| Some(next?.max(longest)))?;
    // Some servers send a Unix time. As a wait, that would be decades.
    let from_now = number - now.timestamp_millis() as f64 / 1000.0;
    let is_unix_time = from_now.abs() < TimeDelta::days(1).as_seconds_f64();
    Some(seconds(if is_unix_time { from_now.max(0.0) } else { number }))
}

/// Digits with an optional fraction. A sign, an exponent or `inf` is not a hint.
fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

fn date(text: &str) -> Option<DateTime<Utc>> {
    DATE_FORMATS.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        parsed.set_offset(parsed.offset().unwrap_or(0).into()).ok()?;
        Some(parsed.to_datetime().ok()?.to_utc())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: &[(&'static str, &str)]) -> Advice {
        let fields = fields.iter().chain(&[("date", "Sun, 06 Nov 1994 08:49:30 GMT")]);
        advice(
            &fields
                .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
                .collect(),
        )
    }

    #[test]
    fn every_spelling_of_seven_seconds() {
        for value in [
            "7",
            " 007 ",
            "7.0",
            "3, 7",
            "784111777",
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "Sun, 6 Nov 1994 08:49:37 UTC",
            "Sun, 06 Nov 1994 09:49:37 +0100",
            "1994-11-06T08:49:37Z",
            "1994-11-06T03:49:37.000-05:00",
        ] {
            assert_eq!(read(&[("retry-after", value)]), Advice::AtLeast(7000), "{value}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_no_hint() {
        for value in [
            "0",
            "-5",
            "",
            ".",
            "soon",
            "1e3",
            "inf",
            "NaN",
            "5 minutes",
            "Sun, 06 Nov 1994 08:00:00 GMT",
        ] {
            assert_eq!(read(&[("retry-after", value)]), Advice::None, "{value}");
        }
    }

    #[test]
    fn a_huge_wait_stays_huge() {
        for digits in [20, 400] {
            assert_eq!(read(&[("retry-after", &"9".repeat(digits))]), Advice::AtLeast(u32::MAX));
        }
    }

    #[test]
    fn several_fields() {
        assert_eq!(read(&[("retry-after", "1"), ("retry-after", "2")]), Advice::AtLeast(2000));
        assert_eq!(
            read(&[("retry-after", "1"), ("retry-after-ms", "250.5")]),
            Advice::AtLeast(251)
        );
        assert_eq!(
            read(&[("retry-after", "1"), ("retry-after-ms", "soon")]),
            Advice::AtLeast(1000)
        );
        assert_eq!(read(&[("retry-after", "1"), ("x-should-retry", "False")]), Advice::Never);
    }
}
