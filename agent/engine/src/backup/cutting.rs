//! Reading and cutting large files and streams.

use std::io::{self, Read};
use std::sync::Arc;

use super::batcher::{BATCH_BYTES, Batcher, Job};
use super::read::read_up_to;
use crate::Result;

impl Batcher<'_> {
    /// Adds all that `reader` has to the current file, and returns how much that was. The inner error is the reader's.
    pub fn contents(&mut self, mut reader: impl Read) -> Result<io::Result<u64>> {
        let run = Arc::clone(&self.run);
        let longest = run.chunker.max_bytes();
        let mut start = self.data.len();
        let mut total = 0;
        loop {
            // After this read there is either a full batch to cut, or the end of the contents.
            let wanted = (BATCH_BYTES + longest).saturating_sub(self.data.len()).max(longest);
            self.data.reserve_exact(wanted);
            let read = match read_up_to(&mut reader, wanted, &mut self.data) {
                Ok(read) => read,
                Err(error) => return Ok(Err(error)),
            };
            total += read as u64;
            run.report().counters.read_bytes.add(read as u64);
            let ended = read < wanted;
            while self.data.len() - start >= if ended { 1 } else { longest } {
                let end = start + run.chunker.cut(&self.data[start..]);
                self.jobs.push(Job::Hash(start..end));
                self.extents += 1;
                start = end;
            }
            if ended {
                return Ok(Ok(total));
            }
            let mut uncut = Vec::with_capacity(BATCH_BYTES + longest);
            uncut.extend(self.data.drain(start..));
            self.flush()?;
            self.data = uncut;
            start = 0;
        }
    }
}
