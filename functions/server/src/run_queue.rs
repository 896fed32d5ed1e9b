//! The runs that clients start. A run can take hours, which no request should, so it goes on in the background.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use holdfast_control::ports::{self, PortError, Started, Workflow, Workflows};
use holdfast_plumbing::lock;
use holdfast_protocol::api::Task;
use holdfast_protocol::{RunId, VaultId};
use serde::Deserialize;
use serde_json::Value;

use crate::runner::Runner;

const WORKERS: usize = 4;

/// The part of a workflow's first state that says what to run.
#[derive(Clone, Copy, Deserialize)]
pub struct QueuedRun {
    pub vault: VaultId,
    pub run: RunId,
    pub task: Task,
}

impl QueuedRun {
    /// `None` for ingest, which its caller runs. It is short, and a host that repeats its call starts it again.
    pub fn of(workflow: Workflow, state: &Value) -> ports::Result<Option<Self>> {
        let queued = (workflow != Workflow::Ingest).then(|| Self::deserialize(state));
        queued.transpose().map_err(|error| PortError::Failed(error.to_string()))
    }
}

pub struct RunQueue {
    sender: mpsc::Sender<QueuedRun>,
    /// The runs that are queued or under way, so that a repeated call does not start one twice.
    unfinished: Arc<Mutex<BTreeSet<(VaultId, RunId)>>>,
}

impl RunQueue {
    pub fn new(runner: &Runner) -> Self {
        let (sender, receiver) = mpsc::channel();
        let receiver = Arc::new(Mutex::new(receiver));
        let unfinished = Arc::<Mutex<BTreeSet<_>>>::default();
        for _ in 0..WORKERS {
            let runner = runner.clone();
            let receiver = Arc::clone(&receiver);
            let unfinished = Arc::clone(&unfinished);
            // The closure releases the lock before the run starts.
            let next = move || lock(&receiver).recv();
            thread::spawn(move || {
                while let Ok(QueuedRun { vault, run, task }) = next() {
                    runner.run(vault, run, task);
                    lock(&unfinished).remove(&(vault, run));
                }
            });
        }
        Self { sender, unfinished }
    }
}

impl Workflows for RunQueue {
    fn start(&self, workflow: Workflow, _: &str, state: &Value) -> ports::Result<Started> {
        let Some(queued) = QueuedRun::of(workflow, state)? else { return Ok(Started::ByCaller) };
        if lock(&self.unfinished).insert((queued.vault, queued.run)) {
            self.sender.send(queued).map_err(|error| PortError::Failed(error.to_string()))?;
        }
        Ok(Started::Elsewhere)
    }
}
