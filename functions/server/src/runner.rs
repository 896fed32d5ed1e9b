//! Running a workflow on a thread of this process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use holdfast_control::{Caller, Control};
use holdfast_plumbing::lock;
use holdfast_protocol::api::{ApiError, Call, ErrorCode, GetRun, ListRuns, Report, Run, RunStatus, StartRun, Task};
use holdfast_protocol::{RunId, VaultId};
use serde_json::json;

use crate::notifier::{FinishedRun, Notifier, workflow_name};

pub const MAINTAIN: Task = Task::Maintain { dry_run: false };

/// Runs a workflow on the caller's thread, and tells the notifier how it went.
#[derive(Clone)]
pub struct Runner {
    control: Control,
    notifier: Arc<Notifier>,
    /// A run of `maintain` shuts out an earlier one, which would then fail, so only one runs at a time.
    maintaining: Arc<Mutex<()>>,
}

impl Runner {
    pub fn new(control: Control, notifier: &Arc<Notifier>) -> Self {
        Self { control, notifier: Arc::clone(notifier), maintaining: Arc::default() }
    }

    /// Makes a call as the owner.
    pub fn call<C: Call>(&self, vault: VaultId, call: &C) -> Result<C::Reply> {
        let reply = self.control.call(vault, C::NAME, Caller::Owner, &serde_json::to_vec(call)?)?;
        Ok(serde_json::from_slice(&reply)?)
    }

    pub fn run(&self, vault: VaultId, id: RunId, task: Task) -> Report {
        let _maintaining = (task == MAINTAIN).then(|| lock(&self.maintaining));
        let ran = catch_unwind(AssertUnwindSafe(|| self.call(vault, &StartRun { id, task })));
        let (status, report) = match ran.unwrap_or_else(|_| Err(anyhow!("it hit a bug"))) {
            Ok(run) => (run.status, run.report),
            Err(error) => {
                let cause = format!("{error:#}");
                // If even this cannot be written, the next start of the server does it.
                let _ = self.mark_failed(vault, id, task, &cause);
                (RunStatus::Failed, Report { failures: vec![cause], ..Report::default() })
            }
        };
        self.notifier.run_finished(&FinishedRun { vault, task, status, report: &report });
        report
    }

    pub fn report_failure_to_start(&self, vault: VaultId, task: Task, error: &anyhow::Error) {
        let report = Report { failures: vec![format!("it cannot start: {error:#}")], ..Report::default() };
        self.notifier.run_finished(&FinishedRun { vault, task, status: RunStatus::Failed, report: &report });
    }

    fn mark_failed(&self, vault: VaultId, run: RunId, task: Task, cause: &str) -> Result<()> {
        let state = json!({"vault": vault, "run": run, "error": {"Cause": cause}});
        self.control.step(&format!("{}.fail", workflow_name(task)), state)?;
        Ok(())
    }

    pub fn fail_if_running(&self, vault: VaultId, id: RunId, cause: &str) -> Result<()> {
        let run = self.call(vault, &GetRun { id })?;
        if run.status == RunStatus::Running { self.mark_failed(vault, id, run.task, cause) } else { Ok(()) }
    }

    /// `None` for a vault whose creation was cut off.
    pub fn list_runs(&self, vault: VaultId) -> Result<Option<Vec<Run>>> {
        let mut runs = Vec::new();
        let mut after = None;
        loop {
            let page = match self.call(vault, &ListRuns { after }) {
                Err(error) if error.downcast_ref().is_some_and(|it: &ApiError| it.code == ErrorCode::NoVault) => {
                    return Ok(None);
                }
                page => page?,
            };
            runs.extend(page.runs);
            after = page.next;
            if after.is_none() {
                return Ok(Some(runs));
            }
        }
    }

    /// Ends the runs that died with an earlier server, so that nobody waits for them.
    pub fn fail_interrupted_runs(&self, vault: VaultId) -> Result<()> {
        for run in self.list_runs(vault)?.unwrap_or_default() {
            if run.status == RunStatus::Running {
                self.mark_failed(vault, run.id, run.task, "the server stopped during the run")?;
            }
        }
        Ok(())
    }
}
