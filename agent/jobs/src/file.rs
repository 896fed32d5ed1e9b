//! The jobs file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use holdfast_plumbing::location::as_url;
use holdfast_session::home::Home;
use holdfast_session::vault;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::error::Error;
use crate::job::{FileEntry, Job};
use crate::lists;
use crate::paths::{is_stdin, resolve};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Jobs<T> {
    #[serde(default = "BTreeMap::new")]
    jobs: BTreeMap<String, T>,
}

/// A jobs file whose keys and values are all well formed.
pub(crate) struct JobsFile<'a> {
    /// What errors call it.
    place: &'a str,
    text: &'a str,
    jobs: BTreeMap<String, Spanned<Job>>,
}

impl<'a> JobsFile<'a> {
    pub fn parse(place: &'a str, text: &'a str) -> Result<Self, Error> {
        let empty = Self { place, text, jobs: BTreeMap::new() };
        Ok(Self { jobs: empty.read_as()?, ..empty })
    }

    fn read_as<T: DeserializeOwned>(&self) -> Result<BTreeMap<String, T>, Error> {
        // The parser's own display would quote the line, which may hold a secret.
        let mistake = |error: toml::de::Error| self.mistake(error.span().map_or(0, |at| at.start), error.message());
        toml::from_str(self.text).map(|Jobs { jobs }| jobs).map_err(mistake)
    }

    fn mistake(&self, at: usize, cause: &str) -> Error {
        let line = self.text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
        Error::InvalidJob(format!("{}, line {line}: {cause}", self.place))
    }

    pub fn names(&self) -> Vec<&str> {
        self.jobs.keys().map(String::as_str).collect()
    }

    /// Each job's keys and values as they were written.
    pub fn tables(&self) -> Result<BTreeMap<String, toml::Table>, Error> {
        self.read_as()
    }

    /// Takes out one job, which must pass the usual checks and `also` this one.
    pub fn take(&mut self, name: &str, also: impl Fn(&Job) -> Result<(), String>) -> Result<Job, Error> {
        let Some(job) = self.jobs.remove(name) else {
            let names = self.names().join(", ");
            let choices =
                if names.is_empty() { format!("start one with [jobs.{name}]") } else { format!("it has {names}") };
            return Err(Error::InvalidJob(format!("{} has no job {name}; {choices}", self.place)));
        };
        let checked = check(job.get_ref()).and_then(|()| also(job.get_ref()));
        checked.map_err(|cause| self.mistake(job.span().start, &format!("in job {name}, {cause}")))?;
        Ok(job.into_inner())
    }
}

/// Reads a job from `file`, or else from the usual place, and makes its paths absolute.
pub fn load(home: &Home, file: Option<&Path>, name: &str) -> Result<Job> {
    let usual = std::path::absolute(home.jobs_file())?;
    let path = std::path::absolute(file.unwrap_or(&usual))?;
    let mut job = JobsFile::parse(&path.to_string_lossy(), &lists::read_text(&path)?)?.take(name, |_| Ok(()))?;
    let folder = path.parent().unwrap_or(&path).to_owned();
    make_absolute(&mut job, &folder)?;
    let other_file = (path != usual).then_some(path);
    job.entry = Some(FileEntry { name: name.to_owned(), folder, other_file, is_pushed: false });
    Ok(job)
}

/// Whether the usual file is known to have no such job. One that cannot be read may have it.
pub fn lacks(home: &Home, name: &str) -> bool {
    let is_without = |text: String| JobsFile::parse("", &text).is_ok_and(|file| !file.jobs.contains_key(name));
    !home.jobs_file().exists() || lists::read_text(&home.jobs_file()).is_ok_and(is_without)
}

pub(crate) fn make_absolute(job: &mut Job, folder: &Path) -> Result<()> {
    let files =
        [&mut job.sources, &mut job.exclude_file, &mut job.iexclude_file, &mut job.files_from].into_iter().flatten();
    let vaults = job.vaults.iter_mut().filter(|location| as_url(location).is_none());
    for given in files.chain(vaults).chain(job.from_tar.iter_mut().filter(|file| !is_stdin(file))) {
        *given = resolve(folder, given)?;
    }
    Ok(())
}

fn check(job: &Job) -> Result<(), String> {
    let mut paths =
        [&job.sources, &job.exclude_file, &job.iexclude_file, &job.files_from, &job.vaults].into_iter().flatten();
    if paths.any(|path| path.as_os_str().is_empty()) {
        return Err("a path is empty".to_owned());
    }
    job.vaults.iter().try_for_each(|location| vault::check_location(location)).map_err(|error| error.to_string())?;
    let archive_from_stdin = job.from_tar.as_deref().is_some_and(is_stdin) && job.command.is_empty();
    if archive_from_stdin || job.files_from.iter().any(|list| is_stdin(list)) {
        return Err("- would be standard input, which a job does not have".to_owned());
    }
    job.check("")
}
