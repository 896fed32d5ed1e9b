use anyhow::{Result, ensure};
use holdfast_import::release::{self, HeldImport};
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_session::hosts;
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;
use crate::prompt;
use crate::terminal::table;

/// Show which imported snapshots the policy would not keep, and then hand them all over to it
#[derive(clap::Args)]
#[command(after_help = "To keep more, first change the policy, or `holdfast hold` the snapshots that matter.\n\n\
                        Examples:\n  holdfast import release --dry-run\n  holdfast import release --host laptop")]
pub struct Release {
    /// Only this host's snapshots
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only show what would go
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Release {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let admin = if self.dry_run { vault.admin() } else { vault.writer() }?;
        let host = self.host.map(|name| hosts::find(&admin, &name)).transpose()?;
        let mut snapshots = admin.snapshots()?;
        snapshots.retain(|listed| host.as_ref().is_none_or(|host| host.id == listed.snapshot.host));
        let copied =
            snapshots.iter().filter(|listed| listed.snapshot.imported.is_some() && listed.held_by_copy).count();
        if copied > 0 {
            let next =
                "release them in the source and run `holdfast copy --release-holds`, or use `holdfast hold --release`";
            context.report.warn(format!("a copy holds {}; {next}", count(copied as u64, "imported snapshot")));
        }
        let held = release::preview(&admin, snapshots)?;
        print_preview(context, &held)?;
        if self.dry_run || held.is_empty() {
            return Ok(Exit::Done);
        }
        if !self.yes {
            context.terminal.note("question", "Type yes to release them");
            ensure!(prompt::answers_yes()?, "nothing was released; answer yes, or give --yes");
        }
        let released = release::release(&admin, &held)?;
        let line = format!("Released {}", count(released as u64, "snapshot"));
        context.terminal.summary(json!({"type": "summary", "released": released}), vec![line])?;
        Ok(Exit::Done)
    }
}

fn print_preview(context: &Context, held: &[HeldImport]) -> Result<()> {
    let mut rows = vec![["ID", "Time", "Host", "Outcome"].map(String::from).to_vec()];
    let mut all = Vec::new();
    for HeldImport { listed, stays } in held {
        let (id, time, host) = (listed.snapshot.id, listed.snapshot.time, &listed.snapshot.host_name);
        let outcome = if *stays { "stays" } else { "goes" };
        rows.push(vec![format!("{id:.8}"), local_time(time), host.clone(), outcome.to_owned()]);
        all.push(json!({"id": id, "time": json_time(time), "host": host, "keep": stays}));
    }
    let going = held.iter().filter(|held| !held.stays).count();
    let total = format!(
        "Once released, {going} of {} would go to the trash at the next `maintain`, and others as they age",
        count(held.len() as u64, "imported snapshot")
    );
    let lines = if held.is_empty() {
        vec!["No snapshot is held by an import.".to_owned()]
    } else {
        [table(&rows), vec![total]].concat()
    };
    context.terminal.result(json!({"type": "preview", "snapshots": Value::from(all)}), lines)
}
