//! Fetches frames by signed URL and opens them with the keyring or a ticket. No byte leaves here unchecked
//! against its id.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use holdfast_plumbing::lock;
use holdfast_protocol::api::{Call, ErrorCode, Locate, LocateGranted, Location};
use holdfast_protocol::pack::{Frame, MAX_FRAME_BYTES, MAX_PACK_BYTES};
use holdfast_protocol::records::{Sealed, Snapshot};
use holdfast_protocol::{ChunkId, FrameRef, PackId, Scope};

use crate::client::bad_reply;
use crate::frame::Chunks;
use crate::keys::{DedupKeys, FrameKey, IdKeys, ReadKeys, Ticket};
use crate::open_frame::{OpenFrame, Unread};
use crate::scratch::{Scratch, Stay};
use crate::tree::{ChunkRef, Node, Root, Slice, SlicedChunk};
use crate::{Client, Error, Result};

/// The locations of this many packs always fit in one reply.
pub(crate) const LOCATE_PACKS: usize = 32;
const KEPT_LOCATIONS: usize = 1024;
const KEPT_TREE_BYTES: usize = 8 << 20;
/// One request fetches neighbouring frames up to this size. It never reads through a gap, since a request costs about
/// as much as sending 4 KiB, which is the smallest frame.
const REQUEST_BYTES: u64 = 4 << 20;

enum Access {
    Keyring(ReadKeys),
    Ticket(Ticket),
}

pub struct Reader {
    pub client: Client,
    access: Access,
    ids: IdKeys,
    /// `None` for a pack that the vault lacks.
    locations: Mutex<HashMap<PackId, Option<Arc<Location>>>>,
    /// The tree frames that were read last, with the most recent at the back.
    tree_frames: Mutex<VecDeque<(FrameRef, Arc<Chunks>)>>,
    kept_tree_bytes: AtomicUsize,
    whole_tree: Mutex<Weak<KeptTree>>,
}

/// While it lives, the reader keeps every tree frame that it fetches, for a caller that reads a tree more than once.
pub(crate) struct KeptTree {
    scratch: Arc<Scratch>,
    frames: Mutex<HashMap<FrameRef, Arc<OpenFrame>>>,
}

/// A frame as it is stored.
pub struct Fetched {
    pub at: FrameRef,
    /// Its sealed key if it has one, and its bytes; or why they are not to be had.
    pub stored: std::result::Result<(Option<Sealed>, Vec<u8>), String>,
}

impl Fetched {
    /// The scope that its key names.
    pub(crate) fn scope(&self) -> Option<Scope> {
        Some(self.stored.as_ref().ok()?.0.as_ref()?.scope)
    }
}

fn describe(at: FrameRef) -> String {
    format!("frame {} of pack {}", at.frame, at.pack)
}

fn find_frame(location: &Location, number: u16) -> Option<&Frame> {
    let sound = |frame: &&Frame| frame.length as usize <= MAX_FRAME_BYTES && frame.range().end <= MAX_PACK_BYTES;
    location.frames.iter().find(|frame| frame.number == number).filter(sound)
}

impl Reader {
    pub fn new(client: Client, keys: impl Into<ReadKeys>) -> Arc<Self> {
        Self::with(client, IdKeys::default(), Access::Keyring(keys.into()))
    }

    pub(crate) fn for_ticket(client: Client, ticket: Ticket) -> Arc<Self> {
        Self::with(client, IdKeys::only(ticket.dedup()), Access::Ticket(ticket))
    }

    fn with(client: Client, ids: IdKeys, access: Access) -> Arc<Self> {
        let (locations, tree_frames, whole_tree) = Default::default();
        Arc::new(Self {
            client,
            access,
            ids,
            locations,
            tree_frames,
            kept_tree_bytes: KEPT_TREE_BYTES.into(),
            whole_tree,
        })
    }

    /// `None` for a ticket.
    pub(crate) fn keys(&self) -> Option<&ReadKeys> {
        if let Access::Keyring(keys) = &self.access { Some(keys) } else { None }
    }

    /// Whether its key is for one group or one machine.
    pub fn is_limited(&self) -> bool {
        matches!(&self.access, Access::Keyring(keys) if keys.is_limited())
    }

    /// Whether its key is meant to open this snapshot.
    pub fn covers(&self, snapshot: &Snapshot) -> bool {
        matches!(&self.access, Access::Keyring(keys) if keys.covers(snapshot.contents.root.scope))
    }

