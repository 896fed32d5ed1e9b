//! A host's side of pushed jobs.

use std::path::PathBuf;

use anyhow::Result;
use holdfast_jobs::pushed::{self, Fetched, Options, Subscription};
use holdfast_jobs::schedule::Scheduler;
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::commands::schedule::login_advice;
use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Pushed jobs")]
pub struct SubscriptionArgs {
    /// Let pushed jobs run hooks and commands as this user, and back up to other vaults
    #[arg(long)]
    allow_commands: bool,
    /// Run them whether or not anyone is logged in. This needs root, or an elevated prompt
    #[arg(long)]
    system: bool,
    /// Write the scheduler's files in this folder, which it must read too
    #[arg(long, value_name = "FOLDER")]
    unit_folder: Option<PathBuf>,
    /// Install no schedules. You then run `job fetch` and `backup --job NAME` yourself
    #[arg(long, conflicts_with_all = ["system", "unit_folder"])]
    no_schedule: bool,
}

impl SubscriptionArgs {
    pub fn are_given(&self) -> bool {
        *self != Self::default()
    }

    /// The way of scheduling stays as it was unless one is given. Consent is never carried over.
    pub fn options(&self, earlier: Option<&Subscription>) -> Result<Options> {
        let Self { allow_commands, system, no_schedule, .. } = *self;
        let unit_folder = self.unit_folder.as_deref().map(std::path::absolute).transpose()?;
        Ok(match earlier.filter(|earlier| !earlier.has_ended && !system && !no_schedule && unit_folder.is_none()) {
            Some(earlier) => Options { allow_commands, ..earlier.options.clone() },
            None => Options { allow_commands, system, no_schedule, unit_folder },
        })
    }
}

/// On an enrolled machine, start taking the jobs that are pushed to it, or change what they may do
#[derive(clap::Args)]
#[command(after_help = "`enroll` does this by itself if the invitation is to a group. Without --allow-commands, it \
                        withdraws any earlier consent.\n\n\
                        Examples:\n  holdfast job subscribe\n  holdfast job subscribe --system --allow-commands")]
pub struct Subscribe {
    #[command(flatten)]
    given: SubscriptionArgs,
}

impl Subscribe {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let session = &context.session;
        let options = self.given.options(Subscription::load(&session.home)?.as_ref())?;
        print(context, &pushed::subscribe(session, &Vault::open(session)?, options)?)
    }
}

pub fn fetch(context: &Context) -> Result<Exit> {
    print(context, &pushed::fetch(&context.session)?)
}

pub fn unsubscribe(context: &Context) -> Result<Exit> {
    let jobs = pushed::unsubscribe(&context.session)?;
    let mut lines = vec!["This machine takes no pushed jobs".to_owned()];
    if !jobs.is_empty() {
        lines.push(format!("Removed: {}", jobs.join(", ")));
    }
    context.terminal.summary(json!({"removed": jobs}), lines).map(|()| Exit::Done)
}

fn print(context: &Context, fetched: &Fetched) -> Result<Exit> {
    let (json, lines) = describe(context, fetched);
    context.terminal.summary(json, lines).map(|()| Exit::complete_if(fetched.refusals.is_empty()))
}

/// Warns of all that was refused, and returns what to print of the rest.
pub fn describe(
    context: &Context,
    Fetched { subscription, jobs, changed, refusals }: &Fetched,
) -> (Value, Vec<String>) {
    refusals.iter().for_each(|refusal| context.report.warn(&refusal.message));
    let options = &subscription.options;
    let sources = subscription.files().map(|taken| format!("version {} for {}", taken.version.number, taken.audience));
    let names = Vec::from_iter(jobs.keys().map(String::as_str));
    let mut lines = vec![if names.is_empty() {
        "This machine has no pushed jobs".to_owned()
    } else {
        format!("Pushed jobs: {} ({})", names.join(", "), Vec::from_iter(sources).join(", and "))
    }];
    if *changed && options.allow_commands {
        lines.push("Whoever has a full key may run commands here, through a pushed job".to_owned());
    }
    if *changed && options.no_schedule {
        lines.push(
            "Nothing is scheduled: run `holdfast job fetch` and `holdfast backup --job NAME` yourself".to_owned(),
        );
    } else if *changed {
        lines.push("It looks for changes every hour. `holdfast schedule show` says when each job runs".to_owned());
        lines.extend((!options.system).then(|| login_advice(Scheduler::native())));
    }
    let version = |taken: &Option<pushed::Taken>| taken.as_ref().map(|taken| taken.version.number);
    let json = json!({
        "jobs": names, "group_version": version(&subscription.group_jobs), "own_version": version(&subscription.own_jobs),
        "allows_commands": options.allow_commands, "changed": changed, "problem": subscription.problem,
    });
    (json, lines)
}
