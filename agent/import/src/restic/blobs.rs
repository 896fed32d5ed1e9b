//! Reading blobs one by one, and telling damage from a `prune` that runs meanwhile.
//!
//! No lock is taken. A blob is checked against its id, so whatever restic does, a blob is either right or not found.
//! restic lists a blob's new place in the index before it deletes the old one. So a blob that is not found is damage
//! only if, afterwards, the index has not changed and the snapshot is still there.

use std::collections::HashSet;
use std::sync::Arc;

use holdfast_engine::{Error, Report, Result, Workers};
use tracing::info;
use zstd::bulk::Decompressor;

use super::files::Files;
use super::id::{Id, hex, short};
use super::index::{Index, Place};
use super::pack::{self, KeptPacks};
use super::store::Store;

/// How often the index is loaded again for the same blobs.
const MAX_RELOADS: usize = 8;

pub struct Blobs {
    pub files: Arc<Files>,
    pub workers: Workers,
    pub index: Index,
    /// The snapshot that is being read.
    pub snapshot: Id,
    report: Arc<Report>,
    missing_packs: HashSet<Id>,
    kept_trees: KeptPacks,
    zstd: Decompressor<'static>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Tree,
    Contents,
}

impl Blobs {
    pub fn new(files: &Arc<Files>, workers: &Workers, report: &Arc<Report>, snapshot: Id) -> Result<Self> {
        Ok(Self {
            files: Arc::clone(files),
            workers: workers.clone(),
            index: Index::load(files, workers, report)?,
            snapshot,
            report: Arc::clone(report),
            missing_packs: HashSet::new(),
            kept_trees: KeptPacks::default(),
            zstd: Decompressor::default(),
        })
    }

    pub fn tree(&mut self, id: Id) -> Result<Vec<u8>> {
        self.read_all(&[id], Purpose::Tree)?.remove(0)
    }

    /// A result for each id. An inner error is damage.
    pub fn contents(&mut self, ids: &[Id]) -> Result<Vec<Result<Vec<u8>>>> {
        self.read_all(ids, Purpose::Contents)
    }

    fn read_all(&mut self, ids: &[Id], purpose: Purpose) -> Result<Vec<Result<Vec<u8>>>> {
        for _ in 0..MAX_RELOADS {
            let results = ids.iter().map(|&id| self.read(id, purpose)).collect::<Result<Vec<_>>>()?;
            if results.iter().all(Result::is_ok) {
                return Ok(results);
            }
            if self.index.is_current(&self.files)? {
                return self.check_snapshot_remains().map(|()| results);
            }
            info!("restic's index has changed, so it is loaded again");
            self.index = Index::load(&self.files, &self.workers, &self.report)?;
            self.missing_packs.clear();
        }
        Err(Error::Refused("the restic repository keeps changing; import again once restic has finished".to_owned()))
    }

    fn check_snapshot_remains(&self) -> Result<()> {
        match self.files.store.read(&format!("snapshots/{}", hex(self.snapshot)), 0..1)? {
            Some(_) => Ok(()),
            None => Err(Error::Refused("it was removed from the restic repository during the import".to_owned())),
        }
    }

    /// Tries each of the blob's places.
    fn read(&mut self, id: Id, purpose: Purpose) -> Result<Result<Vec<u8>>> {
        self.report.check_interrupt()?;
        let mut damage = None;
        for place in self.index.places(id)? {
            match self.read_at(id, place, purpose) {
                Err(error) if error.is_damage() => damage = Some(error),
                result => return result.map(Ok),
            }
        }
        let unlisted = || Error::damaged("restic's index", format!("it does not list blob {}", short(id)));
        Ok(Err(damage.unwrap_or_else(unlisted)))
    }

    fn read_at(&mut self, id: Id, place: Place, purpose: Purpose) -> Result<Vec<u8>> {
        let read = if self.missing_packs.contains(&place.pack) {
            None
        } else if purpose == Purpose::Tree && matches!(self.files.store, Store::Bucket(_)) {
            self.kept_trees.read_range(&self.files, place.pack, place.range())?
        } else {
            pack::read_range(&self.files, place.pack, place.range())?
        };
        let Some(mut read) = read else {
            self.missing_packs.insert(place.pack);
            return Err(pack::damage(place.pack, "it is missing"));
        };
        pack::open_blob(&self.files.key, &mut self.zstd, (id, place), &mut read, place.range().start)
    }
}
