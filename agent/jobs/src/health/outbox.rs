//! The reports that one vault has yet to get.
//!
//! Each is a file. A run holds a lock beside its file, which the system drops when the run dies. So a file that says
//! that a run has begun, and whose lock is free, tells of a run that was killed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_plumbing::files;
use holdfast_protocol::api::{FailureCause, JobEvent, JobOutcome, JobReport};
use holdfast_protocol::{Digest, Token};
use holdfast_session::home::{Home, read_whole, write_whole};

/// When more wait than this, the oldest are dropped.
const MAX_WAITING: usize = 500;

pub struct Outbox(PathBuf);

/// A report that its run may still change. No other process sends it until this is dropped.
pub struct HeldReport {
    path: PathBuf,
    lock: Option<File>,
}

fn lock_path(report: &Path) -> PathBuf {
    report.with_extension("lock")
}

/// Removes a report. One that stays is sent again, which does no harm.
pub fn discard(report: &Path) {
    let _ = fs::remove_file(report);
    let _ = fs::remove_file(lock_path(report));
}

impl Outbox {
    /// It goes by the vault's location, since a disk that is unplugged cannot tell its id.
    pub fn of(home: &Home, vault: &Path) -> Self {
        let plain = PathBuf::from_iter(vault.components());
        Self(home.job_reports().join(format!("{:.16}", Digest::of(plain.as_os_str().as_encoded_bytes()))))
    }

    /// Oldest first. They are numbered rather than dated, since the clock may be wrong.
    fn files(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|ending| ending == "json")));
        paths.sort();
        paths
    }

    pub fn add(&self, report: &JobReport) -> Result<HeldReport> {
        let earlier = self.files();
        earlier.iter().rev().skip(MAX_WAITING - 1).for_each(|old| discard(old));
        let number_of = |path: &PathBuf| path.file_name()?.to_str()?.split_once('-')?.0.parse::<u32>().ok();
        let number = earlier.iter().filter_map(number_of).max().map_or(0, |last| last.saturating_add(1));
        let path = self.0.join(format!("{number:010}-{:.16}.json", Token::random().digest()));
        let lock = files::create_private_folder(&self.0).and_then(|()| File::create(lock_path(&path)));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let mut held = HeldReport { path, lock: None };
        held.lock = Some(lock.with_context(|| format!("cannot write in {}", self.0.display()))?);
        held.replace(report).map(|()| held)
    }

    /// The reports that no run holds, oldest first, each with its file.
    pub fn waiting(&self) -> Vec<(PathBuf, JobReport)> {
        let mut waiting = Vec::new();
        for path in self.files() {
            if File::open(lock_path(&path)).is_ok_and(|lock| lock.try_lock_shared().is_err()) {
                continue;
            }
            let Ok(Some(mut report)) = read_whole::<JobReport>(&path, "it is dropped") else {
                discard(&path);
                continue;
            };
            if let JobEvent::Run(run) = &mut report.event
                && run.outcome == JobOutcome::Running
            {
                run.outcome = JobOutcome::Failed(FailureCause::Killed);
            }
            waiting.push((path, report));
        }
        waiting
    }
}

impl HeldReport {
    /// If it fails, the earlier report goes, or a run that ended well would be taken for one that was killed.
    pub fn replace(&self, report: &JobReport) -> Result<()> {
        write_whole(&self.path, report).inspect_err(|_| drop(fs::remove_file(&self.path)))
    }

    pub fn discard(self) {
        discard(&self.path);
    }
}

impl Drop for HeldReport {
    fn drop(&mut self) {
        // Windows may refuse to remove a file that is open.
        self.lock = None;
        let _ = fs::remove_file(lock_path(&self.path));
    }
}
