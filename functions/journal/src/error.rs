//! Why the journal cannot be read or written.

use std::fmt;

use holdfast_control::ports::PortError;

/// A journal that only a recovery can mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unusable {
    Absent,
    /// It came with a copy of the vault at this place, and so names that bucket's versions.
    CopiedFrom(String),
    Damaged(String),
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => write!(f, "the bucket has no catalog for this vault"),
            Self::CopiedFrom(place) => write!(f, "the catalog in the bucket is that of the vault at {place:?}"),
            Self::Damaged(cause) => write!(f, "the catalog in the bucket is damaged ({cause})"),
        }
    }
}

pub enum Error {
    Unusable(Unusable),
    /// The same work may succeed if it is repeated.
    Transient(String),
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn overtaken() -> Self {
        Self::Transient("another command wrote to the vault at the same moment".to_owned())
    }
}

impl From<Unusable> for Error {
    fn from(cause: Unusable) -> Self {
        Self::Unusable(cause)
    }
}

impl From<PortError> for Error {
    fn from(error: PortError) -> Self {
        match error {
            PortError::Transient(cause) => Self::Transient(cause),
            other => Self::Failed(other.to_string()),
        }
    }
}

/// It is never `Missing` or `Conflict`, which the control plane would take for news of an object or a row.
impl From<Error> for PortError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unusable(cause) => Self::Failed(format!("{cause}; run `holdfast recover`")),
            Error::Transient(cause) => Self::Transient(cause),
            Error::Failed(cause) => Self::Failed(cause),
        }
    }
}
