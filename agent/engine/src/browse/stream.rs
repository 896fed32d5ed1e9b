//! Reads ahead of someone who takes the files below a path in order, so that each frame is fetched once.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;

use crate::fetch::{Delivered, FurtherNames, Sink, Supply, Survey, position_at, prefetch_tree};
use crate::reader::KeptTree;
use crate::scratch::Scratch;
use crate::tree::{ChunkRef, Content, Cursor, Entry, Extent, Picked, TreePath};
use crate::{Reader, Report, Result, Workers};

/// The output may be filling the disk that holds the scratch file.
const MAKE_ROOM_EVERY_BYTES: u64 = 8 << 20;

/// Under which names the contents of a hard-linked file will be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkedContents {
    FirstName,
    EveryName,
}

/// Where a chunk waits to be taken.
type Cell = Arc<Mutex<Option<Result<Vec<u8>>>>>;

struct Cells(Arc<Report>);

impl Sink for Cells {
    type Destination = Cell;

    fn take<'a>(&self, chunks: impl Iterator<Item = Delivered<'a, Cell>>) {
        for (cell, bytes) in chunks {
            *lock(&cell) = Some(bytes.map(Cow::into_owned));
        }
    }

    fn check(&self) -> Result<()> {
        self.0.check_interrupt()
    }
}

/// The entries that the reader will ask about. It meets and reports any damage to the tree by itself.
struct Entries {
    cursor: Cursor,
    report: Arc<Report>,
    further_names: Option<FurtherNames>,
}

impl Entries {
    fn next(&mut self) -> Result<Option<Entry>> {
        for entry in &mut self.cursor {
            self.report.check_interrupt()?;
            match entry {
                Ok(entry) if self.further_names.as_mut().is_some_and(|names| names.include(&entry)) => {}
                Ok(entry) if entry.key.stream.is_empty() => return Ok(Some(entry)),
                Err(lost) if !lost.error.is_damage() => return Err(lost.error),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// A chunk that has not been asked for yet.
struct Listed {
    path: Arc<TreePath>,
    content: Content,
    position: u64,
    extent: Extent,
}

struct Wanted {
    path: Arc<TreePath>,
    content: Content,
    /// The supply's time when it was asked for.
    time: u64,
    cell: Cell,
}

pub(super) struct Stream {
    entries: Entries,
    /// Where the next entry starts.
    position: u64,
    listed: VecDeque<Listed>,
    wanted: VecDeque<Wanted>,
    supply: Supply<Cells>,
    scratch: Arc<Scratch>,
    _tree: Arc<KeptTree>,
}

impl Stream {
    /// It first reads all the entries at and below `path`.
    pub fn open(
        reader: &Arc<Reader>,
        workers: &Workers,
        report: &Arc<Report>,
        root: &ChunkRef,
        path: &TreePath,
        picked: &Picked,
        linked: LinkedContents,
    ) -> Result<Self> {
        let scratch = Scratch::new(&reader.client, None, Scratch::USUAL_MEMORY_BYTES);
        let tree = reader.keep_tree(&scratch);
        picked.paths_or(path).try_for_each(|path| prefetch_tree(reader, workers, root, path))?;
        let entries = || {
            let further_names = (linked == LinkedContents::FirstName).then(FurtherNames::default);
            let cursor = Cursor::open(reader, root, path).map(|cursor| cursor.only(picked));
            cursor.map(|cursor| Entries { cursor, report: Arc::clone(report), further_names })
        };
        let (mut survey, mut surveyed) = (Survey::new(&scratch), entries()?);
        while let Some(entry) = surveyed.next()? {
            survey.add(&entry);
        }
        Ok(Self {
            entries: entries()?,
            position: 0,
            listed: VecDeque::new(),
            wanted: VecDeque::new(),
            supply: Supply::new(reader, workers, &scratch, survey.finish(), Cells(Arc::clone(report))),
            scratch,
            _tree: tree,
        })
    }

    /// A chunk's checked bytes, unless it was not foreseen or has been passed. All chunks before it are passed over.
    pub fn take(&mut self, path: &TreePath, content: Content) -> Result<Option<Vec<u8>>> {
        loop {
            self.want_ahead()?;
            let is_reached = |next: &mut Wanted| (&*next.path, next.content.offset) <= (path, content.offset);
            let Some(next) = self.wanted.pop_front_if(is_reached) else { return Ok(None) };
            if (&*next.path, next.content) == (path, content) {
                return self.wait_for(&next.cell).map(Some);
            }
        }
    }

    fn wait_for(&mut self, cell: &Cell) -> Result<Vec<u8>> {
        loop {
            if let Some(bytes) = lock(cell).take() {
                return bytes;
            }
            self.supply.wait()?;
        }
    }

    fn want_ahead(&mut self) -> Result<()> {
        while self.wanted.front().is_none_or(|oldest| !self.supply.is_full_since(oldest.time)) {
            let Some(Listed { path, content, position, extent }) = self.next_listed()? else {
                self.supply.flush();
                return self.supply.move_to(self.position);
            };
            self.supply.move_to(position)?;
            let wanted = Wanted { path, content, time: self.supply.now(), cell: Cell::default() };
            self.supply.want_to_hold(Arc::clone(&wanted.cell), &extent)?;
            self.wanted.push_back(wanted);
        }
        Ok(())
    }

    fn next_listed(&mut self) -> Result<Option<Listed>> {
        while self.listed.is_empty() {
            let Some(entry) = self.entries.next()? else { break };
            let path = Arc::new(entry.key.path.clone());
            self.listed.extend(entry.extents_with_offsets().filter_map(|(offset, extent)| {
                let position = position_at(self.position, &entry, offset);
                Some(Listed {
                    path: Arc::clone(&path),
                    content: extent.content(offset)?,
                    position,
                    extent: extent.clone(),
                })
            }));
            let start = self.position;
            self.position = position_at(start, &entry, entry.end());
            if start / MAKE_ROOM_EVERY_BYTES != self.position / MAKE_ROOM_EVERY_BYTES {
                self.scratch.make_room();
            }
        }
        Ok(self.listed.pop_front())
    }
}
