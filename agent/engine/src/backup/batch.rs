//! What flows down the pipeline: a few megabytes of file data, and what to make of it, in tree order.

use std::ops::Range;

use holdfast_protocol::ChunkId;

use crate::cache::{CachedPart, CachedStamp, PiecesAt, PiecesRecord};
use crate::tree::{Entry, Extent, Slice, TreePath};

/// About what an entry takes in memory, with its path and its attributes.
const ENTRY_BYTES: usize = 400;

/// One step in building the tree.
pub enum Item {
    /// An entry that has no contents.
    Ready(Box<Entry>),
    /// A part of an unchanged file. The first has its head again.
    Cached(Box<CachedPart>),
    /// A file's first part, or the part at which its cached ones stop. Its extents follow, up to an `End`. With a
    /// stamp, the next backup need not read the file.
    Begin(Box<Entry>, Option<CachedStamp>),
    Chunk(ReadChunk),
    /// A chunk whose places are known without asking.
    Stored(Extent, Remembered),
    /// The same, with its range in the data, since some of it may be in frames that the backup leaves.
    MayMove(Extent, Range<usize>, Remembered),
    Hole(u64),
    End,
    /// Like `End`, but the next backup must read the last part again.
    EndEarly,
    /// Takes back all parts of the current file.
    Discard,
    /// A path, and the earlier one that it is another name for.
    Link(Box<(TreePath, TreePath)>),
}

/// A chunk that the vault may lack.
pub struct ReadChunk {
    pub id: ChunkId,
    /// Where it is in the batch's data.
    pub range: Range<usize>,
    /// What the file's last version has of it, in order.
    pub matches: Vec<Match>,
    pub remembered: Remembered,
}

/// Bytes of a chunk that are stored already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    /// Where they start in the chunk.
    pub at: u32,
    pub slice: Slice,
}

/// What the cache is to keep of a chunk's pieces.
#[derive(Default)]
pub enum Remembered {
    #[default]
    Nothing,
    Already(PiecesAt),
    New(PiecesRecord),
}

impl Remembered {
    fn bytes_in_memory(&self) -> usize {
        if let Self::New(record) = self { record.bytes_in_memory() } else { 0 }
    }
}

impl Item {
    /// What it points to, apart from the batch's data.
    pub fn bytes_in_memory(&self) -> usize {
        let of_slices = |extent: &Extent| extent.slice_count() * size_of::<Slice>();
        let of_entry = |entry: &Entry| {
            ENTRY_BYTES + entry.extents.iter().map(|extent| size_of::<Extent>() + of_slices(extent)).sum::<usize>()
        };
        match self {
            Self::Ready(entry) | Self::Begin(entry, _) => of_entry(entry),
            Self::Cached(part) => of_entry(&part.entry) + size_of_val(&part.pieces[..]),
            Self::Chunk(chunk) => size_of_val(&chunk.matches[..]) + chunk.remembered.bytes_in_memory(),
            Self::Stored(extent, remembered) | Self::MayMove(extent, _, remembered) => {
                of_slices(extent) + remembered.bytes_in_memory()
            }
            _ => 0,
        }
    }
}

#[derive(Default)]
pub(super) struct Batch {
    /// What the chunks' ranges point into.
    pub data: Vec<u8>,
    pub items: Vec<Item>,
}

impl Batch {
    pub fn bytes_in_memory(&self) -> usize {
        self.data.len() + self.items.iter().map(|item| size_of::<Item>() + item.bytes_in_memory()).sum::<usize>()
    }

    pub fn needs_data(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Chunk(_) | Item::MayMove(..)))
    }

    pub fn chunk_ids(&self) -> impl Iterator<Item = ChunkId> + '_ {
        self.items.iter().filter_map(|item| if let Item::Chunk(chunk) = item { Some(chunk.id) } else { None })
    }
}
