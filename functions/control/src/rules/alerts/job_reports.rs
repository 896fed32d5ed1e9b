//! Taking in what a host reports of its jobs.
//!
//! Reports count in the order in which they arrive, and their times only date them. So a host's wrong clock cannot put
//! an old success after a new failure. The history tells which reports have been taken in before.

use holdfast_protocol::api::{
    FailureCause, JOB_HISTORY_DAYS, JobEvent, JobOutcome, JobReport, JobRun, JobSchedule, MAX_WATCHED_JOBS, ReportJobs,
    ScheduledJob, SnapshotRef, WatchedJob,
};
use holdfast_protocol::{Array, HostId, Seconds, Timestamp};

use super::history::refresh_statuses;
use super::review::{review, watched_host};
use crate::base::error::Result;
use crate::nouns::{clock, job_history};
use crate::storage::rows::{HostStatusRow, SnapshotRow};
use crate::storage::{Tx, Vault, transact};

/// A smaller difference between the clocks is left alone, so that a repeated report has the same times.
const LEAST_CORRECTION: Seconds = Seconds(10 * 60);
const LONGEST_INTERVAL: Seconds = Seconds::days(366);
const SHORTEST_INTERVAL: Seconds = Seconds(60);

/// Turns the times of a host's clock into those of the vault's.
#[derive(Clone, Copy)]
struct Clocks {
    now: Timestamp,
    correction_ms: i64,
}

impl Clocks {
    fn new(now: Timestamp, of_host: Timestamp) -> Self {
        let difference = now.0.saturating_sub(of_host.0);
        Self {
            now,
            correction_ms: if difference.saturating_abs() < LEAST_CORRECTION.millis() { 0 } else { difference },
        }
    }

    fn corrected(self, time: Timestamp) -> Timestamp {
        let earliest = self.now - Seconds::days(u64::from(JOB_HISTORY_DAYS) - 1);
        Timestamp(time.0.saturating_add(self.correction_ms)).max(earliest)
    }

    fn run(self, run: JobRun) -> JobRun {
        let started = self.corrected(run.started).min(self.now);
        JobRun { started, ended: run.ended.map(|ended| self.corrected(ended).clamp(started, self.now)), ..run }
    }

    /// A run is never further off than its interval and its random delay, which is at most half of that.
    fn schedule(self, schedule: JobSchedule) -> JobSchedule {
        let every = schedule.every.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        JobSchedule { every, due: self.corrected(schedule.due).min(self.now + Seconds(2 * every.0)), ..schedule }
    }
}

/// One call's changes to a host's row.
struct Intake {
    host: HostId,
    row: HostStatusRow,
    clocks: Clocks,
    /// The jobs that have saved a snapshot.
    saved: Vec<String>,
    unwatched: Vec<String>,
}

/// Returns the names of the jobs for which the host has no room.
pub fn take_reports(vault: &Vault, host: HostId, call: &ReportJobs) -> Result<Vec<String>> {
    let clocks = Clocks::new(clock::date(vault)?, call.now);
    let watched = watched_host(vault, host)?;
    let (unwatched, is_summary_stale) = transact(vault, |tx| {
        let before = tx.get::<HostStatusRow>(&host)?.unwrap_or_default();
        let mut intake = Intake { host, row: before.clone(), clocks, saved: Vec::new(), unwatched: Vec::new() };
        call.reports.iter().try_for_each(|report| intake.take_report(tx, report))?;
        for scheduled in &call.schedules {
            intake.take_schedule(scheduled);
        }
        let Intake { mut row, unwatched, .. } = intake;
        if let Some(watched) = &watched {
            review(&mut row, watched, clocks.now);
        }
        if row != before {
            tx.put(&host, &row);
        }
        Ok((unwatched, row.job_sources != before.job_sources && row.backups.incomplete > 0))
    })?;
    if is_summary_stale {
        refresh_statuses(vault, &[host])?;
    }
    Ok(unwatched)
}

impl Intake {
    /// The position of the job, which is added if it is new. A job with no schedule gives way if there is no room.
    fn position(&mut self, name: &str) -> Option<usize> {
        let jobs = &mut self.row.jobs;
        if let Some(position) = jobs.iter().position(|job| job.name == name) {
            return Some(position);
        }
        if jobs.len() >= MAX_WATCHED_JOBS {
            let unscheduled = jobs.iter().enumerate().filter(|(_, job)| job.schedule.is_none());
            let Some((oldest, _)) = unscheduled.min_by_key(|(_, job)| job.last_active()) else {
                if !self.unwatched.iter().any(|other| other == name) {
                    self.unwatched.push(name.to_owned());
                }
                return None;
            };
            jobs.remove(oldest);
        }
        let position = jobs.partition_point(|job| job.name.as_str() < name);
        jobs.insert(position, WatchedJob { name: name.to_owned(), since: self.clocks.now, ..WatchedJob::default() });
        Some(position)
    }

