//! What a purge is to remove, and what it would.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use holdfast_protocol::api::{Listed, PurgeInfo, Stage};
use holdfast_protocol::{Bytes, Digest, SnapshotId};

use super::dead::{Spared, View, is_sealed};
use super::look::{Look, Seen};
use super::{KeyHolder, each_page, purges};
use crate::pattern::Patterns;
use crate::tree::{Cursor, Entry, Kind, Root, TreePath};
use crate::{Reader, Result};

/// The paths that match, and all below the folders that do.
pub struct Target {
    patterns: Patterns,
    /// Equal for equal requests.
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

    pub(super) fn takes(&self, reader: &Arc<Reader>, root: &Root, entry: &Entry) -> Result<bool> {
        match &entry.head {
            Some(head) => Ok(self.patterns.covers(&entry.key.path, head.kind == Kind::Folder)),
            None if entry.key.stream.is_empty() => Ok(self.patterns.covers(&entry.key.path, false)),
            None => self.takes_path(reader, root, &entry.key.path),
        }
    }

    /// It looks the path up only if its kind decides.
    fn takes_path(&self, reader: &Arc<Reader>, root: &Root, path: &TreePath) -> Result<bool> {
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
            if !self.takes_path(reader, root, &TreePath::from_slashes(&source.0))? {
                left.push(source.clone());
            }
        }
        Ok(left)
    }

    /// Extends the look, and returns the new snapshots that name a matching path. `taken` is shown the entries.
    pub(super) fn find(
        &self,
        reader: &Arc<Reader>,
        look: &mut Look,
        mut taken: impl FnMut(&Entry),
    ) -> Result<Vec<Seen>> {
        let mut pick = |root: &Root, entry: &Entry| {
            let takes = self.takes(reader, root, entry)?;
            if takes {
                taken(entry);
            }
            Ok(takes)
        };
        let mut found = Vec::new();
        for seen in look.extend(reader, &mut pick)? {
            if seen.picked || self.sources_left(reader, &seen.root)? != seen.root.paths {
                found.push(seen);
            }
        }
        Ok(found)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Match {
    pub is_folder: bool,
    /// The size of its largest version.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub paths: BTreeMap<TreePath, Match>,
    /// Those that have any of them. The held ones would be left alone.
    pub snapshots: Vec<Listed>,
    /// Paths that do not match and hold some of the same chunks, which therefore stay.
    pub survivors: BTreeSet<TreePath>,
    pub unreadable: Vec<(SnapshotId, String)>,
    /// Of data that no snapshot needs any more, matching or not. It would go too, since nothing tells what it was.
    pub dead_bytes: u64,
    /// Where an earlier run with the same patterns has got to.
    pub stage: Option<Stage>,
    /// It had got further, but snapshots may have come and gone unseen since.
    pub lapsed: bool,
    /// Whether any pack came from another vault.
    pub is_replica: bool,
}

impl KeyHolder {
    pub fn mark(&self, target: &Target) -> Digest {
        self.keyring.purge_mark(&target.name)
    }

    /// The purge with the same patterns, at the stage from which it can go on.
    pub(super) fn earlier(&self, client: &crate::Client, target: &Target) -> Result<Option<PurgeInfo>> {
        let found = purges(client)?.into_iter().find(|purge| purge.mark == self.mark(target));
        let resumed = |purge: &PurgeInfo| if purge.lapsed { Stage::Rewriting { fence: 0 } } else { purge.stage };
        Ok(found.map(|purge| PurgeInfo { stage: resumed(&purge), ..purge }))
    }

    /// Changes nothing.
    pub fn plan(&self, target: &Target) -> Result<Plan> {
        let (reader, mut look, mut chunks) = (self.reader(), Look::default(), HashSet::new());
        let earlier = self.earlier(&self.client, target)?;
        let (stage, lapsed) = (earlier.map(|purge| purge.stage), earlier.is_some_and(|purge| purge.lapsed));
        let mut plan = Plan { stage, lapsed, ..Plan::default() };
        let found = target.find(&reader, &mut look, |entry| {
            let found = plan.paths.entry(entry.key.path.clone()).or_default();
            found.is_folder |= entry.head.as_ref().is_some_and(|head| head.kind == Kind::Folder);
            found.bytes = found.bytes.max(entry.end());
            chunks.extend(entry.chunks().map(|(_, chunk)| chunk.id));
        })?;
        plan.snapshots = found.into_iter().map(|seen| seen.listed).collect();
        plan.snapshots.sort_by_key(|listed| listed.snapshot.time);
        if !chunks.is_empty() {
            Look::default().extend(&reader, &mut |root, entry| {
                if entry.chunks().any(|(_, chunk)| chunks.contains(&chunk.id)) && !target.takes(&reader, root, entry)? {
                    plan.survivors.insert(entry.key.path.clone());
                }
                Ok(false)
            })?;
        }
        let view = View { look: &look, spared: &Spared::default() };
        each_page(&self.client, |mut packs| {
            packs.retain(is_sealed);
            plan.is_replica |= packs.iter().any(|pack| pack.copied);
            let dead = self.each(&packs, |pack| Ok(self.dead_in(view, pack)?.bytes(|_| true) + pack.swept_bytes))?;
            plan.dead_bytes += dead.iter().sum::<u64>();
            Ok(())
        })?;
        plan.unreadable = look.unreadable.into_iter().collect();
        Ok(plan)
    }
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
