//! Keeping this machine's schedules in step with its pushed jobs. It touches no schedule that the user has installed.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use holdfast_protocol::Seconds;
use holdfast_session::Session;

use super::subscription::Subscription;
use crate::job::{Job, PUSHED_PREFIX};
use crate::schedule::{Installation, Schedule, ScheduleFolder, Timing, remove_and_report};

const FETCH_EVERY: Seconds = Seconds::hours(1);
const FETCH_TASK: [&str; 2] = ["job", "fetch"];
const PUSHED: &str = "--pushed";

/// A schedule that the machine should have.
pub struct Wanted {
    name: String,
    task: Vec<String>,
    installation: Installation,
}

/// The schedule that fetches comes first, so that it can mend the others later if they cannot be installed now.
pub fn wanted(subscription: &Subscription, jobs: &BTreeMap<String, Job>) -> Vec<Wanted> {
    let options = &subscription.options;
    if options.no_schedule || subscription.has_ended {
        return Vec::new();
    }
    let installation = |timing, on_mains| Installation {
        timing,
        on_mains,
        system: options.system,
        unit_folder: options.unit_folder.clone(),
        scheduler: None,
    };
    let fetch = Wanted {
        name: "fetch-jobs".to_owned(),
        task: FETCH_TASK.map(str::to_owned).to_vec(),
        installation: installation(Timing { every: Some(FETCH_EVERY), ..Timing::default() }, false),
    };
    let of_job = |(name, job): (&String, &Job)| Wanted {
        name: format!("{PUSHED_PREFIX}{name}"),
        task: vec!["backup".to_owned(), format!("--job={name}"), PUSHED.to_owned()],
        installation: installation(Timing::of(job), job.on_mains),
    };
    [fetch].into_iter().chain(jobs.iter().map(of_job)).collect()
}

fn is_ours(schedule: &Schedule) -> bool {
    schedule.task == FETCH_TASK || schedule.task.last().is_some_and(|word| word == PUSHED)
}

/// Removes the schedules of pushed jobs, and the one that fetches them, but for those that are `wanted`.
pub fn remove_all_but(session: &Session, wanted: &[Wanted]) -> Result<()> {
    for folder in ScheduleFolder::all(&session.home)? {
        let Ok(schedule) = folder.load() else { continue };
        if is_ours(&schedule) && wanted.iter().all(|wanted| wanted.name != schedule.name) {
            let removed = remove_and_report(session, &schedule, &folder);
            removed.with_context(|| format!("cannot remove the schedule {}", schedule.name))?;
        }
    }
    Ok(())
}

/// Installs those that are missing or differ. One that fails does not stop the others.
pub fn install(session: &Session, wanted: &[Wanted]) -> Result<()> {
    let mut outcome = Ok(());
    for Wanted { name, task, installation } in wanted {
        if !installation.is_installed(&session.home, name, task) {
            let installed = installation.install(session, name, || Ok(task.clone()));
            outcome = outcome.and(installed.map(drop).with_context(|| format!("cannot schedule {name}")));
        }
    }
    outcome
}
