//! What is stored of a schedule, and where.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use holdfast_plumbing::files;
use holdfast_protocol::{Digest, Timestamp};
use holdfast_session::home::{Home, read_whole, write_whole};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::calendar::{Calendar, LastRun};
use super::scheduler::Scheduler;
use crate::error::Error;

const SETTINGS: &str = "schedule.json";
const LAST: &str = "last.json";
const MAX_PLAIN_NAME: usize = 40;

#[derive(Serialize, Deserialize)]
pub struct Schedule {
    pub name: String,
    /// The arguments of `holdfast` that say what is done, and to which vault.
    pub task: Vec<String>,
    /// Those that only say how.
    pub options: Vec<String>,
    /// A proxy's password may be among these, which is why they are not in the units.
    pub environment: BTreeMap<String, String>,
    pub calendar: Calendar,
    pub on_mains: bool,
    pub scheduler: Scheduler,
    /// Whether it runs while nobody is logged in.
    pub system: bool,
    pub units: Vec<PathBuf>,
    /// What Task Scheduler calls it, where all users share the names. Without one, that is its folder's id.
    pub task_name: Option<String>,
}

/// One schedule's folder: its settings, its lock and how its last run went.
pub struct ScheduleFolder(pub PathBuf);

/// A name that every file system and scheduler takes, and that differs for different names.
fn id_of(name: &str) -> String {
    let is_plain = |letter: &char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
    let plain: String = name.to_lowercase().chars().filter(is_plain).take(MAX_PLAIN_NAME).collect();
    if plain == name {
        format!("holdfast-{name}")
    } else {
        format!("holdfast-{plain}_{:.12}", Digest::of(name.as_bytes()))
    }
}

impl ScheduleFolder {
    pub fn of(home: &Home, name: &str) -> Result<Self> {
        Ok(Self(home.schedules()?.join(id_of(name))))
    }

    pub fn all(home: &Home) -> Result<Vec<Self>> {
        let folder = &home.schedules()?;
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        Ok(paths.into_iter().filter(|path| path.join(SETTINGS).exists()).map(Self).collect())
    }

    /// What the system's scheduler calls it.
    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("last.log")
    }

    pub fn schedule(&self) -> Result<Option<Schedule>> {
        self.read(SETTINGS)
    }

    /// Like [`Self::schedule`], where there must be one.
    pub fn load(&self) -> Result<Schedule> {
        Ok(self.schedule()?.ok_or_else(|| Error::NoSchedule(self.0.clone()))?)
    }

    pub(super) fn save(&self, schedule: &Schedule) -> Result<()> {
        files::create_private_folder(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        write_whole(&self.0.join(SETTINGS), schedule)
    }

    /// A record that cannot be read counts as none, since that must not stop the backups.
    pub fn last(&self) -> Option<LastRun> {
        self.read(LAST).ok().flatten()
    }

    pub(super) fn save_last(&self, last: &LastRun) -> Result<()> {
        write_whole(&self.0.join(LAST), last)
    }

    pub fn due(&self, schedule: &Schedule, now: Timestamp) -> Timestamp {
        self.due_after(self.last(), schedule, now)
    }

    /// Like [`Self::due`], if the last run needs no retry.
    pub fn next_turn(&self, schedule: &Schedule, now: Timestamp) -> Timestamp {
        self.due_after(self.last().map(|last| LastRun { failures: 0, ..last }), schedule, now)
    }

    fn due_after(&self, last: Option<LastRun>, schedule: &Schedule, now: Timestamp) -> Timestamp {
        let seed = format!("{} {}", gethostname::gethostname().to_string_lossy(), self.0.display());
        schedule.calendar.due(last, now, &jiff::tz::TimeZone::system(), &seed)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_whole(&self.0.join(name), "remove it and install the schedule again")
    }
}
