//! Adds the contents of large files and streams to batches, as chunks for the workers to hash.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::batcher::{BATCH_BYTES, Batcher, Job};
use super::read::blocks::{self, Block, BlockSize};
use super::read::checksum::Checksum;
use super::read::cutter::{CutBlock, Cutter, cut_block};
use super::read::read_up_to;
use crate::Result;

/// A shorter range of a file is read like a stream, so that it can share a batch with what came before.
const LONG_RANGE_BYTES: u64 = 4 * BATCH_BYTES as u64;

impl Batcher<'_> {
    /// Adds all that `reader` has to the current file, and returns how much that was. The inner error is the reader's.
    pub fn contents(&mut self, reader: impl Read) -> Result<io::Result<u64>> {
        self.add_reader(reader, None)
    }

    /// Like [`Self::contents`], for a range of a file, which several threads may read at once. What is added also goes
    /// into `checksum`.
    pub(super) fn file_contents(
        &mut self,
        mut file: &File,
        range: Range<u64>,
        checksum: Option<&mut Checksum>,
    ) -> Result<io::Result<u64>> {
        let length = range.end - range.start;
        if length >= LONG_RANGE_BYTES
            && let Ok(shared) = file.try_clone()
        {
            return self.add_blocks(&mut blocks::of_file(self.block_size(), shared, range), 0, checksum);
        }
        match file.seek(SeekFrom::Start(range.start)) {
            Ok(_) => self.add_reader(file.take(length), checksum),
            Err(error) => Ok(Err(error)),
        }
    }

    fn add_reader(&mut self, mut reader: impl Read, mut checksum: Option<&mut Checksum>) -> Result<io::Result<u64>> {
        let size = self.block_size();
        if self.data.len() >= size.step {
            self.flush()?;
        }
        // The batch so far is filled up, and serves as the first block.
        let start = self.data.len();
        self.data.reserve_exact(size.full - start);
        if let Err(error) = read_up_to(&mut reader, size.full - start, &mut self.data) {
            return Ok(Err(error));
        }
        let cuts = cut_block(&self.run.chunker, size, &self.data, start, &[]);
        let overlap = (self.data.len() == size.full).then(|| size.overlap(&self.data));
        let added = self.add_chunks(&cuts, checksum.as_deref_mut());
        let Some(overlap) = overlap else { return Ok(Ok(added)) };
        let start = self.data.len() - size.step;
        let rest = self.add_blocks(&mut blocks::of_reader(size, overlap, reader), start, checksum)?;
        Ok(rest.map(|rest| added + rest))
    }

    fn block_size(&self) -> BlockSize {
        BlockSize::new(BATCH_BYTES, self.run.chunker.max_bytes())
    }

    /// Makes a batch of each block. The first chunk is at `start` in the first of them.
    fn add_blocks(
        &mut self,
        blocks: &mut dyn Iterator<Item = Block>,
        start: usize,
        mut checksum: Option<&mut Checksum>,
    ) -> Result<io::Result<u64>> {
        let run = Arc::clone(&self.run);
        let size = self.block_size();
        let mut cutter = Cutter::new(&run.chunker, &run.workers, size, blocks, start);
        let mut added = 0;
        loop {
            self.flush()?;
            let CutBlock { data, cuts } = match cutter.next_block() {
                Ok(block) => block,
                Err(error) => return Ok(Err(error)),
            };
            let is_last = data.len() < size.full;
            self.data = data;
            added += self.add_chunks(&cuts, checksum.as_deref_mut());
            if is_last {
                return Ok(Ok(added));
            }
        }
    }

    /// Adds the chunks that lie between `cuts` in the batch's data, and drops what follows them. Returns their length.
    fn add_chunks(&mut self, cuts: &[usize], checksum: Option<&mut Checksum>) -> u64 {
        let (start, end) = (cuts[0], cuts[cuts.len() - 1]);
        self.jobs.extend(cuts.windows(2).map(|ends| Job::Hash(ends[0]..ends[1])));
        self.extents += cuts.len() - 1;
        self.data.truncate(end);
        // A file that has shrunk may leave a block that ends before its first chunk would start.
        if let (Some(checksum), Some(added)) = (checksum, self.data.get(start..)) {
            checksum.update(added);
        }
        self.report().counters.read_bytes.add((end - start) as u64);
        (end - start) as u64
    }
}
