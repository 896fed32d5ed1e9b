//! How a job is doing, from what its host has reported and the time.

use holdfast_protocol::api::{AlertRules, Cause, FailureCause, JobSchedule, JobState, JobStatus, WatchedJob};
use holdfast_protocol::{Seconds, Timestamp};

use crate::nouns::clock::CLOCK_TOLERANCE;

/// A run may be late by half its interval, within these bounds.
const LEAST_GRACE: Seconds = Seconds::hours(2);
const MOST_GRACE: Seconds = Seconds::days(1);
/// A run that has begun gets at least this long to end.
const LEAST_RUNNING_TIME: Seconds = Seconds::days(1);
/// A job with no schedule may have been a one-off. It counts for long enough that a weekly one from cron always does,
/// and is listed for long enough that a monthly one always is.
const COUNTS_UNSCHEDULED: Seconds = Seconds::days(8);
const LISTED_UNSCHEDULED: Seconds = Seconds::days(35);

/// How late a run may be before its job is overdue.
pub fn grace(schedule: &JobSchedule, rules: AlertRules) -> Seconds {
    let usual = Seconds(schedule.every.0 / 2).clamp(LEAST_GRACE, MOST_GRACE);
    rules.late.unwrap_or(if schedule.sleeps { usual.max(rules.overdue) } else { usual })
}

/// What all of one host's jobs are judged by.
#[derive(Clone, Copy)]
pub struct JobJudge {
    pub rules: AlertRules,
    /// When the host last got a token. A machine that takes another's place has as long as any to make its first runs.
    pub admitted: Timestamp,
    pub now: Timestamp,
}

/// The runs of a job that have failed in a row.
struct Failures {
    cause: FailureCause,
    runs: u32,
    time: Timestamp,
}

impl JobJudge {
    /// A time that is still to come was read from a wrong clock, and must not put an alert off.
    fn is_past(&self, time: Timestamp) -> bool {
        time <= self.now + CLOCK_TOLERANCE
    }

    fn has_run_within(&self, job: &WatchedJob, period: Seconds) -> bool {
        self.now <= job.last_active() + period && self.is_past(job.last_active())
    }

    pub fn is_listed(&self, job: &WatchedJob) -> bool {
        job.schedule.is_some() || self.has_run_within(job, LISTED_UNSCHEDULED)
    }

    fn counts(&self, job: &WatchedJob) -> bool {
        job.schedule.is_some() || self.has_run_within(job, COUNTS_UNSCHEDULED)
    }

    /// When the job should have saved its next snapshot, if that time has passed.
    fn late_since(&self, job: &WatchedJob) -> Option<Timestamp> {
        let grace = job.schedule.map_or(self.rules.overdue, |schedule| grace(&schedule, self.rules));
        let admitted = Some(self.admitted).filter(|&admitted| self.is_past(admitted)).unwrap_or_default();
        let by_schedule = job.schedule.map(|JobSchedule { due, every, .. }| {
            let is_believable = self.is_past(due - Seconds(2 * every.0));
            (if is_believable { due.max(admitted) } else { admitted }) + grace
        });
        let started = job.running.map(|run| run.started).filter(|&started| self.is_past(started));
        let by_run = started.map(|started| started + grace.max(LEAST_RUNNING_TIME));
        by_schedule.max(by_run).filter(|&deadline| deadline < self.now)
    }

    fn failures(&self, job: &WatchedJob) -> Option<Failures> {
        if let Some(time) = job.running.and(self.late_since(job)) {
            return Some(Failures { cause: FailureCause::Unfinished, runs: job.failures.saturating_add(1), time });
        }
        let last = job.last?;
        Some(Failures { cause: last.failure()?, runs: job.failures, time: last.time() })
    }

    pub fn status(&self, job: WatchedJob) -> JobStatus {
        let cause = self.failures(&job).map(|failures| failures.cause).filter(|_| self.counts(&job));
        let state = match job.last {
            _ if !self.counts(&job) => JobState::Dormant,
            _ if cause.is_some() => JobState::Failing,
            None if job.running.is_some() => JobState::Running,
            None => JobState::NeverRun,
            Some(_) if self.late_since(&job).is_some() => JobState::Overdue,
            Some(_) if job.incomplete > 0 => JobState::Incomplete,
            Some(_) => JobState::Ok,
        };
        JobStatus { job, state, cause }
    }

    /// A laptop that was shut down or offline is soon tried again, and that is worth waiting for.
    fn is_worth_an_alert(&self, job: &WatchedJob, failures: &Failures) -> bool {
        let is_retrying = job.running.is_some() && self.late_since(job).is_none();
        let may_pass = match failures.cause {
            FailureCause::Unreachable => is_retrying,
            FailureCause::Interrupted => failures.runs == 1,
            _ => is_retrying && failures.runs == 1,
        };
        !may_pass && failures.runs >= self.rules.failing
    }

    /// The one alert that the job should have, and the time to raise it with. Once it `is_failing_already`, only a
    /// success ends that.
    pub fn alert(&self, job: &WatchedJob, is_failing_already: bool) -> Option<(Cause, Timestamp)> {
        if !self.counts(job) {
            return None;
        }
        if let Some(failures) = self.failures(job).filter(|_| self.rules.failing > 0)
            && (is_failing_already || self.is_worth_an_alert(job, &failures))
        {
            return Some((Cause::Failing { cause: failures.cause, runs: failures.runs }, failures.time));
        }
        let last = job.last.map(|run| run.time());
        if let Some(deadline) = self.late_since(job).filter(|_| self.rules.overdue.0 > 0) {
            return Some((Cause::Overdue { last }, deadline));
        }
        let backups = job.incomplete;
        Some((Cause::Incomplete { backups }, last?)).filter(|_| (1..=backups).contains(&self.rules.incomplete))
    }
}
