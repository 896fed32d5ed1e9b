//! What can stop the agent.

use std::fmt::Display;
use std::io;

use holdfast_protocol::FormatError;
use holdfast_protocol::api::{ApiError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot read {object}: {cause}")]
    Format { object: String, cause: FormatError },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    /// The request cannot be met as it stands.
    #[error("{0}")]
    Refused(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn damaged(object: impl Display, cause: impl ToString) -> Self {
        Self::format(object, FormatError::damaged(cause))
    }

    pub fn format(object: impl Display, cause: FormatError) -> Self {
        Self::Format { object: object.to_string(), cause }
    }

    pub fn io(action: impl Display, cause: io::Error) -> Self {
        Self::Io { action: action.to_string(), cause }
    }

    /// Whether stored data is at fault, so that work on other data can go on.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Format { cause: FormatError::Damaged(_), .. })
    }

    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api(error) => Some(error.code),
            _ => None,
        }
    }
}
