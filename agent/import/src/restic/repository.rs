//! A restic repository, as the import's driver sees it.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_engine::backup::Source;
use holdfast_engine::{Error, Report, Result, Workers};

use super::blobs::Blobs;
use super::files::Files;
use super::id::{Id, short};
use super::placement::place;
use super::snapshot::Snapshot;
use super::source::SnapshotSource;
use super::store::Store;
use super::walk::read_tree;
use crate::repository::{ForeignSnapshot, Listing, Repository, Unreadable};

const FOLDER: &str = "snapshots";

pub struct Restic {
    files: Arc<Files>,
    workers: Workers,
    report: Arc<Report>,
    /// The file of each snapshot that was listed, by its lasting id.
    listed: HashMap<String, (Id, Snapshot)>,
    /// The index is loaded only once a snapshot is opened. It then has all that the listed ones need.
    blobs: Option<Blobs>,
}

impl Restic {
    /// `None` if the password is wrong.
    pub fn unlock(store: Store, password: &[u8], workers: Workers, report: Arc<Report>) -> Result<Option<Self>> {
        let files = Files::unlock(store, password, &report)?;
        Ok(files.map(|files| Self { files: Arc::new(files), workers, report, listed: HashMap::new(), blobs: None }))
    }
}

impl Repository for Restic {
    fn kind(&self) -> &'static str {
        "restic"
    }

    fn list(&mut self) -> Result<Listing> {
        let mut listing = Listing::default();
        let ids = self.files.store.list(FOLDER)?;
        self.listed.clear();
        for (id, read) in self.files.documents(&self.workers, FOLDER, &ids, Snapshot::parse) {
            self.report.check_interrupt()?;
            let snapshot = match read {
                Ok(Some(snapshot)) => snapshot,
                Err(error) if !error.is_damage() => return Err(error),
                lost => {
                    // A snapshot that has gone may have been tagged, and be there under a name that was not listed.
                    let gone = || "it was removed or changed while it was listed; import again".to_owned();
                    let cause = lost.err().map_or_else(gone, |damage| damage.to_string());
                    listing.unreadable.push(Unreadable { name: short(id), cause });
                    continue;
                }
            };
            let foreign = ForeignSnapshot {
                id: snapshot.lasting_id(id),
                name: short(id),
                time: snapshot.time.to_timestamp(),
                host: snapshot.host.clone(),
                tags: snapshot.tags.clone(),
            };
            if self.listed.insert(foreign.id.clone(), (id, snapshot)).is_none() {
                listing.snapshots.push(foreign);
            }
        }
        Ok(listing)
    }

    fn open(&mut self, foreign: &ForeignSnapshot) -> Result<Box<dyn Source + '_>> {
        let unlisted = || Error::Refused(format!("the restic repository has no snapshot {}", foreign.name));
        let &(id, Snapshot { tree, ref paths, system, .. }) = self.listed.get(&foreign.id).ok_or_else(unlisted)?;
        let blobs = match &mut self.blobs {
            Some(blobs) => blobs,
            none => none.insert(Blobs::new(&self.files, &self.workers, &self.report, id)?),
        };
        blobs.snapshot = id;
        let tops = read_tree(blobs, tree, system)?;
        let placement = place(paths, system, tops, &mut |tree| read_tree(blobs, tree, system))?;
        if placement.is_unmatched {
            self.report.warn(format!(
                "the files of {} cannot be matched with its paths, so they lie below / as `restic ls` shows them",
                foreign.name
            ));
        }
        Ok(Box::new(SnapshotSource { blobs, placement, system }))
    }
}
