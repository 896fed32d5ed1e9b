//! An index of the chunks that the files being read had in the last backup.
//!
//! A file may have millions, and a tar archive's members come in any order. So the index is a temporary SQLite
//! database, which keeps two megabytes in memory and the rest in a file without a name.

use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::{ChunkId, FrameSet};
use rusqlite::{Connection, OptionalExtension, params};

use super::allowance::listed_bytes;
use super::pieces::{Piece, PieceSize, Pieces};
use crate::Report;
use crate::cache::{CachedPart, PiecesAt, PiecesReader};
use crate::tree::{Extent, Slice, append};

/// Chunks are numbered in the order of their files. A mark leads to one. It is either the start of the chunk's id, or
/// a mix of its file's key and one of its pieces.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -2048;
    CREATE TABLE versions (file INTEGER PRIMARY KEY, first INTEGER, sizes INTEGER, listed INTEGER, mtime INTEGER,
        bytes INTEGER);
    CREATE TABLE chunks (number INTEGER PRIMARY KEY, file INTEGER, chunk BLOB);
    CREATE TABLE marks (mark INTEGER PRIMARY KEY, number INTEGER);
    BEGIN;
";
/// After an interrupted backup a file has two runs of parts, and the older comes last.
const ADD_TO_VERSION: &str = "
    INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET sizes = sizes | excluded.sizes, listed = listed + excluded.listed, mtime = excluded.mtime, bytes = excluded.bytes
";
/// How many of a chunk's lowest pieces lead to it.
const LOWEST_MARKS: usize = 1;
/// The chunks of a file of so few are all neighbours of its first, and need no marks.
const UNMARKED_CHUNKS: usize = 2;

/// A keyed hash of a file's path.
#[derive(Clone, Copy)]
pub struct FileKey(pub i64);

/// A file as the last backup had it.
#[derive(Clone, Copy)]
pub struct Version {
    pub file: FileKey,
    /// The number of its first chunk.
    pub first: i64,
    /// The [bits](PieceSize::bit) of the sizes at which its chunks were cut.
    sizes: u8,
    /// The [`listed_bytes`] of its parts.
    pub listed_bytes: u64,
    /// In nanoseconds, which wrap around.
    pub mtime: i64,
    pub bytes: u64,
}

impl Version {
    pub fn sizes(self) -> impl Iterator<Item = PieceSize> {
        PieceSize::FINEST.and_coarser().filter(move |size| self.sizes & size.bit() != 0)
    }
}

pub struct EarlierChunk {
    pub number: i64,
    pub extent: Extent,
    pub pieces: Option<PiecesAt>,
}

enum Database {
    /// A first backup and an unchanged one never need it.
    Unopened,
    Open(Connection),
    Failed,
}

pub struct Earlier {
    database: Mutex<Database>,
    records: Mutex<PiecesReader>,
    /// The frames that the backup may name.
    trusted: Arc<FrameSet>,
    may_slice: bool,
    report: Arc<Report>,
}

fn mark_of_id(ChunkId(id): ChunkId) -> i64 {
    i64::from_be_bytes(*id.first_chunk().expect("an id is longer than a mark"))
}

fn mark_of_piece(FileKey(file): FileKey, piece: Piece) -> i64 {
    file ^ piece.number()
}

fn read_chunk(row: &rusqlite::Row) -> rusqlite::Result<EarlierChunk> {
    let decoded = minicbor::decode(row.get_ref(1)?.as_blob()?);
    let (extent, pieces) = decoded.map_err(|cause| rusqlite::types::FromSqlError::Other(cause.into()))?;
    Ok(EarlierChunk { number: row.get(0)?, extent, pieces })
}

/// Returns the chunk's number.
fn insert_chunk(
    database: &Connection,
    file: FileKey,
    chunk: (&Extent, Option<PiecesAt>),
    marks: impl Iterator<Item = i64>,
) -> rusqlite::Result<i64> {
    let mut bytes = Vec::new();
    append(&mut bytes, chunk);
    let number = database.prepare_cached("INSERT INTO chunks VALUES (NULL, ?, ?)")?.insert(params![file.0, bytes])?;
    let mut insert_mark = database.prepare_cached("INSERT OR IGNORE INTO marks VALUES (?, ?)")?;
    for mark in marks {
        insert_mark.execute([mark, number])?;
    }
    Ok(number)
}

impl Earlier {
    pub fn new(records: PiecesReader, trusted: Arc<FrameSet>, may_slice: bool, report: Arc<Report>) -> Self {
        Self { database: Mutex::new(Database::Unopened), records: Mutex::new(records), trusted, may_slice, report }
    }

    pub fn is_usable(&self, slice: &Slice) -> bool {
        self.trusted.contains(slice.chunk.place.frame_ref())
    }

