//! Tower layers for clients that save the calls a retry can save, and keep retries from becoming
//! the outage.
//!
//! ```
//! # #[cfg(feature = "http")]
//! # async fn example() -> Result<(), tower::BoxError> {
//! use http_body_util::Full;
//! use hyper::body::Bytes;
//! use hyper_util::{client::legacy::Client, rt::TokioExecutor};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! let client = ServiceBuilder::new()
//!     .layer(seawall::SeawallLayer::default())
//!     .service(Client::builder(TokioExecutor::new()).build_http());
//!
//! let request = http::Request::get("http://127.0.0.1:8080/").body(Full::<Bytes>::default())?;
//! let response = client.oneshot(request).await?;
//! # Ok(()) }
//! ```
//!
//! [`SeawallLayer`] is three layers, each of which also works alone or among foreign ones:
//!
//! ```text
//! caller → RetryLayer → CircuitBreakerLayer → ClassifyLayer → client
//! ```
//!
//! | To | Use |
//! |---|---|
//! | change a default | [`Policy`], [`JitterBackoff`] |
//! | say which outcomes are failures | [`ClassifyLayer`], [`Verdict`] |
//! | learn what happened to a call | [`Report`], [`Error`] |
//! | pause, resume or watch an upstream | [`Upstreams`] |
//! | cap the retries of several clients together | [`BudgetService`] |
//! | retry a closure, or work off a queue | [`SeawallLayer::plain`], [`Decision`] |
//! | keep retries from multiplying along a chain of services | `HopLayer` |
//! | go on from a checkpoint | [`resume`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` (default) | hyper, axum, and any other service of `http::Request` |
//! | `tonic` | `SeawallLayer::grpc` |
//! | `reqwest` | `SeawallLayer::reqwest` |
//! | `config` | policies from TOML and from gRPC service configs |
//! | `admin` | a service through which operators list, pause and resume upstreams |
//! | `sqlite` | a store for resumable work |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "admin")]
pub mod admin;
pub mod backoff;
pub mod breaker;
pub mod budget;
pub mod classify;
mod error;
#[cfg(feature = "http")]
pub mod hop;
pub mod policy;
mod protocol;
pub mod resume;
pub mod retry;
mod stack;
mod support;
mod telemetry;
pub mod upstream;

pub use backoff::{Jitter, JitterBackoff};
pub use breaker::CircuitBreakerLayer;
pub use budget::BudgetService;
pub use classify::{ClassifyLayer, Health, Verdict};
pub use error::{Error, ErrorKind};
#[cfg(feature = "http")]
pub use hop::HopLayer;
pub use policy::{FailureRate, Hedge, Policy, PolicyError, Repeat, Route, UpstreamPolicy};
#[cfg(feature = "tonic")]
pub use protocol::grpc;
#[cfg(feature = "http")]
pub use protocol::http::{Deadline, ReplayBody, ResponseHead, peek};
#[cfg(feature = "reqwest")]
pub use protocol::reqwest::{ReqwestMiddleware, hand_over};
pub use protocol::{Http, Plain};
pub use retry::{Report, RetryLayer, Stop};
pub use stack::{Decision, Seawall, SeawallLayer};
pub use upstream::Upstreams;
