//! The name by which the vault knows a job, and what this machine remembers of the jobs that it has run.
//!
//! Two jobs files may each have a job of one name, and the success of one must not hide the failure of the other. So
//! the first file to use a name keeps it, and the later ones get a number.

use std::path::{Path, PathBuf};

use holdfast_plumbing::files;
use holdfast_protocol::Digest;
use holdfast_protocol::api::{MAX_WATCHED_NAME_BYTES, check_watched_name};
use holdfast_session::home::{Home, read_whole, write_whole};
use serde::{Deserialize, Serialize};

use crate::job::{Job, PUSHED_PREFIX};

pub struct KnownJob {
    /// What the vault calls it.
    pub name: String,
    /// The vaults that the job itself names.
    pub vaults: Vec<PathBuf>,
}

/// A jobs file's use of a name. The vaults are kept so that they can be told when the file no longer loads.
#[derive(PartialEq, Serialize, Deserialize)]
struct Claim {
    file: PathBuf,
    vaults: Vec<PathBuf>,
}

/// The name itself if the vault would take it, and otherwise its start and a hash.
fn fitted(name: String) -> String {
    if check_watched_name(&name).is_ok() {
        return name;
    }
    let hash = format!("@{:.8}", Digest::of(name.as_bytes()));
    let mut start = name.replace(char::is_control, " ");
    start.truncate(start.floor_char_boundary(MAX_WATCHED_NAME_BYTES - hash.len()));
    start + &hash
}

fn numbered(name: &str, position: usize) -> String {
    fitted(if position == 0 { name.to_owned() } else { format!("{name}@{}", position + 1) })
}

fn claims_file(home: &Home, name: &str) -> PathBuf {
    home.job_reports().join(format!("job-{:.16}.json", Digest::of(name.as_bytes())))
}

fn read_claims(path: &Path) -> Vec<Claim> {
    read_whole(path, "it is written anew").ok().flatten().unwrap_or_default()
}

fn jobs_file(home: &Home, given: Option<&Path>) -> PathBuf {
    let file = given.map_or_else(|| home.jobs_file(), Path::to_owned);
    std::path::absolute(&file).unwrap_or(file)
}

impl KnownJob {
    pub fn pushed(name: &str) -> Self {
        Self { name: fitted(format!("{PUSHED_PREFIX}{name}")), vaults: Vec::new() }
    }

    /// `None` for a backup that has no name, which is not watched as a job.
    pub fn remember(home: &Home, job: &Job) -> Option<Self> {
        let vaults = job.vaults.clone();
        let Some(entry) = &job.entry else { return Some(Self { name: fitted(job.name.clone()?), vaults }) };
        if entry.is_pushed {
            return Some(Self { vaults, ..Self::pushed(&entry.name) });
        }
        let claim = Claim { file: jobs_file(home, entry.other_file.as_deref()), vaults: vaults.clone() };
        let path = claims_file(home, &entry.name);
        let mut claims = read_claims(&path);
        let own = claims.iter().position(|other| other.file == claim.file);
        let position = own.or_else(|| claims.iter().position(|other| !other.file.exists())).unwrap_or(claims.len());
        if claims.get(position) != Some(&claim) {
            claims.splice(position..claims.len().min(position + 1), [claim]);
            // Without the file, the job only risks sharing its name.
            let _ = files::create_private_folder(&home.job_reports());
            let _ = write_whole(&path, &claims);
        }
        Some(Self { name: numbered(&entry.name, position), vaults })
    }

    /// The job as it last loaded, if it ever has.
    pub fn recall(home: &Home, file: Option<&Path>, name: &str) -> Option<Self> {
        let file = jobs_file(home, file);
        let mut claims = read_claims(&claims_file(home, name)).into_iter().enumerate();
        let (position, claim) = claims.find(|(_, claim)| claim.file == file)?;
        Some(Self { name: numbered(name, position), vaults: claim.vaults })
    }

    /// For a job that has a schedule, and has not loaded since this machine began to remember jobs.
    pub fn assumed(name: &str) -> Self {
        Self { name: numbered(name, 0), vaults: Vec::new() }
    }
}
