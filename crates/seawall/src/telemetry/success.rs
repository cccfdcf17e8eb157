use metrics::Counter;

use super::Telemetry;
use super::catalog::{METADATA, address, with_recorder};

/// The one metric that a healthy call touches.
///
/// A kept handle counts into nothing if the recorder was installed after it was made, or if an
/// exporter has dropped the idle series. So only a busy thread keeps one, tied to its recorder; any
/// other looks the counter up each time.
pub(crate) struct SuccessCounter {
    /// The address of the recorder that the handle is from, or 0.
    owner: usize,
    counter: Counter,
}

impl Default for SuccessCounter {
    fn default() -> Self {
        Self { owner: 0, counter: Counter::noop() }
    }
}

impl SuccessCounter {
    #[inline(always)]
    pub(crate) fn increment(&self, telemetry: &Telemetry) {
        if self.is_current() { self.counter.increment(1) } else { increment_afresh(telemetry) }
    }

    pub(crate) fn renew(&mut self, telemetry: &Telemetry, is_busy: bool) {
        if !is_busy {
            *self = Self::default();
        } else if !self.is_current() {
            *self = look_up(telemetry);
        }
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        self.owner == metrics::with_recorder(address)
    }
}

#[cold]
fn increment_afresh(telemetry: &Telemetry) {
    look_up(telemetry).counter.increment(1);
}

fn look_up(telemetry: &Telemetry) -> SuccessCounter {
    with_recorder(|recorder| SuccessCounter {
        owner: address(recorder),
        counter: recorder.register_counter(&telemetry.keys.success, &METADATA),
    })
}
