//! One object's bytes, over as many responses as it takes.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::header::{IF_RANGE, RANGE};
use http::request::Parts;
use http::{Request, Response};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::time::sleep;
use tower::{BoxError, Service, ServiceExt};

use super::object::{Mismatch, Object};
use crate::budget::RetryToken;
use crate::classify::Cause;
use crate::resume::check_status;
use crate::retry::Progress;
use crate::upstream::Lane;
use crate::{Deadline, Error, ErrorKind, Report, Stop, Verdict};

/// This many bytes before a break are fetched again and compared. That catches most versions that
/// share a tag, as files do when a deployment fixes their times.
const OVERLAP: usize = 1024;
/// A resumption that brings this much, or the end, has succeeded and is paid back to the budget.
const WORTHWHILE: u64 = 1 << 20;

const BROKEN: Verdict = Verdict::TRANSIENT.because(Cause::Reset);

/// What it takes to ask for the object again.
pub(super) struct Origin<S> {
    pub(super) stack: S,
    pub(super) head: Parts,
    pub(super) lane: Lane,
}

pub(super) struct Transfer<S, R> {
    origin: Origin<S>,
    object: Object,
    /// `None` between a break and the next response, so that no connection is held.
    body: Option<Pin<Box<R>>>,
    /// Where `body` stands in the object. It is behind `passed_on` after a resumption.
    offset: u64,
    passed_on: u64,
    /// The last bytes that were passed on.
    tail: VecDeque<u8>,
    /// The attempts since the last new byte, and the time waited between them.
    progress: Progress,
    waited: Duration,
    /// Pays for the last resumption, which began at this many bytes.
    token: Option<(RetryToken, u64)>,
}

impl<S, R> Transfer<S, R>
where
    R: Body<Data = Bytes, Error: Into<BoxError>>,
{
    pub(super) fn new(origin: Origin<S>, object: Object, body: R) -> Self {
        Self {
            origin,
            object,
            body: Some(Box::pin(body)),
            offset: 0,
            passed_on: 0,
            tail: VecDeque::new(),
            progress: Progress::default(),
            waited: Duration::ZERO,
            token: None,
        }
    }

    pub(super) fn frames<B: Default>(self) -> impl Stream<Item = Result<Frame<Bytes>, BoxError>>
    where
        S: Service<Request<B>, Response = Response<R>, Error = Error>,
    {
        stream::try_unfold(self, async |mut transfer| {
            Ok(transfer.next_frame().await?.map(|frame| (frame, transfer)))
        })
    }

    async fn next_frame<B: Default>(&mut self) -> Result<Option<Frame<Bytes>>, BoxError>
    where
        S: Service<Request<B>, Response = Response<R>, Error = Error>,
    {
        while let Some(body) = &mut self.body {
            let is_whole = self.offset >= self.object.length.unwrap_or(self.passed_on);
            let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof).into();
            let failure = match body.frame().await {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(data) => match self.new_part_of(data)? {
                        new if new.is_empty() => continue,
                        new => return Ok(Some(Frame::data(new))),
                    },
                    Err(trailers) if is_whole => return Ok(Some(trailers)),
                    Err(_) => cut_short(),
                },
                Some(Err(failure)) => failure.into(),
                None if is_whole => break,
                None => cut_short(),
            };
            self.body = None;
            let wait = self.plan().map_err(|stop| self.give_up(failure, stop))?;
            sleep(wait).await;
            self.resume().await?;
        }
        self.refund();
        Ok(None)
    }

    /// Compares what was passed on before, and returns the rest.
    fn new_part_of(&mut self, mut data: Bytes) -> Result<Bytes, Mismatch> {
        let start = self.offset;
        self.offset += data.len() as u64;
        let repeated = data.split_to((self.passed_on.min(self.offset) - start) as usize);
        // The tail may be shorter than what is repeated, or reach further.
        let ahead = self.passed_on.saturating_sub(self.offset).try_into().unwrap_or(usize::MAX);
        let mut pairs = repeated.iter().rev().zip(self.tail.iter().rev().skip(ahead));
        let is_too_long = self.object.length.is_some_and(|length| self.offset > length);
        if is_too_long || pairs.any(|(again, before)| again != before) {
            return Err(Mismatch::Changed);
        }
        if !data.is_empty() {
            self.passed_on = self.offset;
            self.tail.extend(&data[data.len().saturating_sub(OVERLAP)..]);
            self.tail.drain(..self.tail.len().saturating_sub(OVERLAP));
            (self.progress, self.waited) = Default::default();
        }
        if self.token.as_ref().is_some_and(|(_, from)| self.passed_on - from >= WORTHWHILE) {
            self.refund();
        }
        Ok(data)
    }

    /// Decides on a resumption as the stack does on a retry, and pays for it.
    fn plan(&mut self) -> Result<Duration, Stop> {
        let lane = &self.origin.lane;
        self.token = None;
        self.progress.attempts += 1;
        lane.telemetry.attempt_failed(BROKEN.cause);
        let wait = self.progress.decide(&lane.settings, BROKEN, true, None, lane.random())?;
        self.token = Some((lane.reserve().ok_or(Stop::BudgetExhausted)?, self.passed_on));
        lane.telemetry.retrying(self.progress.attempts, BROKEN.cause, wait);
        self.waited += wait;
        Ok(wait)
    }

    async fn resume<B: Default>(&mut self) -> Result<(), BoxError>
    where
        S: Service<Request<B>, Response = Response<R>, Error = Error>,
    {
        let from = self.passed_on - self.tail.len() as u64;
        let mut head = self.origin.head.clone();
        // It was for the first response's head.
        head.extensions.remove::<Deadline>();
        head.headers.try_insert(RANGE, format!("bytes={from}-").try_into()?)?;
        head.headers.try_insert(IF_RANGE, self.object.etag.clone())?;
        if let Some((token, _)) = &mut self.token {
            token.set_spent(true);
        }
        let stack = self.origin.stack.ready().await?;
        let response = stack.call(Request::from_parts(head, B::default())).await?;
        check_status(&response).map_err(|error| error.at(self.origin.lane.name()))?;
        self.offset = self.object.locate(&response)?;
        if self.offset > from {
            return Err(Mismatch::WrongRange.into());
        }
        self.body = Some(Box::pin(response.into_body()));
        Ok(())
    }

    fn refund(&mut self) {
        if let Some((mut token, _)) = self.token.take() {
            token.set_spent(!token.refunds());
        }
    }

    /// The report keeps a stack above, such as a job's, from multiplying the attempts.
    fn give_up(&self, failure: BoxError, stop: Stop) -> Error {
        let mut error = Error::local(ErrorKind::Failed, BROKEN);
        error.set_source(failure);
        error.set_report(Report { attempts: self.progress.attempts, waited: self.waited, stop });
        error.at(self.origin.lane.name())
    }
}
