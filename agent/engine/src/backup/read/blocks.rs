//! Long contents, as blocks that can each be cut without the others.
//!
//! A block runs on into the next by the length of the longest chunk, so it holds all of every chunk that starts in it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::read_up_to;
use crate::platform;

/// A block that is read within this time came from memory or from a disk that has no head to move.
const QUICK_READ: Duration = Duration::from_millis(4);

#[derive(Clone, Copy)]
pub struct BlockSize {
    /// From the start of one block to that of the next.
    pub step: usize,
    /// The length of every block but the last, which is shorter.
    pub full: usize,
}

impl BlockSize {
    pub fn new(least_step: usize, longest_chunk: usize) -> Self {
        let step = least_step.max(longest_chunk);
        Self { step, full: step + longest_chunk }
    }

    /// The start of the block that follows a full one.
    pub fn overlap(self, block: &[u8]) -> Vec<u8> {
        let mut next = Vec::with_capacity(self.full);
        next.extend_from_slice(&block[self.step..]);
        next
    }
}

/// Gives a block's bytes, on any thread. It may have yet to read them.
pub type Block = Box<dyn FnOnce() -> io::Result<Vec<u8>> + Send>;

/// Reads each block as it is asked for. The first begins with `start`.
pub fn of_reader(size: BlockSize, start: Vec<u8>, mut reader: impl Read) -> impl Iterator<Item = Block> {
    let mut next = Some(start);
    std::iter::from_fn(move || {
        let mut data = next.take()?;
        let read = read_up_to(&mut reader, size.full - data.len(), &mut data);
        if read.is_ok() && data.len() == size.full {
            next = Some(size.overlap(&data));
        }
        Some(Box::new(move || read.map(|_| data)) as Block)
    })
}

/// While reads are quick, they are left to the threads that take the blocks. Otherwise each block is read as it is
/// asked for, since a spinning disk or a file server does best with one read after another.
pub fn of_file(size: BlockSize, file: File, range: Range<u64>) -> impl Iterator<Item = Block> {
    let file = Arc::new(file);
    let is_quick = Arc::new(AtomicBool::new(false));
    let mut next = Some(range.start);
    std::iter::from_fn(move || {
        let offset = next.take()?;
        let length = (range.end - offset).min(size.full as u64) as usize;
        if length == size.full {
            next = Some(offset + size.step as u64);
        }
        let may_wait = is_quick.load(Relaxed);
        let (file, is_quick) = (Arc::clone(&file), Arc::clone(&is_quick));
        let read = move || {
            let began = Instant::now();
            let data = platform::read_up_to_at(&file, offset, length);
            is_quick.store(began.elapsed() < QUICK_READ, Relaxed);
            data
        };
        if may_wait {
            return Some(Box::new(read) as Block);
        }
        let data = read();
        Some(Box::new(move || data))
    })
}
