//! Where each system's scheduler keeps its files, and the commands that it obeys.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Place, Schedule, Unit};
use crate::{platform, text};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    Systemd,
    Launchd,
    #[value(name = "task-scheduler")]
    #[serde(rename = "task-scheduler")]
    Tasks,
}

/// Runs one of the system's programs, and returns what it printed.
fn ask(program: &str, arguments: &[&dyn AsRef<OsStr>]) -> Result<String> {
    let words: Vec<&OsStr> = arguments.iter().map(|word| (*word).as_ref()).collect();
    let output = platform::program(program.as_ref()).args(&words).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let (line, said) = (words.join(OsStr::new(" ")), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{program} {}` ended with {}: {}", line.display(), output.status, said.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Scheduler {
    pub fn native() -> Self {
        match std::env::consts::OS {
            "macos" => Self::Launchd,
            "windows" => Self::Tasks,
            _ => Self::Systemd,
        }
    }

    /// Task Scheduler keeps a copy of its own, so its file stays with the schedule.
    pub fn folder(self, system: bool, place: &Place) -> Result<PathBuf> {
        let folder = match (self, system) {
            (Self::Systemd, true) => Some("/etc/systemd/system".into()),
            (Self::Systemd, false) => dirs::config_dir().map(|config| config.join("systemd/user")),
            (Self::Launchd, true) => Some("/Library/LaunchDaemons".into()),
            (Self::Launchd, false) => dirs::home_dir().map(|home| home.join("Library/LaunchAgents")),
            (Self::Tasks, _) => Some(place.0.clone()),
        };
        folder.context("there is no home folder; give --unit-folder")
    }

    pub fn files(self, unit: &Unit, folder: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let file = |extension: &str, bytes: Vec<u8>| (folder.join(format!("{}.{extension}", unit.id)), bytes);
        Ok(match self {
            Self::Systemd => vec![file("service", unit.service()?.into()), file("timer", unit.timer()?.into())],
            Self::Launchd => vec![file("plist", unit.plist()?.into())],
            Self::Tasks => {
                let part = |name: &str| text::variable(name)?.with_context(|| format!("{name} is not set"));
                vec![file("xml", unit.task(&format!("{}\\{}", *part("USERDOMAIN")?, *part("USERNAME")?))?)]
            }
        })
    }

    /// Only launchd has no condition of its own for this. In doubt, the run goes ahead.
    pub fn is_on_battery(self) -> bool {
        let said = |said: String| said.lines().next().is_some_and(|source| source.contains("Battery Power"));
        self == Self::Launchd && ask("pmset", &[&"-g", &"batt"]).is_ok_and(said)
    }
}

impl Schedule {
    fn systemctl(&self, words: &[&dyn AsRef<OsStr>]) -> Result<()> {
        let scope: &dyn AsRef<OsStr> = if self.system { &"--system" } else { &"--user" };
        ask("systemctl", &[&[scope][..], words].concat()).map(drop)
    }

    fn launchd_domain(&self) -> Result<String> {
        Ok(if self.system { "system".to_owned() } else { format!("gui/{}", ask("id", &[&"-u"])?) })
    }

    /// Writes the files and hands them to the scheduler. A run that is under way goes on, if the files are the same.
    pub fn enable(&self, id: &str, files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
        let mut changed = false;
        for (path, bytes) in files.iter().filter(|(path, bytes)| !fs::read(path).is_ok_and(|found| found == *bytes)) {
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
            let synced = written.and_then(|()| fs::File::options().write(true).open(path)?.sync_all());
            synced.with_context(|| format!("cannot write {}", path.display()))?;
            changed = true;
        }
        match self.scheduler {
            Scheduler::Systemd => {
                self.systemctl(&[&"daemon-reload"])?;
                self.systemctl(&[&"enable", &"--now", &format!("{id}.timer")])
            }
            Scheduler::Launchd if !changed && self.is_enabled(id) => Ok(()),
            Scheduler::Launchd => {
                if self.is_enabled(id) {
                    self.unload(id)?;
                }
                let domain = self.launchd_domain()?;
                ask("launchctl", &[&"enable", &format!("{domain}/{id}")])?;
                ask("launchctl", &[&"bootstrap", &domain, &files[0].0]).map(drop)
            }
            Scheduler::Tasks => ask("schtasks", &[&"/Create", &"/F", &"/TN", &id, &"/XML", &files[0].0]).map(drop),
        }
    }

    /// Whether the scheduler says that it has the schedule.
    pub fn is_enabled(&self, id: &str) -> bool {
        match self.scheduler {
            Scheduler::Systemd => self.systemctl(&[&"is-active", &format!("{id}.timer")]).is_ok(),
            Scheduler::Launchd => self
                .launchd_domain()
                .and_then(|domain| ask("launchctl", &[&"print", &format!("{domain}/{id}")]))
                .is_ok(),
            Scheduler::Tasks => ask("schtasks", &[&"/Query", &"/TN", &id]).is_ok(),
        }
    }

    fn unload(&self, id: &str) -> Result<()> {
        match self.scheduler {
            Scheduler::Systemd => self.systemctl(&[&"disable", &"--now", &format!("{id}.timer")]),
            Scheduler::Launchd => {
                ask("launchctl", &[&"bootout", &format!("{}/{id}", self.launchd_domain()?)]).map(drop)
            }
            Scheduler::Tasks => ask("schtasks", &[&"/Delete", &"/F", &"/TN", &id]).map(drop),
        }
    }

    /// Takes the schedule from the scheduler, and deletes all its files. The scheduler need not have it.
    pub fn remove(&self, place: &Place) -> Result<()> {
        if let Err(error) = self.unload(&place.id())
            && self.is_enabled(&place.id())
        {
            return Err(error);
        }
        for path in &self.units {
            match fs::remove_file(path) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                removed => removed.with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        if self.scheduler == Scheduler::Systemd {
            // The timer is stopped already, so this only tidies up.
            let _ = self.systemctl(&[&"daemon-reload"]);
        }
        fs::remove_dir_all(&place.0).with_context(|| format!("cannot remove {}", place.0.display()))
    }
}
