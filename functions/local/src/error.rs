//! Why a vault could not be opened.

use std::io;
use std::path::{Path, PathBuf};

use holdfast_protocol::FormatError;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("there is no vault at {0:?}; check the path and that its disk is mounted, or run `holdfast init`")]
    NoVault(PathBuf),
    #[error("there is a vault at {0:?} already")]
    Exists(PathBuf),
    #[error("cannot create a vault at {path:?}: it holds {found:?}; choose an empty or a new folder")]
    NotEmpty { path: PathBuf, found: PathBuf },
    #[error("another process is creating a vault at {0:?}; try again when it has finished")]
    Busy(PathBuf),
    #[error("cannot open {path:?}: {cause}")]
    Newer { path: PathBuf, cause: FormatError },
    #[error("cannot use the vault's config {path:?}: {cause}; run `holdfast recover` to rebuild it")]
    Config { path: PathBuf, cause: String },
    #[error("cannot use the vault's catalog {path:?}: {cause}; run `holdfast recover` to rebuild it")]
    Catalog { path: PathBuf, cause: String },
    /// The file system or SQLite failed, which says nothing about the vault.
    #[error("{0}")]
    Failed(String),
}

impl OpenError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Failed(format!("cannot use {path:?}: {cause}"))
    }
}
