//! What an HTTP response means to a step or a relay.

use http::{Extensions, StatusCode};

use super::Receipt;
use crate::classify::Stamp;
use crate::policy::Settings;
use crate::protocol::{Judge, http::HttpJudge};
use crate::{Error, ErrorKind, Health, Report, Stop, Verdict};

/// The statuses that find fault with the event itself. Others, such as 401 and 404, tell of the
/// sink or of its configuration, and 409 may mean that the same key is still being processed.
const REFUSALS: [u16; 4] = [400, 413, 415, 422];

/// An `http::Response` or a `reqwest::Response`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `http::Response` or a `reqwest::Response`",
    note = "a `reqwest::Response` needs seawall's feature `reqwest`"
)]
pub trait HttpResponse {
    /// The status, the notes of a stack below, and the verdict of the default rules.
    fn head(&self) -> (StatusCode, &Extensions, Verdict);
}

impl<B> HttpResponse for http::Response<B> {
    fn head(&self) -> (StatusCode, &Extensions, Verdict) {
        (self.status(), self.extensions(), HttpJudge.response(self, &Settings::default()))
    }
}

#[cfg(feature = "reqwest")]
impl HttpResponse for reqwest::Response {
    fn head(&self) -> (StatusCode, &Extensions, Verdict) {
        (self.status(), self.extensions(), HttpJudge.response(self, &Settings::default()))
    }
}

/// Turns an `http` or `reqwest` response that is no 2xx success into an error, for a step to return with `?`.
///
/// The error keeps what a seawall client made of the response, so a stale cursor is refreshed and
/// a spent call is not retried again. A bare client's response is judged by the default rules.
///
/// # Errors
///
/// If the status is not 2xx, or a classifier took the response for a failure.
pub fn check_status(response: &impl HttpResponse) -> Result<(), Error> {
    let (status, extensions, by_default) = response.head();
    let stamp = extensions.get::<Stamp>();
    let mut verdict = stamp.and_then(|stamp| stamp.verdict).unwrap_or(by_default);
    if status.is_success() && verdict.is_success() {
        return Ok(());
    }
    let report = extensions.get::<Report>();
    // The client's policy may retry fewer statuses than the default does.
    verdict.worth_retry &= report.is_none_or(|report| report.stop != Stop::NotRetryable);
    // A 404 is no failure of the upstream's, but no success of the step's either.
    if verdict.is_success() {
        verdict.health = Health::Unknown;
    }
    let mut error = Error::local(ErrorKind::Failed, verdict);
    error.stamp_mut().blocked = stamp.and_then(|stamp| stamp.blocked.clone());
    if let Some(report) = report {
        error.set_report(*report);
    }
    Err(error)
}

impl Receipt {
    /// A sink's answer over HTTP: 2xx accepts the event, and 400, 413, 415 and 422 refuse it.
    ///
    /// # Errors
    ///
    /// For any other status, which says nothing final about the event. See [`check_status`].
    pub fn of(response: &impl HttpResponse) -> Result<Self, Error> {
        let (status, ..) = response.head();
        match check_status(response) {
            Ok(()) => Ok(Self::Accepted),
            Err(error) if REFUSALS.contains(&status.as_u16()) && !error.verdict().worth_retry => {
                Ok(Self::Refused(status.to_string()))
            }
            Err(error) => Err(error),
        }
    }
}
