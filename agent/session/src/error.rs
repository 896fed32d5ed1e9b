//! The failures that callers tell apart. Each message names the cause and the next step.

use holdfast_aws::FindError;
use holdfast_local::OpenError;
use holdfast_protocol::api::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No vault was named, or the one that was meant is not there.
    #[error("{0}")]
    NoVault(String),
    /// This machine has no token, login or enrolment that would do.
    #[error("{0}")]
    NoCredentials(String),
    #[error(
        "this passphrase or recovery key has been replaced or removed; give the new one. If nobody you trust replaced it, see \
         docs/reference/keys.md at once"
    )]
    ReplacedPassphrase,
    /// What the user gave breaks a rule, or contradicts something else that was given.
    #[error("{0}")]
    InvalidSetting(String),
    /// What the user named could be several snapshots, hosts, invitations or tickets.
    #[error("{0}")]
    Ambiguous(String),
    /// The user pressed Ctrl-C at a prompt.
    #[error("interrupted")]
    Interrupted,
}

/// Whether the vault is missing, whichever kind of store found that.
pub fn is_no_vault(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::NoVault(_)))
        || matches!(error.downcast_ref(), Some(OpenError::NoVault(_)))
        || matches!(error.downcast_ref(), Some(FindError::NoVault { .. }))
        || error.downcast_ref().and_then(holdfast_engine::Error::code) == Some(ErrorCode::NoVault)
}

/// Whether the user stopped the work, at a prompt or later.
pub fn is_interrupted(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Interrupted))
        || matches!(error.downcast_ref(), Some(holdfast_engine::Error::Interrupted))
}
