//! Reading a file a second time, where its stamp cannot say whether the first read was good.
//!
//! If two reads agree, the file held those bytes at the moment between them. That is how a log that only grows is told
//! from a file that is being rewritten.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crc_fast::CrcAlgorithm::Crc64Nvme;
use crc_fast::Digest;

use super::stamps::FINE_TICK;
use crate::backup::run::Run;
use crate::platform;

const BUFFER_BYTES: usize = 256 << 10;

/// A checksum of all that one read gave, holes aside. It guards against accidents, not against the file's own writer.
pub struct Checksum(Digest);

impl Checksum {
    pub fn new() -> Self {
        Self(Digest::new(Crc64Nvme))
    }

    pub fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::new();
        checksum.update(bytes);
        checksum
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Whether the file's first `size` bytes still have this checksum. A pause first gives a writer time to show
    /// itself.
    pub fn still_matches(&self, run: &Run, mut file: &File, sparse: bool, size: u64) -> io::Result<bool> {
        std::thread::sleep(FINE_TICK);
        let mut again = Self::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        for data in data_ranges(file, sparse, 0..size) {
            file.seek(SeekFrom::Start(data.start))?;
            let mut reader = file.take(data.end - data.start);
            while let read @ 1.. = reader.read(&mut buffer)? {
                again.update(&buffer[..read]);
                run.report().counters.read_bytes.add(read as u64);
                if run.is_stopping() {
                    return Ok(false);
                }
            }
        }
        Ok(again.0.finalize() == self.0.finalize())
    }
}

/// The ranges of data between a file's holes. After a hole at the end comes an empty range.
pub fn data_ranges(file: &File, sparse: bool, within: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { mut start, end } = within;
    std::iter::from_fn(move || {
        let rest = Some(start..end).filter(|rest| !rest.is_empty())?;
        let data = if sparse { platform::data_after(file, rest).unwrap_or(end..end) } else { rest };
        start = data.end;
        Some(data)
    })
}
