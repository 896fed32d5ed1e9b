//! Packs in memory, laid out by hand, and a transport over them that counts how often each frame is fetched.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use holdfast_engine::frame::Chunks;
use holdfast_engine::tree::{
    ChunkRef, Entry, Extent, Head, Kind, Meta, Root, Slice, SlicedChunk, TreePath, TreeWriter,
};
use holdfast_engine::{Client, Listener, Reader, Report, Transport};
use holdfast_protocol::api::{ApiError, Call, Locate, Location, Signed};
use holdfast_protocol::pack::{Footer, PackWriter};
use holdfast_protocol::{ChunkId, Digest, FrameRef, HostId, LeaseId, PackId, PackKind, Place};
use holdfast_simulation::setup::{HOST_KEYS, KEYRING};

const LEASE: LeaseId = LeaseId([1; LeaseId::LEN]);
const FRAMES_PER_PACK: usize = 4;
const EXTENTS_PER_PART: usize = 50;
const NODES_PER_FRAME: usize = 4;

fn frame_ref(number: usize) -> FrameRef {
    let pack = PackId::new(LEASE, PackKind::Data, (number / FRAMES_PER_PACK) as u32).unwrap();
    FrameRef { pack, frame: (number % FRAMES_PER_PACK) as u16 }
}

/// A snapshot that is being put together.
#[derive(Default)]
pub struct Draft {
    frames: Vec<Chunks>,
    entries: Vec<Entry>,
}

impl Draft {
    /// Returns the number of a new, empty frame.
    pub fn frame(&mut self) -> usize {
        self.frames.push(Chunks::default());
        self.frames.len() - 1
    }

    pub fn store(&mut self, frame: usize, bytes: &[u8]) -> ChunkRef {
        self.store_as(HOST_KEYS.dedup().chunk_id(bytes), frame, bytes)
    }

    pub fn store_as(&mut self, id: ChunkId, number: usize, bytes: &[u8]) -> ChunkRef {
        let FrameRef { pack, frame } = frame_ref(number);
        ChunkRef { id, length: bytes.len() as u32, place: Place { pack, frame, slot: self.frames[number].push(bytes) } }
    }

    /// Files must come in the order of their names.
    pub fn file(&mut self, name: &str, extents: &[Extent]) {
        self.linked_file(name, None, extents);
    }

    pub fn linked_file(&mut self, name: &str, link: Option<(u64, u64)>, extents: &[Extent]) {
        let head = Head { kind: Kind::File, meta: Meta { mode: 0o600, link, ..Meta::default() } };
        let mut part = Entry::new(path(name), head);
        for extent in extents {
            if part.extents.len() == EXTENTS_PER_PART {
                let next = part.next_part();
                self.entries.push(Entry { more: true, ..std::mem::replace(&mut part, next) });
            }
            part.extents.push(extent.clone());
        }
        self.entries.push(part);
    }

    pub fn finish(mut self) -> Snapshot {
        let entries = std::mem::take(&mut self.entries);
        let mut frame = self.frame();
        let mut store = |node: &[u8]| {
            if self.frames[frame].count() == NODES_PER_FRAME {
                frame = self.frame();
            }
            Ok(self.store_as(HOST_KEYS.dedup().node_id(node), frame, node))
        };
        let mut writer = TreeWriter::new(HOST_KEYS.dedup());
        entries.into_iter().for_each(|entry| writer.push(entry, &mut store).unwrap());
        let tree = writer.finish(&mut store).unwrap();

        let mut packs = BTreeMap::new();
        let mut frames = self.frames.into_iter().enumerate().peekable();
        while let Some(pack) = frames.peek().map(|(number, _)| frame_ref(*number).pack) {
            let ((key, sealed_key), mut writer) = (HOST_KEYS.new_pack_key(pack).unwrap(), PackWriter::new(pack, 0));
            for (number, chunks) in frames.by_ref().take(FRAMES_PER_PACK) {
                let at = frame_ref(number);
                writer.add(at.frame, Some(&sealed_key), chunks.seal(key.frame(at), 1), Vec::new());
            }
            packs.insert(pack.to_string(), writer.finish().into_footer_and_bytes());
        }
        let root = Root {
            snapshot: LEASE.snapshot(),
            host: HostId([0; HostId::LEN]),
            host_name: "host".to_owned(),
            tags: Vec::new(),
            started: LEASE.opened(),
            list: Digest::of(b""),
            tree,
            paths: Vec::new(),
            missed: Default::default(),
            rules: None,
        };
        Snapshot { root, store: Arc::new(Store { packs: Mutex::new(packs), ..Store::default() }) }
    }
}

