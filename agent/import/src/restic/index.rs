//! Where each blob is.
//!
//! A repository may have tens of millions, so they go into a temporary SQLite database, which keeps a few megabytes in
//! memory and the rest in a file without a name.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use holdfast_engine::{Error, Report, Result, Workers};
use holdfast_plumbing::Stopwatch;
use holdfast_protocol::Array;
use rusqlite::{Connection, params};
use serde::Deserialize;
use tracing::info;

use super::files::{Files, MAX_BYTES};
use super::id::Id;
use super::key::OVERHEAD_BYTES;

const FOLDER: &str = "index";
/// A blob is known by the first 16 bytes of its id, as two numbers. What is read is checked against all of it.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16384;
    CREATE TABLE packs (number INTEGER PRIMARY KEY, id BLOB);
    CREATE TABLE blobs (high INTEGER, low INTEGER, pack INTEGER, offset INTEGER, length INTEGER, unpacked INTEGER);
    BEGIN;
";
/// Sorting once is much quicker than keeping the order all along.
const SORT: &str = "CREATE INDEX by_id ON blobs (high); COMMIT;";
const FIND: &str = "
    SELECT id, offset, length, unpacked FROM blobs JOIN packs ON number = pack WHERE high = ? AND low = ?
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub pack: Id,
    offset: u32,
    length: u32,
    /// The plain length, if the blob is compressed.
    pub unpacked: Option<u32>,
}

impl Place {
    pub fn range(&self) -> Range<u64> {
        self.offset.into()..u64::from(self.offset) + u64::from(self.length)
    }

    pub fn plain_bytes(&self) -> u64 {
        self.unpacked.unwrap_or(self.length - OVERHEAD_BYTES).into()
    }
}

#[derive(Deserialize)]
pub struct IndexFile {
    packs: Option<Vec<ListedPack>>,
}

#[derive(Deserialize)]
struct ListedPack {
    id: Id,
    blobs: Option<Vec<ListedBlob>>,
}

#[derive(Deserialize)]
struct ListedBlob {
    id: Id,
    offset: u32,
    length: u32,
    uncompressed_length: Option<u32>,
}

impl IndexFile {
    pub fn parse(json: &[u8]) -> std::result::Result<Self, String> {
        let file: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let is_possible = |blob: &ListedBlob| {
            let longest = blob.length.max(blob.uncompressed_length.unwrap_or(0));
            blob.length >= OVERHEAD_BYTES && u64::from(longest) <= MAX_BYTES
        };
        let is_sound = file.packs.iter().flatten().all(|pack| pack.blobs.iter().flatten().all(is_possible));
        if is_sound { Ok(file) } else { Err("it lists a blob that is too short, or over 1 GiB".to_owned()) }
    }
}

pub struct Index {
    database: Connection,
    /// The index files that it was made of.
    listed: Vec<Id>,
}

fn halves(Array(id): Id) -> [i64; 2] {
    let numbers = id.as_chunks().0;
    [numbers[0], numbers[1]].map(i64::from_be_bytes)
}

fn failure(cause: rusqlite::Error) -> Error {
    Error::io("keep restic's index in the temporary folder (TMPDIR)", io::Error::other(cause))
}

impl Index {
    /// A file that is damaged is left out with a warning. One that has gone leaves the index out of date.
    pub fn load(files: &Arc<Files>, workers: &Workers, report: &Report) -> Result<Self> {
        let clock = Stopwatch::start();
        let listed = files.store.list(FOLDER)?;
        let database = Connection::open("").map_err(failure)?;
        database.execute_batch(SCHEMA).map_err(failure)?;
        for (_, file) in files.documents(workers, FOLDER, &listed, IndexFile::parse) {
            report.check_interrupt()?;
            match file {
                Ok(file) => file.into_iter().try_for_each(|file| insert(&database, file)).map_err(failure)?,
                Err(damage) if damage.is_damage() => report.warn(format!("{damage}; run `restic repair index`")),
                Err(error) => return Err(error),
            }
        }
        database.execute_batch(SORT).map_err(failure)?;
        info!(ms = clock.ms(), files = listed.len(), "restic's index loaded");
        Ok(Self { database, listed })
    }

    /// Whether the repository still has exactly the index files that this was made of.
    pub fn is_current(&self, files: &Files) -> Result<bool> {
        Ok(files.store.list(FOLDER)? == self.listed)
    }

    /// A blob may be stored more than once.
    pub fn places(&self, id: Id) -> Result<Vec<Place>> {
        let read = |row: &rusqlite::Row| {
            let (pack, offset, length, unpacked) = row.try_into()?;
            Ok(Place { pack: Array(pack), offset, length, unpacked })
        };
        let find = || self.database.prepare_cached(FIND)?.query_map(halves(id), read)?.collect();
        let found: rusqlite::Result<_> = find();
        found.map_err(failure)
    }
}

fn insert(database: &Connection, file: IndexFile) -> rusqlite::Result<()> {
    let mut add_pack = database.prepare_cached("INSERT INTO packs VALUES (NULL, ?)")?;
    let mut add_blob = database.prepare_cached("INSERT INTO blobs VALUES (?, ?, ?, ?, ?, ?)")?;
    for ListedPack { id, blobs } in file.packs.into_iter().flatten() {
        let pack = add_pack.insert([id.0])?;
        for blob in blobs.into_iter().flatten() {
            let [high, low] = halves(blob.id);
            let unpacked = blob.uncompressed_length.filter(|&length| length > 0);
            add_blob.execute(params![high, low, pack, blob.offset, blob.length, unpacked])?;
        }
    }
    Ok(())
}
