//! Writes a ticket's manifest: the shared entries, without the path above them, and with ids under the ticket's key.
//!
//! A first walk finds which slots of each frame are shared. A second reads the frames, a stretch of entries at a time.
//! The ticket gets a frame's key only if every slot in it is shared. Otherwise the shared chunks are copied.
//!
//! A sliced chunk is always put together and copied. The chunks that it slices hold bytes of other versions too.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use holdfast_protocol::api::{Grant, GrantPacks, Granted, MAX_GRANTS};
use holdfast_protocol::{ChunkId, FrameRef, PackId, PackKind, Place};

use super::packer::TicketPacker;
use crate::joiner::Joiner;
use crate::keys::{DedupKeys, FrameKey, FrameKeys, Ticket};
use crate::reader::LOCATE_PACKS;
use crate::tree::{ChunkRef, Cursor, Entry, Extent, Kind, Picked, Root, SlicedChunk, TreePath, TreeWriter};
use crate::{Error, Fetched, Reader, Result, Workers};

/// The entries, chunks and slices in a stretch.
const STRETCH_ITEMS: usize = 32_768;
/// These two limits bound the decompressed frames that are held in memory.
const FRAMES_PER_READ: usize = 4;
const READS_UNDER_WAY: usize = 6;

/// A bit for each slot.
#[derive(Clone, Default)]
pub(super) struct SlotBits(Vec<u64>);

impl SlotBits {
    fn insert(&mut self, slot: u16) {
        let word = usize::from(slot / 64);
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (slot % 64);
    }

    fn has_all(&self, count: usize) -> bool {
        (0..count).all(|slot| self.0.get(slot / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1))
    }
}

pub(super) struct Selection {
    tree: ChunkRef,
    path: TreePath,
    only: Picked,
    /// The snapshot's path that the manifest's root stands for.
    base: TreePath,
    /// The slots of each frame that the entries at and below `path` name whole.
    pub shared: HashMap<FrameRef, SlotBits>,
}

fn entries(
    reader: &Arc<Reader>,
    tree: &ChunkRef,
    path: &TreePath,
    only: &Picked,
) -> Result<impl Iterator<Item = Result<Entry>> + use<>> {
    let report = Arc::clone(&reader.client.report);
    Ok(Cursor::open(reader, tree, path)?
        .only(only)
        .map(move |entry| report.check_interrupt().and(entry.map_err(|lost| lost.error))))
}

fn whole_chunks(entry: &Entry) -> impl Iterator<Item = ChunkRef> + '_ {
    entry.extents.iter().filter_map(|extent| if let Extent::Chunk(chunk) = extent { Some(*chunk) } else { None })
}

fn in_file(path: &TreePath, error: Error) -> Error {
    Error::Refused(format!("cannot share {path}: {error}"))
}

pub(super) fn find_shared(reader: &Arc<Reader>, root: &Root, path: TreePath, only: Picked) -> Result<Selection> {
    let mut base = None;
    let mut shared = HashMap::<_, SlotBits>::new();
    for entry in entries(reader, &root.tree, &path, &only)? {
        let entry = entry?;
        let is_file = || entry.key.path == path && entry.head.as_ref().is_some_and(|head| head.kind != Kind::Folder);
        base.get_or_insert_with(|| if is_file() { path.parent() } else { path.clone() });
        for ChunkRef { place, .. } in whole_chunks(&entry) {
            shared.entry(place.frame_ref()).or_default().insert(place.slot);
        }
    }
    let base = base.ok_or_else(|| Error::Refused(format!("snapshot {} has no {path}", root.snapshot)))?;
    Ok(Selection { tree: root.tree, path, only, base, shared })
}

/// What a stretch needs of one frame: chunks by slot and id, each with a file that has it.
type MissingFrames = BTreeMap<(u16, ChunkId), (ChunkRef, Arc<TreePath>)>;

/// A frame that has been read.
struct ReadFrame {
    at: FrameRef,
    /// The frame's key, if all of the frame is shared.
    key: Option<FrameKey>,
    /// Each wanted chunk, its id for the ticket, and its bytes if they must be copied.
    chunks: Vec<(ChunkRef, ChunkId, Option<Vec<u8>>)>,
}

