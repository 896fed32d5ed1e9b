//! Exit codes, which scripts rely on.

use holdfast_aws::FindError;
use holdfast_engine::Error;
use holdfast_local::OpenError;
use holdfast_protocol::api::ErrorCode;

pub const HELP: &str = "Exit codes: 0 done; 1 failed; 2 wrong usage; 3 finished but incomplete; 4 damage found; \
                        5 needs attention; 10 no such vault; 12 wrong passphrase or token; 130 interrupted.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Incomplete = 3,
    Damaged = 4,
    Attention = 5,
    NoVault = 10,
    Denied = 12,
    Interrupted = 130,
}

/// An error that carries its own exit code.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Refusal(pub Exit, pub String);

impl Exit {
    pub fn with(self, message: impl Into<String>) -> anyhow::Error {
        Refusal(self, message.into()).into()
    }

    pub fn complete_if(complete: bool) -> Self {
        if complete { Self::Done } else { Self::Incomplete }
    }

    /// How another `holdfast` ended.
    pub fn of_code(code: Option<i32>) -> Self {
        use Exit::{Damaged, Denied, Done, Incomplete, Interrupted, NoVault, Usage};
        let mut known = [Done, Usage, Incomplete, Damaged, NoVault, Denied, Interrupted].into_iter();
        known.find(|&exit| Some(exit as i32) == code).unwrap_or(Self::Failed)
    }

    pub fn of(error: &anyhow::Error) -> Self {
        if let Some(Refusal(exit, _)) = error.downcast_ref() {
            return *exit;
        }
        if matches!(error.downcast_ref(), Some(OpenError::NoVault(_)))
            || matches!(error.downcast_ref(), Some(FindError::NoVault { .. }))
        {
            return Self::NoVault;
        }
        match error.downcast_ref::<Error>().map(|error| (error, error.code())) {
            Some((Error::Interrupted, _)) => Self::Interrupted,
            Some((Error::WrongPassphrase, _) | (_, Some(ErrorCode::Unauthorized | ErrorCode::Forbidden))) => {
                Self::Denied
            }
            Some((_, Some(ErrorCode::NoVault))) => Self::NoVault,
            _ => Self::Failed,
        }
    }
}
