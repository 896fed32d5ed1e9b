//! Turns the items of batches into tree entries, storing the chunks that the vault lacks on the way.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_protocol::list::{self, MAX_SEGMENTS, SegmentRef};
use holdfast_protocol::pack::Pack;
use holdfast_protocol::records::Contents;
use holdfast_protocol::{ChunkId, Digest, Format, FrameSet, PackKind, Timestamp};
use tracing::info;

use super::batch::{Item, Match, ReadChunk, Remembered};
use super::batcher::DISCARD_EXTENTS;
use super::held_parts::HeldParts;
use super::journal::Journal;
use super::lookup::{LookedUp, RecentChunks};
use super::packer::{Packer, pack_id};
use super::run::Run;
use super::slicing::Layout;
use super::sorter::Sorter;
use super::space::{OldData, Tally};
use super::uploader::Uploader;
use crate::cache::{CachedParent, CachedPart, CachedStamp};
use crate::client::check_format;
use crate::segments::{ListLayout, lay_out_list};
use crate::tree::{ChunkRef, Entry, Extent, RecordedRules, Root, TreePath, TreeWriter};
use crate::{Error, MissedPaths, Result};

/// A long file is listed in parts of this many extents. Within that range a part ends where a chunk's id says so, and
/// so the parts stay the same around an edit.
const PART_EXTENTS: std::ops::RangeInclusive<usize> = 16..=256;
const PART_END_ONE_IN: u8 = 64;

/// Stores tree nodes, unless the parent has them.
struct NodeStore {
    packer: Packer,
    inherited: HashMap<ChunkId, ChunkRef>,
    used: Vec<ChunkRef>,
}

impl NodeStore {
    fn store(&mut self, run: &Run, bytes: &[u8], uploader: &mut Uploader) -> Result<ChunkRef> {
        let id = run.keys.node_id(bytes);
        let node = match self.inherited.remove(&id) {
            Some(node) => node,
            None => ChunkRef { id, length: bytes.len() as u32, place: self.packer.add(id, bytes, uploader)? },
        };
        self.used.push(node);
        Ok(node)
    }
}

pub(super) struct Assembler {
    run: Arc<Run>,
    pub uploader: Uploader,
    pub recent: RecentChunks,
    journal: Journal,
    data: Packer,
    old_data: OldData,
    nodes: NodeStore,
    tree: TreeWriter,
    inherited_segments: HashMap<Digest, SegmentRef>,
    /// The data frames that the tree names so far.
    frames: FrameSet,
    tally: Tally,
    /// The format that the tree needs so far.
    format: Format,
    /// The part that extents are being added to.
    open: Option<CachedPart>,
    /// The current file's finished parts, kept out of the tree while it could still be discarded.
    held_parts: HeldParts,
    file_extents: usize,
    /// Where entries wait until the end, if they come out of order.
    sorter: Option<Sorter>,
}

impl Assembler {
    pub fn new(
        run: &Arc<Run>,
        parent: &CachedParent,
        trusted: &FrameSet,
        journal: &Journal,
        sorter: Option<Sorter>,
    ) -> Self {
        let stays = |frame| trusted.contains(frame) && !run.leaving.contains(frame);
        let nodes = parent.nodes.iter().filter(|node| stays(node.place.frame_ref()));
        let segments = parent.segments.iter().filter(|segment| trusted.contains(segment.at));
        let flushed = journal.clone();
        Self {
            run: Arc::clone(run),
            uploader: Uploader::new(run, move || flushed.flush()),
            recent: RecentChunks::default(),
            journal: journal.clone(),
            data: Packer::new(run, PackKind::Data),
            old_data: OldData::new(run),
            nodes: NodeStore {
                packer: Packer::new(run, PackKind::Tree),
                inherited: nodes.map(|node| (node.id, *node)).collect(),
                used: Vec::new(),
            },
            tree: TreeWriter::new(run.keys.clone()),
            inherited_segments: segments.map(|segment| (segment.hash, *segment)).collect(),
            frames: FrameSet::default(),
            tally: Tally::default(),
            format: Format::FIRST,
            open: None,
            held_parts: HeldParts::default(),
            file_extents: 0,
            sorter,
        }
    }

    pub fn take(&mut self, LookedUp { batch, found }: LookedUp) -> Result<()> {
        for (id, place) in found {
            // The chunk may have been stored again since the lookup was made.
            if !self.run.leaving.contains(place.frame_ref()) || self.recent.get(id).is_none() {
                self.recent.insert(id, place);
            }
        }
        batch.items.into_iter().try_for_each(|item| self.take_item(item, &batch.data))
    }

