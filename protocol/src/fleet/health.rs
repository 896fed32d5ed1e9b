//! One word for how a host is doing, which `status` and the console both show.

use serde::Serialize;

use crate::api::{Cause, HostStatus, JobState, JobStatus};

/// The worst that can be said of a host. The variants go from bad to good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Rewrite,
    Collapse,
    /// Revoked or retired, so that nothing else is expected of it.
    Inactive,
    Failing,
    Overdue,
    Clock,
    NoBackup,
    Incomplete,
    /// Its last backup has no file.
    Empty,
    /// One of its jobs has never run.
    NeverRun,
    Ok,
}

impl Health {
    fn of_alert(cause: &Cause) -> Self {
        match cause {
            Cause::Rewrite(_) => Self::Rewrite,
            Cause::Collapse(_) => Self::Collapse,
            Cause::Failing { .. } => Self::Failing,
            Cause::Overdue { .. } => Self::Overdue,
            Cause::Clock { .. } => Self::Clock,
            Cause::Incomplete { .. } => Self::Incomplete,
        }
    }

    fn of_job(status: &JobStatus) -> Self {
        match status.state {
            JobState::Failing => Self::Failing,
            JobState::Overdue => Self::Overdue,
            JobState::Incomplete => Self::Incomplete,
            JobState::NeverRun => Self::NeverRun,
            JobState::Running | JobState::Ok | JobState::Dormant => Self::Ok,
        }
    }
}

impl HostStatus {
    /// It goes by what has happened, whether or not that has reached the threshold of an alert.
    pub fn health(&self) -> Health {
        let backups = &self.backups;
        let of_backups = match backups.last {
            _ if !self.active => Health::Inactive,
            None => Health::NoBackup,
            Some(last) if last.missed > 0 || backups.incomplete > 0 => Health::Incomplete,
            last if last != backups.last_good => Health::Empty,
            Some(_) => Health::Ok,
        };
        let of_alerts = self.alerts.iter().map(|alert| Health::of_alert(&alert.cause));
        of_alerts.chain(self.jobs.iter().map(Health::of_job)).fold(of_backups, Health::min)
    }

    /// The jobs that are expected to run, which are none once the host is revoked or retired.
    pub fn active_jobs(&self) -> &[JobStatus] {
        if self.active { &self.jobs } else { &[] }
    }
}