fn read(
    reader: &Reader,
    ids: &DedupKeys,
    fetched: Fetched,
    shared: &SlotBits,
    wanted: &MissingFrames,
) -> Result<ReadFrame> {
    let at = fetched.at;
    let key = reader.frame_key(&fetched);
    let frame = reader.open(fetched).map_err(|error| match wanted.first_key_value() {
        Some((_, (_, path))) => in_file(path, error),
        None => error,
    })?;
    let key = key.filter(|_| shared.has_all(frame.count()));
    let chunks = wanted.values().map(|(chunk, path)| {
        let bytes = reader.chunk(&frame, chunk).map_err(|error| in_file(path, error))?;
        Ok((*chunk, ids.chunk_id(bytes), key.is_none().then(|| bytes.to_vec())))
    });
    Ok(ReadFrame { at, chunks: chunks.collect::<Result<_>>()?, key })
}

struct ManifestWriter<'a> {
    reader: &'a Arc<Reader>,
    workers: &'a Workers,
    selection: Selection,
    ids: DedupKeys,
    tree: TreeWriter,
    nodes: TicketPacker<'a>,
    copies: TicketPacker<'a>,
    /// The keys of the wholly shared frames.
    whole: BTreeMap<PackId, FrameKeys>,
    /// What the current stretch's chunks have become.
    renamed: HashMap<Place, ChunkRef>,
    joiner: Joiner<'a>,
    /// The copies of the current stretch's sliced chunks, by their ids in the vault and their lengths.
    joined: HashMap<(ChunkId, u32), ChunkRef>,
}

/// Uploads the manifest and the copies, grants the packs, and returns the top node.
pub(super) fn write_manifest(
    reader: &Arc<Reader>,
    workers: &Workers,
    ticket: &Ticket,
    selection: Selection,
) -> Result<ChunkRef> {
    let client = &reader.client;
    let entries = entries(reader, &selection.tree, &selection.path, &selection.only)?;
    let mut writer = ManifestWriter {
        reader,
        workers,
        selection,
        ids: ticket.dedup(),
        tree: TreeWriter::new(ticket.dedup()),
        nodes: TicketPacker::new(client, ticket, PackKind::Tree),
        copies: TicketPacker::new(client, ticket, PackKind::Data),
        whole: BTreeMap::new(),
        renamed: HashMap::new(),
        joiner: Joiner::new(reader),
        joined: HashMap::new(),
    };
    let mut stretch = Vec::new();
    let mut items = 0;
    for entry in entries {
        let entry = entry?;
        items += 1 + entry.extents.len() + entry.extents.iter().map(Extent::slice_count).sum::<usize>();
        stretch.push(entry);
        if items >= STRETCH_ITEMS {
            writer.take(std::mem::take(&mut stretch))?;
            items = 0;
        }
    }
    writer.take(stretch)?;
    writer.finish(ticket)
}

