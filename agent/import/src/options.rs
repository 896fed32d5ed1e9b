//! What an import is asked for.

use std::path::PathBuf;

use holdfast_engine::keys::Keyring;
use holdfast_engine::{Client, Workers};
use holdfast_protocol::api::Group;

use crate::repository::ForeignSnapshot;

/// The vault, with the rights and the keys that it takes to set a past time.
pub struct Destination {
    pub admin: Client,
    pub keyring: Keyring,
    pub workers: Workers,
    /// The folder for this vault's caches.
    pub cache: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selection: Selection,
    /// In place of each snapshot's own host.
    pub as_host: Option<String>,
    /// The group for the hosts that have not enrolled yet.
    pub group: Option<Group>,
    pub series: Series,
    /// Also imports the snapshots that the vault has let go, or has only in part.
    pub again: bool,
    pub dry_run: bool,
    /// The bytes a second to which the client keeps its uploads.
    pub upload_limit: Option<u64>,
    pub background: bool,
}

/// Which of a host's series the snapshots join.
#[derive(Clone, Debug, Default)]
pub enum Series {
    /// That of a backup of the same paths.
    #[default]
    ByPaths,
    /// The one with this name, as `holdfast_jobs` spells it.
    Named(Vec<u8>),
    /// Each is a series of its own, which retention never thins.
    Alone,
}

/// The default chooses every snapshot.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each is a snapshot's name, or else the start of its id.
    pub snapshots: Vec<String>,
    pub host: Option<String>,
    /// A snapshot must have all of them.
    pub tags: Vec<String>,
}

impl Selection {
    pub(crate) fn admits(&self, snapshot: &ForeignSnapshot) -> bool {
        self.host.as_ref().is_none_or(|host| *host == snapshot.host)
            && self.tags.iter().all(|tag| snapshot.tags.contains(tag))
    }
}
