//! Policies from text: seawall's own TOML, and gRPC's service config.

mod document;
mod effective;
mod entry;
mod grpc;
mod value;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use effective::{Effective, Source};
use entry::Entry;
pub(super) use value::Spelled;

use super::options::{Overrides, Scope};
use super::{Policy, PolicyError, Settings};
use crate::SeawallLayer;

/// Room for about 10,000 routes.
const SIZE_LIMIT: usize = 1 << 20;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// One option as a file has it.
pub(super) struct Field {
    pub(super) key: &'static str,
    pub(super) scope: Scope,
    pub(super) read: fn(&mut Overrides, &Entry<'_>) -> Result<(), PolicyError>,
    pub(super) write: fn(&Settings) -> toml::Value,
}

impl Policy {
    /// Reads a policy of up to 1 MiB from TOML, and checks all of it.
    ///
    /// ```
    /// let policy = seawall::Policy::from_toml(r#"
    ///     [default]
    ///     max_attempts = 3
    ///
    ///     [upstream.payments]
    ///     url = "https://payments.example"
    ///     budget = { ratio = 0.05 }
    ///
    ///     [[route]]
    ///     method = "POST"
    ///     path = "/v1/charges/{id}"
    ///     repeat = "on-busy"
    ///     deadline = "2s"
    /// "#)?;
    /// # Ok::<(), seawall::PolicyError>(())
    /// ```
    ///
    /// A key is the name of the builder's method, with `budget_ratio` written as `budget.ratio`.
    ///
    /// # Errors
    ///
    /// The first fault, with its line, its key and what was expected.
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        check_size(text.as_bytes())?;
        document::read(text)
    }

    /// Reads a file with [`from_toml`](Self::from_toml). It blocks while it does.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is empty or is no valid policy. The error names the path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let path = path.as_ref();
        read_file(path).map_err(|mut error| {
            error.0.file = Some(path.display().to_string());
            error
        })
    }
}

impl SeawallLayer {
    /// The layer under a policy in TOML. See [`Policy::from_toml`].
    ///
    /// # Errors
    ///
    /// If the text is no valid policy.
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        Self::new(Policy::from_toml(text)?)
    }
}

fn read_file(path: &Path) -> Result<Policy, PolicyError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| PolicyError::new("", format!("cannot be read: {error}")))?;
    check_size(&bytes)?;
    // Valid TOML, but far more often a file that is being written, or that a script failed to fill.
    if bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&bytes).trim_ascii().is_empty() {
        return Err(PolicyError::new("", "is empty; write `[default]` for the defaults"));
    }
    document::read(str::from_utf8(&bytes).map_err(|error| {
        let problem = "is not UTF-8, as TOML must be: save the file in that encoding";
        PolicyError::new("", problem).at(&bytes, error.valid_up_to())
    })?)
}

fn check_size(text: &[u8]) -> Result<(), PolicyError> {
    if text.len() > SIZE_LIMIT {
        return Err(PolicyError::new("", "a policy must be at most 1 MiB, but this one is larger"));
    }
    Ok(())
}

impl PolicyError {
    fn at(mut self, text: &[u8], offset: usize) -> Self {
        self.0.line = Some(1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count());
        self
    }
}
