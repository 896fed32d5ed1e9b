//! Finding out which slots the snapshots need, those in the trash included.
//!
//! Each distinct node is read once, however many snapshots share it, and all that is remembered of it is a bit or two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{ListedSnapshot, ReadSegment};
use holdfast_protocol::{FrameRef, FrameSet, PackId, Place, SlotSet, SnapshotId};
use tracing::info;

use super::coverage::{Coverage, NeededBytes, Places};
use super::vault::unless_damaged;
use crate::tree::{ChunkRef, Entry, Node, Root};
use crate::{Error, Reader, Result};

/// Is shown the entries of each distinct leaf, with a root above them, and says whether one is of interest.
pub(super) type EntryFilter<'a> = &'a mut dyn FnMut(&Root, &Entry) -> Result<bool>;

pub(super) struct ScannedSnapshot {
    pub listed: ListedSnapshot,
    pub root: Root,
    /// Whether it has an entry that was picked.
    pub picked: bool,
}

#[derive(Default)]
pub(super) struct SlotUsage {
    needed: Places,
    /// Nodes that were read with all below them. A host can name any place as a chunk, so `needed` does not tell that.
    walked: Places,
    picked: Places,
    seen: BTreeSet<SnapshotId>,
    /// Snapshots whose trees cannot be read in full, and why.
    pub unreadable: BTreeMap<SnapshotId, String>,
    /// The frames in their lists, of which any slot may be needed.
    unknown_frames: FrameSet,
    /// Whether one of those lists cannot be read either, so that any slot at all may be needed.
    has_unreadable_list: bool,
    has_slices: bool,
    /// Only a purge asks for this, since it takes memory for each chunk that is needed in part.
    coverage: Option<Coverage>,
}

impl SlotUsage {
    /// One that also finds out which bytes of each chunk are needed.
    pub fn with_coverage() -> Self {
        Self { coverage: Some(Coverage::default()), ..Self::default() }
    }

    /// Takes in the snapshots that it has not seen yet, and returns those that it could read, oldest first.
    pub fn scan_new_snapshots(&mut self, reader: &Arc<Reader>, pick: EntryFilter) -> Result<Vec<ScannedSnapshot>> {
        let mut read = Vec::new();
        let mut failed = BTreeMap::new();
        let mut new = reader.client.snapshots()?;
        new.retain(|listed| self.seen.insert(listed.snapshot.id));
        // A snapshot shares nodes only with its parent, whose frames the reader may then still have.
        new.sort_by_key(|ListedSnapshot { snapshot, .. }| (snapshot.host, snapshot.contents.source.0, snapshot.time));
        info!(snapshots = new.len(), "scanning trees");
        let clock = Stopwatch::start();
        for listed in new {
            let walk = |root: Root| Ok((self.walk(reader, &root, &root.tree, None, pick)?, root));
            match unless_damaged(reader.root(&listed.snapshot).and_then(walk))? {
                Ok((picked, root)) => read.push(ScannedSnapshot { listed, root, picked }),
                Err(error) => drop(failed.insert(listed.snapshot.id, error.to_string())),
            }
        }
        info!(ms = clock.ms(), unreadable = failed.len(), "trees scanned");
        if !failed.is_empty() {
            self.note_unreadable(reader, failed)?;
        }
        Ok(read)
    }

    /// Notes the frames of the snapshots that could not be read. One that has been expunged meanwhile is gone, and not
    /// damaged.
    fn note_unreadable(&mut self, reader: &Reader, mut failed: BTreeMap<SnapshotId, String>) -> Result<()> {
        for ListedSnapshot { snapshot, .. } in reader.client.snapshots()? {
            let Some(cause) = failed.remove(&snapshot.id) else { continue };
            self.unreadable.insert(snapshot.id, cause);
            for segment in snapshot.contents.segments {
                match unless_damaged(reader.client.call(&ReadSegment { segment }))? {
                    Ok(frames) => self.unknown_frames.merge(&frames),
                    Err(_) => self.has_unreadable_list = true,
                }
            }
        }
        Ok(())
    }

    /// Returns whether an entry below the node was picked.
    fn walk(
        &mut self,
        reader: &Reader,
        root: &Root,
        node: &ChunkRef,
        level: Option<u8>,
        pick: EntryFilter,
    ) -> Result<bool> {
        if self.walked.contains(node.place) {
            return Ok(self.picked.contains(node.place));
        }
        reader.client.report.check_interrupt()?;
        self.needed.insert(node.place);
        let mut picked = false;
        match reader.node(node)? {
            read if level.is_some_and(|level| level != read.level()) => {
                return Err(Error::damaged("the tree", "a node does not fit its parent"));
            }
            Node::Index { level, children } => {
                for child in &children {
                    picked |= self.walk(reader, root, &child.node, Some(level - 1), pick)?;
                }
            }
            Node::Leaf(entries) => {
                for entry in &entries {
                    for chunk in entry.stored_chunks() {
                        self.needed.insert(chunk.place);
                    }
                    self.has_slices |= entry.has_slices();
                    if let Some(coverage) = &mut self.coverage {
                        coverage.add(entry);
                    }
                    picked |= pick(root, entry)?;
                }
            }
        }
        self.walked.insert(node.place);
        if picked {
            self.picked.insert(node.place);
        }
        Ok(picked)
    }

    /// Whether it is known which of the frame's slots are needed.
    pub fn knows_needs_of(&self, at: FrameRef) -> bool {
        !self.has_unreadable_list && !self.unknown_frames.contains(at)
    }

    /// The slots that are known to be needed.
    pub fn needed_in(&self, pack: PackId) -> SlotSet {
        self.needed.0.get(&pack).cloned().unwrap_or_default()
    }

    pub fn has_slices(&self) -> bool {
        self.has_slices
    }

    pub fn needs_any_in_part(&self) -> bool {
        self.coverage.as_ref().is_some_and(Coverage::has_partial)
    }

    /// The chunks that are known to be needed only in part.
    pub fn partly_needed_in(&self, pack: PackId) -> impl Iterator<Item = (Place, &NeededBytes)> {
        let partial = self.coverage.iter().flat_map(move |coverage| coverage.partial_in(pack));
        partial.filter(|(place, _)| self.knows_needs_of(place.frame_ref()))
    }

    /// The nodes that have a picked entry below them.
    pub fn picked_in(&self, pack: PackId) -> SlotSet {
        self.picked.0.get(&pack).cloned().unwrap_or_default()
    }

    pub fn has_seen(&self, snapshot: SnapshotId) -> bool {
        self.seen.contains(&snapshot)
    }

    pub fn may_need(&self, place: Place) -> bool {
        !self.knows_needs_of(place.frame_ref()) || self.needed.contains(place)
    }
}