impl ManifestWriter<'_> {
    fn take(&mut self, stretch: Vec<Entry>) -> Result<()> {
        let mut wanted = BTreeMap::<_, MissingFrames>::new();
        for entry in &stretch {
            let path = Arc::new(entry.key.path.clone());
            for chunk in whole_chunks(entry) {
                let frame = wanted.entry(chunk.place.frame_ref()).or_default();
                frame.insert((chunk.place.slot, chunk.id), (chunk, Arc::clone(&path)));
            }
        }
        self.renamed.clear();
        self.joined.clear();
        self.read_frames(wanted)?;
        stretch.into_iter().try_for_each(|entry| self.write(entry))
    }

    fn read_frames(&mut self, mut wanted: BTreeMap<FrameRef, MissingFrames>) -> Result<()> {
        let frames = Vec::from_iter(wanted.keys().copied());
        let mut tasks = VecDeque::new();
        let packs: Vec<_> = frames.chunk_by(|a, b| a.pack == b.pack).collect();
        for packs in packs.chunks(LOCATE_PACKS) {
            self.reader.locate(&packs.iter().map(|frames| frames[0].pack).collect::<Vec<_>>())?;
            for frames in packs.iter().flat_map(|frames| frames.chunks(FRAMES_PER_READ)) {
                let pack = frames[0].pack;
                for (numbers, _) in self.reader.runs(pack, frames.iter().map(|at| at.frame))? {
                    let needs = numbers.iter().map(|&frame| FrameRef { pack, frame }).map(|at| {
                        (
                            self.selection.shared.get(&at).cloned().unwrap_or_default(),
                            wanted.remove(&at).unwrap_or_default(),
                        )
                    });
                    let needs = needs.collect::<Vec<_>>();
                    let reader = Arc::clone(self.reader);
                    let ids = self.ids.clone();
                    tasks.push_back(self.workers.io.spawn(move || -> Result<Vec<ReadFrame>> {
                        reader.client.report.check_interrupt()?;
                        let fetched = reader.fetch(pack, &numbers)?.into_iter().zip(&needs);
                        fetched
                            .map(|(fetched, (shared, wanted))| read(&reader, &ids, fetched, shared, wanted))
                            .collect()
                    }));
                    if tasks.len() >= READS_UNDER_WAY
                        && let Some(oldest) = tasks.pop_front()
                    {
                        self.keep(oldest.wait()?)?;
                    }
                }
            }
        }
        tasks.into_iter().try_for_each(|task| self.keep(task.wait()?))
    }

    fn keep(&mut self, frames: Vec<ReadFrame>) -> Result<()> {
        for ReadFrame { at, key, chunks } in frames {
            if let Some(key) = key {
                self.whole.entry(at.pack).or_default().insert(at.frame, &key);
            }
            for (chunk, id, copy) in chunks {
                let renamed = copy.map_or(Ok(ChunkRef { id, ..chunk }), |bytes| self.copies.add(id, &bytes))?;
                self.renamed.insert(chunk.place, renamed);
            }
        }
        Ok(())
    }

    fn write(&mut self, mut entry: Entry) -> Result<()> {
        let counters = &self.reader.client.report.counters;
        counters.bytes.add(entry.end() - entry.key.offset);
        if let Some(head) = &entry.head {
            counters.count(&head.kind);
        }
        for extent in &mut entry.extents {
            match extent {
                Extent::Chunk(chunk) => {
                    let renamed = self.renamed.get(&chunk.place).filter(|renamed| renamed.length == chunk.length);
                    *chunk = *renamed.ok_or_else(|| Error::damaged(&entry.key.path, "a chunk has the wrong length"))?;
                }
                Extent::Sliced(sliced) => *extent = Extent::Chunk(self.copy_joined(&entry.key.path, sliced)?),
                Extent::Hole(_) => {}
            }
        }
        entry.key.path = TreePath::from_names(entry.key.path.names_below(&self.selection.base));
        self.tree.push(entry, &mut |node| self.nodes.add(self.ids.node_id(node), node))
    }

    fn copy_joined(&mut self, path: &TreePath, sliced: &SlicedChunk) -> Result<ChunkRef> {
        if let Some(copy) = self.joined.get(&(sliced.id, sliced.length)) {
            return Ok(*copy);
        }
        let bytes =
            self.joiner.join(sliced).map_err(|error| if error.is_damage() { in_file(path, error) } else { error })?;
        let copy = self.copies.add(self.ids.chunk_id(&bytes), &bytes)?;
        self.joined.insert((sliced.id, sliced.length), copy);
        Ok(copy)
    }

    fn finish(mut self, ticket: &Ticket) -> Result<ChunkRef> {
        let top = self.tree.finish(&mut |node| self.nodes.add(self.ids.node_id(node), node))?;
        self.nodes.flush()?;
        self.copies.flush()?;
        for packs in Vec::from_iter(self.whole).chunks(MAX_GRANTS) {
            let grant = |(pack, keys): &(PackId, FrameKeys)| {
                Ok(Grant { pack: *pack, keys: ticket.seal_keys(*pack, keys)?, frames: Granted::Vault(keys.numbers()) })
            };
            let grants = packs.iter().map(grant).collect::<Result<_>>()?;
            self.reader.client.call(&GrantPacks { ticket: ticket.id(), grants })?;
        }
        Ok(top)
    }
}
