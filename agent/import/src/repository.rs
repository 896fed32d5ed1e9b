//! What the driver needs of another program's backups.

use holdfast_engine::Result;
use holdfast_engine::backup::Source;
use holdfast_protocol::Timestamp;

/// A snapshot as the other program describes it.
#[derive(Clone, Debug)]
pub struct ForeignSnapshot {
    /// It never changes, and no snapshot of another repository has it. The vault remembers a keyed hash of it.
    pub id: String,
    /// What the user knows it by.
    pub name: String,
    pub time: Timestamp,
    /// The host's name and the tags need not be ones that a vault takes.
    pub host: String,
    pub tags: Vec<String>,
}

/// A snapshot of which not even the description can be read.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub name: String,
    pub cause: String,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// In any order.
    pub snapshots: Vec<ForeignSnapshot>,
    pub unreadable: Vec<Unreadable>,
}

/// Another program's backups, which an import only reads.
pub trait Repository {
    /// The program's name. It is part of what the vault remembers, so it never changes.
    fn kind(&self) -> &'static str;

    fn list(&mut self) -> Result<Listing>;

    /// The snapshot's paths and files.
    ///
    /// An error from here or from the source costs only this snapshot, unless it is an interrupt or the vault's own. So
    /// a failure of the repository must never be an `Error::Api`.
    fn open(&mut self, snapshot: &ForeignSnapshot) -> Result<Box<dyn Source + '_>>;
}
