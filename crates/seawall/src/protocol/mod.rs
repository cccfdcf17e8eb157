//! What the layers need to know of a kind of request: how to key it, judge its outcome, and save it
//! for a retry.

#[cfg(feature = "tonic")]
pub mod grpc;
#[cfg(feature = "http")]
pub(crate) mod http;
mod plain;
#[cfg(feature = "reqwest")]
pub(crate) mod reqwest;
mod traits;

#[cfg(feature = "http")]
pub use self::http::Http;
pub use plain::Plain;
pub(crate) use traits::{Address, Judge, Protocol, Refine, Replay, Saved};

/// The protocol that a layer starts with. It handles no requests without the feature `http`.
#[cfg(not(feature = "http"))]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Http {}