    fn take_schedule(&mut self, ScheduledJob { job, schedule }: &ScheduledJob) {
        let Some(position) = self.position(job) else { return };
        let mut schedule = self.clocks.schedule(*schedule);
        let known = &mut self.row.jobs[position].schedule;
        match known {
            _ if self.saved.contains(job) => schedule.due = schedule.due.max(self.clocks.now),
            // The host's schedule moves on after any run, even one that came to nothing and was never reported.
            Some(known) if known.revision == schedule.revision => schedule.due = known.due,
            _ => {}
        }
        *known = Some(schedule);
    }

    fn take_report(&mut self, tx: &mut Tx, JobReport { job: name, event }: &JobReport) -> Result<()> {
        let (JobEvent::Run(run) | JobEvent::Saved(run)) = *event else {
            self.row.jobs.retain(|job| job.name != *name);
            return Ok(());
        };
        let Some(position) = self.position(name) else { return Ok(()) };
        let job = &self.row.jobs[position];
        // If it is the after hook that keeps failing, the snapshot must not end the alert each time.
        if matches!(event, JobEvent::Saved(_))
            && job.last.and_then(|last| last.failure()) == Some(FailureCause::AfterHook)
        {
            return Ok(());
        }
        let mut run = self.clocks.run(run);
        if let Some(known) = [job.running, job.last].into_iter().flatten().find(|known| known.id == run.id) {
            run.started = known.started;
        }
        match job_history::find(tx, self.host, &run)? {
            Some(recorded) if !adds_to(&recorded, &run) => Ok(()),
            _ if run.outcome == JobOutcome::Running => self.start(tx, position, run),
            recorded => self.end(tx, position, run, recorded),
        }
    }

    /// A run that is still open when the next begins counts as failed, until it reports its end after all.
    fn start(&mut self, tx: &mut Tx, position: usize, run: JobRun) -> Result<()> {
        if let Some(earlier) = self.row.jobs[position].running.filter(|earlier| earlier.id != run.id) {
            self.end(tx, position, JobRun { outcome: JobOutcome::Failed(FailureCause::Unfinished), ..earlier }, None)?;
        }
        self.row.jobs[position].running = Some(JobRun { ended: None, snapshot: None, ..run });
        Ok(())
    }

    fn end(&mut self, tx: &mut Tx, position: usize, mut run: JobRun, recorded: Option<JobRun>) -> Result<()> {
        if recorded.is_none_or(|recorded| recorded.snapshot.is_none()) {
            self.take_snapshot(tx, position, &mut run)?;
        }
        let job = &mut self.row.jobs[position];
        job.failures = match (run.failure(), recorded.and_then(|recorded| recorded.failure())) {
            (None, _) => 0,
            (Some(_), None) => job.failures.saturating_add(1),
            (Some(_), Some(_)) => job.failures.max(1),
        };
        job.running = job.running.filter(|running| running.id != run.id);
        job.last = Some(run);
        job_history::record(tx, self.host, &job.name, run)
    }

    /// Whether a run saved a snapshot, and a complete one, is for the catalog to say.
    fn take_snapshot(&mut self, tx: &mut Tx, position: usize, run: &mut JobRun) -> Result<()> {
        let find = |id| tx.store.get::<SnapshotRow>(&SnapshotRef { host: self.host, id });
        let snapshot = run.snapshot.map(find).transpose()?.flatten().map(|row| row.snapshot);
        run.snapshot = snapshot.as_ref().map(|snapshot| snapshot.id);
        run.outcome = match &snapshot {
            _ if run.failure().is_some() => run.outcome,
            None => JobOutcome::Failed(FailureCause::NoSnapshot),
            Some(snapshot) if snapshot.contents.stats.missed > 0 => JobOutcome::Incomplete,
            Some(_) => JobOutcome::Complete,
        };
        let Some(snapshot) = snapshot else { return Ok(()) };
        let job = &mut self.row.jobs[position];
        if snapshot.contents.stats.missed > 0 {
            job.incomplete = job.incomplete.saturating_add(1);
        } else {
            job.incomplete = 0;
            job.last_good = Some(snapshot.time);
        }
        job.snapshot = Some(snapshot.id);
        job.source = Some(snapshot.contents.source);
        self.saved.push(job.name.clone());
        remember_source(&mut self.row.job_sources, snapshot.contents.source);
        Ok(())
    }
}

/// Whether a report says more of a run than the history does. Otherwise it is a repeat.
fn adds_to(recorded: &JobRun, reported: &JobRun) -> bool {
    match recorded.failure() {
        Some(FailureCause::Unfinished) => reported.outcome != JobOutcome::Running,
        Some(_) => false,
        None => reported.failure() == Some(FailureCause::AfterHook),
    }
}

fn remember_source(sources: &mut Vec<Array<16>>, source: Array<16>) {
    if !sources.contains(&source) {
        sources.drain(..sources.len().saturating_sub(MAX_WATCHED_JOBS - 1));
        sources.push(source);
    }
}
