//! Cuts long contents on several cores, exactly where one core would.
//!
//! Each cut depends on the one before, so a worker that takes a block can only guess where its first chunk starts. But
//! two series of cuts soon meet, and are the same from there on. So the caller's thread cuts from the true start until
//! it meets one of the worker's cuts, which usually takes two chunks, and then takes the rest of them.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::blocks::{Block, BlockSize};
use crate::chunker::Chunker;
use crate::{Task, Workers};

/// With more, the cuts that the caller's thread makes are the limit anyway.
const MAX_BLOCKS_AHEAD: usize = 8;

/// Where the chunks of a block start, followed by where the last of them ends. `guessed` is empty, or is what this
/// returned for another `start`.
pub fn cut_block(chunker: &Chunker, size: BlockSize, data: &[u8], mut start: usize, guessed: &[usize]) -> Vec<usize> {
    let next_block = if data.len() == size.full { size.step } else { data.len() };
    let mut cuts = vec![start];
    while start < next_block {
        if let Ok(met) = guessed.binary_search(&start) {
            cuts.extend_from_slice(&guessed[met + 1..]);
            break;
        }
        start += chunker.cut(&data[start..]);
        cuts.push(start);
    }
    cuts
}

pub struct CutBlock {
    pub data: Vec<u8>,
    /// As [`cut_block`] gives them.
    pub cuts: Vec<usize>,
}

pub struct Cutter<'a> {
    chunker: Arc<Chunker>,
    workers: &'a Workers,
    size: BlockSize,
    blocks: &'a mut dyn Iterator<Item = Block>,
    /// Blocks with guessed cuts.
    ahead: VecDeque<Task<io::Result<CutBlock>>>,
    /// Where the first chunk of the next block starts.
    start: usize,
}

impl<'a> Cutter<'a> {
    pub fn new(
        chunker: &Chunker,
        workers: &'a Workers,
        size: BlockSize,
        blocks: &'a mut dyn Iterator<Item = Block>,
        start: usize,
    ) -> Self {
        Self { chunker: Arc::new(chunker.clone()), workers, size, blocks, ahead: VecDeque::new(), start }
    }

    /// Call it until it fails, or gives a block that is not full.
    pub fn next_block(&mut self) -> io::Result<CutBlock> {
        self.work_ahead();
        let CutBlock { data, cuts } = self.ahead.pop_front().expect("no block follows a short one").wait()?;
        let cuts = cut_block(&self.chunker, self.size, &data, self.start, &cuts);
        self.start = cuts[cuts.len() - 1].saturating_sub(self.size.step);
        Ok(CutBlock { data, cuts })
    }

    /// Begins further blocks while the next is not ready. A guess wastes some work, so only an idle worker gets a
    /// block. When all are busy, each block is cut here from its true start.
    fn work_ahead(&mut self) {
        let most = self.workers.threads.min(MAX_BLOCKS_AHEAD);
        while self.ahead.len() < most && !self.ahead.front().is_some_and(Task::is_ready) {
            let Some(block) = self.blocks.next() else { return };
            // In a run of zeros all chunks are of the longest kind, and only the last block's start is a good guess.
            let (chunker, size, guess) = (Arc::clone(&self.chunker), self.size, self.start);
            let cut = move || block().map(|data| CutBlock { cuts: cut_block(&chunker, size, &data, guess, &[]), data });
            let cpu = &self.workers.cpu;
            self.ahead.push_back(if cpu.has_idle_thread() { cpu.spawn(cut) } else { Task::done(cut()) });
        }
    }
}

impl Drop for Cutter<'_> {
    /// On Windows a read that is left over would move the file's position under whoever reads it next.
    fn drop(&mut self) {
        self.ahead.drain(..).for_each(|block| drop(block.wait()));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::num::NonZeroUsize;

    use holdfast_protocol::Array;

    use super::super::blocks;
    use super::*;
    use crate::keys::Keyring;

    fn chunker() -> (Chunker, BlockSize) {
        let chunker = Chunker::new(&Keyring::generate(Array([1; 32]).into()).0.dedup(), 1 << 10);
        let size = BlockSize::new(16 << 10, chunker.max_bytes());
        (chunker, size)
    }

    /// Noise, with runs of zeros in which two series of cuts cannot meet.
    fn contents(length: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(length as u64);
        let mut data = vec![0; length];
        for stretch in data.chunks_mut(23_456) {
            if random.u8(..3) > 0 {
                random.fill(stretch);
            }
        }
        data
    }

    fn cut_in_one_piece(mut data: &[u8]) -> Vec<Vec<u8>> {
        let (chunker, _) = chunker();
        std::iter::from_fn(|| data.split_off(..chunker.cut(data)).filter(|it| !it.is_empty()).map(Vec::from)).collect()
    }

    fn cut_in_blocks(workers: &Workers, mut blocks: impl Iterator<Item = Block>) -> io::Result<Vec<Vec<u8>>> {
        let (chunker, size) = chunker();
        let mut cutter = Cutter::new(&chunker, workers, size, &mut blocks, 0);
        let mut chunks = Vec::new();
        loop {
            let CutBlock { data, cuts } = cutter.next_block()?;
            chunks.extend(cuts.windows(2).map(|ends| data[ends[0]..ends[1]].to_vec()));
            if data.len() < size.full {
                return Ok(chunks);
            }
        }
    }

    #[test]
    fn no_guess_moves_a_cut() {
        let (chunker, size) = chunker();
        let data = contents(8 * size.full);
        for block in data.chunks(size.full).chain([&data[..5000]]) {
            let true_cuts = cut_block(&chunker, size, block, 77, &[]);
            for guess in (0..chunker.max_bytes()).step_by(77) {
                let guessed = cut_block(&chunker, size, block, guess, &[]);
                assert_eq!(cut_block(&chunker, size, block, 77, &guessed), true_cuts);
            }
        }
    }

    #[test]
    fn readers_and_files_are_cut_as_in_one_piece_by_any_number_of_threads() {
        let (_, size) = chunker();
        let edges = [size.step, size.full, 3 * size.step, 2 * size.step + size.full];
        let lengths = edges.into_iter().flat_map(|edge| edge - 1..=edge + 1).chain([0, 1, 1 << 20]);
        let teams = [Workers::inline(), Workers::new(NonZeroUsize::new(1)), Workers::new(NonZeroUsize::new(6))];
        for data in lengths.map(contents) {
            let expected = cut_in_one_piece(&data);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[b"before", &data[..], b"after"].concat()).unwrap();
            for workers in &teams {
                let of_reader = blocks::of_reader(size, Vec::new(), &data[..]);
                let of_file = blocks::of_file(size, file.try_clone().unwrap(), 6..6 + data.len() as u64);
                assert!(cut_in_blocks(workers, of_reader).unwrap() == expected, "a reader of {}", data.len());
                assert!(cut_in_blocks(workers, of_file).unwrap() == expected, "a file of {}", data.len());
            }
        }
    }

    #[test]
    fn a_file_that_is_short_ends_there_and_a_failed_read_is_an_error() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::Error::other("broken"))
            }
        }
        let ((_, size), workers, data) = (chunker(), Workers::new(NonZeroUsize::new(4)), contents(200_000));
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&data).unwrap();
        assert!(cut_in_blocks(&workers, blocks::of_file(size, file, 0..900_000)).unwrap() == cut_in_one_piece(&data));
        let failed = cut_in_blocks(&workers, blocks::of_reader(size, Vec::new(), data.as_slice().chain(Broken)));
        assert_eq!(failed.unwrap_err().to_string(), "broken");
    }
}
