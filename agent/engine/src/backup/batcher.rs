//! The start of the pipeline. A source adds its entries here, and they go to the workers in batches.
//!
//! Small files are read by the workers, many to a batch. Large files and streams are read and cut here, since each cut
//! depends on the one before; the workers hash them.

use std::io;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use holdfast_protocol::FrameSet;

use super::batch::{Batch, Item};
use super::read::small::SmallFile;
use super::read::stamps;
use super::run::Run;
use crate::cache::{CachedPart, CachedStamp, FilesReader};
use crate::platform::Stamp;
use crate::tree::{ChunkRef, Entry, Head, TreePath};
use crate::{Report, Result, Task};

pub(super) const BATCH_BYTES: usize = 2 << 20;
const BATCH_JOBS: usize = 1024;
/// A small file that waits to be read keeps its folder open, so a batch may have files of only a few folders.
const BATCH_FOLDERS: usize = 32;
/// The most chunks of earlier versions that a batch brings: about 2 GiB. Lookups find the rest of so large a file.
const BATCH_EARLIER_CHUNKS: usize = 16_384;
/// A file can be taken back, to be read again, until it has this many extents: about 4 GiB.
pub(super) const DISCARD_EXTENTS: usize = 32_768;

pub(super) enum Job {
    Item(Item),
    Hash(Range<usize>),
    Read(Box<SmallFile>),
}

/// How much of a file the cache had.
pub enum Reused {
    All,
    Nothing,
    /// The file has been begun, and its contents must follow from this offset.
    Until(u64),
}

pub struct Batcher<'a> {
    pub(super) run: Arc<Run>,
    sink: &'a mut dyn FnMut(Task<Batch>) -> Result<()>,
    cached: Option<Peekable<FilesReader>>,
    /// The frames that a cached entry may name.
    trusted: Arc<FrameSet>,
    pub(super) jobs: Vec<Job>,
    pub(super) data: Vec<u8>,
    earlier: Vec<ChunkRef>,
    /// What the small files among the jobs will add to the data.
    unread_bytes: usize,
    /// How many folders the small files among the jobs hold open.
    folders: usize,
    /// How many extents the current file has so far.
    pub(super) extents: usize,
}

impl<'a> Batcher<'a> {
    pub(super) fn new(
        run: &Arc<Run>,
        cached: Option<FilesReader>,
        trusted: Arc<FrameSet>,
        sink: &'a mut dyn FnMut(Task<Batch>) -> Result<()>,
    ) -> Self {
        let run = Arc::clone(run);
        let cached = cached.map(Iterator::peekable);
        Self {
            run,
            sink,
            cached,
            trusted,
            jobs: Vec::new(),
            data: Vec::new(),
            earlier: Vec::new(),
            unread_bytes: 0,
            folders: 0,
            extents: 0,
        }
    }

    pub fn report(&self) -> &Report {
        self.run.report()
    }

    /// Adds something that has no contents.
    pub fn entry(&mut self, path: TreePath, head: Head) -> Result<()> {
        self.item(Item::Ready(Box::new(Entry::new(path, head)), None))
    }

    /// Adds a hard link to an earlier path, for a source that is not sorted.
    pub fn link(&mut self, path: TreePath, target: TreePath) -> Result<()> {
        self.item(Item::Link(Box::new((path, target))))
    }

    /// Adds as much of a file as the cache holds under this stamp. The cache also supplies its extended attributes.
    pub fn reuse(&mut self, path: &TreePath, head: impl Fn() -> Head, stamp: Stamp) -> Result<Reused> {
        self.extents = 0;
        let mut next = None;
        let mut cached_stamp = None;
        while let Some(CachedPart { mut entry, xattrs, cached_stamp: cached }) =
            self.cached_part(path, next.as_ref().map_or(0, |next: &Entry| next.key.offset), stamp)
        {
            if next.is_none() {
                entry.head.insert(head()).meta.xattrs = xattrs;
            }
            self.extents += entry.extents.len();
            next = entry.more.then(|| entry.next_part());
            cached_stamp = Some(CachedStamp { stamp, ..cached });
            self.item(Item::Ready(Box::new(entry), cached_stamp))?;
            if next.is_none() {
                return Ok(Reused::All);
            }
        }
        let Some(next) = next else { return Ok(Reused::Nothing) };
        let offset = next.key.offset;
        self.item(Item::Begin(Box::new(next), cached_stamp))?;
        Ok(Reused::Until(offset))
    }

