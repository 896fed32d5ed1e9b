use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use holdfast_engine::revise::{KeylessMending, Mended, damaged_frames, mend_without_key};
use holdfast_local::{Folder, ParityCheck};
use holdfast_plumbing::format::{count, size};
use holdfast_plumbing::location::{as_ssh_url, is_folder};
use holdfast_plumbing::parse;
use holdfast_plumbing::run_reports;
use holdfast_protocol::api::{Report, RunStatus, Task};
use holdfast_protocol::{PackId, paths};
use holdfast_session::vault::{self, Vault};
use holdfast_session::{is_interrupted, replica, runs};
use serde_json::json;

use crate::args::WaitArgs;
use crate::context::Context;
use crate::exit::Exit;
use crate::tiers;

/// Write again what is damaged and can be mended, and say what is left
#[derive(clap::Args)]
#[command(after_help = "It exits 4 if damage is left.\n\n\
                        Examples:\n  holdfast repair\n  holdfast repair --vault /mnt/usb/vault --parity 5%\n  \
                        holdfast repair --from /mnt/usb/replica")]
pub struct Repair {
    /// From now on keep this much parity in the vault's folder, and give it to all that is there
    #[arg(long, value_name = "PERCENT", value_parser = parse::parity)]
    parity: Option<u8>,
    /// Take what is damaged from this replica, or from the vault of which this is one. It may be given several times
    #[arg(long, value_name = "VAULT")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    waiting: WaitArgs,
}

/// How many of the frames that stay damaged are explained.
const MAX_FRAMES_EXPLAINED: usize = 20;

/// What became of the damaged packs.
#[derive(Default)]
struct MendedPacks {
    frames: u64,
    /// Those that got a new generation, and how many of them did for a flaw that hurt no snapshot.
    packs: BTreeSet<PackId>,
    flawed_packs: u64,
}

impl Repair {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.from.iter().try_for_each(|replica| vault::check_location(replica))?;
        let location = vault::chosen_location(&context.session)?;
        let mut parity_check = match self.parity {
            percent if is_folder(&location) => mend_from_parity(context, &location, percent)?,
            None => ParityCheck::default(),
            Some(_) => return Err(Exit::Usage.with("--parity needs the vault's folder as --vault")),
        };
        let vault = Vault::open_at(&context.session, &location)?;
        if !is_folder(&location) {
            tiers::before_verifying(context, &vault.admin()?, Task::Verify { read_all: true })?;
        }
        let mut report = check(&vault, &parity_check)?;
        let mut done = MendedPacks::default();
        if report.found_damage() {
            match self.mend_packs(context, &vault, &report, &mut done) {
                Ok(()) => {}
                Err(error) if !self.from.is_empty() || is_interrupted(&error) => return Err(error),
                Err(error) => context.report.warn(format!("cannot mend any more packs: {error:#}")),
            }
        }
        if !done.packs.is_empty() {
            parity_check.mended += done.flawed_packs;
            report = check(&vault, &parity_check)?;
        }
        // A generation that its pack has left is for `maintain` to delete. What is left of the pack, the check says.
        parity_check.lost.retain(|path, _| paths::parse_pack(path).is_none_or(|(pack, _)| !done.packs.contains(&pack)));
        if vault.looks_after_itself() && report.found_damage() {
            context
                .terminal
                .note("note", "if a served folder has parity, run this on the server, with the folder as --vault");
        }
        print_summary(context, &parity_check, done.frames, &report)
    }

    /// It asks for the passphrase only for what cannot be mended without.
    fn mend_packs(&self, context: &Context, vault: &Vault, report: &Report, done: &mut MendedPacks) -> Result<()> {
        let admin = vault.writer()?;
        let named = report.damaged_objects.iter().filter_map(|line| paths::parse_pack(line.split_once(": ")?.0));
        let KeylessMending { frames, packs, flawed } = mend_without_key(&admin, named.map(|(pack, _)| pack))?;
        done.frames = frames;
        done.packs = packs;
        let is_hurt = report.totals.damaged_frames + report.totals.damaged_snapshots > 0;
        if flawed.is_empty() && (!is_hurt || damaged_frames(&admin)?.is_empty()) {
            return Ok(());
        }
        let open = |location: &PathBuf| replica::open_other(&context.session, location);
        let replicas = self.from.iter().map(open).collect::<Result<Vec<_>>>()?;
        let holder = vault.key_holder(&admin)?;
        let turn = self.waiting.begin_revising(&holder)?;
        let Mended { frames, left } = turn.mend(&replicas)?;
        done.frames += frames.iter().count() as u64;
        done.packs.extend(frames.packs());
        for (at, cause) in left.iter().take(MAX_FRAMES_EXPLAINED) {
            context.terminal.note("note", format!("frame {} of pack {} was not mended: {cause}", at.frame, at.pack));
        }
        let left = turn.rebuild_packs(&flawed)?;
        for pack in flawed {
            match left.get(&pack) {
                Some(cause) => context.terminal.note("note", format!("pack {pack} was not mended: {cause}")),
                None => done.flawed_packs += u64::from(done.packs.insert(pack)),
            }
        }
        Ok(())
    }
}

