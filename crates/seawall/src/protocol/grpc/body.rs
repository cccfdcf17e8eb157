//! A call that has its response headers ends only with its trailers.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::body::Body;
use tonic::{Code, Status};

use super::{status, verdict};
use crate::classify::{Cause, Ending};
use crate::{Error, ErrorKind, Health, Report, Stop, Verdict};

type Next = Option<Result<Frame<Bytes>, Status>>;

/// Tells the layers how a stream ended, and keeps the call's deadline until then.
pub struct ResponseBody {
    /// `None` once the call has ended.
    inner: Option<Body>,
    /// The code in the response's head, of a call that has ended there.
    pub(super) head_code: Option<Code>,
    expiry: Option<Instant>,
    /// Made only if the stream has to wait.
    timer: Option<Pin<Box<Sleep>>>,
    pub(super) ending: Ending,
    /// The call up to its response headers.
    pub(super) report: Report,
}

/// Whether a deadline may have passed by the server's clock, which can be a tick ahead of ours.
pub(super) fn is_due(expiry: Option<Instant>) -> bool {
    expiry.is_some_and(|expiry| expiry <= Instant::now() + Duration::from_millis(2))
}

impl ResponseBody {
    pub(super) fn new(body: Body, head_code: Option<Code>, expiry: Option<Instant>) -> Self {
        let report = Report { attempts: 1, waited: Duration::ZERO, stop: Stop::Succeeded };
        Self {
            inner: Some(body),
            head_code,
            expiry,
            timer: None,
            ending: Ending::default(),
            report,
        }
    }

    /// Tells the layers, and returns what the caller gets in place of the body's `last` word.
    fn end(&mut self, last: Next) -> Next {
        let trailers = match last {
            Some(Ok(frame)) => frame.into_trailers().unwrap_or_default(),
            Some(Err(broken)) => {
                let verdict = verdict::of_error(&broken);
                return self.fail(verdict, |report| {
                    status::from_error(status::reported(Error::adopt(broken), verdict, report))
                });
            }
            // A response of trailers only, which was judged by its head.
            None if !self.ending.is_awaited() => return None,
            None => HeaderMap::new(),
        };
        if verdict::code_in(&trailers) == Some(Code::Ok) {
            self.ending.tell(Verdict::HEALTHY);
            return Some(Ok(Frame::trailers(trailers)));
        }
        let failure = status::from_headers(trailers).unwrap_or_else(status::missing);
        let verdict = verdict::of_code(failure.code());
        self.fail(verdict, |report| status::with_report(failure, verdict, report))
    }

    /// As an error and not as trailers, because only so can a status carry the report.
    fn fail(&mut self, verdict: Verdict, status: impl FnOnce(Report) -> Status) -> Next {
        let may_be_a_timer = verdict.cause == Cause::Reset || verdict.health == Health::Unknown;
        if may_be_a_timer && is_due(self.expiry) {
            return self.expire();
        }
        self.ending.tell(verdict);
        let stop = if verdict.is_success() { Stop::Succeeded } else { Stop::NotRetryable };
        Some(Err(status(Report { stop, ..self.report })))
    }

    fn expire(&mut self) -> Next {
        let verdict = verdict::of_code(Code::DeadlineExceeded);
        self.ending.tell(verdict);
        let report = Report { stop: Stop::Deadline, ..self.report };
        let error = Error::new(ErrorKind::DeadlineExceeded, None);
        Some(Err(status::from_error(status::reported(error, verdict, report))))
    }

    fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(expiry) = self.expiry else { return false };
        self.timer.get_or_insert_with(|| Box::pin(sleep_until(expiry))).as_mut().poll(cx).is_ready()
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let Some(inner) = &mut self.inner else { return Poll::Ready(None) };
        let last = match Pin::new(inner).poll_frame(cx) {
            Poll::Ready(Some(Ok(frame))) if frame.is_data() => return Poll::Ready(Some(Ok(frame))),
            Poll::Ready(last) => self.end(last),
            Poll::Pending if self.has_expired(cx) => self.expire(),
            Poll::Pending => return Poll::Pending,
        };
        self.inner = None;
        Poll::Ready(last)
    }

    fn is_end_stream(&self) -> bool {
        !self.ending.is_awaited() && self.inner.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
