//! What hosts report of their jobs, and the history of that.

use holdfast_protocol::api::{
    Done, Host, JobRunPage, JobsReported, ListJobRuns, MAX_JOB_REPORTS, MAX_WATCHED_JOBS, ReportJobs, UnwatchJob,
    check_watched_name,
};
use holdfast_protocol::log::Event;

use crate::base::error::{Result, bad_request, check_limit};
use crate::nouns::{hosts, job_history, log};
use crate::rules::alerts;
use crate::storage::Vault;
use crate::storage::rows::{HostStatusRow, TokenRow};

pub fn report(vault: &Vault, host: &Host, call: ReportJobs) -> Result<JobsReported> {
    check_limit(MAX_JOB_REPORTS, call.reports.len(), "reports of jobs")?;
    check_limit(MAX_WATCHED_JOBS, call.schedules.len(), "scheduled jobs")?;
    let names = call.reports.iter().map(|report| &report.job);
    let mut names = names.chain(call.schedules.iter().map(|scheduled| &scheduled.job));
    names.try_for_each(|name| check_watched_name(name)).map_err(bad_request)?;
    Ok(JobsReported { unwatched: alerts::take_reports(vault, host.id, &call)? })
}

pub fn list_runs(vault: &Vault, _: &TokenRow, call: ListJobRuns) -> Result<JobRunPage> {
    hosts::check_exists(vault, Some(call.host))?;
    job_history::list(vault, call)
}

pub fn unwatch(vault: &Vault, who: &TokenRow, UnwatchJob { host, job }: UnwatchJob) -> Result<Done> {
    hosts::check_exists(vault, Some(host))?;
    log::transact_and_flush(vault, |tx| {
        if tx.get::<HostStatusRow>(&host)?.is_some_and(|row| row.jobs.iter().any(|watched| watched.name == job)) {
            alerts::log_and_apply(tx, &who.name, Event::JobUnwatched { host, job: job.clone() })?;
        }
        Ok(Done {})
    })
}
