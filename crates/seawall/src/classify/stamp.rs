//! How the layers tell each other of an outcome without wrapping it, which would break foreign
//! layers in between.

use std::error::Error as _;

use crate::policy::Settings;
use crate::protocol::Judge;
use crate::upstream::Lane;
use crate::{Error, Report, Verdict};

/// What lower layers leave on a response or an error. A healthy response gets none.
#[derive(Clone, Default)]
pub(crate) struct Stamp {
    /// Set where it is not what the protocol would say.
    pub(crate) verdict: Option<Verdict>,
    /// What the breaker made of it, for a caller with no retry layer. It binds no layer above,
    /// since the breaker knows neither the route's nor the request's own policy.
    pub(crate) provisional: Option<Verdict>,
    /// The lane of a breaker below that lets no calls through.
    pub(crate) blocked: Option<Lane>,
}

/// The result of one attempt, as the layers read and mark it.
pub(crate) trait Outcome<J> {
    /// The stamped verdict, or else the protocol's.
    fn verdict(&self, judge: &J, settings: &Settings) -> Verdict;
    fn stamp(&self, judge: &J) -> Option<&Stamp>;
    fn restamp(&mut self, judge: &J, change: impl FnOnce(&mut Stamp));
    /// The report of a retry layer below.
    fn report(&self, judge: &J) -> Option<Report>;
}

/// The stamped verdict, or else the protocol's.
#[inline(always)]
pub(crate) fn verdict_on<Res, J: Judge<Res>>(
    response: &Res,
    judge: &J,
    settings: &Settings,
) -> Verdict {
    let stamped = J::note(response).and_then(|stamp: &Stamp| stamp.verdict);
    stamped.unwrap_or_else(|| judge.response(response, settings))
}

impl<Res, J: Judge<Res>> Outcome<J> for Result<Res, Error> {
    #[inline(always)]
    fn verdict(&self, judge: &J, settings: &Settings) -> Verdict {
        match self {
            Ok(response) => verdict_on(response, judge, settings),
            Err(error) => (error.stamp().verdict)
                .unwrap_or_else(|| judge.error(error.source().unwrap_or(error), settings)),
        }
    }

    fn stamp(&self, _: &J) -> Option<&Stamp> {
        match self {
            Ok(response) => J::note(response),
            Err(error) => Some(error.stamp()),
        }
    }

    fn restamp(&mut self, judge: &J, change: impl FnOnce(&mut Stamp)) {
        let mut stamp = self.stamp(judge).cloned().unwrap_or_default();
        change(&mut stamp);
        match self {
            Ok(response) => J::set_note(response, stamp),
            Err(error) => *error.stamp_mut() = stamp,
        }
    }

    fn report(&self, _: &J) -> Option<Report> {
        match self {
            Ok(response) => J::note(response).copied(),
            Err(error) => error.report_from_below(),
        }
    }
}