    pub fn root(&self, snapshot: &Snapshot) -> Result<Root> {
        match &self.access {
            Access::Keyring(keys) => {
                Root::open(keys, snapshot).inspect(|_| self.ids.note(keys, snapshot.contents.root.scope))
            }
            Access::Ticket(_) => Err(Error::Refused("a ticket opens no snapshot".to_owned())),
        }
    }

    /// Asks in batches for the URLs of packs that are about to be needed.
    pub fn locate(&self, packs: &[PackId]) -> Result<()> {
        let unknown: Vec<_> = packs.iter().copied().filter(|pack| !self.is_located(*pack)).collect();
        unknown.chunks(LOCATE_PACKS).try_for_each(|batch| self.client.retry(|| self.request_locations(batch)).map(drop))
    }

    pub(crate) fn is_located(&self, pack: PackId) -> bool {
        lock(&self.locations).contains_key(&pack)
    }

    fn request_locations(&self, packs: &[PackId]) -> Result<Vec<Option<Arc<Location>>>> {
        let found = match self.access {
            Access::Keyring(_) => self.client.call_once(&Locate { packs: packs.to_vec() })?,
            Access::Ticket(_) => self.client.call_once(&LocateGranted { packs: packs.to_vec() })?,
        };
        if found.len() != packs.len() {
            return Err(bad_reply(Locate::NAME, "it has the wrong number of packs"));
        }
        let found: Vec<_> = found.into_iter().map(|location| location.map(Arc::new)).collect();
        let mut locations = lock(&self.locations);
        if locations.len() >= KEPT_LOCATIONS {
            locations.clear();
        }
        locations.extend(packs.iter().copied().zip(found.iter().cloned()));
        Ok(found)
    }

    fn location(&self, pack: PackId) -> Result<Option<Arc<Location>>> {
        let known = lock(&self.locations).get(&pack).cloned();
        known.map_or_else(|| Ok(self.request_locations(&[pack])?.swap_remove(0)), Ok)
    }

    /// Groups a pack's sorted frames into runs that are each worth one request, with their sizes.
    pub fn runs(&self, pack: PackId, frames: impl IntoIterator<Item = u16>) -> Result<Vec<(Vec<u16>, u64)>> {
        let location = self.client.retry(|| self.location(pack))?;
        let mut runs: Vec<(Vec<u16>, std::ops::Range<u64>)> = Vec::new();
        for number in frames {
            let range =
                location.as_deref().and_then(|location| find_frame(location, number)).map_or(0..0, Frame::range);
            match runs.last_mut() {
                Some((numbers, run)) if range.start == run.end && range.end - run.start <= REQUEST_BYTES => {
                    numbers.push(number);
                    run.end = range.end;
                }
                _ => runs.push((vec![number], range)),
            }
        }
        Ok(runs.into_iter().map(|(numbers, run)| (numbers, run.end - run.start)).collect())
    }