/// Mends a folder's files from their parity, and its records from the catalog too.
fn mend_from_parity(context: &Context, folder: &Path, percent: Option<u8>) -> Result<ParityCheck> {
    let counters = &context.report.counters;
    let tell = |kind: &str, label: &str, path: &str, cause: &str| {
        let json = json!({"type": kind, "object": path, "cause": cause});
        // The summary will fail in the same way, and be noticed.
        let _ = context.terminal.result(json, [format!("{label}: {path}: {cause}")]);
    };
    let mut on_mended = |path: &str, cause: &str| tell("mended", "Mended", path, cause);
    let parity_check = match as_ssh_url(folder) {
        Some(url) => {
            let (parity_check, mended) = context.session.ssh_link(url)?.repair(percent)?;
            mended.iter().for_each(|(path, cause)| on_mended(path, cause));
            parity_check
        }
        None => {
            let _progress = context.terminal.progress(&context.report);
            let mut on_object = |length| {
                counters.files.add(1);
                counters.bytes.add(length);
            };
            Folder::repair_and_mend(folder, percent, &mut on_object, &mut on_mended)?
        }
    };
    for (path, cause) in &parity_check.lost {
        tell("lost", "Past its parity", path, cause);
    }
    Ok(parity_check)
}

/// Finds what is still damaged, and brings the quarantine up to date. Packs that were just read are not read again.
fn check(vault: &Vault, parity_check: &ParityCheck) -> Result<Report> {
    let earlier = vault.inspect()?;
    let read_all = parity_check.percent.is_none() || !parity_check.lost.is_empty();
    let run = runs::run(&vault.admin()?, Task::Verify { read_all }).context("the check did not finish")?;
    let mut report = run.report;
    run_reports::add_damage(&mut report, earlier);
    if run.status != RunStatus::Completed && !report.found_damage() {
        bail!("the check failed: {}", report.failures.join("; "));
    }
    Ok(report)
}

fn print_summary(context: &Context, parity_check: &ParityCheck, frames: u64, report: &Report) -> Result<Exit> {
    let ParityCheck { percent, objects, bytes, mended, parity_written, lost } = parity_check;
    let mut json = run_reports::summary(report);
    let mut lines = run_reports::damage_lines(report);
    let damaged = report.found_damage() || !lost.is_empty();
    json["damaged"] = damaged.into();
    json["parity_percent"] = json!(percent);
    json["mended_objects"] = json!(mended);
    json["parity_written"] = json!(parity_written);
    json["mended_frames"] = frames.into();
    for cause in &report.failures {
        context.report.warn(format!("the check also failed: {cause}"));
    }
    lines.extend(percent.map(|percent| {
        let (objects, bytes) = (count(*objects, "object"), size(*bytes));
        format!("Checked {objects} ({bytes}) against {percent}% parity, and wrote parity for {parity_written}")
    }));
    if *mended > 0 || frames == 0 {
        lines.push(format!("Mended {}", count(*mended, "object")));
    }
    if frames > 0 {
        lines.push(format!("Mended {} from other copies of their chunks", count(frames, "frame")));
    }
    if damaged {
        let advice = "DAMAGE is left. `holdfast verify --deep` names hurt paths; see docs/reference/repair.md";
        lines.push(advice.to_owned());
        return context.terminal.result(json, lines).map(|()| Exit::Damaged);
    }
    lines.push("No damage is left".to_owned());
    context.terminal.summary(json, lines).map(|()| Exit::Done)
}
