//! What the system's scheduler starts.

use std::fs::{File, TryLockError};
use std::process::Command;

use anyhow::{Context as _, Result};
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_protocol::Timestamp;

use super::{Last, Place, Schedule, Scheduler};

pub enum Tick {
    Running,
    NotDue(Timestamp),
    OnBattery,
    Ran(Last),
}

impl Place {
    /// `None` if a run has the lock. The system drops it when the run dies.
    fn lock(&self) -> Result<Option<File>> {
        let path = self.0.join("lock");
        let failed = || format!("cannot lock {}", path.display());
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(self.lock()?.is_none())
    }

    /// Runs the schedule's command if it is due, or if `forced`. `warn` hears of what does not stop it.
    pub fn tick(&self, schedule: &Schedule, forced: bool, json: bool, warn: impl Fn(String)) -> Result<Tick> {
        let Some(lock) = self.lock()? else { return Ok(Tick::Running) };
        let now = SystemClock.now();
        let due = self.due(schedule, now);
        if !forced && due > now {
            return Ok(Tick::NotDue(due));
        }
        if !forced && schedule.on_mains && schedule.scheduler.is_on_battery() {
            return Ok(Tick::OnBattery);
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.args(&schedule.task).args(&schedule.options).args(json.then_some("--json"));
        command.env_remove("HOLDFAST_VAULT").envs(&schedule.environment);
        // With the file open, the command keeps the lock even if this process is killed.
        command.stdin(lock.try_clone()?);
        if !forced && schedule.scheduler != Scheduler::Systemd {
            match File::create(self.log()) {
                Ok(log) => drop(command.stdout(log.try_clone()?).stderr(log)),
                Err(error) => warn(format!("cannot write {}: {error}", self.log().display())),
            }
        }
        // A full disk is no reason to go without a backup.
        let note = |last: Last| self.note(&last).unwrap_or_else(|error| warn(format!("{error:#}")));
        let last = Last::begin(self.last(), now);
        note(last);
        let last = last.end(command.status().context("cannot start holdfast")?.code(), SystemClock.now());
        note(last);
        Ok(Tick::Ran(last))
    }
}
