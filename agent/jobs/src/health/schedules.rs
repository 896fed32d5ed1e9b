//! Which jobs this machine has schedules for, and when each is next due.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use holdfast_control::ports::{Clock, SystemClock};
use holdfast_plumbing::location::as_url;
use holdfast_protocol::api::{JobSchedule, ScheduledJob};
use holdfast_session::home::Home;

use super::known_jobs::KnownJob;
use crate::schedule::{Schedule, ScheduleFolder};
use crate::{file, pushed};

/// A vault's location, as an open vault has it.
pub fn absolute(location: &Path) -> PathBuf {
    let absolute = std::path::absolute(location).ok().filter(|_| as_url(location).is_none());
    absolute.unwrap_or_else(|| location.to_owned())
}

/// The job that a schedule runs, and the vaults that it runs it for. `None` if it runs something else.
pub fn job_of(home: &Home, schedule: &Schedule) -> Option<KnownJob> {
    let option = |prefix: &str| schedule.task.iter().find_map(|word| word.strip_prefix(prefix));
    let name = option("--job=").filter(|_| schedule.task.first().is_some_and(|command| command == "backup"))?;
    let mut job = if schedule.task.iter().any(|word| word == "--pushed") {
        let loaded = pushed::load(home, name).ok().flatten().and_then(|job| KnownJob::remember(home, &job));
        loaded.unwrap_or_else(|| KnownJob::pushed(name))
    } else {
        let file = option("--jobs-file=").map(Path::new);
        let loaded = file::load(home, file, name).ok().and_then(|job| KnownJob::remember(home, &job));
        loaded.or_else(|| KnownJob::recall(home, file, name)).unwrap_or_else(|| KnownJob::assumed(name))
    };
    let usual = schedule.environment.get("HOLDFAST_VAULT").filter(|_| job.vaults.is_empty());
    if let Some(only) = option("--vault=").or(usual.map(String::as_str)) {
        job.vaults = vec![only.into()];
    }
    Some(job)
}

/// The schedules that run the job which vaults know by this name, whatever they are called themselves.
pub fn schedules_of(home: &Home, job: &str) -> Result<Vec<ScheduleFolder>> {
    let runs_it = |schedule: Schedule| job_of(home, &schedule).is_some_and(|known| known.name == job);
    let mut folders = ScheduleFolder::all(home)?;
    folders.retain(|folder| folder.load().is_ok_and(runs_it));
    ensure!(
        !folders.is_empty(),
        "this user has no schedule for the job {job}; run this as the user who installed it, which may take sudo"
    );
    Ok(folders)
}

/// Only Linux tells without a platform call whether it is a laptop, so the others are taken to be.
fn may_sleep() -> bool {
    let supplies = std::fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten();
    let has_battery = supplies.map(|supply| supply.file_name()).any(|name| name.as_encoded_bytes().starts_with(b"BAT"));
    has_battery || !cfg!(target_os = "linux")
}

/// The jobs that are scheduled for one vault. A job with several schedules is due at the first of them.
pub fn scheduled_jobs(home: &Home, vault: &Path) -> Vec<ScheduledJob> {
    let mut jobs = BTreeMap::<String, JobSchedule>::new();
    for folder in ScheduleFolder::all(home).unwrap_or_default() {
        let Ok(schedule) = folder.load() else { continue };
        let Some(job) = job_of(home, &schedule) else { continue };
        if !job.vaults.iter().any(|location| absolute(location) == vault) {
            continue;
        }
        let this = JobSchedule {
            every: schedule.calendar.every,
            due: folder.next_turn(&schedule, SystemClock.now()),
            sleeps: schedule.on_mains || may_sleep(),
            // A schedule that is installed again keeps this time, unless its turns have changed.
            revision: schedule.calendar.installed.0 as u32,
        };
        let join = |other: &mut JobSchedule| {
            *other = JobSchedule {
                every: other.every.min(this.every),
                due: other.due.min(this.due),
                sleeps: other.sleeps && this.sleeps,
                revision: other.revision.wrapping_add(this.revision),
            }
        };
        jobs.entry(job.name).and_modify(join).or_insert(this);
    }
    jobs.into_iter().map(|(job, schedule)| ScheduledJob { job, schedule }).collect()
}
