//! The work that the server does by the clock: the workflows, and the check for alerts.
//!
//! When a workflow is due follows from the runs in the catalog, so a restart neither skips nor repeats one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use holdfast_channels::Reminders;
use holdfast_control::WatchReport;
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_plumbing::run_reports::{MAX_MAINTAIN_RUNS, frees_more, new_id};
use holdfast_protocol::api::{GetVault, Run, RunStatus, SCRATCH_LIFETIME, Task};
use holdfast_protocol::{Seconds, Timestamp, VaultId};

use crate::notifier::{Notifier, workflow_name};
use crate::runner::{MAINTAIN, Runner};
use crate::store::ServedStore;

const RENEW_EVERY: Seconds = Seconds::hours(6);
/// A run that failed is due again after this, if its period is longer.
const RETRY_AFTER: Seconds = Seconds::hours(1);
const MAX_SLEEP: Duration = Duration::from_secs(60);
const MIN_SLEEP: Duration = Duration::from_millis(100);
/// How often a server with no vault looks for one.
const SLEEP_WITHOUT_VAULT: Duration = Duration::from_secs(1);

/// How often each kind of work is done.
#[derive(Clone, Copy)]
pub struct Periods {
    pub maintain: Seconds,
    pub verify: Seconds,
    pub alerts: Seconds,
}

/// Gives each kind of work a thread, so that none waits on another, and none overlaps itself.
pub fn start(store: &Arc<ServedStore>, notifier: Arc<Notifier>, periods: Periods) {
    let verify = Task::Verify { read_all: false };
    for (task, period) in [(Task::Renew, RENEW_EVERY), (MAINTAIN, periods.maintain), (verify, periods.verify)] {
        let store = Arc::clone(store);
        thread::spawn(move || {
            loop {
                let sleep = run_where_due(&store, task, period).unwrap_or_else(|error| {
                    tracing::error!(task = workflow_name(task), cause = format!("{error:#}"), "cannot schedule a run");
                    MAX_SLEEP
                });
                thread::sleep(sleep);
            }
        });
    }
    erase_old_scratch_vaults(Arc::clone(store));
    let store = Arc::clone(store);
    thread::spawn(move || {
        let mut reminders = Reminders::default();
        // The first check covers what the server started with.
        store.wait_for_new_vault(Duration::ZERO);
        loop {
            // If a panic ended this thread, nobody would hear that the alerts had stopped.
            if catch_unwind(AssertUnwindSafe(|| check_for_alerts(&store, &notifier, &mut reminders))).is_err() {
                tracing::error!("a check for alerts crashed");
            }
            // A new vault is checked at once, so that its status says where alerts go.
            store.wait_for_new_vault(Duration::from_secs(periods.alerts.0));
        }
    });
}

fn erase_old_scratch_vaults(store: Arc<ServedStore>) {
    thread::spawn(move || {
        loop {
            if let Err(error) = store.erase_old_scratch_vaults() {
                tracing::warn!(cause = format!("{error:#}"), "cannot erase old scratch vaults");
            }
            thread::sleep(Duration::from_secs(SCRATCH_LIFETIME.0));
        }
    });
}

fn check_for_alerts(store: &ServedStore, notifier: &Notifier, reminders: &mut Reminders) {
    let mut report = match store.control_plane() {
        Ok(Some(plane)) => plane.api.watch(&notifier.alert_channels()),
        // Its disk may be missing, so this is no time for a heartbeat.
        Ok(None) => return,
        Err(error) => WatchReport::of_unchecked(format!("cannot open the vault: {error:#}")),
    };
    notifier.channels.finish_check(&mut report, reminders, SystemClock.now());
    for cause in report.failures {
        tracing::error!(cause, "cannot raise or send alerts");
    }
}

/// Runs `task` in every vault where it is due, and returns how long to sleep.
fn run_where_due(store: &ServedStore, task: Task, period: Seconds) -> Result<Duration> {
    let Some(plane) = store.control_plane()? else { return Ok(SLEEP_WITHOUT_VAULT) };
    // A full disk stops every host, so it does not wait a whole period for `maintain`.
    let period = if task == MAINTAIN && plane.is_disk_full() { period.min(RETRY_AFTER) } else { period };
    let vaults = plane.vaults()?;
    if vaults.is_empty() {
        return Ok(SLEEP_WITHOUT_VAULT);
    }
    let mut next = SystemClock.now() + period;
    for vault in vaults {
        match run_if_due(&plane.runner, vault, task, period) {
            Ok(Some(due)) => next = next.min(due),
            Ok(None) => {}
            Err(error) => plane.runner.report_failure_to_start(vault, task, &error),
        }
    }
    let left = Duration::from_millis((next.0 - SystemClock.now().0).try_into().unwrap_or_default());
    Ok(left.clamp(MIN_SLEEP, MAX_SLEEP))
}

/// Returns when to look again, or `None` if the vault has no need of `task`.
fn run_if_due(runner: &Runner, vault: VaultId, task: Task, mut period: Seconds) -> Result<Option<Timestamp>> {
    let Some(runs) = runner.list_runs(vault)? else { return Ok(None) };
    let info = runner.call(vault, &GetVault {})?;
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
    for _ in 0..MAX_MAINTAIN_RUNS {
        let report = runner.run(vault, new_id(), task);
        if task != MAINTAIN || info.locks || !frees_more(&report) {
            break;
        }
    }
    Ok(Some(now + period))
}

/// A run that seems to lie ahead was made under a wrong clock, and must not put the next one off.
fn due(runs: &[Run], task: Task, period: Seconds, now: Timestamp) -> Option<Timestamp> {
    let next = |run: &Run| run.started + if run.status == RunStatus::Failed { period.min(RETRY_AFTER) } else { period };
    runs.iter().filter(|run| run.task == task && run.started <= now).map(next).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_due_a_period_after_its_last_run_and_sooner_after_a_failure() {
        let now = Timestamp(0) + Seconds::days(9);
        let day = Seconds::days(1);
        let task = MAINTAIN;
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
