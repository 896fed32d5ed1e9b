use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use holdfast_engine::revise::{KeyHolder, Obstacle, Plan, Purged, Target};
use holdfast_engine::{Client, Error};
use holdfast_plumbing::format::{count, json_time, local_time, size};
use holdfast_protocol::api::{ListedSnapshot, PurgeStage, TicketInfo, TicketState};
use holdfast_protocol::{Seconds, Timestamp};
use holdfast_session::vault::{self, Vault};
use holdfast_session::{replica, runs, tickets};
use serde_json::{Value, json};

use crate::args::{WaitArgs, describe_backup};
use crate::context::Context;
use crate::exit::Exit;
use crate::prompt;
use crate::terminal::path_json;

/// How many paths of each kind the question shows.
const MAX_PATHS_SHOWN: usize = 20;
const OTHER_COPIES_NOTE: &str =
    "Replicas and the files on the hosts are not touched: purge each replica, and delete or exclude the files";
const COMPLETED_EARLIER_NOTE: &str =
    "this purge was completed earlier; it starts over, since later backups may have stored the paths";
const LAPSED_NOTE: &str = "snapshots may have come and gone since this purge last ran, so it starts over";

/// Erase paths from every snapshot, for good
#[derive(clap::Args)]
#[command(after_help = "It exits with 0 only when the last copy has been deleted. Until then it exits with 3: run it \
                        again with the same patterns.\n\n\
                        Examples:\n  holdfast purge --dry-run /srv/customers/4711\n  \
                        holdfast purge --yes '*.pem' 'secrets/'")]
pub struct Purge {
    /// An absolute path, a name, or the end of a path, with * ? [] and **; quote it. A folder takes all below it
    #[arg(required = true, value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Match letters in either case
    #[arg(long, short)]
    ignore_case: bool,
    /// Change nothing, and say what would go, what would survive, and when
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Go on even if only expired snapshots had a matching path, or in a replica whose source is gone
    #[arg(long)]
    force: bool,
    /// In a replica: the vault that it is copied from, which has had this purge. Later copies may need what it still has
    #[arg(long, value_name = "VAULT")]
    from: Option<PathBuf>,
    #[command(flatten)]
    waiting: WaitArgs,
}

impl Purge {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.from.as_deref().map(vault::check_location).transpose()?;
        let target =
            Target::new(&self.patterns, self.ignore_case).map_err(|error| Exit::Usage.with(error.to_string()))?;
        let vault = Vault::open(&context.session)?;
        let admin = if self.dry_run { vault.admin() } else { vault.writer() }?;
        let holder = vault.key_holder(&admin)?;
        let plan = holder.plan(&target)?;
        let mut tickets = tickets::all(&admin)?;
        tickets.retain(|ticket| ticket.state == TicketState::Active);
        if self.dry_run {
            return show(context, &holder, &plan, &tickets).map(|()| Exit::Done);
        }
        let has_work = !plan.snapshots.is_empty() || !matches!(plan.stage, Some(PurgeStage::Deleting { .. }));
        if plan.is_replica && has_work && self.from.is_none() && !self.force {
            let advice =
                "this is a replica: name its source with --from, or give --force if nothing is copied to it any more";
            return Err(Exit::Usage.with(advice));
        }
        match plan.stage.filter(|_| plan.snapshots.is_empty()) {
            Some(PurgeStage::Complete) => note(context, COMPLETED_EARLIER_NOTE),
            Some(_) if plan.lapsed => note(context, LAPSED_NOTE),
            Some(_) => {}
            _ if plan.snapshots.is_empty() && !self.force => bail!(
                "no snapshot that can be read has a matching path; check the pattern with `holdfast find`, \
                 or give --force to erase all that expired snapshots have left behind"
            ),
            _ if self.yes => {}
            _ => ask(context, &holder, &plan, &tickets)?,
        }
        let source = self.from.as_ref().map(|source| replica::open_other(&context.session, source)).transpose()?;
        let progress = context.terminal.progress(&context.report);
        let purged = runs::making_room(&admin, || {
            Ok(self.waiting.begin_revising(&holder)?.purge(&target, source.as_ref(), &|| maintain(&admin))?)
        })?;
        drop(progress);
        // What stands in the way is told even with --quiet.
        for obstacle in &purged.obstacles {
            context.report.warn(describe(obstacle));
        }
        let by = (!purged.complete).then(|| holder.vault.now + holder.vault.config.settings.lock);
        tickets.retain(|ticket| purged.replaced.iter().any(|(snapshot, _)| *snapshot == ticket.snapshot.id));
        for ticket in &tickets {
            context.report.warn(format!("{} has ended; `holdfast share` makes another", name(ticket)));
        }
        let mut json = to_json(&purged, &plan, by);
        json["tickets"] = tickets.iter().map(|ticket| json!(ticket.id)).collect();
        context.terminal.summary(json, outcome(&purged, &plan, by))?;
        Ok(Exit::complete_if(purged.complete))
    }
}

