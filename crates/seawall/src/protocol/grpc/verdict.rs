//! What a gRPC call's outcome means, after gRFC A6.

use http::{HeaderMap, Response, StatusCode};
use tonic::{Code, ConnectError, Status, TimeoutExpired};

use super::body::ResponseBody;
use crate::classify::{Advice, Cause, Ending};
use crate::error::{DynError, causes};
use crate::hop::GRPC_PUSHBACK;
use crate::policy::Settings;
use crate::protocol::Judge;
use crate::protocol::http::{errors, status};
use crate::{Health, Verdict};

/// gRPC's own verdicts.
#[derive(Clone, Copy, Debug)]
pub struct GrpcJudge;

impl Judge<Response<ResponseBody>> for GrpcJudge {
    #[inline]
    fn response(&self, response: &Response<ResponseBody>, settings: &Settings) -> Verdict {
        let (status, headers) = (response.status(), response.headers());
        match response.body().head_code {
            Some(code) => {
                let advice = pushback(headers);
                let busy = matches!(advice, Advice::Exactly(_));
                Verdict { worth_retry: is_retried(code, settings), advice, busy, ..of_code(code) }
            }
            None if status == StatusCode::OK => Verdict::INCONCLUSIVE.because(Cause::Streaming),
            // A proxy's answer.
            None => Verdict {
                worth_retry: is_retried(code_for_proxy(status), settings),
                ..status::judge(status, headers, settings)
            },
        }
    }

    fn error(&self, error: &DynError, settings: &Settings) -> Verdict {
        let verdict = of_error(error);
        let worth_retry = match verdict.cause {
            Cause::Code(code) => settings.retry_codes.contains(&code),
            Cause::Reset => is_retried(Code::Unavailable, settings),
            _ => verdict.worth_retry,
        };
        Verdict { worth_retry, ..verdict }
    }

    #[inline]
    fn note<T: Send + Sync + 'static>(response: &Response<ResponseBody>) -> Option<&T> {
        response.extensions().get()
    }

    fn set_note<T: Clone + Send + Sync + 'static>(response: &mut Response<ResponseBody>, note: T) {
        response.extensions_mut().insert(note);
    }

    #[inline]
    fn ending(response: &mut Response<ResponseBody>) -> Option<&mut Ending> {
        Some(&mut response.body_mut().ending)
    }
}

fn is_retried(code: Code, settings: &Settings) -> bool {
    settings.retry_codes.contains(&(code as u8))
}

pub(super) fn code_in(headers: &HeaderMap) -> Option<Code> {
    Some(Code::from_bytes(headers.get(Status::GRPC_STATUS)?.as_bytes()))
}

/// The code for an HTTP response that has none, by gRPC's table.
pub(super) fn code_for_proxy(status: StatusCode) -> Code {
    match status.as_u16() {
        400 => Code::Internal,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        429 | 502..=504 => Code::Unavailable,
        _ => Code::Unknown,
    }
}

/// What a code says of the upstream. Whether it is worth a retry is the policy's to say.
pub(super) fn of_code(code: Code) -> Verdict {
    let health = match code {
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Health::Failing,
        // A short deadline and too many calls are the caller's doing.
        Code::Cancelled | Code::DeadlineExceeded | Code::ResourceExhausted => Health::Unknown,
        _ => Health::Healthy,
    };
    Verdict::HEALTHY.with_health(health).because(Cause::Code(code as u8))
}

pub(super) fn of_error(error: &DynError) -> Verdict {
    if let Some(connect) = causes(error).find(|cause| cause.is::<ConnectError>()) {
        return errors::judge_connect(connect).unsent();
    }
    if causes(error).any(|cause| cause.is::<TimeoutExpired>()) {
        // The `Endpoint`'s own timeout: the call's deadline never gets this far.
        return Verdict::TRANSIENT.because(Cause::Timeout);
    }
    let verdict = errors::judge(error);
    match causes(error).find_map(|cause| cause.downcast_ref::<Status>()) {
        Some(status) if verdict.cause == Cause::Other => of_code(status.code()),
        _ => verdict,
    }
}

/// A value that is negative or cannot be read means that the server wants no retry.
fn pushback(headers: &HeaderMap) -> Advice {
    let mut values = headers.get_all(GRPC_PUSHBACK).into_iter();
    let Some(value) = values.next() else { return Advice::None };
    let millis = value.to_str().ok().and_then(|text| text.parse().ok());
    millis.filter(|_| values.next().is_none()).map_or(Advice::Never, Advice::Exactly)
}