    /// The part's chunks, with their ids.
    fn chunks<'a>(&self, part: &'a CachedPart) -> impl Iterator<Item = (ChunkId, &'a Extent, Option<PiecesAt>)> {
        let allowed = part.extents().filter(|(extent, _)| self.may_slice || extent.slice_count() == 0);
        allowed.filter_map(|(extent, at)| Some((extent.id()?, extent, at)))
    }

    /// Adds a part of a file's last version. The parts of a file must come in order.
    ///
    /// A chunk that cannot be used is still found by its id. It is then stored again as it was, rather than sliced, and
    /// a repair can mend the older snapshots from that copy.
    pub fn add(&self, file: FileKey, part: &CachedPart) {
        let entry = &part.entry;
        let is_marked = entry.key.offset > 0 || entry.more || entry.extents.len() > UNMARKED_CHUNKS;
        self.write(|database| {
            let mut first = None;
            let mut sizes = 0;
            for (id, extent, at) in self.chunks(part) {
                let pieces = at.and_then(|at| self.pieces(extent, at));
                sizes |= pieces.as_ref().map_or(0, |pieces| pieces.size.bit());
                let has_marks = is_marked && extent.slices().any(|slice| self.is_usable(&slice));
                let marks = pieces.iter().filter(|_| has_marks).flat_map(|pieces| pieces.marks(LOWEST_MARKS));
                let marks = marks.map(|piece| mark_of_piece(file, piece)).chain([mark_of_id(id)]);
                let number = insert_chunk(database, file, (extent, at.filter(|_| pieces.is_some())), marks)?;
                first.get_or_insert(number);
            }
            let mtime = part.cached_stamp.stamp.mtime.total_nanos() as i64;
            let (listed, bytes) = (listed_bytes(&entry.extents) as i64, entry.end() as i64);
            let values = params![file.0, first.unwrap_or_default(), sizes, listed, mtime, bytes];
            database.prepare_cached(ADD_TO_VERSION)?.execute(values).map(drop)
        });
    }

    /// Adds only a part's sliced chunks, so that they are found by their ids under any path.
    pub fn add_sliced(&self, part: &CachedPart) {
        for (id, extent, at) in self.chunks(part).filter(|(_, extent, _)| matches!(extent, Extent::Sliced(_))) {
            let marks = std::iter::once(mark_of_id(id));
            self.write(|database| insert_chunk(database, FileKey(0), (extent, at), marks).map(drop));
        }
    }

    /// `file` is called only if there is anything to look in.
    pub fn version(&self, file: impl FnOnce() -> FileKey) -> Option<Version> {
        self.read(|database| {
            let file = file();
            let read = |row: &rusqlite::Row| {
                let (first, sizes, listed, mtime, bytes) = <(i64, u8, i64, i64, i64)>::try_from(row)?;
                Ok(Version { file, first, sizes, listed_bytes: listed as u64, mtime, bytes: bytes as u64 })
            };
            let sql = "SELECT first, sizes, listed, mtime, bytes FROM versions WHERE file = ?";
            database.prepare_cached(sql)?.query_row([file.0], read).optional()
        })?
    }

    pub fn find(&self, id: ChunkId, length: usize) -> Option<EarlierChunk> {
        let sql = "SELECT number, chunk FROM marks JOIN chunks USING (number) WHERE mark = ?";
        let found =
            self.read(|database| database.prepare_cached(sql)?.query_row([mark_of_id(id)], read_chunk).optional());
        found?.filter(|chunk| chunk.extent.id() == Some(id) && chunk.extent.length() == length as u64)
    }

    /// The file's chunks that `marks` lead to, the one numbered `near`, and the neighbours of all those. They come in
    /// the file's order.
    pub fn similar(&self, file: FileKey, marks: &[Piece], near: i64) -> Vec<EarlierChunk> {
        let found = self.read(|database| {
            let mut follow = database.prepare_cached("SELECT number FROM marks WHERE mark = ?")?;
            let mut numbers = vec![near];
            for &piece in marks {
                numbers.extend(follow.query_row([mark_of_piece(file, piece)], |row| row.get::<_, i64>(0)).optional()?);
            }
            numbers = numbers.into_iter().flat_map(|number| number - 1..=number + 1).collect();
            numbers.sort_unstable();
            numbers.dedup();
            let mut select =
                database.prepare_cached("SELECT number, chunk FROM chunks WHERE number = ? AND file = ?")?;
            let chunks = numbers.into_iter().map(|number| select.query_row([number, file.0], read_chunk).optional());
            chunks.filter_map(Result::transpose).collect()
        });
        found.unwrap_or_default()
    }

    /// `None` if the record is lost or damaged.
    pub fn pieces(&self, extent: &Extent, at: PiecesAt) -> Option<Pieces> {
        let content = extent.content(0)?;
        let record = lock(&self.records).read(at)?;
        Pieces::from_record(&record, content.id, content.length)
    }

    fn write(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<()>) {
        let mut database = lock(&self.database);
        if matches!(*database, Database::Unopened) {
            match Connection::open("").and_then(|opened| opened.execute_batch(SCHEMA).map(|()| opened)) {
                Ok(opened) => *database = Database::Open(opened),
                Err(error) => self.fail(&mut database, &error),
            }
        }
        drop(database);
        self.read(write);
    }

    /// `None` if the database is not open.
    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let mut database = lock(&self.database);
        let Database::Open(connection) = &*database else { return None };
        read(connection).inspect_err(|error| self.fail(&mut database, error)).ok()
    }

    fn fail(&self, database: &mut Database, error: &rusqlite::Error) {
        *database = Database::Failed;
        self.report.warn(format!(
            "storing changed files in full, since their last versions cannot be listed in the temporary folder \
             (TMPDIR): {error}"
        ));
    }
}