fn note(context: &Context, message: &str) {
    if !context.terminal.json && !context.terminal.quiet {
        context.terminal.note("note", message);
    }
}

fn maintain(admin: &Client) -> holdfast_engine::Result<()> {
    let ran = runs::maintain(admin);
    let refused = |error| Error::Refused(format!("the purge needs `maintain`, which failed: {error:#}"));
    ran.map(drop).map_err(|error| error.downcast().unwrap_or_else(refused))
}

/// No lock that exists now, or that the purge extends, is longer than two and a half periods.
fn deletable(holder: &KeyHolder) -> Timestamp {
    let lock = holder.vault.config.settings.lock;
    holder.vault.now + Seconds(if holder.vault.locks { (lock.0 * 5).div_ceil(2) } else { 0 })
}

/// Those of the `tickets` whose snapshots the purge would replace.
fn ending<'a>(plan: &'a Plan, tickets: &'a [TicketInfo]) -> impl Iterator<Item = &'a TicketInfo> {
    let replaced = || plan.snapshots.iter().chain(&plan.snapshots_to_trim).filter(|listed| !listed.held);
    tickets.iter().filter(move |ticket| replaced().any(|listed| listed.reference() == ticket.snapshot))
}

fn name(TicketInfo { id, name, snapshot, .. }: &TicketInfo) -> String {
    let name = name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("ticket {id:.8}{name} for snapshot {:.8}", snapshot.id)
}

fn forecast(holder: &KeyHolder, plan: &Plan, tickets: &[TicketInfo]) -> Vec<String> {
    let (held, free): (Vec<_>, Vec<_>) = plan.snapshots.iter().partition(|listed| listed.held);
    let bytes = size(plan.paths.values().map(|found| found.bytes).fold(0, u64::saturating_add));
    let (paths, snapshots) = (count(plan.paths.len() as u64, "path"), count(free.len() as u64, "snapshot"));
    let mut lines = vec![format!("Would erase {paths} ({bytes}) from {snapshots}")];
    lines.extend(held.iter().map(|listed| format!("Snapshot {:.8} is held, and would keep them", listed.snapshot.id)));
    let (held, free): (Vec<_>, Vec<_>) = plan.snapshots_to_trim.iter().partition(|listed| listed.held);
    if !free.is_empty() {
        let others = count(free.len() as u64, "other snapshot");
        lines
            .push(format!("Would also give new ids to {others}, to erase bytes that only expired or purged files had"));
    }
    let blocking = |listed: &&ListedSnapshot| {
        format!("Snapshot {:.8} is held, and would keep bytes that no snapshot needs", listed.snapshot.id)
    };
    lines.extend(held.iter().map(blocking));
    lines.extend(ending(plan, tickets).map(|ticket| format!("Would end {}", name(ticket))));
    lines.extend(plan.unreadable.iter().map(|(id, cause)| format!("Snapshot {id:.8} cannot be searched: {cause}")));
    if !plan.paths_sharing_chunks.is_empty() {
        lines.push(paths_sharing_chunks(plan));
    }
    if plan.dead_bytes > 0 {
        lines.push(format!("Would also erase about {} that no snapshot needs any more", size(plan.dead_bytes)));
    }
    lines.push(if holder.vault.locks {
        format!("The last locked copy could be deleted by {} at the latest", local_time(deletable(holder)))
    } else {
        format!("Nothing is locked, so the last copy could be deleted by {}", local_time(deletable(holder)))
    });
    lines
}

fn paths_sharing_chunks(plan: &Plan) -> String {
    format!("Some of the same bytes survive in {}", count(plan.paths_sharing_chunks.len() as u64, "other path"))
}

