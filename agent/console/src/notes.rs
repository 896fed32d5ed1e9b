//! What went wrong during one job, for the page to show.

use std::sync::Mutex;

use holdfast_engine::Listener;
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::lock;
use serde::{Deserialize, Serialize};

const KEPT_LINES: usize = 1000;

/// Listens to a job.
#[derive(Default)]
pub struct Notes(Mutex<Remarks>);

/// The two are kept apart, so that a flood of warnings cannot hide a path that is lacking.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remarks {
    pub missed: FirstLines,
    pub warnings: FirstLines,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FirstLines {
    /// With those that were not kept.
    pub count: u64,
    pub first: Vec<String>,
}

impl FirstLines {
    fn add(&mut self, line: String) {
        self.count += 1;
        if self.first.len() < KEPT_LINES {
            self.first.push(line);
        }
    }
}

impl Notes {
    pub fn remarks(&self) -> Remarks {
        lock(&self.0).clone()
    }
}

impl Listener for Notes {
    fn missed(&self, path: &TreePath, cause: &str) {
        // The page has its own way to replace files.
        let cause = cause.split_once("; `--overwrite").map_or(cause, |(fact, _)| fact);
        lock(&self.0).missed.add(format!("{path}: {cause}"));
    }

    fn warning(&self, message: &str) {
        lock(&self.0).warnings.add(message.to_owned());
    }
}
