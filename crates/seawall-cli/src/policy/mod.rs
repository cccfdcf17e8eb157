//! `seawall check` and `explain`.

mod explain;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use seawall::Policy;
use serde_json::json;

use crate::terminal::warn;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check a policy file, and exit with 1 if it would be refused
    Check {
        /// The policy, in TOML
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the policy for one request, where each value comes from, and the worst case
    Explain(explain::Options),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Check { file, json: false } => {
                drop(load(&file)?);
                Ok(writeln!(stdout(), "{}: ok", file.display())?)
            }
            Self::Check { file, json: true } => check_as_json(&file),
            Self::Explain(options) => Ok(writeln!(stdout(), "{}", options.output()?)?),
        }
    }
}

/// Reads a policy, and prints its warnings.
pub(crate) fn load(file: &Path) -> anyhow::Result<Policy> {
    let policy = Policy::from_file(file)?;
    policy.warnings().iter().for_each(|warning| warn(warning));
    Ok(policy)
}

fn check_as_json(file: &Path) -> anyhow::Result<()> {
    let policy = Policy::from_file(file);
    let warnings = policy.as_ref().map(Policy::warnings).unwrap_or_default();
    let error = policy.as_ref().err().map(|error| {
        let key = Some(error.key()).filter(|key| !key.is_empty());
        json!({ "line": error.line(), "key": key, "message": error.to_string() })
    });
    let report = json!({ "valid": policy.is_ok(), "error": error, "warnings": warnings });
    let printed = writeln!(stdout(), "{report}");
    // The fault comes first, so that a closed pipe cannot pass a bad file.
    drop(policy?);
    Ok(printed?)
}