fn show(context: &Context, holder: &KeyHolder, plan: &Plan, tickets: &[TicketInfo]) -> Result<()> {
    let mut listing = context.terminal.listing();
    let typed = |path: &[u8], kind: &str| {
        let mut json = path_json(path);
        json["type"] = kind.into();
        json
    };
    for (path, found) in &plan.paths {
        let slash = if found.is_folder { "/" } else { "" };
        listing.print(|| typed(&path.to_slashes(), "goes"), || format!("goes      {path}{slash}"))?;
    }
    for path in &plan.paths_sharing_chunks {
        listing.print(|| typed(&path.to_slashes(), "survives"), || format!("survives  {path}"))?;
    }
    listing.finish()?;
    let ids =
        |held| Value::from_iter(plan.snapshots.iter().filter(|one| one.held == held).map(|one| json!(one.snapshot.id)));
    let json = json!({
        "type": "summary", "dry_run": true, "paths": plan.paths.len(), "survivors": plan.paths_sharing_chunks.len(),
        "snapshots": ids(false), "held": ids(true), "dead_bytes": plan.dead_bytes,
        "trimmed": Vec::from_iter(plan.snapshots_to_trim.iter().map(|listed| listed.snapshot.id)),
        "unreadable": Vec::from_iter(plan.unreadable.iter().map(|(id, _)| id)),
        "tickets": Vec::from_iter(ending(plan, tickets).map(|ticket| ticket.id)),
        "deletable": json_time(deletable(holder)),
    });
    context.terminal.result(json, forecast(holder, plan, tickets))
}

fn ask(context: &Context, holder: &KeyHolder, plan: &Plan, tickets: &[TicketInfo]) -> Result<()> {
    let say = |kind, message: String| context.terminal.note(kind, message);
    for path in plan.paths.keys().take(MAX_PATHS_SHOWN) {
        say("goes", path.to_string());
    }
    for path in plan.paths_sharing_chunks.iter().take(MAX_PATHS_SHOWN) {
        say("survives", path.to_string());
    }
    if plan.paths.len().max(plan.paths_sharing_chunks.len()) > MAX_PATHS_SHOWN {
        say("note", "there are more; --dry-run lists them all".to_owned());
    }
    for line in forecast(holder, plan, tickets) {
        say("note", line);
    }
    say("question", "This cannot be undone. Type yes to erase them".to_owned());
    ensure!(prompt::answers_yes()?, "nothing was purged; answer yes, or give --yes");
    Ok(())
}

fn describe(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Snapshot(id, cause) => format!("snapshot {id:.8} was left as it is: {cause}"),
        Obstacle::Pack(id, cause) => {
            format!("pack {id} was left as it is: {cause}; see `holdfast verify` and `repair`")
        }
        Obstacle::Backup(backup) => describe_backup(backup),
        Obstacle::Leftover(what) => what.clone(),
    }
}

/// `by` is when an unfinished purge must next run if it is to see every snapshot.
fn outcome(purged: &Purged, plan: &Plan, by: Option<Timestamp>) -> Vec<String> {
    let (snapshots, packs) = (count(purged.replaced.len() as u64, "snapshot"), count(purged.packs_revised, "pack"));
    let mut lines = vec![format!("Rewrote {snapshots} and {packs}")];
    if !plan.paths_sharing_chunks.is_empty() {
        lines.push(paths_sharing_chunks(plan));
    }
    if let Some(until) = purged.locked_until {
        let (objects, until) = (count(purged.remnants, "old object"), local_time(until));
        lines.push(format!("The vault still stores {objects}; the last can be deleted after {until}"));
    }
    lines.push(if purged.complete {
        "The purge is complete: the last copy in this vault has been deleted".to_owned()
    } else {
        "The purge is not finished; run it again later, with the same patterns".to_owned()
    });
    lines.extend(by.filter(|&by| purged.locked_until > Some(by)).map(|by| {
        format!("Also run it before {}, or it must start over if snapshots expire meanwhile", local_time(by))
    }));
    lines.push(OTHER_COPIES_NOTE.to_owned());
    lines
}

fn to_json(purged: &Purged, plan: &Plan, by: Option<Timestamp>) -> Value {
    let replaced = Vec::from_iter(purged.replaced.iter().map(|(snapshot, by)| json!({"snapshot": snapshot, "by": by})));
    json!({
        "type": "summary", "dry_run": false, "complete": purged.complete, "paths": plan.paths.len(),
        "survivors": plan.paths_sharing_chunks.len(), "replaced": replaced, "packs_revised": purged.packs_revised,
        "obstacles": Vec::from_iter(purged.obstacles.iter().map(describe)), "objects_left": purged.remnants,
        "deletable": purged.locked_until.map(json_time), "run_again_by": by.map(json_time),
    })
}
