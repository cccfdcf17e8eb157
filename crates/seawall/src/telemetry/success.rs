use metrics::Counter;

use super::Telemetry;
use super::catalog::{METADATA, address, with_recorder};

/// The one metric that a healthy call touches.
///
/// A kept handle counts into nothing if the recorder was installed after it was made, or if an
/// exporter has dropped the idle series. So only a busy thread keeps one, tied to its recorder; any
/// other looks the counter up each time.
#[derive(Default)]
pub(crate) struct SuccessCounter(Option<(usize, Counter)>);

impl SuccessCounter {
    #[inline(always)]
    pub(crate) fn increment(&self, telemetry: &Telemetry) {
        match &self.0 {
            Some((owner, counter)) if *owner == metrics::with_recorder(address) => {
                counter.increment(1);
            }
            _ => increment_afresh(telemetry),
        }
    }

    pub(crate) fn renew(&mut self, telemetry: &Telemetry, is_busy: bool) {
        let kept = self.0.take().filter(|(owner, _)| *owner == metrics::with_recorder(address));
        self.0 = is_busy.then(|| kept.unwrap_or_else(|| look_up(telemetry)));
    }
}

#[cold]
fn increment_afresh(telemetry: &Telemetry) {
    look_up(telemetry).1.increment(1);
}

fn look_up(telemetry: &Telemetry) -> (usize, Counter) {
    with_recorder(|recorder| {
        (address(recorder), recorder.register_counter(&telemetry.keys.success, &METADATA))
    })
}