    /// The cached part of `path` that starts at `offset`, if it can be used. A file that was read more than once has
    /// several runs of parts in the cache, so the others are skipped.
    fn cached_part(&mut self, path: &TreePath, offset: u64, stamp: Stamp) -> Option<CachedPart> {
        let same = |cached: Stamp| {
            if self.run.options.ignore_inode {
                (cached.size, cached.mtime) == (stamp.size, stamp.mtime)
            } else {
                cached == stamp
            }
        };
        let reached =
            |cached: &io::Result<CachedPart>| !cached.as_ref().is_ok_and(|cached| cached.entry.key.path > *path);
        loop {
            match self.cached.as_mut()?.next_if(reached)? {
                Ok(cached) => {
                    let entry = &cached.entry;
                    let key = &cached.entry.key;
                    let fits = key.path == *path && key.offset == offset && same(cached.cached_stamp.stamp);
                    let is_stored = || entry.frames().all(|frame| self.trusted.contains(frame));
                    if fits && is_stored() && stamps::is_still_valid(&self.run, &cached.cached_stamp) {
                        return Some(cached);
                    }
                    // A stack's index has only a sample, and would often miss what a small file had before it changed.
                    if key.path == *path && !self.run.client.is_local() {
                        let chunks = entry.stored_chunks();
                        let usable = chunks.filter(|chunk| self.trusted.contains(chunk.place.frame_ref()));
                        self.earlier.extend(usable.take(BATCH_EARLIER_CHUNKS - self.earlier.len()));
                    }
                }
                Err(error) => self.run.report().warn(format!("ignoring the rest of the cache: {error}")),
            }
        }
    }

    /// Starts a file. With a stamp, the next backup may [`Self::reuse`] it.
    pub fn begin(&mut self, path: TreePath, head: Head, stamp: Option<Stamp>) -> Result<()> {
        self.begin_with(path, head, stamp.map(CachedStamp::from))
    }

    pub(super) fn begin_with(&mut self, path: TreePath, head: Head, cached_stamp: Option<CachedStamp>) -> Result<()> {
        self.extents = 0;
        self.report().counters.read_files.add(1);
        self.item(Item::Begin(Box::new(Entry::new(path, head)), cached_stamp))
    }

    pub fn hole(&mut self, length: u64) -> Result<()> {
        self.extents += 1;
        self.item(Item::Hole(length))
    }

    pub fn end(&mut self) -> Result<()> {
        self.item(Item::End)
    }

    /// Ends a file that was not read to its end, so that the cache does not take it for whole.
    pub fn end_early(&mut self) -> Result<()> {
        self.item(Item::EndEarly)
    }

    /// Takes the current file back, unless too much of it has gone by. Returns whether it did.
    pub fn discard(&mut self) -> Result<bool> {
        let possible = self.extents <= DISCARD_EXTENTS;
        if possible {
            self.item(Item::Discard)?;
        }
        Ok(possible)
    }

    pub(super) fn small_file(&mut self, file: SmallFile) -> Result<()> {
        let same_folder = matches!(self.jobs.last(), Some(Job::Read(last)) if Arc::ptr_eq(&last.dir, &file.dir));
        self.folders += usize::from(!same_folder);
        self.unread_bytes += file.stat.stamp.size as usize;
        self.push(Job::Read(Box::new(file)))
    }

    fn item(&mut self, item: Item) -> Result<()> {
        self.push(Job::Item(item))
    }

    fn push(&mut self, job: Job) -> Result<()> {
        self.jobs.push(job);
        let bytes = self.data.len() + self.unread_bytes;
        if bytes >= BATCH_BYTES || self.jobs.len() >= BATCH_JOBS || self.folders >= BATCH_FOLDERS {
            self.flush()?;
        }
        Ok(())
    }

    /// Hands the jobs so far to a worker, as one batch.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.report().check_interrupt()?;
        let run = Arc::clone(&self.run);
        let jobs = std::mem::take(&mut self.jobs);
        let data = std::mem::take(&mut self.data);
        let earlier = std::mem::take(&mut self.earlier);
        let unread_bytes = std::mem::take(&mut self.unread_bytes);
        self.folders = 0;
        (self.sink)(self.run.workers.cpu.spawn(move || {
            let mut batch = Batch { data, items: Vec::with_capacity(jobs.len()), earlier };
            batch.data.reserve_exact(unread_bytes);
            for job in jobs {
                match job {
                    Job::Item(item) => batch.items.push(item),
                    Job::Hash(range) => {
                        batch.items.push(Item::Chunk(run.keys.chunk_id(&batch.data[range.clone()]), range))
                    }
                    Job::Read(file) => file.read(&run, &mut batch),
                }
            }
            batch
        }))
    }
}
