//! The `Status` that the caller gets.
//!
//! A server may pass it on to its own caller, so its message and metadata say nothing of the
//! upstream's name or address, or of the retries. Those are in its source, which stays here.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status, TimeoutExpired};

use super::verdict::code_for_proxy;
use crate::classify::Cause;
use crate::error::causes;
use crate::{Error, ErrorKind, Report, Verdict};

impl Report {
    /// What was done for a call through a [`GrpcLayer`](super::GrpcLayer) that failed with `status`.
    ///
    /// The `source` of such a status is an [`Error`].
    pub fn of_status(status: &Status) -> Option<Self> {
        causes(status).find_map(|cause| cause.downcast_ref::<Error>()?.report().copied())
    }
}

/// The status for a call that got no answer, or whose stream broke.
pub(super) fn from_error(error: Error) -> Status {
    let mut status = match error.kind() {
        ErrorKind::Failed => from_failure(&error),
        ErrorKind::AttemptTimeout | ErrorKind::DeadlineExceeded => {
            Status::deadline_exceeded("the deadline passed")
        }
        ErrorKind::BreakerOpen => Status::unavailable("the circuit breaker is open"),
        ErrorKind::Paused => Status::unavailable("the upstream is paused"),
        ErrorKind::Shed => Status::unavailable("the upstream is refusing calls"),
        ErrorKind::Saturated => Status::resource_exhausted("too many calls are under way"),
        ErrorKind::InvalidPolicy => Status::internal("the call's policy is invalid"),
    };
    status.set_source(Arc::new(error));
    status
}

fn from_failure(error: &Error) -> Status {
    let cause = error.verdict().cause;
    let reset = error.find::<h2::Error>().filter(|error| error.is_reset());
    let code = match (cause, reset.and_then(h2::Error::reason)) {
        (Cause::Timeout, _) if is_our_timer(error) => Code::DeadlineExceeded,
        // gRPC's table for RST_STREAM.
        (Cause::Reset, Some(h2::Reason::CANCEL)) => Code::Cancelled,
        (Cause::Reset, Some(h2::Reason::ENHANCE_YOUR_CALM)) => Code::ResourceExhausted,
        (Cause::Reset, Some(h2::Reason::INADEQUATE_SECURITY)) => Code::PermissionDenied,
        (Cause::Reset, Some(_)) => Code::Internal,
        (Cause::Connect | Cause::Reset | Cause::Refused | Cause::Timeout, _) => Code::Unavailable,
        // From an interceptor, or from the encoder of the caller's messages.
        _ => match error.find::<Status>().filter(|status| status.code() != Code::Unknown) {
            Some(status) => return status.clone(),
            None => Code::Internal,
        },
    };
    Status::new(code, cause.to_string())
}

/// A limit on the call, as opposed to a connection that went silent.
fn is_our_timer(error: &Error) -> bool {
    causes(error)
        .any(|cause| cause.is::<TimeoutExpired>() || cause.is::<tower::timeout::error::Elapsed>())
}

/// The server's own status, from its trailers.
pub(super) fn from_headers(headers: HeaderMap) -> Option<Status> {
    let metadata = MetadataMap::from_headers(headers);
    let details = metadata.get_bin(Status::GRPC_STATUS_DETAILS.as_str());
    let is_readable = details.is_none_or(|details| details.to_bytes().is_ok());
    let mut headers = metadata.into_headers();
    if !is_readable {
        // tonic panics on details that are not base64.
        headers.remove(Status::GRPC_STATUS_DETAILS);
    }
    Status::from_header_map(&headers)
}

pub(super) fn from_proxy(status: StatusCode) -> Status {
    Status::new(
        code_for_proxy(status),
        format!("HTTP status {} without a gRPC status", status.as_u16()),
    )
}

pub(super) fn missing() -> Status {
    Status::internal("the stream ended without a gRPC status")
}

/// Makes `report` readable from a status that is not made from an [`Error`].
pub(super) fn with_report(mut status: Status, verdict: Verdict, report: Report) -> Status {
    status.set_source(Arc::new(reported(Error::new(ErrorKind::Failed, None), verdict, report)));
    status
}

pub(super) fn reported(mut error: Error, verdict: Verdict, report: Report) -> Error {
    error.stamp_mut().verdict = Some(verdict);
    error.set_report(report);
    error
}
