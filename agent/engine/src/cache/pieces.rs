//! The file of the pieces that chunks are made of. It has one record for each remembered chunk, end to end, and the
//! cached entries say where each is.
//!
//! A record is a checksum and a body. The checksum also covers the chunk's id, so a record is either true of that chunk
//! or ignored. It names no place in the vault, and so cannot go out of date. Backups only append, and the file is
//! compacted when too much of it is dead.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use holdfast_protocol::ChunkId;
use holdfast_protocol::pack::Checksum;

pub const CHECKSUM_BYTES: usize = 8;
const MAX_RECORD_BYTES: u32 = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// Where a record is in the file.
#[derive(Clone, Copy, minicbor::Encode, minicbor::Decode)]
pub struct PiecesAt {
    #[n(0)]
    pub offset: u64,
    #[n(1)]
    pub length: u32,
}

/// The record of a chunk, as it is written.
pub struct PiecesRecord(Vec<u8>);

impl PiecesRecord {
    pub fn new(id: ChunkId, body: &[u8]) -> Self {
        Self([&checksum(id, body)[..], body].concat())
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.0.len()
    }

    /// `None` if the record is damaged, or is that of another chunk.
    pub fn body(&self, id: ChunkId) -> Option<&[u8]> {
        let (expected, body) = self.0.split_first_chunk()?;
        (*expected == checksum(id, body)).then_some(body)
    }
}

fn checksum(id: ChunkId, body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Checksum::of(&[&id.0[..], body].concat()).0.0
}

/// It opens the file at the first read, so an unchanged backup never does.
pub struct PiecesReader {
    path: PathBuf,
    file: Option<File>,
}

impl PiecesReader {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// `None` if it cannot be read, for whatever cause.
    pub fn read(&mut self, at: PiecesAt) -> Option<PiecesRecord> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::open(&self.path).ok()?),
        };
        if at.length > MAX_RECORD_BYTES {
            return None;
        }
        let mut record = vec![0; at.length as usize];
        file.seek(SeekFrom::Start(at.offset)).and_then(|_| file.read_exact(&mut record)).ok()?;
        Some(PiecesRecord(record))
    }
}

/// It opens the file at the first record.
pub struct PiecesWriter {
    path: PathBuf,
    file: Option<BufWriter<File>>,
    /// The file's length when it was opened, and with all that has been appended.
    start: u64,
    end: u64,
}

impl PiecesWriter {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, start: 0, end: 0 }
    }

    pub fn append(&mut self, record: &PiecesRecord) -> io::Result<PiecesAt> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let mut file = File::options().create(true).write(true).truncate(false).open(&self.path)?;
                self.start = file.seek(SeekFrom::End(0))?;
                self.end = self.start;
                none.insert(BufWriter::with_capacity(BUFFER_BYTES, file))
            }
        };
        file.write_all(&record.0)?;
        let at = PiecesAt { offset: self.end, length: record.0.len() as u32 };
        self.end += u64::from(at.length);
        Ok(at)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), Write::flush)
    }

    /// Takes back all that was appended, since on a full disk the entries need the room more.
    pub fn give_up(self) {
        if let Some(file) = self.file {
            let _ = file.into_parts().0.set_len(self.start);
        }
    }
}