    fn take_item(&mut self, item: Item, data: &[u8]) -> Result<()> {
        match item {
            Item::Ready(entry) => self.add_part(*entry)?,
            Item::Cached(part) => self.finish_part(*part)?,
            Item::Begin(entry, cached_stamp) => {
                let mtime = entry.head.as_ref().map(|head| head.meta.mtime).unwrap_or_default();
                self.open = Some(CachedPart::new(*entry, cached_stamp.unwrap_or(CachedStamp::never_valid(mtime))));
            }
            Item::Chunk(ReadChunk { id, range, matches, remembered }) => {
                let extent = self.store(id, &data[range.clone()], matches)?;
                self.take_item(Item::MayMove(extent, range, remembered), data)?;
            }
            Item::MayMove(extent, range, remembered) => {
                let extent = self.old_data.replace(extent, &data[range], &mut self.recent, &mut self.uploader)?;
                self.extend(extent, remembered)?;
            }
            Item::Stored(extent, remembered) => self.extend(extent, remembered)?,
            Item::Hole(length) => self.extend(Extent::Hole(length), Remembered::Nothing)?,
            Item::End | Item::EndEarly => {
                let mut part = self.open.take().expect("a source begins a file before it ends it");
                if matches!(item, Item::EndEarly) {
                    part.cached_stamp = CachedStamp::never_valid(part.cached_stamp.stamp.mtime);
                }
                self.finish_part(part)?;
            }
            Item::Link(link) => {
                let sorter = self.sorter.as_mut().expect("only a source that is not sorted gives links");
                sorter.link(&link.0, &link.1, self.run.report())?;
            }
            Item::Discard => {
                self.run.report().counters.bytes.subtract(self.held_parts.end);
                self.open = None;
                self.file_extents = 0;
                self.held_parts = HeldParts::default();
            }
        }
        Ok(())
    }

    /// Stores what the vault lacks of a chunk: nothing, the bytes between its matches, or all of it.
    fn store(&mut self, id: ChunkId, bytes: &[u8], matches: Vec<Match>) -> Result<Extent> {
        let Some(layout) = Layout::new(matches, bytes.len()).filter(|_| self.recent.get(id).is_none()) else {
            return self.store_chunk(id, bytes).map(Extent::Chunk);
        };
        let new_bytes = layout.new_bytes(bytes);
        let new = (!new_bytes.is_empty()).then(|| self.store_chunk(self.run.keys.chunk_id(&new_bytes), &new_bytes));
        Ok(layout.into_extent(id, new.transpose()?))
    }

    fn store_chunk(&mut self, id: ChunkId, bytes: &[u8]) -> Result<ChunkRef> {
        let place = match self.recent.get(id) {
            Some(place) => place,
            None => {
                let place = self.data.add(id, bytes, &mut self.uploader)?;
                self.recent.insert(id, place);
                self.run.report().counters.new_bytes.add(bytes.len() as u64);
                place
            }
        };
        Ok(ChunkRef { id, length: bytes.len() as u32, place })
    }

    fn extend(&mut self, extent: Extent, remembered: Remembered) -> Result<()> {
        let pieces = match remembered {
            Remembered::Nothing => None,
            Remembered::Already(at) => Some(at),
            Remembered::New(record) => self.journal.remember(&record),
        };
        let part = self.open.as_mut().expect("a source begins a file before its contents");
        let extents = &part.entry.extents;
        let may_end_here =
            extents.last().and_then(Extent::id).is_some_and(|id| id.0[0].is_multiple_of(PART_END_ONE_IN));
        let most_extents = if may_end_here { *PART_EXTENTS.start() } else { *PART_EXTENTS.end() };
        if extents.len() < most_extents {
            part.push(extent, pieces);
            return Ok(());
        }
        let mut next = CachedPart::new(part.entry.next_part(), part.cached_stamp);
        next.push(extent, pieces);
        let mut full = std::mem::replace(part, next);
        full.entry.more = true;
        self.finish_part(full)
    }

    fn finish_part(&mut self, CachedPart { entry, cached_stamp, pieces, .. }: CachedPart) -> Result<()> {
        self.journal.push(&entry, cached_stamp, &pieces);
        self.add_part(entry)
    }

