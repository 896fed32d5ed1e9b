//! Turns long runs of zeros into holes. restic does not record a file's holes, and stores their zeros.
//!
//! restic ends a blob within every run of [`LEAST_RUN_BYTES`], so only the ends of blobs need looking at.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

/// The length of restic's shortest blobs, into which it cuts zeros.
pub const LEAST_RUN_BYTES: u64 = 512 << 10;
/// A hole starts and ends where a file system's would, so that a later backup of a sparse file cuts the same chunks.
const BLOCK_BYTES: u64 = 4096;

pub enum Piece {
    Zeros(u64),
    Bytes(Arc<Vec<u8>>, Range<usize>),
}

/// Reads as if the file ended at each hole, until that is taken.
pub struct UpToHole<'a> {
    pieces: &'a mut dyn Iterator<Item = io::Result<Piece>>,
    before_hole: VecDeque<Piece>,
    hole: Option<u64>,
    after_hole: VecDeque<Piece>,
    /// The zeros that the pieces so far end with, as offsets in the file. They are in no queue yet.
    run: Range<u64>,
}

impl<'a> UpToHole<'a> {
    /// The first piece lies at the offset `start`.
    pub fn new(pieces: &'a mut dyn Iterator<Item = io::Result<Piece>>, start: u64) -> Self {
        Self { pieces, before_hole: VecDeque::new(), hole: None, after_hole: VecDeque::new(), run: start..start }
    }

    /// The length of the hole at which reading has stopped. `None` at the file's end.
    pub fn take_hole(&mut self) -> Option<u64> {
        self.before_hole = std::mem::take(&mut self.after_hole);
        self.hole.take()
    }

    /// Queues up to the next bytes that are not zeros, or to the file's end.
    fn refill(&mut self) -> io::Result<()> {
        while let Some(piece) = self.pieces.next().transpose()? {
            let (blob, range) = match piece {
                Piece::Bytes(blob, range) => (blob, range),
                Piece::Zeros(length) => {
                    self.run.end += length;
                    continue;
                }
            };
            let bytes = &blob[range.clone()];
            let leading = bytes.iter().take_while(|&&byte| byte == 0).count();
            let trailing = bytes[leading..].iter().rev().take_while(|&&byte| byte == 0).count();
            let end = self.run.end + range.len() as u64;
            self.run.end += leading as u64;
            if leading < range.len() {
                self.end_run(self.run.end / BLOCK_BYTES * BLOCK_BYTES);
                self.queue(Piece::Bytes(blob, range.start + leading..range.end - trailing));
                self.run = end - trailing as u64..end;
                return Ok(());
            }
        }
        self.end_run(self.run.end);
        self.run.start = self.run.end;
        Ok(())
    }

    fn end_run(&mut self, hole_end: u64) {
        let Range { start, end } = self.run;
        if end - start < LEAST_RUN_BYTES {
            return self.queue(Piece::Zeros(end - start));
        }
        let hole_start = start.next_multiple_of(BLOCK_BYTES);
        self.queue(Piece::Zeros(hole_start - start));
        self.hole = Some(hole_end - hole_start);
        self.queue(Piece::Zeros(end - hole_end));
    }

    fn queue(&mut self, piece: Piece) {
        if !matches!(piece, Piece::Zeros(0)) {
            if self.hole.is_some() { &mut self.after_hole } else { &mut self.before_hole }.push_back(piece);
        }
    }
}

impl Read for UpToHole<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.before_hole.is_empty() && self.hole.is_none() {
            self.refill()?;
        }
        let (length, is_used_up) = match self.before_hole.front_mut() {
            None => return Ok(0),
            Some(Piece::Zeros(left)) => {
                let length = to.len().min(*left as usize);
                to[..length].fill(0);
                *left -= length as u64;
                (length, *left == 0)
            }
            Some(Piece::Bytes(blob, left)) => {
                let length = (&blob[left.clone()]).read(to)?;
                left.start += length;
                (length, left.start == left.end)
            }
        };
        if is_used_up {
            self.before_hole.pop_front();
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: usize = LEAST_RUN_BYTES as usize;

    /// Checks that the bytes come out as they went in, and returns the holes.
    fn holes(start: usize, blobs: &[Vec<u8>]) -> Vec<(usize, usize)> {
        let mut pieces = blobs.iter().map(|blob| match blob.len() {
            LONG => Ok(Piece::Zeros(LEAST_RUN_BYTES)),
            length => Ok(Piece::Bytes(Arc::new(blob.clone()), 0..length)),
        });
        let mut reader = UpToHole::new(&mut pieces, start as u64);
        let (mut file, mut holes) = (vec![0; start], Vec::new());
        reader.read_to_end(&mut file).unwrap();
        while let Some(length) = reader.take_hole() {
            holes.push((file.len(), file.len() + length as usize));
            file.extend_from_slice(&vec![0; length as usize]);
            reader.read_to_end(&mut file).unwrap();
        }
        assert!(file[start..] == blobs.concat());
        holes
    }

    #[test]
    fn long_runs_become_holes_of_whole_blocks_and_short_ones_stay() {
        let zeros = |length| vec![0; length];
        let between = |before, after| [zeros(before), vec![1], zeros(after)].concat();
        assert_eq!(holes(0, &[]), []);
        assert_eq!(holes(0, &[between(5, 9000), zeros(7), between(9000, 3)]), []);
        assert_eq!(holes(0, &[zeros(LONG), zeros(10)]), [(0, LONG + 10)]);
        assert_eq!(holes(0, &[between(0, LONG - 100), between(5000, 0)]), [(4096, LONG + 4096)]);
        let twice = [between(0, 0), zeros(LONG), between(0, 0), zeros(LONG)];
        assert_eq!(holes(100, &twice), [(4096, LONG), (LONG + 4096, 2 * LONG + 102)]);
    }
}
