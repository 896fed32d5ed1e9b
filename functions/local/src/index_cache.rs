//! A chunk index that is only a cache: one machine's own, for a vault in a bucket.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use holdfast_control::ports::{Batch, ChunkIndex, PortError, Result, Swap, Swapped};
use holdfast_plumbing::{files, lock};
use holdfast_protocol::{ChunkId, Place, VaultId};

use crate::{Database, OpenError};

/// A file that is damaged is made again. While it cannot be used at all, a temporary one takes its place.
pub struct IndexCache {
    path: PathBuf,
    /// It is opened at its first use, since most commands have none.
    database: Mutex<Option<Database>>,
}

fn temporary() -> Result<Database> {
    Database::temporary().map_err(|error| PortError::Failed(error.to_string()))
}

fn remove(path: &Path) {
    // The journal goes first, or SQLite could play it back into the new file.
    for file in [path.with_extension("sqlite-journal"), path.to_owned()] {
        let _ = fs::remove_file(file);
    }
}

fn open_or_create(path: &Path) -> Option<Database> {
    let folder = path.parent()?;
    files::create_private_folder(folder).ok()?;
    // Another process must not take the file for damaged while it is being made.
    let opening = fs::File::create(path.with_extension("lock")).ok()?;
    let _ = opening.lock();
    match Database::open(path) {
        Err(OpenError::Catalog { .. }) => {
            remove(path);
            Database::create(path).ok()
        }
        opened => opened.ok(),
    }
}

impl IndexCache {
    /// Its file is in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { path: folder.join("chunks.sqlite"), database: Mutex::default() }
    }

    fn with_database<T>(&self, work: &dyn Fn(&Database) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.database);
        let database = match &mut *slot {
            Some(database) => database,
            empty => empty.insert(open_or_create(&self.path).map_or_else(temporary, Ok)?),
        };
        let error = match work(database) {
            Err(error) if database.path == self.path => error,
            done => return done,
        };
        *database = temporary()?;
        if matches!(error, PortError::Failed(_)) {
            remove(&self.path);
        }
        work(database)
    }
}

impl ChunkIndex for IndexCache {
    fn get_many(&self, vault: VaultId, chunks: &[ChunkId]) -> Result<Batch<ChunkId, Place>> {
        self.with_database(&|database| database.get_many(vault, chunks))
    }

    fn swap(&self, vault: VaultId, swaps: &[Swap]) -> Result<Swapped> {
        self.with_database(&|database| database.swap(vault, swaps))
    }
}