    fn add_part(&mut self, entry: Entry) -> Result<()> {
        self.run.report().counters.bytes.add(entry.end() - entry.key.offset);
        self.file_extents = if entry.more { self.file_extents + entry.extents.len() } else { 0 };
        if entry.more && self.file_extents <= DISCARD_EXTENTS {
            self.held_parts.push(&entry);
            return Ok(());
        }
        std::mem::take(&mut self.held_parts).into_parts().try_for_each(|held| self.place(held))?;
        self.place(entry)
    }

    fn place(&mut self, entry: Entry) -> Result<()> {
        if let Some(head) = &entry.head {
            self.run.report().counters.count(&head.kind);
        }
        if let Some(sorter) = &mut self.sorter {
            return sorter.push(&entry);
        }
        self.frames.extend(entry.frames());
        self.tally.add_entry(&entry);
        self.format = self.format.max(entry.format());
        self.tree.push(entry, &mut |node| self.nodes.store(&self.run, node, &mut self.uploader))
    }

    /// Repeated names and hard links change the totals, so they are counted anew.
    fn place_sorted(&mut self, sorter: Sorter) -> Result<()> {
        let run = Arc::clone(&self.run);
        run.report().counters.forget_entries();
        sorter.finish(run.report(), |entry| {
            run.report().counters.bytes.add(entry.end() - entry.key.offset);
            self.place(entry)
        })
    }

    /// Uploads the rest and commits. Returns the snapshot's time, and what the next backup can inherit.
    pub fn commit(
        mut self,
        paths: &[TreePath],
        rules: Option<RecordedRules>,
    ) -> Result<(Timestamp, CachedParent, Tally)> {
        info!("uploading the rest of the data, and the tree");
        if let Some(sorter) = self.sorter.take() {
            self.place_sorted(sorter)?;
        }
        let format = self.format.max(self.run.host_keys.scope.format());
        // The first release's purge would overlook the names in this list, so they need the second format.
        let mut missed = self.run.report().counters.missed_paths();
        if self.run.lease.format < Format::SECOND {
            missed = MissedPaths::default();
        }
        // So does an import, which that release's recovery would not hold.
        let format =
            if missed.is_empty() && self.run.options.import.is_none() { format } else { format.max(Format::SECOND) };
        check_format(format, self.run.lease.format)?;
        let Self {
            run,
            mut uploader,
            mut data,
            mut old_data,
            mut tally,
            mut nodes,
            tree,
            mut frames,
            inherited_segments,
            open,
            held_parts,
            ..
        } = self;
        assert!(open.is_none() && held_parts.is_empty(), "a source ends each file that it begins");
        data.flush(&mut uploader)?;
        old_data.flush(&mut uploader)?;
        let tree = tree.finish(&mut |node| nodes.store(&run, node, &mut uploader))?;
        nodes.packer.flush(&mut uploader)?;
        frames.extend(nodes.used.iter().map(|node| node.place.frame_ref()));
        nodes.used.iter().for_each(|node| tally.add_chunk(node));
        let segments = store_list(&run, &frames, &inherited_segments, &mut uploader)?;
        frames.extend(segments.iter().map(|segment| segment.at));

        let snapshot = run.lease.id.snapshot();
        let host = &run.lease.host;
        let tags = run.options.tags.clone();
        let root = Root {
            snapshot,
            host: host.id,
            host_name: host.name.clone(),
            tags: tags.clone(),
            started: run.options.import.as_ref().map_or(run.lease.id.opened(), |import| import.time),
            list: list::hash(&segments),
            tree,
            paths: Root::first_paths(paths),
            missed,
            rules,
        };
        let root = root.seal(&run.host_keys)?;
        let stats = || run.report().counters.stats();
        let time = uploader.commit(|| Contents {
            source: run.source,
            tags,
            stats: stats(),
            segments: segments.clone(),
            root,
            format,
        })?;
        Ok((time, CachedParent { snapshot: Some(snapshot), frames, nodes: nodes.used, segments }, tally))
    }
}

/// Uploads the segments of the frame list that the parent lacks.
fn store_list(
    run: &Run,
    frames: &FrameSet,
    inherited: &HashMap<Digest, SegmentRef>,
    uploader: &mut Uploader,
) -> Result<Vec<SegmentRef>> {
    let ListLayout { segments, packs } =
        lay_out_list(frames, |hash| inherited.get(&hash).copied(), |number| pack_id(run, PackKind::List, number))?;
    if segments.len() > MAX_SEGMENTS {
        return Err(Error::Refused("the snapshot needs over 2 million packs; back it up in several parts".to_owned()));
    }
    for (id, frames) in packs {
        uploader.upload(id, 0, move || (Pack::of_plain_frames(id, frames), None))?;
    }
    Ok(segments)
}