    /// Fetches one run in one request. Missing data is no error here: it is reported frame by frame.
    pub fn fetch(&self, pack: PackId, frames: &[u16]) -> Result<Vec<Fetched>> {
        // The URL may have expired, or compaction may have moved the pack, so any failure asks for it afresh.
        let attempt = || self.fetch_once(pack, frames).inspect_err(|_| drop(lock(&self.locations).remove(&pack)));
        let is_gone =
            |result: &Result<_>| result.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::NotFound));
        let mut result = self.client.retry(attempt);
        if is_gone(&result) {
            result = self.client.retry(attempt);
        }
        match result {
            Err(error) if matches!(error.code(), Some(ErrorCode::NotFound | ErrorCode::Damaged)) => {
                Ok(unavailable(pack, frames, &error.to_string()))
            }
            other => other,
        }
    }

    fn fetch_once(&self, pack: PackId, numbers: &[u16]) -> Result<Vec<Fetched>> {
        let Some(location) = self.location(pack)? else { return Ok(unavailable(pack, numbers, "the pack is missing")) };
        let ranges = || numbers.iter().filter_map(|&number| find_frame(&location, number)).map(Frame::range);
        let (start, end) = (ranges().map(|range| range.start).min(), ranges().map(|range| range.end).max());
        let (start, end) = start.zip(end).unwrap_or_default();
        let mut bytes =
            if start < end { self.client.download_once(pack, &location.get, start..end)? } else { Vec::new() };
        self.client.report.counters.fetches.add((start < end).into());
        self.client.report.counters.fetched_bytes.add(bytes.len() as u64);
        let mut stored = |number| {
            let frame = find_frame(&location, number).ok_or("the pack lacks it")?;
            let at = (frame.range().start - start) as usize;
            let length = frame.length as usize;
            let bytes = if numbers.len() == 1 && bytes.len() == length {
                std::mem::take(&mut bytes)
            } else {
                bytes.get(at..at + length).ok_or("the pack is cut short")?.to_vec()
            };
            Ok((frame.key.and_then(|key| location.keys.get(usize::from(key))).cloned(), bytes))
        };
        Ok(numbers.iter().map(|&frame| Fetched { at: FrameRef { pack, frame }, stored: stored(frame) }).collect())
    }

    pub(crate) fn frame_key(&self, Fetched { at, stored }: &Fetched) -> Option<FrameKey> {
        let sealed = stored.as_ref().ok()?.0.as_ref()?;
        match &self.access {
            Access::Keyring(keys) => {
                let key = keys.open_pack_key(at.pack, sealed)?;
                self.ids.note(keys, sealed.scope);
                Some(key.frame(*at))
            }
            Access::Ticket(ticket) => ticket.frame_key(*at, sealed),
        }
    }

    pub fn open(&self, fetched: Fetched) -> Result<Chunks> {
        let key = self.frame_key(&fetched);
        let Fetched { at, stored } = fetched;
        let (_, bytes) = stored.map_err(|cause| Error::damaged(describe(at), cause))?;
        let key = key.ok_or_else(|| Error::damaged(describe(at), "its key does not decrypt"))?;
        Chunks::open(key, bytes).map_err(|cause| Error::format(describe(at), cause))
    }

    /// Fetches and opens one frame.
    pub fn frame(&self, at: FrameRef) -> Result<Chunks> {
        self.open(self.fetch(at.pack, &[at.frame])?.swap_remove(0))
    }

    /// A file's chunk, from the frame that its place names.
    pub fn chunk<'a>(&self, frame: &'a Chunks, chunk: &ChunkRef) -> Result<&'a [u8]> {
        checked(frame, chunk, |bytes| self.has_id(bytes, chunk.id))
    }

    /// A sliced chunk's bytes. `frame` is asked once for each frame that they need.
    pub fn assemble(
        &self,
        sliced: &SlicedChunk,
        mut frame: impl FnMut(FrameRef) -> Result<Arc<Chunks>>,
    ) -> Result<Vec<u8>> {
        let mut bytes = vec![0; sliced.length as usize];
        let mut chunks = sliced.stored_chunks();
        chunks.sort_by_key(|chunk| chunk.place.frame_ref());
        for chunks in chunks.chunk_by(|a, b| a.place.frame_ref() == b.place.frame_ref()) {
            let frame = frame(chunks[0].place.frame_ref())?;
            for chunk in chunks {
                sliced.fill(&mut bytes, chunk, self.chunk(&frame, chunk)?);
            }
        }
        self.check_assembled(sliced.id, &bytes).map(|()| bytes)
    }

    /// Checks a sliced chunk's bytes, once they have been put together.
    pub(crate) fn check_assembled(&self, id: ChunkId, bytes: &[u8]) -> Result<()> {
        if !self.has_id(bytes, id) {
            return Err(Error::damaged("the tree", "a chunk's slices do not match its id"));
        }
        Ok(())
    }

    /// Part of a file's chunk, all of which has been checked. `None` if only the vault has it.
    pub(crate) fn slice<'a>(&self, frame: &'a OpenFrame, slice: &Slice) -> Option<Result<Cow<'a, [u8]>>> {
        match frame.read(slice, |bytes| self.has_id(bytes, slice.chunk.id)) {
            Ok(bytes) => Some(Ok(bytes)),
            Err(Unread::Mismatch) => Some(Err(mismatch(&slice.chunk))),
            Err(Unread::NotHeld) => None,
        }
    }

    /// Whether these are the bytes of a file's chunk with this id, which comes from a tree that this reader has read.
    pub fn has_id(&self, bytes: &[u8], id: ChunkId) -> bool {
        self.ids.any(|keys| keys.chunk_id(bytes) == id)
    }

    /// Opens a frame, and returns the keys of its chunks' ids with it.
    pub(crate) fn open_with_ids(&self, fetched: Fetched) -> Result<(Chunks, DedupKeys)> {
        let (at, scope) = (fetched.at, fetched.scope());
        let chunks = self.open(fetched)?;
        let keys = scope.and_then(|scope| self.ids.of(scope));
        Ok((chunks, keys.ok_or_else(|| Error::damaged(describe(at), "its key names no scope"))?))
    }

    pub fn node(&self, node: &ChunkRef) -> Result<Node> {
        let at = node.place.frame_ref();
        let recent;
        let kept = self.kept_tree_frame(at)?;
        let has_id = |bytes: &[u8]| self.ids.any(|keys| keys.node_id(bytes) == node.id);
        let bytes = match kept.as_ref().map_or(Err(Unread::NotHeld), |kept| kept.read(&Slice::whole(*node), has_id)) {
            Ok(bytes) => bytes,
            Err(Unread::Mismatch) => return Err(mismatch(node)),
            Err(Unread::NotHeld) => {
                recent = self.tree_frame(at)?;
                checked(&recent, node, has_id)?.into()
            }
        };
        self.client.report.counters.nodes.add(1);
        Node::from_bytes(&bytes).map_err(|cause| Error::format(describe(at), cause))
    }

    pub(crate) fn keep_tree(&self, scratch: &Arc<Scratch>) -> Arc<KeptTree> {
        let tree = Arc::new(KeptTree { scratch: Arc::clone(scratch), frames: Mutex::default() });
        *lock(&self.whole_tree) = Arc::downgrade(&tree);
        tree
    }

    pub(crate) fn has_tree_frame(&self, at: FrameRef) -> bool {
        lock(&self.tree_frames).iter().any(|(recent, _)| *recent == at)
            || lock(&self.whole_tree).upgrade().is_some_and(|tree| lock(&tree.frames).contains_key(&at))
    }

    /// Fetches a frame for the [`KeptTree`] if need be. `None` if it is to be had from [`Self::tree_frame`] instead.
    pub(crate) fn kept_tree_frame(&self, at: FrameRef) -> Result<Option<Arc<OpenFrame>>> {
        let Some(tree) = lock(&self.whole_tree).upgrade() else { return Ok(None) };
        if !self.has_tree_frame(at) {
            let frame = self.frame(at)?;
            match OpenFrame::new(frame.clone()).keep_all(&tree.scratch, Stay::Long) {
                Some(kept) => drop(lock(&tree.frames).insert(at, Arc::new(kept))),
                None => self.add_recent_tree_frame(at, &Arc::new(frame)),
            }
        }
        Ok(lock(&tree.frames).get(&at).cloned())
    }

    /// Keeps up to this much of the tree, for a caller that goes back and forth in it.
    pub fn keep_tree_bytes(&self, bytes: usize) {
        self.kept_tree_bytes.store(bytes, Relaxed);
    }

    pub(crate) fn tree_frame(&self, at: FrameRef) -> Result<Arc<Chunks>> {
        let kept = {
            let mut frames = lock(&self.tree_frames);
            frames.iter().position(|(kept, _)| *kept == at).and_then(|position| frames.remove(position))
        };
        let frame = kept.map_or_else(|| self.frame(at).map(Arc::new), |(_, frame)| Ok(frame))?;
        self.add_recent_tree_frame(at, &frame);
        Ok(frame)
    }

    fn add_recent_tree_frame(&self, at: FrameRef, frame: &Arc<Chunks>) {
        let mut frames = lock(&self.tree_frames);
        while frames.iter().map(|(_, frame)| frame.bytes()).sum::<usize>() > self.kept_tree_bytes.load(Relaxed) {
            frames.pop_front();
        }
        frames.push_back((at, Arc::clone(frame)));
    }
}

fn unavailable(pack: PackId, frames: &[u16], cause: &str) -> Vec<Fetched> {
    frames.iter().map(|&frame| Fetched { at: FrameRef { pack, frame }, stored: Err(cause.to_owned()) }).collect()
}

fn checked<'a>(frame: &'a Chunks, chunk: &ChunkRef, has_its_id: impl FnOnce(&[u8]) -> bool) -> Result<&'a [u8]> {
    let bytes = frame.get(chunk.place.slot).filter(|bytes| bytes.len() == chunk.length as usize && has_its_id(bytes));
    bytes.ok_or_else(|| mismatch(chunk))
}

fn mismatch(chunk: &ChunkRef) -> Error {
    Error::damaged(describe(chunk.place.frame_ref()), format!("slot {} does not match its id", chunk.place.slot))
}
