//! The user's command that judges what a drill has restored. No shell is involved, so a file's name stays text.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use holdfast_engine::Report;
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::Stopwatch;
use holdfast_plumbing::format::size;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::DrillFailure;
use holdfast_session::programs;

use super::sample::{MAX_FILES, Sample};
use super::scratch::ScratchError;
use crate::process::Process;

const SHOWN_ERROR_BYTES: u64 = 1000;

pub struct Check {
    pub program: String,
    /// The path to check comes after these. It is absolute, so it cannot pass for an option.
    pub arguments: Vec<String>,
    /// Whether it is run once, on the folder that holds the files, and not on each of them.
    pub takes_folder: bool,
    /// For all its runs on one series.
    pub timeout: Seconds,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub cause: DrillFailure,
    message: String,
}

impl Check {
    /// A file that never fits would never be checked, while the small ones beside it made each drill pass.
    pub(super) fn refuse_partial(&self, sample: &Sample) -> Result<(), Refusal> {
        let share = size(sample.share);
        let what = match &sample.largest {
            Some(file) if file.size > sample.share => format!("all of {}, which has {}", file.path, size(file.size)),
            _ if self.takes_folder && !sample.is_whole => format!("every file, of which there may be {MAX_FILES}"),
            _ => return Ok(()),
        };
        let message =
            format!("the check needs {what}, and the budget leaves {share}; raise --budget, or use --include");
        Err(Refusal { cause: DrillFailure::TooLarge, message })
    }

    pub(super) fn run(&self, files: &[(TreePath, PathBuf)], scratch: &Path, report: &Report) -> Result<()> {
        let started = Stopwatch::start();
        let run = |what: &str, local: &Path| -> Result<()> {
            let errors = scratch.join("errors");
            let file = File::create(&errors).map_err(|cause| ScratchError::of("write", &errors, cause))?;
            let go_on = || started.ms() / 1000 < self.timeout.0 && report.check_interrupt().is_ok();
            let failure = match self.start(local, file).and_then(|process| process.wait_while(go_on)) {
                Ok(Some(status)) if status.success() => return Ok(()),
                Ok(Some(status)) => format!("ended with {status} on {what}{}", last_words(&errors).unwrap_or_default()),
                Ok(None) => format!("was stopped after {}; raise --check-timeout if it needs longer", self.timeout),
                Err(cause) => format!("cannot be run: {cause}"),
            };
            Err(Refusal { cause: DrillFailure::Check, message: format!("`{}` {failure}", self.program) }.into())
        };
        if self.takes_folder {
            return common_folder(files).map_or(Ok(()), |folder| run("the folder", folder));
        }
        files.iter().try_for_each(|(path, local)| run(&path.to_string(), local))
    }

    /// What it prints may be the backup's contents, which do not belong in a scheduler's log.
    fn start(&self, local: &Path, errors: File) -> io::Result<Process> {
        let mut command = programs::program(self.program.as_ref());
        Process::start(command.args(&self.arguments).arg(local).stdout(Stdio::null()).stderr(errors), true)
    }
}

fn last_words(errors: &Path) -> Option<String> {
    let mut file = File::open(errors).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(SHOWN_ERROR_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.take(SHOWN_ERROR_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| format!(": {text}"))
}

fn common_folder(files: &[(TreePath, PathBuf)]) -> Option<&Path> {
    let (_, first) = files.first()?;
    first.ancestors().skip(1).find(|folder| files.iter().all(|(_, local)| local.starts_with(folder)))
}
