//! Sending a vault the reports that wait for it, together with the schedules as they are now.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_protocol::api::{ErrorCode, JobEvent, JobReport, MAX_JOB_REPORTS, MAX_WATCHED_JOBS, ReportJobs};
use holdfast_session::Session;
use holdfast_session::vault::Vault;

use super::known_jobs::KnownJob;
use super::outbox::{self, Outbox};
use super::schedules::{absolute, job_of, scheduled_jobs};
use crate::job::Job;
use crate::schedule::Schedule;

/// A report can wait for the next call, so it does not hold up the command for long.
const RETRY_FOR: Duration = Duration::from_secs(10);

/// Sends all that waits, and then `own`. Returns the jobs that the vault does not watch, because there are too many.
pub fn send(session: &Session, vault: &Vault, own: Option<&JobReport>) -> Result<Vec<String>> {
    ensure!(!vault.is_read_only(), "the vault can only be read");
    let mut client = vault.client_with(vault.enrolment()?.context("this machine is not enrolled in it")?.token);
    client.retry_for = client.retry_for.min(RETRY_FOR);
    let mut schedules = scheduled_jobs(&session.home, &vault.location);
    let surplus = schedules.split_off(schedules.len().min(MAX_WATCHED_JOBS));
    let mut unwatched = Vec::from_iter(surplus.into_iter().map(|scheduled| scheduled.job));
    let (mut files, mut waiting): (Vec<_>, Vec<_>) =
        Outbox::of(&session.home, &vault.location).waiting().into_iter().unzip();
    waiting.extend(own.cloned());
    loop {
        let reports = Vec::from_iter(waiting.drain(..waiting.len().min(MAX_JOB_REPORTS)));
        let sent = Vec::from_iter(files.drain(..files.len().min(MAX_JOB_REPORTS)));
        let reply = client.call(&ReportJobs { now: SystemClock.now(), reports, schedules: schedules.clone() });
        // A report that the vault refuses would stand in the way of all later ones.
        if reply.as_ref().err().is_none_or(|error| error.code() == Some(ErrorCode::BadRequest)) {
            sent.iter().for_each(|file| outbox::discard(file));
        }
        unwatched.extend(reply?.unwatched);
        if waiting.is_empty() {
            return Ok(unwatched);
        }
    }
}

pub fn open_and_send(session: &Session, location: &Path, own: Option<&JobReport>) -> Result<Vec<String>> {
    send(session, &Vault::open_at(session, location)?, own)
}

/// Warns if a vault has not been told, or cannot watch all the jobs.
pub fn warn_unless_watched(session: &Session, location: &Path, sent: &Result<Vec<String>>) {
    let vault = location.display();
    match sent {
        Ok(unwatched) if unwatched.is_empty() => {}
        Ok(unwatched) => session.report.warn(format!(
            "{vault} watches at most {MAX_WATCHED_JOBS} jobs of a host, so it will raise no alert for {}",
            unwatched.join(", ")
        )),
        Err(error) => session.report.warn(format!("{vault} will hear of this with the next backup: {error:#}")),
    }
}

/// Tells the vaults of a schedule that has been installed, so that they notice if its job never runs.
pub fn announce(session: &Session, schedule: &Schedule) {
    for location in job_of(&session.home, schedule).into_iter().flat_map(|job| job.vaults) {
        warn_unless_watched(session, &location, &open_and_send(session, &location, None));
    }
}

/// Tells the vaults of a schedule that has been removed. A job that has another schedule goes on by that.
pub fn announce_removal(session: &Session, schedule: &Schedule) {
    if let Some(job) = job_of(&session.home, schedule) {
        announce_gone(session, &job);
    }
}

/// Tells the vaults of a job that has been removed, and had no schedule.
pub fn announce_end_of(session: &Session, job: &Job) {
    if let Some(job) = KnownJob::remember(&session.home, job) {
        announce_gone(session, &job);
    }
}

fn announce_gone(session: &Session, job: &KnownJob) {
    for location in job.vaults.iter().map(|location| absolute(location)) {
        if scheduled_jobs(&session.home, &location).iter().all(|other| other.job != job.name) {
            let report = JobReport { job: job.name.clone(), event: JobEvent::Removed };
            let held = Outbox::of(&session.home, &location).add(&report);
            let sent = open_and_send(session, &location, Some(&report));
            warn_unless_watched(session, &location, &sent);
            match held {
                Ok(held) if sent.is_ok() => held.discard(),
                Err(error) if sent.is_err() => session.report.warn(format!("{error:#}")),
                _ => {}
            }
        } else {
            warn_unless_watched(session, &location, &open_and_send(session, &location, None));
        }
    }
}
