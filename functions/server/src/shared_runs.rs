//! The runs that clients start in a folder which several processes serve, as one does for each SSH connection.
//!
//! A run outlives its connection, and the client asks after it through the next one. Its lock keeps a second process from
//! starting it too, and shows when its own has died.

use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use holdfast_control::ports::{self, Started, Workflow, Workflows};
use holdfast_local::Folder;
use holdfast_plumbing::lock;
use holdfast_protocol::RunId;
use serde_json::Value;

use crate::run_queue::QueuedRun;
use crate::runner::Runner;

pub struct SharedRuns {
    folder: Folder,
    runner: Runner,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl SharedRuns {
    pub fn new(folder: &Folder, runner: &Runner) -> Self {
        Self { folder: folder.clone(), runner: runner.clone(), threads: Mutex::default() }
    }

    /// Ends the runs whose processes have died, so that nobody waits for them.
    pub fn fail_abandoned(&self) {
        for run in self.folder.locked_runs() {
            if let Ok(Some(_held)) = self.folder.lock_run(run) {
                self.fail(run);
            }
        }
    }

    fn fail(&self, run: RunId) {
        let cause = "the process that ran it was stopped; run it again";
        if let Err(error) = self.runner.fail_if_running(self.folder.vault(), run, cause) {
            tracing::warn!(%run, cause = format!("{error:#}"), "cannot end a run whose process has died");
        }
    }

    /// Waits for the runs that this process has started.
    pub fn wait(&self) {
        for thread in std::mem::take(&mut *lock(&self.threads)) {
            // The runner has reported any panic.
            let _ = thread.join();
        }
    }
}

impl Workflows for SharedRuns {
    fn start(&self, workflow: Workflow, _: &str, state: &Value) -> ports::Result<Started> {
        let Some(QueuedRun { vault, run, task }) = QueuedRun::of(workflow, state)? else {
            return Ok(Started::ByCaller);
        };
        match self.folder.lock_run(run) {
            Ok(None) => {}
            Ok(Some(held)) if held.was_abandoned => self.fail(run),
            // A disk that is too full for the lock still needs `maintain`.
            held => {
                let runner = self.runner.clone();
                let mut threads = lock(&self.threads);
                threads.retain(|thread| !thread.is_finished());
                threads.push(thread::spawn(move || {
                    runner.run(vault, run, task);
                    drop(held);
                }));
            }
        }
        Ok(Started::Elsewhere)
    }
}
