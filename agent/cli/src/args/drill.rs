//! The options of a drill, which `drill` and `schedule install --drill` share.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_engine::pattern::{self, Patterns};
use holdfast_jobs::drill::{Check, Choice, Drill};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;

use crate::exit::Exit;

const DEFAULT_BUDGET: u64 = 1 << 30;
const DEFAULT_CHECK_TIMEOUT: Seconds = Seconds::hours(1);

#[derive(clap::Args, Default, PartialEq)]
pub struct DrillArgs {
    /// Drill only this host [default: all that are not revoked]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The most to restore, which the jobs share [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = budget)]
    budget: Option<u64>,
    /// Sample only the files that match this pattern, such as '*.dump'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    include: Vec<String>,
    /// Run this on each restored file, whose path is added as its last argument. No shell is involved
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Restore every file, and run the check once, on the folder that holds them
    #[arg(long, requires = "check")]
    check_folder: bool,
    /// How long the checks of one job may take [default: 1h]
    #[arg(long, value_name = "PERIOD", requires = "check", value_parser = parse::short_period)]
    check_timeout: Option<Seconds>,
    /// Make the private scratch folder in this one [default: the cache folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

/// Other tools read a bare number as MiB, and a drill of a few bytes would pass for one of those.
fn budget(text: &str) -> Result<u64, String> {
    Some(parse::size(text)?)
        .filter(|&bytes| bytes >= 4 << 10)
        .ok_or_else(|| "give at least 4K, as in 500M or 20G".to_owned())
}

/// Splits a command into words as a shell would. What else only a shell could do is refused.
fn words(command: &str) -> Result<Vec<String>> {
    let text = if cfg!(windows) { command.replace('\\', r"\\") } else { command.to_owned() };
    let words = shlex::split(&text).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Exit::Usage.with("--check is empty, or has a quote that is not closed"))?;
    let is_operator =
        |word: &&String| word.starts_with(['|', '&', ';', '<', '>']) || word.starts_with("2>") || *word == "{}";
    match words.iter().find(is_operator) {
        None => Ok(words),
        Some(word) => Err(Exit::Usage.with(format!(
            "no shell runs --check, so {word} would be only text. The file's path is added at the end; for more, write a script"
        ))),
    }
}

impl DrillArgs {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn to_drill(&self, job: Option<&str>) -> Result<Drill> {
        let check = self.check.as_deref().map(words).transpose()?.map(|mut words| Check {
            program: words.remove(0),
            arguments: words,
            takes_folder: self.check_folder,
            timeout: self.check_timeout.unwrap_or(DEFAULT_CHECK_TIMEOUT),
        });
        if check.is_some() && job.is_none() && self.host.is_none() {
            return Err(Exit::Usage.with("one check would fail the jobs that it is not meant for; add --job or --host"));
        }
        let include = Patterns::new(self.include.iter().map(|given| pattern::with_forward_slashes(given)));
        Ok(Drill {
            choice: Choice { host: self.host.clone(), job: job.map(str::to_owned) },
            budget: self.budget.unwrap_or(DEFAULT_BUDGET),
            include: include.map_err(|error| Exit::Usage.with(error.to_string()))?,
            check,
            scratch: self.scratch.clone(),
        })
    }

    /// The same options, for a command that a schedule starts in another folder.
    pub fn for_schedule(&self, job: Option<&str>) -> Result<Vec<String>> {
        let is_relative = |program: &Path| program.is_relative() && program.components().count() > 1;
        if let Some(check) = self.to_drill(job)?.check.filter(|check| is_relative(check.program.as_ref())) {
            return Err(Exit::Usage.with(format!("a schedule needs the absolute path of {}", check.program)));
        }
        let scratch = self.scratch.as_deref().map(std::path::absolute).transpose()?;
        let scratch = scratch.as_deref().map(|path| path.to_str().context("a schedule needs --scratch to be UTF-8"));
        let options = [
            job.map(|job| format!("--job={job}")),
            self.host.as_ref().map(|host| format!("--host={host}")),
            self.budget.map(|bytes| format!("--budget={bytes}")),
            self.check.as_ref().map(|check| format!("--check={check}")),
            self.check_folder.then(|| "--check-folder".to_owned()),
            self.check_timeout.map(|timeout| format!("--check-timeout={}s", timeout.0)),
            scratch.transpose()?.map(|folder| format!("--scratch={folder}")),
        ];
        Ok(options.into_iter().flatten().chain(self.include.iter().map(|given| format!("--include={given}"))).collect())
    }
}
