//! The errors and the partial answers that all ports share.

use holdfast_protocol::api::{ApiError, ErrorCode};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PortError {
    /// A condition did not hold, or the object exists. When a client retried, its own first try may be the cause.
    #[error("it was changed by someone else")]
    Conflict,
    #[error("it is missing")]
    Missing,
    /// The store works, but will not give this object now: its sectors are bad, say, or its permissions wrong.
    /// That says nothing of what it holds.
    #[error("{0}")]
    Unreadable(String),
    /// A lock forbids the deletion.
    #[error("it is locked")]
    Locked,
    #[error("it is in Deep Archive, and has not been thawed")]
    Archived,
    /// The disk has no room for it.
    #[error("{0}")]
    Full(String),
    /// Throttled, timed out or cut off. The call may have happened, and may work if repeated.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Failed(String),
}

impl PortError {
    /// What a client is told of a pack's transfer that failed so.
    pub fn into_api_error(self, otherwise: ErrorCode) -> ApiError {
        match self {
            Self::Missing => ApiError::new(ErrorCode::NotFound, "the pack is missing"),
            Self::Transient(cause) => ApiError::new(ErrorCode::Unavailable, cause),
            Self::Full(cause) => ApiError::new(ErrorCode::DiskFull, cause),
            other => ApiError::new(otherwise, other.to_string()),
        }
    }
}

pub type Result<T> = std::result::Result<T, PortError>;

/// Part of a listing. It may be short or empty; only a `next` of `None` ends the listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T, Cursor> {
    pub items: Vec<T>,
    pub next: Option<Cursor>,
}

/// The answer to a batch read. A key in neither list has no row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<K, V> {
    pub found: Vec<(K, V)>,
    /// The keys that the store did not get to. The caller must ask for them again.
    pub unprocessed: Vec<K>,
}
