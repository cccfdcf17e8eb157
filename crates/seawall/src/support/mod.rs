//! Small tools that know nothing of retries.

mod per_thread;
mod random;
mod readiness;
pub(crate) mod sync;
mod window;

pub(crate) use per_thread::{PerThread, ThreadRef};
pub(crate) use random::Random;
pub(crate) use readiness::call_if;
pub(crate) use window::Window;
