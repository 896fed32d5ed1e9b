//! What this machine keeps of its pushed jobs. A user takes jobs from one vault at most.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use holdfast_protocol::VaultId;
use holdfast_protocol::api::JobsProblem;
use holdfast_protocol::pushed::{Audience, JobsVersion};
use holdfast_session::home::{Home, read_whole, write_whole};
use serde::{Deserialize, Serialize};

use super::contents::{self, PushedJob};
use crate::file::make_absolute;
use crate::job::{FileEntry, Job};

/// What the machine's user has agreed to. Nothing from the vault changes it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// Whether jobs may run programs, and send data elsewhere.
    pub allow_commands: bool,
    /// Whether it is left to the user to fetch the jobs and run them.
    pub no_schedule: bool,
    /// Whether the schedules run while nobody is logged in.
    pub system: bool,
    /// Where the scheduler's files go, in place of its usual folder.
    pub unit_folder: Option<PathBuf>,
}

/// A jobs file that has passed every check.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    pub audience: Audience,
    pub version: JobsVersion,
    pub text: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub vault: VaultId,
    /// An absolute path or a URL.
    pub location: PathBuf,
    pub options: Options,
    /// Once it has ended, the jobs stay here only so that no older ones are taken if it begins again.
    pub has_ended: bool,
    pub group_jobs: Option<Taken>,
    pub own_jobs: Option<Taken>,
    /// What the last fetch found.
    pub problem: Option<JobsProblem>,
}

impl Subscription {
    pub fn load(home: &Home) -> Result<Option<Self>> {
        read_whole(&home.pushed_jobs(), "remove it, and run `holdfast job subscribe`")
    }

    pub(super) fn save(&self, home: &Home) -> Result<()> {
        write_whole(&home.pushed_jobs(), self)
    }

    /// The files in force: the group's, and then the host's own.
    pub fn files(&self) -> impl Iterator<Item = &Taken> {
        [&self.group_jobs, &self.own_jobs].into_iter().flatten().filter(|_| !self.has_ended)
    }

    /// The jobs by name, ready to run. One of the host's own takes the place of its group's of the same name.
    pub fn jobs(&self) -> Result<BTreeMap<String, Job>> {
        let mut jobs = BTreeMap::new();
        for taken in self.files() {
            for (name, pushed) in contents::parse(&format!("the jobs of {}", taken.audience), &taken.text)? {
                jobs.insert(name.clone(), self.prepare(name, pushed)?);
            }
        }
        Ok(jobs)
    }

    fn prepare(&self, name: String, PushedJob { mut job, needs_consent, .. }: PushedJob) -> Result<Job> {
        let folder = dirs::home_dir().context("there is no home folder, in which pushed jobs run")?;
        make_absolute(&mut job, &folder)?;
        if !needs_consent.is_empty() && !self.options.allow_commands {
            let refusal = format!(
                "the pushed job {name} has {}, and this machine lets pushed jobs neither run commands nor send data \
                 elsewhere; to let them, run `holdfast job subscribe --allow-commands` here",
                needs_consent.join(" and ")
            );
            // Only its times stay, so that it goes on failing where it is seen.
            let Job { every, at, on, jitter, on_mains, .. } = job;
            job = Job { refusal: Some(refusal), every, at, on, jitter, on_mains, ..Job::default() };
        }
        if job.vaults.is_empty() {
            job.vaults.push(self.location.clone());
        }
        job.entry = Some(FileEntry { name, folder, other_file: None, is_pushed: true });
        Ok(job)
    }
}

/// The pushed job of this name, if the machine has one.
pub fn load(home: &Home, name: &str) -> Result<Option<Job>> {
    Ok(Subscription::load(home)?
        .map(|subscription| subscription.jobs())
        .transpose()?
        .and_then(|mut all| all.remove(name)))
}
