//! The headers in which a caller tells the next hop how long it will wait.

use std::time::Duration;

use http::{HeaderMap, HeaderName};

const TIMEOUT_MS: HeaderName = HeaderName::from_static("x-request-timeout-ms");
pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// Rounds up, so that the caller's timer ends a call before the next hop's does.
pub(crate) fn announce(headers: &mut HeaderMap, time_left: Option<Duration>) {
    if let Some(left) = time_left {
        let left = timeout_ms(headers).map_or(left, |own| own.min(left));
        let millis = u64::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        // A full map goes without.
        let _ = headers.try_insert(TIMEOUT_MS, millis.into());
    }
}

/// The shorter of the two headers' times. One that cannot be read is ignored.
pub(super) fn announced(headers: &HeaderMap) -> Option<Duration> {
    timeout_ms(headers).into_iter().chain(grpc_timeout(headers)).min()
}

fn timeout_ms(headers: &HeaderMap) -> Option<Duration> {
    headers.get(TIMEOUT_MS)?.to_str().ok()?.parse().ok().map(Duration::from_millis)
}

/// At most eight digits, and a unit.
pub(crate) fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = headers.get(GRPC_TIMEOUT)?.as_bytes().split_last()?;
    let is_valid = digits.len() <= 8 && digits.iter().all(u8::is_ascii_digit);
    let count: u64 = str::from_utf8(digits).ok().filter(|_| is_valid)?.parse().ok()?;
    match unit {
        b'H' => Some(Duration::from_secs(count * 3600)),
        b'M' => Some(Duration::from_secs(count * 60)),
        b'S' => Some(Duration::from_secs(count)),
        b'm' => Some(Duration::from_millis(count)),
        b'u' => Some(Duration::from_micros(count)),
        b'n' => Some(Duration::from_nanos(count)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: HeaderName, value: &str) -> Option<Duration> {
        announced(&HeaderMap::from_iter([(name, value.parse().unwrap())]))
    }

    #[test]
    fn each_unit_is_read() {
        for value in ["1H", "60M", "3600S", "3600000m"] {
            assert_eq!(read(GRPC_TIMEOUT, value), Some(Duration::from_secs(3600)), "{value}");
        }
        for (name, value) in
            [(GRPC_TIMEOUT, "7000u"), (GRPC_TIMEOUT, "7000000n"), (TIMEOUT_MS, "7")]
        {
            assert_eq!(read(name, value), Some(Duration::from_millis(7)), "{value}");
        }
    }

    #[test]
    fn nonsense_is_ignored() {
        for value in ["", "S", "-1S", "+1S", "1s", "123456789S", "1.5S"] {
            assert_eq!(
                (read(GRPC_TIMEOUT, value), read(TIMEOUT_MS, value)),
                (None, None),
                "{value}"
            );
        }
    }
}
