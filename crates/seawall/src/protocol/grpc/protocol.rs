//! How the layers key a gRPC call, and keep it for a retry.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Request, Response};
use tokio::time::Instant;
use tonic::body::Body;
use tower::BoxError;

use super::verdict::GrpcJudge;
use crate::classify::{Cause, Delivery};
use crate::hop::timeout::{GRPC_TIMEOUT, grpc_timeout};
use crate::policy::Settings;
use crate::protocol::http::SavedRequest;
use crate::protocol::{Address, Http, Protocol, Refine, Replay, Saved};
use crate::upstream::Key;
use crate::{Deadline, Policy, ReplayBody, Verdict};

const PREVIOUS_ATTEMPTS: HeaderName = HeaderName::from_static("grpc-previous-rpc-attempts");

#[derive(Clone, Debug)]
pub struct Grpc {
    /// A call's URI has no host until it is inside the `Channel`.
    upstream: Arc<str>,
    http: Http,
}

impl Grpc {
    pub(super) fn new(upstream: &str, http: Http) -> Self {
        Self { upstream: upstream.into(), http }
    }
}

impl Protocol for Grpc {
    type Judge = GrpcJudge;

    #[inline]
    fn judge(&self) -> GrpcJudge {
        GrpcJudge
    }

    #[inline]
    fn has_classifier(&self) -> bool {
        self.http.has_classifier()
    }
}

impl<B> Address<Request<B>> for Grpc {
    #[inline]
    fn key<'a>(&'a self, _: &'a Request<B>) -> Key<'a> {
        Key::name(&*self.upstream)
    }

    fn method_and_path(request: &Request<B>) -> Option<(&str, &str)> {
        Http::method_and_path(request)
    }

    #[inline]
    fn policy(request: &Request<B>) -> Option<&Policy> {
        Http::policy(request)
    }
}

impl Replay<Request<Body>> for Grpc {
    type Saved = SavedCall;

    #[inline]
    fn deadline(request: &Request<Body>) -> Option<Instant> {
        let timeout = grpc_timeout(request.headers()).map(|time| Deadline::after(time).0);
        timeout.into_iter().chain(Http::deadline(request)).min()
    }

    #[inline]
    fn save(&self, request: &mut Request<Body>, _: &Settings) -> SavedCall {
        // gRPC has no `Idempotency-Key`: only the policy can say that a call is safe to repeat.
        SavedCall(SavedRequest::of(request, false))
    }

    #[inline(always)]
    fn first(
        request: Request<Body>,
        saved: &mut SavedCall,
        settings: &Settings,
    ) -> Request<ReplayBody<Body>> {
        Http::first(request, &mut saved.0, settings)
    }
}

impl<B> Refine<Response<B>> for Grpc {
    fn refine(&self, response: &Response<B>, verdict: Verdict) -> Verdict {
        // Response headers commit a call, whatever a classifier would make of them.
        if verdict.cause == Cause::Streaming {
            verdict
        } else {
            self.http.refine(response, verdict)
        }
    }
}

/// A gRPC call, kept for retries.
pub struct SavedCall(SavedRequest<Body>);

impl Saved for SavedCall {
    type Request = Request<ReplayBody<Body>>;

    fn is_idempotent(&self) -> bool {
        self.0.is_idempotent()
    }

    fn rebuild(&mut self) -> Option<Self::Request> {
        self.0.rebuild()
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn prepare(&self, request: &mut Self::Request, earlier: u32, time_left: Option<Duration>) {
        let attempts = (earlier > 0).then(|| (PREVIOUS_ATTEMPTS, earlier.into()));
        let timeout = time_left.and_then(timeout_value).map(|value| (GRPC_TIMEOUT, value));
        for (name, value) in attempts.into_iter().chain(timeout) {
            // A full map goes without.
            let _ = request.headers_mut().try_insert(name, value);
        }
    }

    fn confirms(&self, claim: Delivery) -> Option<bool> {
        // gRPC follows no redirects, so a refusal can only be about this call.
        if claim == Delivery::Refused { Some(true) } else { self.0.confirms(claim) }
    }

    fn body_error(&self) -> Option<BoxError> {
        self.0.body_error()
    }

    fn fingerprint(&self) -> Option<u64> {
        self.0.fingerprint()
    }
}

/// The finest unit that fits in eight digits. It rounds up, so that no timer that is set from it
/// ends before the call's own.
fn timeout_value(time: Duration) -> Option<HeaderValue> {
    const UNITS: [(char, u128); 4] =
        [('u', 1_000), ('m', 1_000_000), ('S', 1_000_000_000), ('H', 3_600_000_000_000)];
    let counts = UNITS.map(|(unit, nanos)| (unit, time.as_nanos().div_ceil(nanos).max(1)));
    let (unit, count) = counts.into_iter().find(|(_, count)| *count < 100_000_000)?;
    format!("{count}{unit}").try_into().ok()
}

impl fmt::Debug for SavedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedCall").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_has_at_most_eight_digits_and_is_never_short() {
        for (time, value) in [
            (Duration::ZERO, "1u"),
            (Duration::from_nanos(1001), "2u"),
            (Duration::from_micros(99_999_999), "99999999u"),
            (Duration::from_micros(100_000_001), "100001m"),
            (Duration::from_secs(100_000), "100000S"),
            (Duration::from_secs(360_000_000), "100000H"),
        ] {
            assert_eq!(timeout_value(time).unwrap(), value);
        }
    }
}
