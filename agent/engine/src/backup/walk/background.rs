//! Runs the walk on a thread of its own, a few thousand paths ahead of the visitor. Listing folders and calling `stat`
//! take most of the time of a backup in which little has changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_plumbing::Stopwatch;
use tracing::info;

use super::found::{Found, Visit};
use super::scouts::Scouts;
use super::{Walk, walking_thread};
use crate::backup::read::report_failure;
use crate::backup::selection::{Selection, SourceHistory};
use crate::platform::{Dir, Stat};
use crate::tree::{Kind, TreePath};
use crate::{Error, Report, Result};

const BATCH_STEPS: usize = 512;
/// A batch holds each of its folders open, so it may have only a few.
const BATCH_FOLDERS: usize = 16;
const BATCHES_AHEAD: usize = 6;
/// A file that has waited for longer than this, as behind a huge one, gets a new `stat`.
const MAX_STAT_AGE: Duration = Duration::from_secs(2);

enum Step {
    Above(Option<Stat>),
    Folder(Stat, Option<Arc<Dir>>),
    /// Anything but a folder, with the index of its folder in the batch.
    Other(usize, Stat),
}

/// Steps of the walk, in a few large allocations, since small ones are slow to pass between cores.
struct StepBatch {
    began: Instant,
    /// For each step in turn, its path and then its name in its folder.
    bytes: Vec<u8>,
    /// Each step, after the lengths of its path and its name.
    steps: Vec<(usize, usize, Step)>,
    folders: Vec<Arc<Dir>>,
}

impl StepBatch {
    fn new() -> Self {
        Self { began: Instant::now(), bytes: Vec::new(), steps: Vec::with_capacity(BATCH_STEPS), folders: Vec::new() }
    }

    fn push(&mut self, path: &TreePath, found: Found) {
        let (name, step) = match found {
            Found::LeftOut(_) => return,
            Found::Above(stat) => (&[][..], Step::Above(stat)),
            Found::Folder(stat, dir) => {
                if let Some(dir) = dir {
                    self.keep_open(dir);
                }
                (&[][..], Step::Folder(stat, dir.cloned()))
            }
            Found::Other { dir, name, stat } => (name, Step::Other(self.keep_open(dir), stat)),
        };
        self.bytes.extend_from_slice(path.as_bytes());
        self.bytes.extend_from_slice(name);
        self.steps.push((path.as_bytes().len(), name.len(), step));
    }

    /// Returns the folder's index in the batch.
    fn keep_open(&mut self, dir: &Arc<Dir>) -> usize {
        if !self.folders.last().is_some_and(|last| Arc::ptr_eq(last, dir)) {
            self.folders.push(Arc::clone(dir));
        }
        self.folders.len() - 1
    }

    fn is_full(&self) -> bool {
        self.steps.len() == BATCH_STEPS || self.folders.len() == BATCH_FOLDERS
    }

    fn replay(self, report: &Report, visit: Visit) -> Result<()> {
        let mut bytes = self.bytes.as_slice();
        for (path, name, step) in self.steps {
            let (path, name, rest) = (&bytes[..path], &bytes[path..][..name], &bytes[path + name..]);
            let path = TreePath::from_bytes(path);
            bytes = rest;
            match step {
                Step::Above(stat) => visit(&path, Found::Above(stat))?,
                Step::Folder(stat, dir) => visit(&path, Found::Folder(stat, dir.as_ref()))?,
                Step::Other(folder, stat) => {
                    let dir = &self.folders[folder];
                    match if self.began.elapsed() < MAX_STAT_AGE { Ok(stat) } else { dir.stat(name) } {
                        Ok(stat) if stat.kind == Kind::Folder => report.miss(&path, "it became a folder meanwhile"),
                        Ok(stat) => visit(&path, Found::Other { dir, name, stat })?,
                        Err(error) => report_failure(report, &path, &error),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Like [`Walk::run`], but `visit` is not told what was left out.
pub fn walk_in_background(
    selection: &Selection,
    earlier: SourceHistory,
    report: &Report,
    scouts: Option<&Scouts>,
    visit: Visit,
) -> Result<SourceHistory> {
    std::thread::scope(|scope| {
        // When `visit` fails the receiver is dropped, which stops the walk.
        let (sender, batches) = crossbeam_channel::bounded(BATCHES_AHEAD);
        let walker = walking_thread().spawn_scoped(scope, move || {
            let send = |batch: StepBatch| sender.send(batch).map_err(|_| Error::Interrupted);
            info!(sources = selection.origins.len(), "walk started");
            let clock = Stopwatch::start();
            let mut paths = 0;
            let mut batch = StepBatch::new();
            let memory = Walk::run_with(selection, earlier, report, scouts, &mut |path, found| {
                paths += 1u64;
                batch.push(path, found);
                if batch.is_full() { send(std::mem::replace(&mut batch, StepBatch::new())) } else { Ok(()) }
            })?;
            info!(ms = clock.ms(), paths, excluded = report.counters.excluded.get(), "walk finished");
            send(batch).map(|()| memory)
        });
        let walker = walker.map_err(|cause| Error::io("start a thread", cause))?;
        batches.into_iter().try_for_each(|batch| batch.replay(report, visit))?;
        walker.join().expect("the walk did not panic")
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::backup::dry_run::SilentListener;
    use crate::backup::{Files, SourcePath};

    #[test]
    fn files_that_have_waited_are_looked_at_again() {
        let (folder, report) = (tempfile::tempdir().unwrap(), Report::new(Arc::new(SilentListener)));
        let path = |name| folder.path().join(name);
        for name in ["gone", "grown", "replaced"] {
            fs::write(path(name), "1").unwrap();
        }
        let (files, mut batch) = (Files::new(vec![SourcePath::new(folder.path()).unwrap()]).unwrap(), StepBatch::new());
        let mut gather = |path: &TreePath, found: Found| {
            batch.push(path, found);
            Ok(())
        };
        Walk::run(&files.selection(), SourceHistory::default(), &report, &mut gather).unwrap();

        fs::write(path("grown"), "123").unwrap();
        ["gone", "replaced"].into_iter().try_for_each(|name| fs::remove_file(path(name))).unwrap();
        fs::create_dir(path("replaced")).unwrap();
        batch.began -= MAX_STAT_AGE;
        let mut sizes = Vec::new();
        let mut note = |_: &TreePath, found: Found| {
            if let Found::Other { stat, .. } = found {
                sizes.push(stat.stamp.size);
            }
            Ok(())
        };
        batch.replay(&report, &mut note).unwrap();
        assert_eq!((sizes, report.counters.vanished.get(), report.counters.missed.get()), (vec![3], 1, 1));
    }
}
