use std::fmt;

use crate::Verdict;
use crate::breaker::Pass;
use crate::retry::OpenBooks;

/// The layers that wait for the verdict on a stream. If it is dropped first they hear nothing, as of
/// any cancelled call.
#[derive(Default)]
pub struct Ending {
    pub(crate) attempt: Option<Pass>,
    pub(crate) call: Option<OpenBooks>,
}

#[cfg_attr(not(feature = "tonic"), expect(dead_code, reason = "only gRPC has such streams"))]
impl Ending {
    pub(crate) fn is_awaited(&self) -> bool {
        self.attempt.is_some() || self.call.is_some()
    }

    pub(crate) fn tell(&mut self, verdict: Verdict) {
        if let Some(mut pass) = self.attempt.take() {
            pass.record(verdict);
        }
        if let Some(books) = self.call.take() {
            books.settle(verdict);
        }
    }
}

impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ending").finish_non_exhaustive()
    }
}
