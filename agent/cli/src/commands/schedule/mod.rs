mod display;
mod install;
mod upkeep;

use std::path::PathBuf;

use anyhow::Result;
use holdfast_jobs::health::schedules_of;
use holdfast_jobs::schedule::{self, Attempt, RunOptions, ScheduleFolder};
use holdfast_plumbing::format::local_time;
use serde_json::json;

use self::display::{describe, output};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

pub use self::display::login_advice;
pub use self::upkeep::UpkeepArgs;

/// Have the system run a job, a drill or a vault's upkeep by itself
#[derive(clap::Subcommand)]
pub enum Schedule {
    Install(Box<install::Install>),
    Show(Show),
    Remove(Remove),
    Run(Run),
}

/// Say how each schedule's last run went, and when the next is due
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast schedule show\n  holdfast schedule show home --json")]
pub struct Show {
    /// Only this schedule, with its command and its files
    name: Option<String>,
    /// The same for each schedule of this job, as `status` names it
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    job: Option<String>,
}

/// Stop a schedule, and delete its files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast schedule remove home")]
pub struct Remove {
    name: String,
}

/// Run a schedule's command if it is due. The system's scheduler calls this
#[derive(clap::Args)]
#[command(after_help = "It exits as the command did, or with 0 if none was due.\n\n\
                        Example:\n  holdfast schedule run home --now")]
pub struct Run {
    #[arg(required_unless_present_any = ["folder", "job"])]
    name: Option<String>,
    /// Each schedule of this job in turn, as `status` names it
    #[arg(long, value_name = "NAME", conflicts_with_all = ["name", "folder"])]
    job: Option<String>,
    /// The schedule's own folder, in place of its name
    #[arg(long, conflicts_with = "name")]
    folder: Option<PathBuf>,
    /// Run it even if it is not due, or the machine is on battery
    #[arg(long)]
    now: bool,
}

impl Schedule {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Install(command) => command.run(context),
            Self::Show(command) => command.run(context),
            Self::Remove(command) => command.run(context),
            Self::Run(command) => command.run(context),
        }
    }
}

impl Show {
    fn run(self, context: &Context) -> Result<Exit> {
        let home = &context.session.home;
        let folders = match (&self.name, &self.job) {
            (Some(name), _) => vec![ScheduleFolder::of(home, name)?],
            (None, Some(job)) => schedules_of(home, job)?,
            (None, None) => ScheduleFolder::all(home)?,
        };
        let mut all = Vec::new();
        let mut details = Vec::new();
        let mut rows = vec![["NAME", "WHEN", "LAST RUN", "NEXT RUN"].map(str::to_owned).to_vec()];
        for folder in &folders {
            let schedule = folder.load()?;
            let (json, row) = describe(folder, &schedule)?;
            all.push(json);
            rows.push(row);
            if self.name.is_some() || self.job.is_some() {
                details.push(format!("Runs: holdfast {} {}", schedule.task.join(" "), schedule.options.join(" ")));
                details.extend(schedule.units.iter().map(|path| format!("From: {}", path.display())));
                details.push(format!("Output: {}", output(folder, &schedule)));
            }
        }
        let lines = if folders.is_empty() {
            vec!["Nothing is scheduled; see `holdfast schedule install --help`".to_owned()]
        } else {
            [table(&rows), details].concat()
        };
        context.terminal.result(all.into(), lines).map(|()| Exit::Done)
    }
}

impl Remove {
    fn run(self, context: &Context) -> Result<Exit> {
        let folder = ScheduleFolder::of(&context.session.home, &self.name)?;
        schedule::remove_and_report(&context.session, &folder.load()?, &folder)?;
        let line = format!("Removed the schedule {}", self.name);
        context.terminal.summary(json!({"type": "removed", "name": self.name}), vec![line]).map(|()| Exit::Done)
    }
}

impl Run {
    fn run(self, context: &Context) -> Result<Exit> {
        let home = &context.session.home;
        let folders = match (&self.folder, &self.job) {
            (Some(folder), _) => vec![ScheduleFolder(folder.clone())],
            (None, Some(job)) => schedules_of(home, job)?,
            (None, None) => vec![ScheduleFolder::of(home, self.name.as_deref().unwrap_or_default())?],
        };
        let exits = folders.iter().map(|folder| self.run_one(context, folder)).collect::<Result<Vec<_>>>()?;
        Ok(exits.into_iter().find(|exit| *exit != Exit::Done).unwrap_or(Exit::Done))
    }

    fn run_one(&self, context: &Context, folder: &ScheduleFolder) -> Result<Exit> {
        let options = RunOptions { forced: self.now, json: context.terminal.json, has_finished: Exit::is_final };
        let (reason, line) = match schedule::run_if_due(folder, &folder.load()?, options, &context.report)? {
            Attempt::Ran(last) => return Ok(Exit::of_code(last.exit)),
            Attempt::Running if self.now => anyhow::bail!("a run of this schedule is under way"),
            Attempt::Running => ("running", "A run is under way".to_owned()),
            Attempt::NotDue(due) => ("not_due", format!("The next run is due at {}", local_time(due))),
            Attempt::OnBattery => ("on_battery", "A run is due, and waits for mains power".to_owned()),
        };
        context.terminal.summary(json!({"type": "skipped", "reason": reason}), vec![line]).map(|()| Exit::Done)
    }
}
