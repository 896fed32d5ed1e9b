//! What is wrong with a host and with each of its jobs, and one word for the worst of it, which `status` and the console both show.

use serde::Serialize;

use crate::api::{Alert, Cause, HostState, HostStatus, JobState, JobStatus, SeriesDrill};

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
    /// The last restore drill of one of its jobs or sources failed.
    DrillFailed,
    NoBackup,
    Incomplete,
    /// Its last backup has no file.
    Empty,
    /// One of its jobs has never run.
    NeverRun,
    Ok,
}

/// One thing that is wrong with a host or with one of its jobs, whether or not it has raised an alert.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Concern {
    pub kind: Health,
    pub job: Option<String>,
    /// What to say after the host's name.
    pub text: String,
    pub alert: Option<Alert>,
}

impl Concern {
    pub fn of_alert(alert: &Alert) -> Self {
        let kind = match alert.cause {
            Cause::Rewrite(_) => Health::Rewrite,
            Cause::Collapse(_) => Health::Collapse,
            Cause::Failing { .. } => Health::Failing,
            Cause::Overdue { .. } => Health::Overdue,
            Cause::Clock { .. } => Health::Clock,
            Cause::Incomplete { .. } => Health::Incomplete,
        };
        Self { kind, job: alert.job.clone(), text: alert.text(), alert: Some(alert.clone()) }
    }

    fn of_job(JobStatus { job, state, cause }: &JobStatus) -> Option<Self> {
        let (kind, what) = match state {
            JobState::Failing => (Health::Failing, "failed"),
            JobState::Overdue => (Health::Overdue, "is late"),
            JobState::Incomplete => (Health::Incomplete, "finished its last backup incomplete"),
            JobState::NeverRun => (Health::NeverRun, "has not run yet"),
            JobState::Running | JobState::Ok | JobState::Dormant => return None,
        };
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let text = format!("has a job \"{}\" that {what}{cause}", job.name);
        Some(Self { kind, job: Some(job.name.clone()), text, alert: None })
    }

    fn of_drill(status: &HostStatus, drill: &SeriesDrill) -> Option<Self> {
        let cause = drill.result.outcome.failure()?;
        let job = status.jobs.iter().map(|status| &status.job).find(|job| job.source == Some(drill.source));
        let text = match job {
            Some(job) => format!("has a job \"{}\" whose drill failed: {cause}", job.name),
            None => format!("has a snapshot {:.8} whose drill failed: {cause}", drill.snapshot),
        };
        Some(Self { kind: Health::DrillFailed, job: job.map(|job| job.name.clone()), text, alert: None })
    }

    fn of_backups(HostStatus { backups, .. }: &HostStatus) -> Option<Self> {
        let (kind, text) = match backups.last {
            None => (Health::NoBackup, "has no backup yet"),
            Some(last) if last.missed > 0 || backups.incomplete > 0 => {
                (Health::Incomplete, "finished the last backup of a source incomplete")
            }
            last if last != backups.last_good => (Health::Empty, "saved no file in its last backup"),
            Some(_) => return None,
        };
        Some(Self { kind, job: None, text: text.to_owned(), alert: None })
    }
}

impl HostStatus {
    /// The worst comes first. Of a host that is revoked or retired, only the alerts count.
    pub fn concerns(&self) -> Vec<Concern> {
        let mut all = Vec::from_iter(self.alerts.iter().map(Concern::of_alert));
        for concern in self.active_jobs().iter().filter_map(Concern::of_job) {
            if !all.iter().any(|known| known.job == concern.job && known.kind <= concern.kind) {
                all.push(concern);
            }
        }
        if self.active && self.backups.snapshots > 0 {
            all.extend(self.drills.iter().filter_map(|drill| Concern::of_drill(self, drill)));
        }
        if let Some(concern) = Concern::of_backups(self).filter(|_| self.active) {
            // The summary counts only those incomplete backups that are no job's.
            let covers =
                |known: &Concern| known.kind == concern.kind && (known.job.is_none() || self.backups.incomplete == 0);
            if !all.iter().any(covers) {
                all.push(concern);
            }
        }
        all.sort_by_key(|concern| concern.kind);
        all
    }

    /// It goes by what has happened, whether or not that has reached the threshold of an alert.
    pub fn health(&self) -> Health {
        let at_best = if self.active { Health::Ok } else { Health::Inactive };
        self.concerns().iter().map(|concern| concern.kind).fold(at_best, Health::min)
    }

    /// Why no backup is expected of it, if none is. A stack of the first release does not tell which it is.
    pub fn shut_out(&self) -> Option<&'static str> {
        match self.state {
            _ if self.active => None,
            Some(HostState::Revoked { .. }) => Some("revoked"),
            Some(HostState::Retired { .. }) => Some("retired"),
            _ => Some("inactive"),
        }
    }

    /// The jobs that are expected to run, which are none once the host is revoked or retired.
    pub fn active_jobs(&self) -> &[JobStatus] {
        if self.active { &self.jobs } else { &[] }
    }
}
