//! One file being restored, whose chunks may arrive in any order and on any thread.
//!
//! A file takes its name only when it is whole, so a failure leaves what was there before. The exception, for speed,
//! is a new file whose checked contents are all at hand: that is written under its name at once.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::Run;
use super::target::{Descent, create_partial, partial_name, put_in_place};
use crate::platform::{self, Dir, Subject};
use crate::reader::lock;
use crate::tree::{ChunkRef, Head, TreePath};

pub(super) struct Output {
    pub path: TreePath,
    head: Head,
    state: Mutex<State>,
    /// Set once the file has its name, for its other names to see.
    pub done: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    /// Chunks that are planned and not yet written.
    pending: usize,
    /// Known once the last part has been planned.
    size: Option<u64>,
    /// Whether the partial file exists.
    started: bool,
    failed: bool,
}

/// One chunk of one file.
pub(super) struct Piece {
    pub file: Arc<Output>,
    pub offset: u64,
    pub chunk: ChunkRef,
}

impl Output {
    pub fn new(path: TreePath, head: Head) -> Arc<Self> {
        Arc::new(Self { path, head, state: Mutex::default(), done: Arc::default() })
    }

    /// Notes one part's chunks, and the file's size if it is the last.
    pub fn expect(&self, chunks: usize, size: Option<u64>) {
        let mut state = lock(&self.state);
        (state.pending, state.size) = (state.pending + chunks, size);
    }

    /// Writes checked chunks at their offsets, and finishes the file if they were its last.
    pub fn write(&self, run: &Run, descent: &mut Descent, chunks: &[(u64, &[u8])]) {
        let written = descent.folder(&self.path.parent()).and_then(|dir| self.write_in(run, dir, chunks));
        if let Err(error) = written
            && self.give_up(descent)
        {
            run.fail(&self.path, error);
        }
    }

    /// Removes what has been written. Returns whether this is the file's first failure, which is the one to report.
    pub fn give_up(&self, descent: &mut Descent) -> bool {
        let mut state = lock(&self.state);
        if std::mem::take(&mut state.started) {
            // If it cannot be removed now, the next restore does that.
            let _ = descent.folder(&self.path.parent()).and_then(|dir| dir.remove(&partial_name(self.path.name())));
        }
        !std::mem::replace(&mut state.failed, true)
    }

    fn write_in(&self, run: &Run, dir: &Dir, chunks: &[(u64, &[u8])]) -> io::Result<()> {
        let name = self.path.name();
        let file = {
            let mut state = lock(&self.state);
            match *state {
                State { failed: true, .. } => return Ok(()),
                State { started: true, .. } => dir.open_to_write(&partial_name(name))?,
                State { size: Some(size), pending, .. }
                    if pending == chunks.len() && self.write_new(run, dir, chunks, size)? =>
                {
                    return Ok(());
                }
                _ => {
                    let file = create_partial(dir, name, |partial| dir.create_file(partial))?;
                    state.started = true;
                    file
                }
            }
        };
        write_chunks(run, &file, chunks)?;
        let mut state = lock(&self.state);
        state.pending -= chunks.len();
        if let State { pending: 0, failed: false, size: Some(size), .. } = *state {
            file.set_len(size)?;
            run.apply(Subject::Open(&file), &self.head);
            platform::close(file)?;
            put_in_place(dir, name)?;
            self.succeed(run);
        }
        Ok(())
    }

    /// Returns false if the name is taken.
    fn write_new(&self, run: &Run, dir: &Dir, chunks: &[(u64, &[u8])], size: u64) -> io::Result<bool> {
        let file = match dir.create_file(self.path.name()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            created => created?,
        };
        let fill = || {
            write_chunks(run, &file, chunks)?;
            if chunks.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64) != size {
                file.set_len(size)?;
            }
            run.apply(Subject::Open(&file), &self.head);
            platform::close(file)
        };
        fill().inspect_err(|_| drop(dir.remove(self.path.name())))?;
        self.succeed(run);
        Ok(true)
    }

    fn succeed(&self, run: &Run) {
        self.done.store(true, Ordering::Release);
        run.report().tally.files.add(1);
    }
}

fn write_chunks(run: &Run, file: &File, chunks: &[(u64, &[u8])]) -> io::Result<()> {
    for (offset, bytes) in chunks {
        platform::write_at(file, *offset, bytes)?;
        run.report().tally.bytes.add(bytes.len() as u64);
    }
    Ok(())
}
