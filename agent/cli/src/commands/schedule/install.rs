use std::path::PathBuf;

use anyhow::Result;
use holdfast_jobs::schedule::{Installation, Schedule, ScheduleFolder, Scheduler, Timing, task};
use holdfast_jobs::values::{Day, Every, TimeOfDay};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;

use super::display::{describe, needs_login, output};
use crate::args::DrillArgs;
use crate::context::Context;
use crate::exit::Exit;

const EXAMPLES: &str = "Examples:
  holdfast schedule install --job home --every 4h --on-mains
  sudo holdfast schedule install --system --job server --at 02:00
  holdfast schedule install --maintain --vault /mnt/usb/vault
  holdfast schedule install --verify --vault /mnt/usb/vault --on sunday --at 14:00
  holdfast schedule install --drill --budget 5G --password-file /root/holdfast-passphrase";

/// Install a systemd timer, a launchd job or a Task Scheduler job, or change one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Install {
    #[command(flatten)]
    task: Task,
    /// Where the jobs are [default: jobs.toml in the config folder]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["maintain", "verify", "drill"])]
    jobs_file: Option<PathBuf>,
    /// What to call the schedule [default: the job's name, maintain, verify, drill or drill-JOB]
    #[arg(long)]
    name: Option<String>,
    /// How often to run, from 15m up [default: as the job says, or else 1d, or 1w with --on or --drill]
    #[arg(long, value_name = "PERIOD")]
    every: Option<Every>,
    /// The local time of day [default: the first run is now]
    #[arg(long, value_name = "TIME")]
    at: Option<TimeOfDay>,
    /// The day of the week
    #[arg(long, value_name = "DAY", requires = "at")]
    on: Option<Day>,
    /// Delay each run at random, by up to this long [default: 30m, or a quarter of --every]
    #[arg(long, value_name = "PERIOD", value_parser = parse::short_period)]
    jitter: Option<Seconds>,
    /// On battery, let a run that is due wait for mains power
    #[arg(long)]
    on_mains: bool,
    /// Run whether or not anyone is logged in. This needs root, or an elevated prompt
    #[arg(long)]
    system: bool,
    /// Write the scheduler's files in this folder, which it must read too
    #[arg(long, value_name = "FOLDER")]
    unit_folder: Option<PathBuf>,
    /// Another system's scheduler, so that all three can be tested on one
    #[arg(long, hide = true)]
    scheduler: Option<SchedulerArg>,
    #[command(flatten, next_help_heading = "Options for --drill")]
    drill_options: DrillArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Task {
    /// Back up with this job from the jobs file or, with --drill, drill only this job
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Run `maintain` on a folder vault
    #[arg(long, conflicts_with_all = ["job", "verify", "drill"])]
    maintain: bool,
    /// Run `verify --quick` on a folder vault, which reads every pack once in 30 days
    #[arg(long, conflicts_with_all = ["job", "drill"])]
    verify: bool,
    /// Run `drill`. It gets the passphrase from the --password-file or --password-command that you give here
    #[arg(long)]
    drill: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchedulerArg {
    Systemd,
    Launchd,
    TaskScheduler,
}

impl From<SchedulerArg> for Scheduler {
    fn from(scheduler: SchedulerArg) -> Self {
        match scheduler {
            SchedulerArg::Systemd => Self::Systemd,
            SchedulerArg::Launchd => Self::Launchd,
            SchedulerArg::TaskScheduler => Self::TaskScheduler,
        }
    }
}

impl Install {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if !self.task.drill && !self.drill_options.is_empty() {
            return Err(Exit::Usage.with("--host, --budget, --include, --check and --scratch go only with --drill"));
        }
        let job = self.task.job.as_deref();
        let task_name = match (self.task.drill, job) {
            (true, Some(job)) => format!("drill-{job}"),
            (true, None) => "drill".to_owned(),
            (false, Some(job)) => job.to_owned(),
            (false, None) => (if self.task.maintain { "maintain" } else { "verify" }).to_owned(),
        };
        let task = || match job {
            _ if self.task.drill => {
                task::drill(&context.session, &self.drill_options.to_drill(job)?, self.drill_options.for_schedule(job)?)
            }
            Some(job) => task::backup(&context.session, job, self.jobs_file.as_deref()),
            None => task::upkeep_of_chosen_vault(&context.session, &task_name),
        };
        let given = Timing {
            every: self.every.map(|every| every.0).or(self.task.drill.then_some(Seconds::days(7))),
            at: self.at.map(|time| time.0),
            on: self.on.map(|day| day.0),
            jitter: self.jitter,
        };
        let load = |name| holdfast_jobs::file::load(&context.session.home, self.jobs_file.as_deref(), name);
        let job = job.filter(|_| !self.task.drill).map(load).transpose()?.unwrap_or_default();
        let installation = Installation {
            timing: given.or(Timing::of(&job)),
            on_mains: self.on_mains || job.on_mains,
            system: self.system,
            unit_folder: self.unit_folder,
            scheduler: self.scheduler.map(Into::into),
        };
        let (folder, schedule) =
            installation.install(&context.session, self.name.as_deref().unwrap_or(&task_name), task)?;
        announce(context, &folder, &schedule).map(|()| Exit::Done)
    }
}

fn announce(context: &Context, folder: &ScheduleFolder, schedule: &Schedule) -> Result<()> {
    let (mut json, row) = describe(folder, schedule)?;
    json["type"] = "schedule".into();
    let mut lines = vec![format!("Scheduled {} {}; next run: {}", row[0], row[1], row[3])];
    lines.push(format!("Its output goes to: {}", output(folder, schedule)));
    lines.extend(needs_login(schedule));
    context.terminal.summary(json, lines)
}
