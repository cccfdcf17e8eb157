use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use tower::BoxError;

use crate::classify::{Cause, Stamp};
use crate::upstream::Lane;
use crate::{Report, Verdict};

pub(crate) type DynError = dyn StdError + 'static;

/// Why a call ended without a response.
///
/// A failure that has a response, such as a 503, is not an error: it comes back as the `Ok` that it
/// was. The message names the upstream and the kind of failure, and nothing else of the request;
/// the client's own error is the [`source`](StdError::source), and [`find`](Self::find) reaches it
/// by type.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    source: Option<BoxError>,
    stamp: Stamp,
    upstream: Option<Arc<str>>,
    last_failure: Option<Cause>,
    report: Option<Report>,
}

/// What ended a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The client below failed. Its error is the source.
    Failed,
    /// The last attempt took longer than `attempt_timeout`.
    AttemptTimeout,
    /// The call took longer than its deadline.
    DeadlineExceeded,
    /// The upstream's circuit breaker is open.
    BreakerOpen,
    /// The upstream is paused.
    Paused,
    /// The call was shed by adaptive throttling.
    Shed,
    /// The upstream already has `max_in_flight` calls under way.
    Saturated,
    /// The [`Policy`](crate::Policy) in the request's extensions makes no sense. The source says why.
    InvalidPolicy,
}

impl ErrorKind {
    /// Whether seawall refused to send the request.
    pub(crate) fn is_rejection(self) -> bool {
        !matches!(self, Self::Failed | Self::AttemptTimeout | Self::DeadlineExceeded)
    }
}

impl Error {
    /// What ended the call.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The attempts made, the time waited and why retrying stopped, if the call went through a
    /// [`RetryLayer`](crate::RetryLayer).
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }

    /// What was made of the failure. Under a [`RetryLayer`](crate::RetryLayer), it is
    /// [unsent](Verdict::is_unsent) only if no attempt can have been processed.
    pub fn verdict(&self) -> Verdict {
        let verdict =
            self.0.stamp.verdict.or(self.0.stamp.provisional).unwrap_or(Verdict::INCONCLUSIVE);
        // With no retry layer, the attempt that was refused is the only one.
        if self.0.kind.is_rejection() && self.0.report.is_none() {
            verdict.unsent()
        } else {
            verdict
        }
    }

    /// The first error of type `E` among the causes, also inside an [`io::Error`].
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        causes(self).find_map(|cause| cause.downcast_ref())
    }

    /// The client's own error if it is an `E`, or else this error again.
    ///
    /// # Errors
    ///
    /// If it is of another type, or there is none, as when an open breaker refused the call.
    pub fn downcast<E: StdError + 'static>(mut self) -> Result<E, Self> {
        match self.0.source.take().map(|source| source.downcast()) {
            Some(Ok(own)) => Ok(*own),
            other => {
                self.0.source = other.and_then(Result::err);
                Err(self)
            }
        }
    }

    /// The client's own error, if there was one.
    pub(crate) fn into_source(self) -> Option<BoxError> {
        self.0.source
    }

    pub(crate) fn new(kind: ErrorKind, source: Option<BoxError>) -> Self {
        Self(Box::new(Inner { source, ..Inner::of(kind) }))
    }

    /// An error of seawall's own.
    pub(crate) fn local(kind: ErrorKind, verdict: Verdict) -> Self {
        let mut error = Self::new(kind, None);
        error.0.stamp.verdict = Some(verdict);
        error
    }

    #[inline]
    pub(crate) fn refused(kind: ErrorKind, last_failure: Option<Cause>, lane: Lane) -> Self {
        let stamp =
            Stamp { verdict: Some(Verdict::REJECTED), provisional: None, blocked: Some(lane) };
        Self(Box::new(Inner { stamp, last_failure, ..Inner::of(kind) }))
    }

    /// Takes over an error from below. One of ours stays as it is, so errors never nest, even
    /// through a foreign layer that boxes them.
    #[cold]
    pub(crate) fn adopt(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(ours) => *ours,
            Err(foreign) => Self::new(ErrorKind::Failed, Some(foreign)),
        }
    }

    pub(crate) fn stamp(&self) -> &Stamp {
        &self.0.stamp
    }

    pub(crate) fn stamp_mut(&mut self) -> &mut Stamp {
        &mut self.0.stamp
    }

    /// The report of a retry layer below, also where foreign errors wrap it.
    pub(crate) fn report_from_below(&self) -> Option<Report> {
        causes(self).find_map(|cause| cause.downcast_ref::<Self>()?.0.report)
    }

    pub(crate) fn set_report(&mut self, report: Report) {
        self.0.report = Some(report);
    }

    pub(crate) fn set_source(&mut self, source: BoxError) {
        self.0.source = Some(source);
    }

    fn upstream(&self) -> Option<&str> {
        let refusing = self.0.stamp.blocked.as_ref().map(|lane| lane.name());
        self.0.upstream.as_ref().or(refusing).map(|name| &**name)
    }

    pub(crate) fn at(mut self, upstream: &Arc<str>) -> Self {
        if self.upstream().is_none() {
            self.0.upstream = Some(upstream.clone());
        }
        self
    }

    /// Names the real failure that came before this error.
    pub(crate) fn after(mut self, cause: Option<Cause>, source: Option<BoxError>) -> Self {
        self.0.last_failure = cause.or(self.0.last_failure);
        self.0.source = source.or(self.0.source.take());
        self
    }
}

impl Inner {
    #[inline]
    fn of(kind: ErrorKind) -> Self {
        let stamp = Stamp::default();
        Self { kind, source: None, stamp, upstream: None, last_failure: None, report: None }
    }
}

/// An error and all that caused it.
pub(crate) fn causes(error: &DynError) -> impl Iterator<Item = &DynError> {
    // `io::Error::source` skips the error that it wraps.
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as &DynError),
        None => (*error).source(),
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.upstream() {
            Some(upstream) => write!(f, "call to {upstream} ")?,
            None => f.write_str("call ")?,
        }
        match (self.0.kind, self.verdict().cause) {
            (ErrorKind::Failed, Cause::Other) => f.write_str("failed"),
            (ErrorKind::Failed, cause) => write!(f, "failed: {cause}"),
            (ErrorKind::AttemptTimeout, _) => f.write_str("timed out"),
            (ErrorKind::DeadlineExceeded, _) => f.write_str("passed its deadline"),
            (ErrorKind::BreakerOpen, _) => f.write_str("refused: the circuit breaker is open"),
            (ErrorKind::Paused, _) => f.write_str("refused: the upstream is paused"),
            (ErrorKind::Shed, _) => f.write_str("shed: the upstream is refusing calls"),
            (ErrorKind::Saturated, _) => f.write_str("refused: too many calls are under way"),
            (ErrorKind::InvalidPolicy, _) => {
                f.write_str("refused: the request's policy is invalid")
            }
        }?;
        if let Some(cause) = self.0.last_failure.filter(|cause| *cause != Cause::Other) {
            write!(f, "; last failure: {cause}")?;
        }
        match self.0.report {
            Some(report) if report.attempts > 0 => write!(f, " ({report})"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.0.kind)
            .field("upstream", &self.upstream())
            .field("last_failure", &self.0.last_failure)
            .field("report", &self.0.report)
            .field("source", &self.0.source)
            .finish()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&DynError> {
        Some(self.0.source.as_deref()?)
    }
}
