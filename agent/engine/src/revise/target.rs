//! What a purge is to remove, and how the vault knows one purge from another.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_protocol::api::{ListPurges, PurgeInfo, PurgeStage};
use holdfast_protocol::{Bytes, Digest};

use super::usage::{ScannedSnapshot, SlotUsage};
use super::vault::UnlockedVault;
use crate::pattern::Patterns;
use crate::tree::{Cursor, Entry, Kind, Root, TreePath};
use crate::{Client, MissedPaths, Reader, Result};

/// The paths that match, and all below the folders that do.
pub struct Target {
    patterns: Patterns,
    /// The patterns in a normal form, which is equal for equal requests.
    name: Vec<u8>,
}

impl Target {
    pub fn new(patterns: &[String], ignore_case: bool) -> Result<Self> {
        // The last pattern to match decides, so order counts only between one that has a `!` and one that has not.
        let runs = patterns.chunk_by(|a, b| a.starts_with('!') == b.starts_with('!'));
        let sorted = Vec::from_iter(runs.flat_map(BTreeSet::from_iter));
        let name = holdfast_protocol::envelope::to_cbor(&(sorted, ignore_case));
        Ok(Self {
            patterns: if ignore_case { Patterns::ignoring_case(patterns) } else { Patterns::new(patterns) }?,
            name,
        })
    }

    pub(super) fn matches(&self, reader: &Arc<Reader>, root: &Root, entry: &Entry) -> Result<bool> {
        match &entry.head {
            Some(head) => Ok(self.patterns.covers(&entry.key.path, head.kind == Kind::Folder)),
            None if entry.key.stream.is_empty() => Ok(self.patterns.covers(&entry.key.path, false)),
            None => self.matches_path(reader, root, &entry.key.path),
        }
    }

    /// The path is looked up in the tree only if it matters whether it is a folder.
    fn matches_path(&self, reader: &Arc<Reader>, root: &Root, path: &TreePath) -> Result<bool> {
        let [as_file, as_folder] = [false, true].map(|is_folder| self.patterns.covers(path, is_folder));
        if as_file == as_folder {
            return Ok(as_file);
        }
        let first = Cursor::open(reader, &root.tree, path)?.next().transpose().map_err(|lost| lost.error)?;
        Ok(first
            .and_then(|entry| entry.head)
            .is_none_or(|head| [as_file, as_folder][usize::from(head.kind == Kind::Folder)]))
    }

    /// The sources that the root may go on naming.
    pub(super) fn sources_left(&self, reader: &Arc<Reader>, root: &Root) -> Result<Vec<Bytes>> {
        let mut left = Vec::new();
        for source in &root.paths {
            if !self.matches_path(reader, root, &TreePath::from_slashes(&source.0))? {
                left.push(source.clone());
            }
        }
        Ok(left)
    }

    /// The missed paths that the root may go on naming. Nothing says whether such a path was a folder.
    pub(super) fn missed_left(&self, root: &Root) -> MissedPaths {
        root.missed.without(|path| self.patterns.covers(path, false) || self.patterns.covers(path, true))
    }

    /// Scans the snapshots that `usage` has not seen, and returns those that name a matching path. `taken` is shown the
    /// matching entries.
    pub(super) fn find(
        &self,
        reader: &Arc<Reader>,
        usage: &mut SlotUsage,
        mut taken: impl FnMut(&Entry),
    ) -> Result<Vec<ScannedSnapshot>> {
        let mut pick = |root: &Root, entry: &Entry| {
            let matches = self.matches(reader, root, entry)?;
            if matches {
                taken(entry);
            }
            Ok(matches)
        };
        let mut found = Vec::new();
        for seen in usage.scan_new_snapshots(reader, &mut pick)? {
            let names_a_missed_path = self.missed_left(&seen.root) != seen.root.missed;
            if seen.picked || names_a_missed_path || self.sources_left(reader, &seen.root)? != seen.root.paths {
                found.push(seen);
            }
        }
        Ok(found)
    }
}

pub(super) fn purge_mark(vault: &UnlockedVault, target: &Target) -> Digest {
    vault.keyring.purge_mark(&target.name)
}

/// The purge with the same patterns, at the stage from which it can go on.
pub(super) fn earlier_purge(vault: &UnlockedVault, client: &Client, target: &Target) -> Result<Option<PurgeInfo>> {
    let found = purges(client)?.into_iter().find(|purge| purge.mark == purge_mark(vault, target));
    let resumed = |purge: &PurgeInfo| if purge.lapsed { PurgeStage::Rewriting { fence: 0 } } else { purge.stage };
    Ok(found.map(|purge| PurgeInfo { stage: resumed(&purge), ..purge }))
}

/// Every purge that has begun in a vault.
pub fn purges(client: &Client) -> Result<Vec<PurgeInfo>> {
    client.pages(|after| ListPurges { after }, |page| (page.purges, page.next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_patterns_counts_only_where_it_can_change_their_meaning() {
        let name = |line: &str| Target::new(&Vec::from_iter(line.split(' ').map(str::to_owned)), false).unwrap().name;
        assert_eq!(name("b a b !d !c"), name("a b !c !d"));
        assert_ne!(name("*.o !keep.o"), name("!keep.o *.o"));
        assert_ne!(name("a !b c"), name("c !b a"));
    }
}
