//! Moving snapshots off the chunks that they need only in part, so that those can be emptied.
//!
//! The other bytes of such a chunk may be a purged file's, and no tree is left to tell. The needed bytes are stored as a
//! new chunk, and the slices are pointed at that. So there are as many slices as before, and no content id changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use holdfast_protocol::api::FenceState;
use holdfast_protocol::{FrameRef, Place, SlotSet};

use super::coverage::NeededBytes;
use super::replacement::ReplacementUpload;
use super::signer::Signer;
use super::unused::set_withheld;
use super::usage::SlotUsage;
use super::vault::each_pack_page;
use crate::keys::DedupKeys;
use crate::tree::{ChunkRef, Entry, Extent, Node, Slice, SlicedChunk};
use crate::{Error, Reader, Result};

/// The chunks to be trimmed, and what is needed of each.
#[derive(Default)]
pub(super) struct Trims(BTreeMap<Place, NeededBytes>);

/// The chunks that have taken the place of trimmed ones.
pub(super) type Trimmed = HashMap<Place, ChunkRef>;

impl Trims {
    /// The partly needed chunks that are withheld, and that no backup under way can still come to use. The snapshots
    /// must have been scanned after `fenced` was made.
    pub fn find(signer: &Signer, usage: &SlotUsage, fenced: &FenceState) -> Result<Self> {
        let mut trims = Self::default();
        if !usage.needs_any_in_part() {
            return Ok(trims);
        }
        each_pack_page(&signer.vault.client, |packs| {
            for pack in packs.iter().filter(|pack| pack.hollow.fence <= fenced.settled) {
                let partial = usage.partly_needed_in(pack.id);
                let withheld = partial.filter(|(place, _)| pack.hollow.withheld.contains(place.frame, place.slot));
                trims.0.extend(withheld.map(|(place, needed)| (place, needed.clone())));
            }
            Ok(())
        })?;
        Ok(trims)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn places(&self) -> impl Iterator<Item = Place> + '_ {
        self.0.keys().copied()
    }

    pub fn concern(&self, entry: &Entry) -> bool {
        !self.is_empty() && entry.stored_chunks().any(|chunk| self.0.contains_key(&chunk.place))
    }

    /// Stores what is needed of the chunks below `top` that are not `trimmed` yet, and reads each frame once for that.
    /// It passes over the nodes that `is_done` picks. `ids` are those of the snapshot's scope.
    pub fn store(
        &self,
        reader: &Reader,
        ids: &DedupKeys,
        top: ChunkRef,
        is_done: impl Fn(&ChunkRef) -> bool,
        upload: &mut ReplacementUpload,
        trimmed: &mut Trimmed,
    ) -> Result<()> {
        let mut wanted = BTreeMap::<FrameRef, BTreeMap<u16, ChunkRef>>::new();
        let mut seen = HashSet::new();
        let mut nodes = if self.is_empty() { Vec::new() } else { vec![top] };
        while let Some(node) = nodes.pop() {
            reader.client.report.check_interrupt()?;
            if is_done(&node) || !seen.insert(node.place) {
                continue;
            }
            match reader.node(&node)? {
                Node::Index { children, .. } => nodes.extend(children.iter().rev().map(|child| child.node)),
                Node::Leaf(entries) => {
                    let is_wanted = |place: &Place| self.0.contains_key(place) && !trimmed.contains_key(place);
                    for chunk in entries.iter().flat_map(Entry::stored_chunks).filter(|chunk| is_wanted(&chunk.place)) {
                        wanted.entry(chunk.place.frame_ref()).or_default().insert(chunk.place.slot, chunk);
                    }
                }
            }
        }
        for (at, chunks) in wanted {
            reader.client.report.check_interrupt()?;
            let frame = reader.frame(at)?;
            for chunk in chunks.values() {
                // The id must be one of the snapshot's own scope, so that nothing moves between scopes.
                let stored = reader.chunk(&frame, chunk)?;
                if ids.chunk_id(stored) != chunk.id {
                    return Err(Error::damaged("the tree", "it names a chunk of another scope"));
                }
                let bytes = self.0[&chunk.place].of(stored);
                trimmed.insert(chunk.place, upload.add_chunk(ids.chunk_id(&bytes), &bytes)?);
            }
        }
        Ok(())
    }

    /// Points the entry's slices at the trimmed chunks.
    pub fn apply(&self, trimmed: &Trimmed, entry: &mut Entry) -> Result<()> {
        let moved = |slice: &Slice| match self.0.get(&slice.chunk.place) {
            Some(needed) => {
                Some(Slice { chunk: *trimmed.get(&slice.chunk.place)?, start: needed.start_of(slice)?, ..*slice })
            }
            None => Some(*slice),
        };
        for extent in &mut entry.extents {
            if let Extent::Sliced(sliced) = extent {
                let slices: Option<Vec<_>> = sliced.slices.iter().map(moved).collect();
                let new = slices.and_then(|slices| SlicedChunk::new(sliced.id, slices));
                *sliced = new.ok_or_else(|| Error::damaged(&entry.key.path, "a slice does not fit its chunk"))?;
            }
        }
        Ok(())
    }
}

/// Withholds the nodes that `scan` picked. They name the chunks that are to be trimmed, so they are emptied with them
/// once they have been replaced.
pub(super) fn withhold_picked_nodes(signer: &Signer, scan: &SlotUsage) -> Result<()> {
    each_pack_page(&signer.vault.client, |packs| {
        let mut grown = Vec::new();
        for pack in packs {
            let (picked, withheld) = (scan.picked_in(pack.id), pack.hollow.withheld);
            if !picked.is_within(&withheld) {
                grown.push((pack.id, SlotSet::from_iter(picked.iter().chain(withheld.iter()))));
            }
        }
        set_withheld(signer, &grown)
    })
}
