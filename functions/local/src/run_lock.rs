//! A file for each run that goes on in the background. It tells other processes whether the one that runs it still lives.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use holdfast_protocol::RunId;

use crate::Folder;
use crate::layout::STAGING;

const PREFIX: &str = "run-";

/// The right to carry out a run, or to end it. Dropping it removes the file.
pub struct RunLock {
    _file: File,
    path: PathBuf,
    /// Whether a process that held it has died.
    pub was_abandoned: bool,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file that stays is taken for abandoned, which does nothing to a run that has ended.
        let _ = fs::remove_file(&self.path);
    }
}

impl Folder {
    /// `None` while another holds it.
    pub fn lock_run(&self, run: RunId) -> io::Result<Option<RunLock>> {
        let name = format!("{PREFIX}{run}");
        let file = self.disk().lock_file(&name)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // The file gets a length only once it is locked, so one that has just been made is never taken for abandoned.
        let was_abandoned = file.metadata()?.len() > 0;
        file.set_len(1)?;
        Ok(Some(RunLock { _file: file, path: self.disk().root.join(STAGING).join(name), was_abandoned }))
    }

    /// The runs whose locks have been taken, and not given back.
    pub fn locked_runs(&self) -> Vec<RunId> {
        let run_of = |entry: fs::DirEntry| {
            let run = entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?;
            (entry.metadata().ok()?.len() > 0).then_some(run)
        };
        fs::read_dir(self.disk().root.join(STAGING)).into_iter().flatten().flatten().filter_map(run_of).collect()
    }
}
