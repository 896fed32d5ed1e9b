//! A file's bytes, in order or at random. A read gives all that was asked for, checked, or an error.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::errors::{error_for_path, lost_part};
use super::frame_cache::{FrameCache, frame_of};
use super::items::Item;
use crate::tree::{ChunkRef, Cursor, Extent, Key};
use crate::{Error, Reader, Report, Result};

/// Bounds the search for frames to fetch ahead, in a file that repeats one chunk.
const MAX_PREFETCH_EXTENTS: usize = 512;
/// Random access reads ahead by this many times what it has read in a row.
const PREFETCH_FACTOR: u64 = 4;
/// The kernel's reads of one stream can arrive this far out of order.
const SLACK_BYTES: u64 = 2 << 20;
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

pub struct Contents {
    reader: Arc<Reader>,
    frames: Arc<FrameCache>,
    report: Arc<Report>,
    /// The top node of the tree that holds the file.
    root: ChunkRef,
    file: Arc<Item>,
    /// Consecutive extents with their offsets, from the last one that was read.
    window: VecDeque<(u64, Extent)>,
    /// The offset at which the window ends.
    end: u64,
    /// A cursor just before the part that follows the window.
    parts: Option<Cursor>,
    /// The range that [`Self::read_at`] has read without a jump.
    sequential: Range<u64>,
}

impl Contents {
    pub(super) fn new(frames: &Arc<FrameCache>, report: &Arc<Report>, root: ChunkRef, file: Arc<Item>) -> Self {
        Self {
            reader: Arc::clone(&frames.reader),
            frames: Arc::clone(frames),
            report: Arc::clone(report),
            root,
            file,
            window: VecDeque::new(),
            end: 0,
            parts: None,
            sequential: 0..0,
        }
    }

    /// Writes a range, as far as it lies in the file, and fetches ahead within it.
    pub fn copy(&mut self, range: Range<u64>, out: &mut dyn Write) -> Result<()> {
        self.write(range.clone(), range.end, out).map_err(|error| error_for_path(&self.file.path, error))
    }

    /// Short only at the end of the file. The longer reads follow one another, the further it fetches ahead.
    pub fn read_at(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let end = offset.saturating_add(length as u64);
        let follows = offset >= self.sequential.start && offset.abs_diff(self.sequential.end) <= SLACK_BYTES;
        self.sequential = if follows { self.sequential.start } else { offset }..end;
        let prefetch_end = end.saturating_add((offset - self.sequential.start).saturating_mul(PREFETCH_FACTOR));
        let mut bytes = Vec::with_capacity(length);
        self.write(offset..end, prefetch_end, &mut bytes).map_err(|error| error_for_path(&self.file.path, error))?;
        Ok(bytes)
    }

    /// Where the next stored bytes start, or else the size.
    pub fn data_from(&mut self, offset: u64) -> Result<u64> {
        self.skip(offset, |extent| matches!(extent, Extent::Hole(_)))
    }

    /// Where the next hole starts, or else the size.
    pub fn hole_from(&mut self, offset: u64) -> Result<u64> {
        self.skip(offset, |extent| !matches!(extent, Extent::Hole(_)))
    }

    fn skip(&mut self, mut offset: u64, skips: fn(&Extent) -> bool) -> Result<u64> {
        while offset < self.file.size {
            let (start, extent) = self.extent_at(offset).map_err(|error| error_for_path(&self.file.path, error))?;
            if !skips(&extent) {
                return Ok(offset);
            }
            offset = start.saturating_add(extent.length());
        }
        Ok(self.file.size)
    }

    fn write(&mut self, range: Range<u64>, prefetch_end: u64, out: &mut dyn Write) -> Result<()> {
        let mut offset = range.start;
        let end = range.end.min(self.file.size);
        let mut last_frame = None;
        while offset < end {
            self.report.check_interrupt()?;
            let (start, extent) = self.extent_at(offset)?;
            let wanted = offset - start..extent.length().min(end - start);
            let (frame, assembled);
            let bytes = match &extent {
                Extent::Hole(_) => &ZEROS[..(wanted.end - wanted.start).min(ZEROS.len() as u64) as usize],
                Extent::Chunk(chunk) => {
                    let at = chunk.place.frame_ref();
                    if last_frame.replace(at) != Some(at) {
                        self.prefetch(prefetch_end);
                    }
                    frame = self.frames.get(at)?;
                    &self.reader.chunk(&frame, chunk)?[wanted.start as usize..wanted.end as usize]
                }
                Extent::Sliced(sliced) => {
                    assembled = self.reader.assemble(sliced, |at| self.frames.get(at))?;
                    &assembled[wanted.start as usize..wanted.end as usize]
                }
            };
            out.write_all(bytes).map_err(|cause| Error::io("write the output", cause))?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    /// Starts to fetch the frames that follow that of the window's first extent. An error is left for the read that
    /// needs the frame.
    fn prefetch(&mut self, prefetch_end: u64) {
        let mut frames = Vec::new();
        for index in 0..MAX_PREFETCH_EXTENTS {
            if index == self.window.len() && (self.end >= prefetch_end.min(self.file.size) || self.extend().is_err()) {
                break;
            }
            let Some((_, extent)) = self.window.get(index).filter(|(start, _)| *start < prefetch_end) else { break };
            if let Some(at) = frame_of(extent).filter(|at| !frames.contains(at)) {
                frames.push(at);
            }
            if frames.len() > self.frames.prefetch_frames {
                break;
            }
        }
        for &at in frames.iter().skip(1) {
            self.frames.prefetch(at);
        }
    }

    /// Makes the extent that holds `offset` the window's first.
    fn extent_at(&mut self, offset: u64) -> Result<(u64, Extent)> {
        if offset == self.end && !self.window.is_empty() {
            self.extend()?;
        } else if offset >= self.end || self.window.front().is_none_or(|(start, _)| offset < *start) {
            self.seek(offset)?;
        }
        while self.window.pop_front_if(|(start, extent)| start.saturating_add(extent.length()) <= offset).is_some() {}
        self.window.front().cloned().ok_or_else(lost_part)
    }

    fn seek(&mut self, offset: u64) -> Result<()> {
        self.end = 0;
        self.parts = None;
        self.window.clear();
        self.append(&Arc::clone(&self.file).extents);
        if offset >= self.end {
            let mut parts = self.cursor()?;
            let part = parts.floor(&self.key(offset)).map_err(|lost| lost.error)?;
            let part = part.filter(|part| part.key == self.key(part.key.offset)).ok_or_else(lost_part)?;
            self.end = part.key.offset;
            self.parts = Some(parts);
            self.window.clear();
            self.append(&part.extents);
        }
        Ok(())
    }

    fn extend(&mut self) -> Result<()> {
        let mut parts = self.parts.take().map_or_else(|| self.cursor(), Ok)?;
        let key = self.key(self.end);
        let part = parts.floor(&key).map_err(|lost| lost.error)?;
        self.append(&part.filter(|part| part.key == key).ok_or_else(lost_part)?.extents);
        self.parts = Some(parts);
        Ok(())
    }

    fn append(&mut self, extents: &[Extent]) {
        for extent in extents {
            self.window.push_back((self.end, extent.clone()));
            self.end = self.end.saturating_add(extent.length());
        }
    }

    fn cursor(&self) -> Result<Cursor> {
        Cursor::open(&self.reader, &self.root, &self.file.path)
    }

    fn key(&self, offset: u64) -> Key {
        Key { offset, ..self.file.path.clone().into() }
    }
}