pub fn path(name: &str) -> TreePath {
    TreePath::from_slashes(name.as_bytes())
}

/// The slices as a chunk that must hash as `bytes` do.
pub fn sliced(bytes: &[u8], slices: Vec<Slice>) -> Extent {
    Extent::Sliced(SlicedChunk::new(HOST_KEYS.dedup().chunk_id(bytes), slices).unwrap())
}

pub struct Snapshot {
    pub root: Root,
    store: Arc<Store>,
}

impl Snapshot {
    /// A reader that has fetched nothing yet. The counts start again with it.
    pub fn reader(&self) -> Arc<Reader> {
        self.store.fetches.lock().unwrap().clear();
        self.store.problems.lock().unwrap().clear();
        Reader::new(Client::new(self.store.clone(), Report::new(self.store.clone())), KEYRING.clone())
    }

    pub fn fetches_of(&self, frame: usize) -> usize {
        self.store.fetches.lock().unwrap().get(&frame_ref(frame)).copied().unwrap_or(0)
    }

    /// How often the frame was fetched that was fetched most, be it of data or of the tree.
    pub fn most_fetches(&self) -> usize {
        self.store.fetches.lock().unwrap().values().copied().max().unwrap_or(0)
    }

    /// The missed paths with their causes, and the warnings, sorted.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.store.problems.lock().unwrap().clone();
        problems.sort();
        problems
    }

    pub fn damage(&self, frame: usize) {
        let at = frame_ref(frame);
        let mut packs = self.store.packs.lock().unwrap();
        let (footer, bytes) = packs.get_mut(&at.pack.to_string()).unwrap();
        bytes[footer.frames[usize::from(at.frame)].offset as usize] ^= 1;
    }
}

#[derive(Default)]
struct Store {
    /// By their ids, which serve as their URLs.
    packs: Mutex<BTreeMap<String, (Footer, Vec<u8>)>>,
    fetches: Mutex<BTreeMap<FrameRef, usize>>,
    problems: Mutex<Vec<String>>,
}

impl Transport for Store {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        assert_eq!(name, Locate::NAME);
        let packs = self.packs.lock().unwrap();
        let locate = |pack: &PackId| {
            let (Footer { keys, frames, .. }, _) = packs.get(&pack.to_string())?;
            let get = Signed { url: pack.to_string(), headers: Vec::new() };
            Some(Location { get, keys: keys.clone(), frames: frames.clone() })
        };
        let asked: Locate = serde_json::from_slice(body).unwrap();
        Ok(serde_json::to_vec(&Vec::from_iter(asked.packs.iter().map(locate))).unwrap())
    }

    fn put(&self, _: &Signed, _: &[&[u8]]) -> Result<(), ApiError> {
        panic!("reading stores nothing")
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        let packs = self.packs.lock().unwrap();
        let (footer, bytes) = &packs[&from.url];
        for frame in footer.frames.iter().filter(|frame| range.contains(&frame.range().start)) {
            *self.fetches.lock().unwrap().entry(FrameRef { pack: footer.pack, frame: frame.number }).or_default() += 1;
        }
        Ok(bytes[range.start as usize..range.end as usize].to_vec())
    }
}

impl Listener for Store {
    fn missed(&self, path: &TreePath, cause: &str) {
        self.problems.lock().unwrap().push(format!("{path}: {cause}"));
    }

    fn warning(&self, message: &str) {
        self.problems.lock().unwrap().push(message.to_owned());
    }
}
