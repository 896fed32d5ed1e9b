//! Snapshots with their roots opened, which say what their backups could not read.

use std::collections::HashSet;
use std::sync::Arc;

use holdfast_engine::browse::{Browser, Query, Version, find};
use holdfast_engine::tree::{Root, TreePath};
use holdfast_engine::{Client, Error, Reader, Report};
use holdfast_protocol::api::{ListedSnapshot, SnapshotRef};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{HostId, SnapshotId};
use holdfast_session::marks::in_doubt;

use crate::failure::{Failure, Result};
use crate::notes::Notes;
use crate::vault::OpenVault;

pub struct OpenSnapshot {
    pub record: Snapshot,
    pub is_trashed: bool,
    pub root: Root,
    /// The paths that the root names as missed, with their causes.
    pub missed: Vec<(TreePath, String)>,
}

impl OpenSnapshot {
    fn new(reader: &Reader, listed: &ListedSnapshot) -> Result<Self, Error> {
        let root = reader.root(&listed.snapshot)?;
        let missed = root.missed.sorted().into_iter().map(|(path, cause)| (path, cause.to_owned())).collect();
        Ok(Self { record: listed.snapshot.clone(), is_trashed: listed.trashed.is_some(), root, missed })
    }

    pub fn find(vault: &OpenVault, wanted: SnapshotRef) -> Result<Self> {
        let all = vault.snapshots_of(wanted.host)?;
        let listed = all.iter().find(|listed| listed.snapshot.id == wanted.id).ok_or_else(no_such_snapshot)?;
        Ok(Self::new(&vault.reader, listed)?)
    }

    pub fn is_in_doubt(&self, vault: &OpenVault) -> Result<bool> {
        let all = vault.snapshots_of(self.record.host)?;
        let own = Vec::from_iter(all.iter().map(|listed| &listed.snapshot));
        Ok(in_doubt(vault.client(), self.record.host, &own)?.contains(&self.record.id))
    }

    /// Why the backup missed this path, or a folder above it.
    pub fn why_missed(&self, path: &TreePath) -> Option<&str> {
        self.missed.iter().find(|(missed, _)| path.starts_with(missed)).map(|(_, cause)| cause.as_str())
    }

    /// A root has room for only so many paths, and those of the first release name none.
    pub fn unnamed_misses(&self) -> u64 {
        self.record.contents.stats.missed.saturating_sub(self.missed.len() as u64)
    }
}

pub fn no_such_snapshot() -> Failure {
    Failure::not_found("there is no such snapshot; it may have expired, or been purged")
}

/// Snapshots that are read side by side, oldest first.
pub struct Trees {
    pub snapshots: Vec<OpenSnapshot>,
    pub report: Arc<Report>,
    pub notes: Arc<Notes>,
    browser: Browser,
    client: Client,
}

impl Trees {
    /// One whose root is damaged is left out, and noted.
    pub fn open(vault: &OpenVault, all: &[&ListedSnapshot]) -> Result<Self> {
        let notes = Arc::new(Notes::default());
        let report = Report::new(notes.clone());
        let mut snapshots = Vec::new();
        for listed in all {
            match OpenSnapshot::new(&vault.reader, listed) {
                Ok(snapshot) => snapshots.push(snapshot),
                Err(error) if error.is_damage() => report.miss(&TreePath::root(), error),
                Err(error) => return Err(error.into()),
            }
        }
        let browser = vault.browser.reporting_to(Arc::clone(&report));
        Ok(Self { snapshots, browser, client: vault.client().clone(), report, notes })
    }

    pub fn in_doubt(&self, host: HostId) -> Result<HashSet<SnapshotId>, Error> {
        let own = self.snapshots.iter().map(|snapshot| &snapshot.record).filter(|record| record.host == host);
        in_doubt(&self.client, host, &Vec::from_iter(own))
    }

    pub fn find(
        &self,
        folder: TreePath,
        name: &dyn Fn(&TreePath, bool) -> bool,
        visit: &mut dyn FnMut(Version) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let roots = Vec::from_iter(self.snapshots.iter().map(|snapshot| snapshot.root.tree));
        find(&self.browser, &roots, &Query { folder, name, head: &|_| true, size: 0..=u64::MAX }, visit)
    }
}
