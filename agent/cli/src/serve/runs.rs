//! The workflows, on threads: those that clients start, and those that are due.
//!
//! What is due follows from the runs in the catalog, so a restart neither skips nor repeats one.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use holdfast_control::Control;
use holdfast_control::ports::{self, Clock, PortError, Started, SystemClock, Workflow, Workflows};
use holdfast_protocol::api::{ApiError, ErrorCode, GetVault, ListRuns, Run, RunStatus, StartRun, Task};
use holdfast_protocol::{RunId, Seconds, Timestamp, VaultId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::plane::ask;
use super::site::Site;
use crate::runs::{damage_lines, new_id, summary};
use crate::terminal::Terminal;

/// For the runs that clients start. More wait their turn.
const WORKERS: usize = 4;
const RENEW_EVERY: Seconds = Seconds::hours(6);
/// A run that failed is due again after this, if its period is longer.
const RETRY_AFTER: Seconds = Seconds::hours(1);
const LONGEST_NAP: Duration = Duration::from_secs(60);
const SHORTEST_NAP: Duration = Duration::from_millis(100);
/// How often a server with no vault looks for one.
const IDLE_NAP: Duration = Duration::from_secs(1);

/// Runs a workflow on the caller's thread, and tells the log how it went.
#[derive(Clone)]
pub struct Runner {
    control: Control,
    terminal: Arc<Terminal>,
    /// A run of `maintain` shuts out an earlier one, which would then fail, so they take turns.
    maintaining: Arc<Mutex<()>>,
}

fn name(task: Task) -> String {
    let task = json!(task);
    task.as_str().or_else(|| task.as_object()?.keys().next().map(String::as_str)).unwrap_or_default().to_owned()
}

impl Runner {
    pub fn new(control: Control, terminal: &Arc<Terminal>) -> Self {
        Self { control, terminal: Arc::clone(terminal), maintaining: Arc::default() }
    }

    fn run(&self, vault: VaultId, id: RunId, task: Task) {
        let _turn = (task == Task::Maintain { dry_run: false }).then(|| self.maintaining.lock());
        let ran = catch_unwind(AssertUnwindSafe(|| ask(&self.control, vault, &StartRun { id, task })));
        match ran.unwrap_or_else(|_| Err(anyhow!("it hit a bug"))) {
            Ok(run) => self.log(vault, &run),
            Err(error) => {
                self.terminal.note("error", format!("{} of vault {vault} failed: {error:#}", name(task)));
                // If even this cannot be written, the next start of the server does it.
                let _ = self.fail(vault, id, task, &error.to_string());
            }
        }
    }

    fn log(&self, vault: VaultId, Run { task, status, report, .. }: &Run) {
        let outcome = match status {
            RunStatus::Completed if report.found_damage() => "found DAMAGE".to_owned(),
            RunStatus::Completed => "completed".to_owned(),
            _ => format!("FAILED: {}", report.failures.join("; ")),
        };
        let mut json = summary(report);
        (json["type"], json["vault"], json["task"]) = ("run".into(), json!(vault), name(*task).into());
        (json["status"], json["failures"]) = (json!(status), json!(report.failures));
        let line = format!("{} of vault {vault} {outcome}", name(*task));
        // A log that cannot be written is no reason to stop looking after the vault.
        let _ = self.terminal.result(json, [line].into_iter().chain(damage_lines(report)));
    }

    fn fail(&self, vault: VaultId, run: RunId, task: Task, cause: &str) -> Result<()> {
        let state = json!({"vault": vault, "run": run, "error": {"Cause": cause}});
        Ok(self.control.step(&format!("{}.fail", name(task)), state).map(drop)?)
    }

    /// A vault whose creation was cut off has none.
    fn runs(&self, vault: VaultId) -> Result<Option<Vec<Run>>> {
        let (mut runs, mut after) = (Vec::new(), None);
        loop {
            let page = match ask(&self.control, vault, &ListRuns { after }) {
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
    pub fn end_orphans(&self, vault: VaultId) -> Result<()> {
        let mut orphans = self.runs(vault)?.into_iter().flatten().filter(|run| run.status == RunStatus::Running);
        orphans.try_for_each(|run| self.fail(vault, run.id, run.task, "the server stopped during the run"))
    }

    /// Runs `task` if it is due, and returns when to look again.
    fn tend(&self, vault: VaultId, task: Task, mut period: Seconds) -> Result<Option<Timestamp>> {
        let Some(runs) = self.runs(vault)? else { return Ok(None) };
        let info = ask(&self.control, vault, &GetVault {})?;
        if task == Task::Renew {
            if !info.locks {
                return Ok(None);
            }
            period = period.min(Seconds((info.config.settings.lock.0 / 8).max(1)));
        }
        let now = SystemClock.now();
        let first = if info.config.created <= now { info.config.created + period } else { now };
        let due = due(&runs, task, period, now).unwrap_or(first);
        if due > now {
            return Ok(Some(due));
        }
        self.run(vault, new_id(), task);
        Ok(Some(now + period))
    }
}

/// A run that seems to lie ahead was made under a wrong clock, and must not put the next one off.
fn due(runs: &[Run], task: Task, period: Seconds, now: Timestamp) -> Option<Timestamp> {
    let next = |run: &Run| run.started + if run.status == RunStatus::Failed { period.min(RETRY_AFTER) } else { period };
    runs.iter().filter(|run| run.task == task && run.started <= now).map(next).max()
}

pub struct Periods {
    pub maintain: Seconds,
    pub verify: Seconds,
}

/// Gives each workflow a thread, so that none waits on another, and none overlaps itself.
pub fn schedule(site: &Arc<Site>, Periods { maintain, verify }: Periods) {
    let tasks = [
        (Task::Renew, RENEW_EVERY),
        (Task::Maintain { dry_run: false }, maintain),
        (Task::Verify { read_all: false }, verify),
    ];
    for (task, period) in tasks {
        let site = Arc::clone(site);
        thread::spawn(move || {
            loop {
                thread::sleep(round(&site, task, period).unwrap_or_else(|error| {
                    site.terminal.note("error", format!("cannot schedule {}: {error:#}", name(task)));
                    LONGEST_NAP
                }));
            }
        });
    }
}

/// Tends every vault, and returns how long to sleep.
fn round(site: &Site, task: Task, period: Seconds) -> Result<Duration> {
    let Some(plane) = site.plane()? else { return Ok(IDLE_NAP) };
    let (vaults, mut next) = (plane.vaults()?, SystemClock.now() + period);
    for &vault in &vaults {
        match plane.runner.tend(vault, task, period) {
            Ok(due) => next = due.map_or(next, |due| due.min(next)),
            Err(error) => site.terminal.note("error", format!("cannot schedule {} of {vault}: {error:#}", name(task))),
        }
    }
    let left = Duration::from_millis((next.0 - SystemClock.now().0).try_into().unwrap_or_default());
    Ok(if vaults.is_empty() { IDLE_NAP } else { left.clamp(SHORTEST_NAP, LONGEST_NAP) })
}

/// The part of a workflow's first state that says what to run.
#[derive(Clone, Copy, Deserialize)]
struct Order {
    vault: VaultId,
    run: RunId,
    task: Task,
}

/// A run can take hours, which no request should. Ingest is short, and a host that repeats its call starts it again.
pub struct Background {
    orders: mpsc::Sender<Order>,
    taken: Arc<Mutex<BTreeSet<(VaultId, RunId)>>>,
}

impl Background {
    pub fn new(runner: &Runner) -> Self {
        let ((orders, queue), taken) = (mpsc::channel::<Order>(), Arc::<Mutex<BTreeSet<_>>>::default());
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..WORKERS {
            let (runner, queue, taken) = (runner.clone(), Arc::clone(&queue), Arc::clone(&taken));
            let next = move || queue.lock().ok()?.recv().ok();
            thread::spawn(move || {
                while let Some(Order { vault, run, task }) = next() {
                    runner.run(vault, run, task);
                    taken.lock().unwrap_or_else(PoisonError::into_inner).remove(&(vault, run));
                }
            });
        }
        Self { orders, taken }
    }
}

impl Workflows for Background {
    fn start(&self, workflow: Workflow, _: &str, state: &Value) -> ports::Result<Started> {
        if workflow == Workflow::Ingest {
            return Ok(Started::ByCaller);
        }
        let order = Order::deserialize(state).map_err(|error| PortError::Failed(error.to_string()))?;
        if self.taken.lock().unwrap_or_else(PoisonError::into_inner).insert((order.vault, order.run)) {
            self.orders.send(order).map_err(|error| PortError::Failed(error.to_string()))?;
        }
        Ok(Started::Elsewhere)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_due_a_period_after_its_last_run_and_sooner_after_a_failure() {
        let (now, day, task) = (Timestamp(0) + Seconds::days(9), Seconds::days(1), Task::Maintain { dry_run: false });
        let due_after = |task_run, status, started| {
            let run = Run { id: new_id(), task: task_run, started, ended: None, status, report: Default::default() };
            due(&[run], task, day, now)
        };
        assert_eq!(due_after(task, RunStatus::Completed, now), Some(now + day));
        assert_eq!(due_after(task, RunStatus::Failed, now), Some(now + RETRY_AFTER));
        assert_eq!(due_after(Task::Maintain { dry_run: true }, RunStatus::Completed, now), None);
        assert_eq!(due_after(task, RunStatus::Completed, now + day), None);
    }
}
