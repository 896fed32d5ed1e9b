//! Which series a backup belongs to. The cache, retention and the memory of sources each go by it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use holdfast_engine::backup::SourcePath;

use crate::job::Job;
use crate::paths::{is_piped, is_stdin};
use crate::source::Plan;

pub fn why_it_stands_alone(plan: &Plan) -> String {
    // A stream's file name also tells it from the others when it is restored.
    let option = if matches!(plan, Plan::Stream(_)) { "--stdin-filename" } else { "--name" };
    format!(
        "nothing tells this input from another that is piped in, so the snapshot is a series of its own, which \
         retention never thins; give each input its own {option}"
    )
}

/// Changing what this gives would start a new series for every user.
pub fn series_name(job: &Job, plan: &Plan) -> Result<Vec<u8>> {
    let bytes = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
    let absolute = |path: &PathBuf| std::path::absolute(path).map(|path| bytes(&path));
    let command = job.command.iter().map(|word| bytes(word));
    let (kind, parts): (_, Vec<_>) = match (&job.name, &job.entry, plan) {
        (Some(name), ..) => return Ok(NamedSeries::Name(name).to_bytes()),
        (_, Some(entry), _) if entry.is_pushed => return Ok(NamedSeries::PushedJob(&entry.name).to_bytes()),
        (_, Some(entry), _) => match &entry.other_file {
            Some(file) => ("job", vec![bytes(file), entry.name.clone().into()]),
            None => return Ok(NamedSeries::Job(&entry.name).to_bytes()),
        },
        (.., Plan::Files(_)) if job.files_from.is_empty() => return paths_as_given(job),
        (.., Plan::Files(_)) => {
            ("lists", job.sources.iter().chain(&job.files_from).map(absolute).collect::<io::Result<_>>()?)
        }
        (.., Plan::Stream(path)) if job.stdin_filename.is_some() => return Ok(path.to_slashes()),
        (.., Plan::Stream(_)) => ("command", command.collect()),
        (.., Plan::Tar(path, _)) => {
            let file = job.from_tar.as_ref().filter(|file| !is_stdin(file)).map(absolute).transpose()?;
            ("tar", [path.to_slashes()].into_iter().chain(file).chain(command).collect())
        }
    };
    Ok(series_of(kind, &parts))
}

fn series_of(kind: &str, parts: &[Vec<u8>]) -> Vec<u8> {
    [kind.into(), parts.join(&0)].join(&0)
}

/// A series that goes by a name, and so can be worked out on any machine.
pub enum NamedSeries<'a> {
    /// That of `backup --name`, and of a job with that key.
    Name(&'a str),
    /// That of a job in the usual jobs file.
    Job(&'a str),
    PushedJob(&'a str),
}

impl NamedSeries<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (kind, name) = match *self {
            Self::Name(name) => ("name", name),
            Self::Job(name) => ("job", name),
            Self::PushedJob(name) => ("pushed", name),
        };
        series_of(kind, &[name.into()])
    }
}

/// Before links are followed, so that pointing a link elsewhere does not start a new series.
fn paths_as_given(job: &Job) -> Result<Vec<u8>> {
    if let Some(place) = &job.saved_as {
        return Ok(place.0.to_slashes());
    }
    let mut paths = job.sources.iter().map(|path| Ok(SourcePath::new(path)?.path)).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.dedup();
    Ok(paths.iter().map(|path| path.to_slashes()).collect::<Vec<_>>().join(&0))
}

/// Whether the input is piped in with no name, so that two quite different ones would look alike. Tags do not
/// count, since different inputs often share one.
pub fn stands_alone(job: &Job, plan: &Plan) -> bool {
    let has_name = job.name.is_some() || job.entry.is_some() || !job.command.is_empty();
    let is_anonymous = match plan {
        Plan::Files(_) => job.files_from.iter().any(|list| is_piped(list)),
        Plan::Stream(_) => job.stdin_filename.is_none(),
        Plan::Tar(path, _) => path.is_root() && job.from_tar.as_deref().is_some_and(is_piped),
    };
    is_anonymous && !has_name
}
