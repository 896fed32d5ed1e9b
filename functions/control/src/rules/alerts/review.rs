//! Raising and ending the alerts that follow from a host's summary, its jobs and the time.

use holdfast_protocol::api::{AlertRules, Cause, Host, HostState, JobStatus};
use holdfast_protocol::{HostId, Seconds, Timestamp};

use super::drills::forget_old_drills;
use super::job_state::{JobJudge, grace};
use super::thresholds::{inherited_rules, vault_rules};
use crate::base::error::Result;
use crate::nouns::clock::CLOCK_TOLERANCE;
use crate::storage::Store;
use crate::storage::rows::{GroupRow, HostRow, HostStatusRow};

/// A host can name new jobs at will, so only so many of their alerts are kept once they have ended.
const MAX_ENDED_JOB_ALERTS: usize = 16;

pub struct WatchedHost {
    pub host: Host,
    /// Whether backups are expected of it.
    pub active: bool,
    pub state: HostState,
    /// When it last got a token.
    admitted: Timestamp,
    /// The rules that apply unless it has its own.
    inherited: AlertRules,
}

impl WatchedHost {
    fn of(id: HostId, row: HostRow, inherited: AlertRules) -> Self {
        let state = row.state();
        Self {
            active: state == HostState::Active && !row.never_enrolled,
            state,
            admitted: row.admitted,
            inherited,
            host: Host { id, name: row.name },
        }
    }

    fn judge(&self, row: &HostStatusRow, now: Timestamp) -> JobJudge {
        JobJudge { rules: row.rules.unwrap_or(self.inherited), admitted: self.admitted, now }
    }

    pub fn job_statuses(&self, row: &HostStatusRow, now: Timestamp) -> Vec<JobStatus> {
        let judge = self.judge(row, now);
        row.jobs.iter().map(|job| judge.status(job.clone())).collect()
    }
}

/// Raises and ends a host's alerts in its row.
///
/// An alert's time is that of its cause, so a reader that cannot write comes to the same alerts as a check does.
pub fn review(row: &mut HostStatusRow, watched: &WatchedHost, now: Timestamp) {
    let judge = watched.judge(row, now);
    row.jobs.retain(|job| judge.is_listed(job));
    forget_old_drills(row, now);
    review_backups(row, watched, judge.rules, now);
    review_jobs(row, watched, judge);
}

fn review_backups(row: &mut HostStatusRow, watched: &WatchedHost, rules: AlertRules, now: Timestamp) {
    let last = row.backups.last.map(|backup| backup.time);
    // A time that is still to come was read from a wrong clock, and must not put the alert off.
    let is_past = |time: &Timestamp| *time <= now + CLOCK_TOLERANCE;
    let known = last.into_iter().chain([watched.admitted]).filter(is_past).max();
    let (since, due) = known.map_or((now, now), |since| (since, since + longest_silence(row, rules)));
    let is_late = known.is_none() || due < now;
    let misdated = last.filter(|last| !is_past(last));
    let backups = row.backups.incomplete;
    // Each line has an alert's cause, the time to raise it with, and whether it applies now.
    let checks = [
        (Cause::Overdue { last }, due, rules.overdue.0 > 0 && is_late && misdated.is_none()),
        (Cause::Clock { last: misdated.unwrap_or_default() }, since, misdated.is_some()),
        (Cause::Incomplete { backups }, since, (1..=backups).contains(&rules.incomplete)),
    ];
    for (cause, raised, applies) in checks {
        match (row.open_mut(None, cause.kind()), applies && watched.active) {
            (Some(alert), true) => alert.cause = cause,
            (Some(alert), false) => alert.ended = Some(now),
            (None, true) => row.raise(&watched.host, None, cause, raised),
            (None, false) => {}
        }
    }
}

/// How long the host may go without a backup. One whose only job is weekly is not overdue after three days. But if its
/// last backup was no scheduled job's, something else makes backups there, and that could stop.
fn longest_silence(row: &HostStatusRow, rules: AlertRules) -> Seconds {
    let scheduled = || row.jobs.iter().filter_map(|job| Some((job.snapshot, job.schedule?)));
    if row.backups.last.is_some_and(|last| scheduled().all(|(snapshot, _)| snapshot != Some(last.id))) {
        return rules.overdue;
    }
    let gaps = scheduled().map(|(_, schedule)| Seconds(schedule.every.0.saturating_add(grace(&schedule, rules).0)));
    gaps.min().unwrap_or_default().max(rules.overdue)
}

fn review_jobs(row: &mut HostStatusRow, watched: &WatchedHost, judge: JobJudge) {
    let mut wanted = Vec::new();
    for job in row.jobs.iter().filter(|_| watched.active) {
        let is_failing = row
            .open_alerts()
            .any(|alert| alert.job.as_ref() == Some(&job.name) && alert.cause.kind() == Cause::FAILING);
        wanted.extend(judge.alert(job, is_failing).map(|(cause, raised)| (job.name.clone(), cause, raised)));
    }
    for alert in row.alerts.iter_mut().map(|raised| &mut raised.alert).filter(|alert| alert.ended.is_none()) {
        if let Some(job) = &alert.job
            && !wanted.iter().any(|(name, cause, _)| name == job && cause.kind() == alert.cause.kind())
        {
            alert.ended = Some(judge.now);
        }
    }
    for (job, cause, raised) in wanted {
        match row.open_mut(Some(&job), cause.kind()) {
            Some(alert) => alert.cause = cause,
            None => row.raise(&watched.host, Some(job), cause, raised),
        }
    }
    let ended = row.alerts.iter().filter(|raised| raised.is_of_job_and_ended()).count();
    let mut surplus = ended.saturating_sub(MAX_ENDED_JOB_ALERTS);
    row.alerts.retain(|raised| {
        let goes = surplus > 0 && raised.is_of_job_and_ended();
        surplus -= usize::from(goes);
        !goes
    });
}

pub fn watched_host(store: &Store, id: HostId) -> Result<Option<WatchedHost>> {
    let Some(row) = store.get::<HostRow>(&id)? else { return Ok(None) };
    let inherited = inherited_rules(store, Some(&row))?.rules;
    Ok(Some(WatchedHost::of(id, row, inherited)))
}

/// The rows of a page of hosts, as they are stored.
pub fn status_rows(store: &Store, hosts: Vec<(HostId, HostRow)>) -> Result<Vec<(WatchedHost, HostStatusRow)>> {
    let rules = vault_rules(store)?;
    let mut rows = store.get_many::<HostStatusRow>(hosts.iter().map(|(id, _)| *id))?;
    let groups = store.get_many::<GroupRow>(hosts.iter().filter_map(|(_, host)| host.group()))?;
    let with_row = |(id, host): (HostId, HostRow)| {
        let of_group = host.group().and_then(|group| groups.get(&group)?.alert_rules.value);
        (WatchedHost::of(id, host, of_group.unwrap_or(rules)), rows.remove(&id).unwrap_or_default())
    };
    Ok(hosts.into_iter().map(with_row).collect())
}
