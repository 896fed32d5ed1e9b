//! What is known of a restore, and its file in the home folder.
//!
//! The file is written before the restore starts and again when it ends. In between, the console holds a lock beside it.
//! So a file that says "running" and is not locked is one whose console was killed.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use holdfast_engine::Counters;
use holdfast_plumbing::files;
use holdfast_protocol::{HostId, RunId, SnapshotId, Timestamp};
use holdfast_session::home::{read_whole, write_whole};
use serde::{Deserialize, Serialize};

use crate::notes::Remarks;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// All of the selection is on the disk.
    Complete,
    /// It ran to its end, and some paths are lacking.
    Incomplete,
    Failed,
    Cancelled,
    /// The console ended first.
    CutShort,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: RunId,
    /// The vault's location.
    pub vault: String,
    pub host: HostId,
    pub host_name: String,
    pub snapshot: SnapshotId,
    pub snapshot_time: Timestamp,
    #[serde(default)]
    pub is_in_doubt: bool,
    /// These two are encoded, as the page sent them.
    pub path: String,
    pub names: Option<Vec<String>>,
    pub target: PathBuf,
    pub replace: bool,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub state: State,
    pub error: Option<String>,
    pub progress: Progress,
    pub remarks: Remarks,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    files: u64,
    bytes: u64,
    /// Zero until it is known.
    planned_bytes: u64,
    /// Files that the target had already.
    unchanged: u64,
}

impl Progress {
    pub fn of(counters: &Counters) -> Self {
        Self {
            files: counters.files.get(),
            bytes: counters.bytes.get(),
            planned_bytes: counters.planned_bytes.get(),
            unchanged: counters.unchanged.get(),
        }
    }
}

/// The folder of records, which all of a user's consoles share.
#[derive(Clone)]
pub struct Records(pub PathBuf);

impl Records {
    fn file(&self, id: RunId, ending: &str) -> PathBuf {
        self.0.join(format!("{id}.{ending}"))
    }

    /// Returns the lock, to be held until the record has been saved for the last time.
    pub fn begin(&self, record: &Record) -> Result<File> {
        let lock = files::create_private_folder(&self.0)
            .and_then(|()| files::create_private_file(&self.file(record.id, "lock")))
            .with_context(|| format!("cannot write in {}", self.0.display()))?;
        // Where the file system has no locks, another console takes a running restore for one that was cut short.
        let _ = lock.try_lock();
        self.save(record).map(|()| lock)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        write_whole(&self.file(record.id, "json"), record)
    }

    pub fn read(&self, id: RunId) -> Result<Option<Record>> {
        // The lock comes first, or a restore that ends between the two looks would seem to have been cut short.
        let is_held = |lock: File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        let is_running = File::open(self.file(id, "lock")).is_ok_and(is_held);
        Ok(read_whole(&self.file(id, "json"), "remove it")?.map(|record: Record| match record.state {
            State::Running if !is_running => Record { state: State::CutShort, ..record },
            _ => record,
        }))
    }

    pub fn ids(&self) -> Result<Vec<RunId>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.0.display()))?,
        };
        let id = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
        Ok(entries.flatten().filter_map(id).collect())
    }

    /// One that cannot be removed only takes a little room.
    pub fn remove(&self, id: RunId) {
        for ending in ["json", "lock"] {
            let _ = fs::remove_file(self.file(id, ending));
        }
    }
}
