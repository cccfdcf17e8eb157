//! Small tools that know nothing of retries.

mod per_thread;
mod random;
pub(crate) mod sync;
mod window;

pub(crate) use per_thread::{PerThread, ThreadRef};
pub(crate) use random::Random;
pub(crate) use window::Window;

/// Gives back the slot that a service's `poll_ready` has reserved, since a clone is not ready.
#[cold]
pub(crate) fn unready<S: Clone>(service: &mut S) {
    *service = service.clone();
}
