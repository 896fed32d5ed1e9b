//! Scheduling `maintain` and `verify` for a vault that has just been created in a folder or a bucket.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context as _, Result};
use holdfast_jobs::is_root;
use holdfast_jobs::schedule::{Installation, ScheduleFolder, task};
use holdfast_session::vault::Vault;

use super::display::needs_login;
use crate::context::Context;
use crate::platform;

const COMMANDS: [&str; 2] = ["maintain", "verify"];

#[derive(Clone, Copy, Default, clap::Args)]
pub struct UpkeepArgs {
    /// Have the system run `maintain` and `verify` daily on a new vault that has no server [default: ask, on a terminal]
    #[arg(long)]
    schedule: bool,
    /// Neither offer that, nor say how to set it up
    #[arg(long, conflicts_with = "schedule")]
    no_schedule: bool,
}

impl UpkeepArgs {
    /// It installs nothing unless the user says so. A stack or a server looks after its own vaults.
    pub fn arrange(self, context: &Context, vault: &Vault) -> Result<()> {
        if vault.looks_after_itself() || self.no_schedule {
            return Ok(());
        }
        if self.schedule {
            let failure =
                || format!("the vault was created, but its upkeep was not scheduled; {}", advice(context, vault));
            return install(context, vault).with_context(failure);
        }
        if agrees(context) {
            match install(context, vault) {
                Ok(()) => return Ok(()),
                Err(error) => context.report.warn(format!("{error:#}")),
            }
        }
        context
            .terminal
            .note("note", format!("nothing maintains or verifies this vault yet; {}", advice(context, vault)));
        Ok(())
    }
}

fn agrees(context: &Context) -> bool {
    if context.terminal.json || context.terminal.quiet || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    let question = "Have this machine maintain and verify the vault daily, to free space and find damage? [Y/n]";
    context.terminal.note("question", question);
    let mut answer = String::new();
    let is_answered = io::stdin().lock().take(1024).read_line(&mut answer).is_ok_and(|length| length > 0);
    is_answered && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes")
}

/// The command's own name, unless a schedule for something else has that.
fn name(context: &Context, vault: &Vault, command: &str) -> String {
    let is_free = || -> Result<bool> {
        let found = ScheduleFolder::of(&context.session.home, command)?.schedule()?;
        let task = task::upkeep(command, &vault.location)?;
        Ok(found.is_none_or(|found| found.task == task))
    };
    if is_free().unwrap_or(false) { command.to_owned() } else { format!("{command}-{:.8}", vault.id) }
}

/// Root is seldom logged in, so its schedules are the system's.
fn install(context: &Context, vault: &Vault) -> Result<()> {
    let daily = Installation { system: is_root(), ..Installation::default() };
    vault.prepare_for_schedule()?;
    let mut login = None;
    for command in COMMANDS {
        let task = task::upkeep(command, &vault.location)?;
        let (_, schedule) = daily.install(&context.session, &name(context, vault, command), || Ok(task))?;
        login = needs_login(&schedule);
    }
    let done = "`maintain` and `verify` now run daily; `holdfast schedule show` says how they went".to_owned();
    context.terminal.note("note", Vec::from_iter([done].into_iter().chain(login)).join(". "));
    Ok(())
}

fn advice(context: &Context, vault: &Vault) -> String {
    let folder = platform::shell_word(&vault.location.to_string_lossy());
    let system = if is_root() { " --system" } else { "" };
    let [maintain, verify] = COMMANDS.map(|command| {
        let name = Some(name(context, vault, command)).filter(|name| name != command);
        let name = name.map(|name| format!(" --name {name}")).unwrap_or_default();
        format!("holdfast schedule install --{command}{system}{name} --vault {folder}")
    });
    format!("run `{maintain}` and `{verify}`")
}
