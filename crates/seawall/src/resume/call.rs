//! How a user's function, which may call anything, becomes an attempt of a stack.

use std::sync::LazyLock;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower::BoxError;

use super::Stale;
use crate::error::{DynError, causes};
use crate::policy::Settings;
use crate::protocol::Plain;
use crate::telemetry::Labels;
use crate::upstream::{Lane, Routing, State};
use crate::{Error, Health, Policy, SeawallLayer, Verdict};

pub(super) type Stack = SeawallLayer<Plain>;

/// A stack that shares neither state nor labels with a client that the function may call, so that
/// no upstream hears of one outcome twice.
pub(super) fn own_stack(role: &str, job: &str) -> Stack {
    // A stack bounds its own labels, but there may be a job, and so a stack, for each customer.
    static LABELS: LazyLock<Mutex<Labels>> = LazyLock::new(Mutex::default);
    let name = format!("{role}:{job}").into();
    let has_label = LABELS.lock().admit(&name, Settings::default().max_labels);
    let policy = Policy::new().max_labels(has_label.into());
    SeawallLayer::new(policy).expect("any count of labels is valid").plain(&name)
}

pub(super) fn lane(stack: &Stack) -> Lane {
    let (protocol, upstreams) = stack.parts();
    upstreams.lane(protocol, &(), Routing::ByRoute)
}

/// When the breaker will next let a call through, if `error` left it open.
pub(super) fn next_probe(error: &Error) -> Option<Instant> {
    let blocked =
        causes(error).find_map(|cause| cause.downcast_ref::<Error>()?.stamp().blocked.as_ref());
    let breaker = &blocked?.breaker;
    breaker.outage().filter(|_| breaker.state() == State::Open).map(|outage| outage.next_probe)
}

/// Gives a function's error the verdict that a plain stack would not find by itself.
pub(super) fn judge(error: impl Into<BoxError>) -> Error {
    let mut error = Error::adopt(error);
    let verdict = causes(&error).find_map(known_verdict).or_else(|| network_verdict(&error));
    let is_counted = error.report_from_below().is_some();
    error.stamp_mut().verdict = verdict
        .map(|verdict| if is_counted { verdict.with_health(Health::Unknown) } else { verdict });
    error
}

fn known_verdict(cause: &DynError) -> Option<Verdict> {
    match cause.downcast_ref::<Error>() {
        Some(ours) => ours.stamp().verdict,
        None => cause.is::<Stale>().then_some(Verdict::STALE),
    }
}

/// A step reads bodies too, which break out of sight of any client's layer.
#[cfg(feature = "http")]
fn network_verdict(error: &Error) -> Option<Verdict> {
    use crate::protocol::{Judge, http::HttpJudge};

    let source = std::error::Error::source(error)?;
    Some(Judge::<http::Response<()>>::error(&HttpJudge, source, &Settings::default()))
}

#[cfg(not(feature = "http"))]
fn network_verdict(_: &Error) -> Option<Verdict> {
    None
}
