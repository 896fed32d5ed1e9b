//! Turns the items of batches into tree entries, storing the chunks that the vault lacks on the way.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use holdfast_protocol::list::{self, MAX_SEGMENTS, SegmentRef};
use holdfast_protocol::pack::Pack;
use holdfast_protocol::records::Contents;
use holdfast_protocol::{ChunkId, Digest, Format, FrameSet, PackKind, Timestamp};
use tracing::info;

use super::batch::Item;
use super::batcher::DISCARD_EXTENTS;
use super::journal::Journal;
use super::lookup::{LookedUp, RecentChunks};
use super::packer::{Packer, pack_id};
use super::run::Run;
use super::sorter::Sorter;
use super::uploader::Uploader;
use crate::cache::{CachedParent, CachedStamp};
use crate::client::check_format;
use crate::segments::{ListLayout, lay_out_list};
use crate::tree::{ChunkRef, Entry, Extent, Root, TreePath, TreeWriter};
use crate::{Error, Result};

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
    nodes: NodeStore,
    tree: TreeWriter,
    inherited_segments: HashMap<Digest, SegmentRef>,
    /// The data frames that the tree names so far.
    frames: FrameSet,
    /// The format that the tree needs so far.
    format: Format,
    /// The part that extents are being added to.
    open: Option<(Box<Entry>, Option<CachedStamp>)>,
    /// The current file's finished parts, kept out of the tree while it could still be discarded.
    held_parts: VecDeque<Entry>,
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
        let nodes = parent.nodes.iter().filter(|node| trusted.contains(node.place.frame_ref()));
        let segments = parent.segments.iter().filter(|segment| trusted.contains(segment.at));
        let flushed = journal.clone();
        Self {
            run: Arc::clone(run),
            uploader: Uploader::new(run, move || flushed.flush()),
            recent: RecentChunks::default(),
            journal: journal.clone(),
            data: Packer::new(run, PackKind::Data),
            nodes: NodeStore {
                packer: Packer::new(run, PackKind::Tree),
                inherited: nodes.map(|node| (node.id, *node)).collect(),
                used: Vec::new(),
            },
            tree: TreeWriter::new(run.keys.clone()),
            inherited_segments: segments.map(|segment| (segment.hash, *segment)).collect(),
            frames: FrameSet::default(),
            format: Format::FIRST,
            open: None,
            held_parts: VecDeque::new(),
            file_extents: 0,
            sorter,
        }
    }

    pub fn take(&mut self, LookedUp { batch, found }: LookedUp) -> Result<()> {
        for (id, place) in found {
            self.recent.insert(id, place);
        }
        batch.items.into_iter().try_for_each(|item| self.take_item(item, &batch.data))
    }

    fn take_item(&mut self, item: Item, data: &[u8]) -> Result<()> {
        match item {
            Item::Ready(entry, cached_stamp) => self.finish_part(*entry, cached_stamp)?,
            Item::Begin(entry, cached_stamp) => self.open = Some((entry, cached_stamp)),
            Item::Chunk(id, range) => {
                let chunk = self.store_chunk(id, &data[range])?;
                self.extend(Extent::Chunk(chunk))?;
            }
            Item::Stored(chunk) => self.extend(Extent::Chunk(chunk))?,
            Item::Hole(length) => self.extend(Extent::Hole(length))?,
            Item::End | Item::EndEarly => {
                let (entry, cached_stamp) = self.open.take().expect("a source begins a file before it ends it");
                self.finish_part(*entry, cached_stamp.filter(|_| matches!(item, Item::End)))?;
            }
            Item::Link(link) => {
                let sorter = self.sorter.as_mut().expect("only a source that is not sorted gives links");
                sorter.link(&link.0, &link.1, self.run.report())?;
            }
            Item::Discard => {
                self.run.report().counters.bytes.subtract(self.held_parts.back().map_or(0, Entry::end));
                self.open = None;
                self.file_extents = 0;
                self.held_parts.clear();
            }
        }
        Ok(())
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

    fn extend(&mut self, extent: Extent) -> Result<()> {
        let (part, cached_stamp) = self.open.as_mut().expect("a source begins a file before its contents");
        let may_end_here =
            part.extents.last().and_then(Extent::id).is_some_and(|id| id.0[0].is_multiple_of(PART_END_ONE_IN));
        let most_extents = if may_end_here { *PART_EXTENTS.start() } else { *PART_EXTENTS.end() };
        if part.extents.len() < most_extents {
            part.extents.push(extent);
            return Ok(());
        }
        let next = Entry { extents: vec![extent], ..part.next_part() };
        let full = std::mem::replace(&mut **part, next);
        let cached_stamp = *cached_stamp;
        self.finish_part(Entry { more: true, ..full }, cached_stamp)
    }

    fn finish_part(&mut self, entry: Entry, cached_stamp: Option<CachedStamp>) -> Result<()> {
        self.run.report().counters.bytes.add(entry.end() - entry.key.offset);
        if let Some(cached_stamp) = cached_stamp {
            self.journal.push(&entry, cached_stamp);
        }
        self.file_extents = if entry.more { self.file_extents + entry.extents.len() } else { 0 };
        let hold = entry.more && self.file_extents <= DISCARD_EXTENTS;
        self.held_parts.push_back(entry);
        if hold { Ok(()) } else { self.place_held_parts() }
    }

    fn place_held_parts(&mut self) -> Result<()> {
        while let Some(entry) = self.held_parts.pop_front() {
            self.place(entry)?;
        }
        Ok(())
    }

    fn place(&mut self, entry: Entry) -> Result<()> {
        if let Some(head) = &entry.head {
            self.run.report().counters.count(&head.kind);
        }
        if let Some(sorter) = &mut self.sorter {
            return sorter.push(&entry);
        }
        self.frames.extend(entry.frames());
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
    pub fn commit(mut self, paths: &[TreePath]) -> Result<(Timestamp, CachedParent)> {
        info!("uploading the rest of the data, and the tree");
        if let Some(sorter) = self.sorter.take() {
            self.place_sorted(sorter)?;
        }
        let format = self.format;
        check_format(format, self.run.lease.format)?;
        let Self {
            run, mut uploader, mut data, mut nodes, tree, mut frames, inherited_segments, open, held_parts, ..
        } = self;
        assert!(open.is_none() && held_parts.is_empty(), "a source ends each file that it begins");
        data.flush(&mut uploader)?;
        let tree = tree.finish(&mut |node| nodes.store(&run, node, &mut uploader))?;
        nodes.packer.flush(&mut uploader)?;
        frames.extend(nodes.used.iter().map(|node| node.place.frame_ref()));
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
            started: run.lease.id.opened(),
            list: list::hash(&segments),
            tree,
            paths: Root::first_paths(paths),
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
        Ok((time, CachedParent { snapshot: Some(snapshot), frames, nodes: nodes.used, segments }))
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
