//! One sentence for a whole vault, which `status` and the console both show.

use serde::Serialize;

use super::{Fleet, Health, Problem};
use crate::api::HostStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// `status --check` fails.
    NeedsAttention,
    /// There is no alert, and yet something is not backed up.
    FallsShort,
    /// No backup is there to judge.
    Idle,
    Well,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub level: Level,
    pub text: String,
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Fleet {
    pub fn verdict(&self, problems: &[Problem]) -> Verdict {
        let healths = Vec::from_iter(self.hosts.iter().map(HostStatus::health));
        let hosts_with = |wanted: Health| healths.iter().filter(|&&health| health == wanted).count();
        let jobs = self.hosts.iter().flat_map(HostStatus::active_jobs).filter(|job| job.state.falls_short()).count();
        let partial = hosts_with(Health::Incomplete) + hosts_with(Health::Empty);
        let (well, without_backup) = (hosts_with(Health::Ok), hosts_with(Health::NoBackup));
        let (level, text) = if !problems.is_empty() {
            (Level::NeedsAttention, format!("Needs attention: {}", count(problems.len(), "problem")))
        } else if jobs > 0 {
            (Level::FallsShort, format!("No alert yet, but a good run is still to come from {}", count(jobs, "job")))
        } else if partial > 0 {
            let hosts = count(partial, "host");
            (Level::FallsShort, format!("No alert yet, but the last backup of {hosts} was incomplete or empty"))
        } else if well > 0 && without_backup > 0 {
            let (well, others) = (count(well, "host"), count(without_backup, "other"));
            (Level::FallsShort, format!("All is well with {well}, but there is no backup yet of {others}"))
        } else if well > 0 {
            (Level::Well, format!("All is well with {}", count(well, "host")))
        } else if without_backup > 0 {
            (Level::Idle, "No active host has a backup yet".to_owned())
        } else {
            (Level::Idle, "No host is active".to_owned())
        };
        Verdict { level, text }
    }
}
