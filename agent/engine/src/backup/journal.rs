//! What the running backup adds to the cache: its entries, and the pieces of its new chunks. A failure to write them
//! costs the next backup time or space, and nothing more.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use holdfast_protocol::LeaseId;

use crate::Report;
use crate::cache::{Cache, CachedStamp, FilesWriter, PiecesAt, PiecesInUse, PiecesRecord, PiecesWriter};
use crate::tree::Entry;

/// A writer is `None` once it has failed.
#[derive(Default)]
struct Writers {
    entries: Option<FilesWriter>,
    pieces: Option<PiecesWriter>,
    in_use: PiecesInUse,
}

#[derive(Clone)]
pub(super) struct Journal {
    writers: Rc<RefCell<Writers>>,
    report: Arc<Report>,
}

impl Journal {
    /// With no cache, the journal does nothing.
    pub fn begin(cache: Option<&mut Cache>, lease: LeaseId, report: &Arc<Report>) -> Self {
        let journal = Self { writers: Rc::default(), report: Arc::clone(report) };
        if let Some(cache) = cache {
            match cache.begin(lease) {
                Ok(entries) => {
                    let mut writers = journal.writers.borrow_mut();
                    (writers.entries, writers.pieces) = (Some(entries), Some(cache.pieces_writer()));
                }
                Err(error) => journal.fail(&error),
            }
        }
        journal
    }

    /// `pieces` goes with the entry's extents, and may be shorter.
    pub fn push(&self, entry: &Entry, cached_stamp: CachedStamp, pieces: &[Option<PiecesAt>]) {
        let head = entry.head.as_ref().filter(|_| cached_stamp.may_be_reused());
        let xattrs = head.map_or(&[][..], |head| &head.meta.xattrs);
        self.writers.borrow_mut().in_use.add(entry.end() - entry.key.offset, pieces);
        self.write(|writer| writer.push(entry, xattrs, cached_stamp, pieces));
    }

    pub fn remember(&self, record: &PiecesRecord) -> Option<PiecesAt> {
        self.write_pieces(|writer| writer.append(record))
    }

    pub fn flush(&self) {
        self.write_pieces(PiecesWriter::flush);
        self.write(FilesWriter::flush);
    }

    /// Closes the journal, and calls `keep` if all of it was written.
    pub fn finish(self, keep: impl FnOnce(PiecesInUse) -> io::Result<()>) {
        self.flush();
        let Writers { entries, pieces, in_use } = self.writers.take();
        let is_whole = entries.is_some();
        drop((entries, pieces));
        if is_whole {
            keep(in_use).unwrap_or_else(|error| self.fail(&error));
        }
    }

    fn write(&self, write: impl FnOnce(&mut FilesWriter) -> io::Result<()>) {
        let written = self.writers.borrow_mut().entries.as_mut().map(write);
        if let Some(Err(error)) = written {
            self.fail(&error);
        }
    }

    fn write_pieces<T>(&self, write: impl FnOnce(&mut PiecesWriter) -> io::Result<T>) -> Option<T> {
        let written = write(self.writers.borrow_mut().pieces.as_mut()?);
        if let Err(error) = &written {
            self.give_up_pieces();
            self.report.warn(format!("cannot write the cache, so the next backup may store more: {error}"));
        }
        written.ok()
    }

    fn give_up_pieces(&self) {
        if let Some(writer) = self.writers.borrow_mut().pieces.take() {
            writer.give_up();
        }
    }

    fn fail(&self, error: &io::Error) {
        self.writers.borrow_mut().entries = None;
        self.give_up_pieces();
        self.report.warn(format!("cannot write the cache, so the next backup will read more: {error}"));
    }
}
