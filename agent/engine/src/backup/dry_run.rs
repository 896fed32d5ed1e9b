//! Walks that store nothing: a dry run, and the total for a progress bar.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::read::report_failure;
use super::rules::Reason;
use super::selection::{Selection, SourceHistory};
use super::walk::found::Found;
use super::walk::{Walk, walking_thread};
use crate::platform::Stat;
use crate::tree::{Kind, TreePath};
use crate::{Error, Listener, Report, Result};

/// What a backup would do with a path.
pub enum PlannedAction {
    Saved { kind: Kind, bytes: u64 },
    LeftOut(Reason),
}

/// Stops the measuring when dropped, so that no folder is held open after the backup.
pub struct Measuring {
    report: Arc<Report>,
    thread: Option<JoinHandle<()>>,
}

impl Measuring {
    /// Runs `measure` on a thread of its own, with a report that is interrupted when this is dropped.
    pub(super) fn start(measure: impl FnOnce(&Report) + Send + 'static) -> Self {
        let report = Report::new(Arc::new(SilentListener));
        let shared = Arc::clone(&report);
        // Without the thread, the progress bar only lacks its total.
        Self { report, thread: walking_thread().spawn(move || measure(&shared)).ok() }
    }
}

impl Drop for Measuring {
    fn drop(&mut self) {
        self.report.interrupt();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

pub(super) struct SilentListener;

impl Listener for SilentListener {
    fn missed(&self, _: &TreePath, _: &str) {}
    fn warning(&self, _: &str) {}
}

pub(super) fn run(
    selection: &Selection,
    earlier: SourceHistory,
    report: &Report,
    mut each: impl FnMut(&TreePath, PlannedAction) -> Result<()> + Send,
) -> Result<()> {
    let mut visit = move |path: &TreePath, found: Found| match planned_action(selection, report, path, found) {
        Some(action) => each(path, action),
        None => Ok(()),
    };
    walk(selection, earlier, report, &mut visit)
}

/// A visitor that is called on another thread.
pub(crate) type SentVisit<'a> = &'a mut (dyn FnMut(&TreePath, Found) -> Result<()> + Send);

pub(super) fn walk(selection: &Selection, earlier: SourceHistory, report: &Report, visit: SentVisit) -> Result<()> {
    holdfast_plumbing::files::raise_open_file_limit();
    thread::scope(|scope| {
        let walk = walking_thread().spawn_scoped(scope, || Walk::run(selection, earlier, report, visit));
        walk.map_err(|cause| Error::io("start a thread", cause))?.join().expect("the walk did not panic")
    })
    .map(drop)
}

/// The sum of the sizes of the files. Call it on a [`walking_thread`].
pub(super) fn total_bytes(selection: &Selection, earlier: SourceHistory, report: &Report) -> Result<u64> {
    let mut total = 0u64;
    Walk::run(selection, earlier, report, &mut |_, found| {
        if let Found::Other { stat: Stat { kind: Kind::File, stamp, .. }, .. } = found {
            total = total.saturating_add(stamp.size);
        }
        Ok(())
    })?;
    Ok(total)
}

/// Counts a path. `None` if it is a file that cannot be opened, which is reported.
fn planned_action(selection: &Selection, report: &Report, path: &TreePath, found: Found) -> Option<PlannedAction> {
    let (kind, bytes) = match found {
        Found::LeftOut(reason) => return Some(PlannedAction::LeftOut(reason)),
        Found::Above(_) | Found::Folder(..) => (Kind::Folder, 0),
        Found::Other { dir, name, stat } if stat.kind == Kind::File || selection.is_disk(path, &stat) => {
            dir.open_file(name).inspect_err(|error| report_failure(report, path, error)).ok()?;
            (Kind::File, stat.stamp.size)
        }
        Found::Other { stat, .. } => (stat.kind, 0),
    };
    report.counters.count(&kind);
    report.counters.bytes.add(bytes);
    Some(PlannedAction::Saved { kind, bytes })
}
