//! The contract between the layers and a protocol. Users cannot name these traits, but meet them in
//! the compiler's messages.

use std::time::Duration;

use tokio::time::Instant;
use tower::BoxError;

use crate::classify::{Delivery, Ending};
use crate::error::DynError;
use crate::policy::Settings;
use crate::upstream::Key;
use crate::{Policy, Verdict};

pub trait Protocol {
    /// Travels in each future, so it is cheap to make and shares nothing between threads.
    type Judge;

    fn judge(&self) -> Self::Judge;

    /// Whether [`Refine`] has anything to say.
    fn has_classifier(&self) -> bool {
        false
    }
}

/// Says where a request goes.
#[diagnostic::on_unimplemented(
    message = "a seawall layer for `{Self}` cannot take requests of type `{Req}`",
    label = "not a request that this layer was set up for",
    note = "a layer takes `http::Request`s unless told otherwise: for any other type, add `.plain(\"name\")`"
)]
pub trait Address<Req>: Protocol {
    fn key<'a>(&'a self, request: &'a Req) -> Key<'a>;

    fn method_and_path(_request: &Req) -> Option<(&str, &str)> {
        None
    }

    /// The policy that the request carries for itself.
    fn policy(_request: &Req) -> Option<&Policy> {
        None
    }
}

/// Keeps a request so that it can be sent again.
#[diagnostic::on_unimplemented(
    message = "a seawall layer for `{Self}` cannot take requests of type `{Req}`",
    label = "not a request that this layer was set up for",
    note = "a layer takes `http::Request`s unless told otherwise: for any other type, add `.plain(\"name\")`",
    note = "a plain request must be `Clone`, so that it can be sent again"
)]
pub trait Replay<Req>: Address<Req> {
    type Saved: Saved;

    /// The deadline that the request brings.
    fn deadline(_request: &Req) -> Option<Instant> {
        None
    }

    /// Keeps what is needed to make the request again, apart from its body.
    fn save(&self, request: &mut Req, settings: &Settings) -> Self::Saved;

    /// The first attempt's request, whose body `saved` records.
    fn first(
        request: Req,
        saved: &mut Self::Saved,
        settings: &Settings,
    ) -> <Self::Saved as Saved>::Request;
}

/// A request that was kept for retries.
pub trait Saved {
    /// What the service below is given.
    type Request;

    fn is_idempotent(&self) -> bool;

    /// Whether it is known to change nothing.
    fn is_read_only(&self) -> bool {
        false
    }

    /// The same request again, or `None` if it cannot be the same. An earlier attempt that is still
    /// reading the caller's body is cut off.
    fn rebuild(&mut self) -> Option<Self::Request>;

    /// Whether all of the request is at hand, so that two attempts can run side by side.
    fn is_complete(&self) -> bool {
        true
    }

    /// Adds what differs between attempts, just before one is sent. A first attempt without a
    /// deadline may skip this.
    fn prepare(
        &self,
        _request: &mut Self::Request,
        _earlier_attempts: u32,
        _time_left: Option<Duration>,
    ) {
    }

    /// Whether the claim is about this very request, if that can be told.
    fn confirms(&self, _claim: Delivery) -> Option<bool> {
        None
    }

    /// The error of the caller's own body, if it failed.
    fn body_error(&self) -> Option<BoxError> {
        None
    }

    /// Equal for requests that a server has no reason to treat differently.
    fn fingerprint(&self) -> Option<u64> {
        None
    }
}

/// Gives the protocol's own verdicts, and keeps notes on responses.
#[diagnostic::on_unimplemented(
    message = "this seawall layer cannot judge responses of type `{Res}`",
    note = "a layer expects `http::Response`s unless told otherwise: for any other type, add `.plain(\"name\")`"
)]
pub trait Judge<Res> {
    fn response(&self, response: &Res, settings: &Settings) -> Verdict;

    fn error(&self, error: &DynError, settings: &Settings) -> Verdict;

    fn note<T: Send + Sync + 'static>(_response: &Res) -> Option<&T> {
        None
    }

    fn set_note<T: Clone + Send + Sync + 'static>(_response: &mut Res, _note: T) {}

    /// Of a response whose verdict has the cause `Streaming`.
    fn ending(_response: &mut Res) -> Option<&mut Ending> {
        None
    }
}

/// Applies the user's classifier to a response.
#[diagnostic::on_unimplemented(
    message = "this seawall layer cannot classify responses of type `{Res}`",
    note = "a layer expects `http::Response`s unless told otherwise: for any other type, add `.plain(\"name\")`"
)]
pub trait Refine<Res> {
    fn refine(&self, _response: &Res, verdict: Verdict) -> Verdict {
        verdict
    }
}
