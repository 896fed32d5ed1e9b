//! What a download, a ticket or a restore is about: one path, or some entries of one folder.

use holdfast_engine::Report;
use holdfast_engine::browse::Item;
use holdfast_engine::tree::{Picked, TreePath};
use holdfast_plumbing::format::count;
use holdfast_protocol::api::SnapshotRef;
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::names;
use crate::snapshots::OpenSnapshot;
use crate::vault::{OpenVault, SnapshotPath, stat};

/// The page has the same limit.
const MAX_NAMES: usize = 5000;

#[derive(Deserialize)]
pub struct SelectionRequest {
    #[serde(flatten)]
    pub target: SnapshotPath,
    /// Entries of the folder at that path. Without them, the path itself is meant.
    pub names: Option<Vec<String>>,
}

pub struct Selection {
    pub snapshot: OpenSnapshot,
    /// What is at the request's path.
    pub item: Item,
    pub only: Picked,
    has_folder: bool,
}

impl Selection {
    /// Refuses a request unless the snapshot has every path that it names.
    pub fn open(vault: &OpenVault, SelectionRequest { target, names }: &SelectionRequest) -> Result<Self> {
        let snapshot = OpenSnapshot::find(vault, SnapshotRef { host: target.host, id: target.snapshot })?;
        let tree = vault.browser.tree(snapshot.root.tree);
        let item = stat(&tree, &target.path)?;
        let only = names.as_ref().map(|names| picked(&target.path, names)).transpose()?.unwrap_or_default();
        let mut has_folder = only.is_whole_folder() && item.is_folder();
        for path in only.paths() {
            has_folder |= stat(&tree, path)?.is_folder();
        }
        Ok(Self { snapshot, item, only, has_folder })
    }

    pub fn reference(&self) -> SnapshotRef {
        SnapshotRef { host: self.snapshot.record.host, id: self.snapshot.record.id }
    }

    /// Counts what the backup missed here as missed by the job too, whose result would otherwise pass for whole.
    pub fn report_gaps(&self, report: &Report) {
        for (path, cause) in &self.snapshot.missed {
            let is_inside = path.starts_with(&self.item.path) && self.only.includes(path);
            if is_inside || self.has_folder && self.item.path.starts_with(path) {
                report.miss(path, format!("the backup missed it: {cause}"));
            }
        }
        let unnamed = self.snapshot.unnamed_misses();
        if unnamed > 0 && self.has_folder {
            let cause =
                format!("the backup missed {} that it does not name, here or elsewhere", count(unnamed, "path"));
            report.miss(&self.item.path, cause);
        }
    }
}

/// An empty list is refused, since it must never come to mean the whole folder.
fn picked(folder: &TreePath, encoded: &[String]) -> Result<Picked> {
    if !(1..=MAX_NAMES).contains(&encoded.len()) {
        return Err(Failure::bad_request(format!("a selection must have 1 to {MAX_NAMES} entries")));
    }
    let names = Vec::from_iter(encoded.iter().map(|name| names::decode(name)));
    if !names.iter().all(|name| name.is_safe() && name.names().count() == 1) {
        return Err(Failure::bad_request("a selection can name only the entries of its folder"));
    }
    Ok(Picked::new(folder, names.iter().map(TreePath::name)))
}
