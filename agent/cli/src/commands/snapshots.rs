use std::collections::HashSet;

use anyhow::{Context as _, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::freeable::{self, Freeable, Freed};
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::format::{count, json_time, local_time, size};
use holdfast_protocol::Timestamp;
use holdfast_protocol::api::ListedSnapshot;
use holdfast_session::select::{self, History};
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

/// List snapshots, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast snapshots\n  holdfast snapshots --host laptop --before 2026-03-14 --json\n  \
                  holdfast snapshots --trash\n  holdfast snapshots --frees"
)]
pub struct Snapshots {
    /// Only backups of this absolute path, or of something above or below it. Paths are secret: it needs the passphrase
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    path: Option<TreePath>,
    #[command(flatten)]
    filter: FilterArgs,
    /// List the trash instead
    #[arg(long)]
    trash: bool,
    /// Show the space that `maintain` would free if each one were forgotten, and if all that are listed were
    #[arg(long)]
    frees: bool,
}

impl Snapshots {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let filter = self.filter.to_filter();
        let vault = Vault::open(&context.session)?;
        let mut listed = self.fetch(&vault, &filter)?;
        listed.retain(|listed| filter.admits(listed));
        let trashed = listed.iter().filter(|listed| listed.trashed.is_some()).count() as u64;
        listed.retain(|listed| listed.trashed.is_some() == self.trash);
        let (until, empty) = if self.trash {
            ("In the trash until", "The trash is empty.")
        } else if listed.iter().any(|listed| locked_until(listed).is_some()) {
            ("Protected until", "")
        } else {
            ("", "There are no snapshots.")
        };
        let heading = ["ID", "Time", "Host", "Files", "Size", "Added", "Tags", until, ""].map(String::from).to_vec();
        let mut rows: Vec<_> = std::iter::once(heading).chain(listed.iter().map(row)).collect();
        let mut json = Vec::from_iter(listed.iter().map(to_json));
        let mut together = None;
        if self.frees && !listed.is_empty() {
            let freeable = find_freeable(context, &vault, &listed)?;
            together = Some(add_freeable(&freeable, &listed, &mut rows, &mut json));
            context.terminal.json_aside(with_freed(json!({"type": "summary"}), freeable.together));
        }
        let mut lines = if listed.is_empty() { vec![empty.to_owned()] } else { table(&rows) };
        lines.extend(together);
        if trashed > 0 && !self.trash {
            lines.push(format!("The trash holds {}; --trash lists it.", count(trashed, "snapshot")));
        }
        context.terminal.result(json.into(), lines)?;
        Ok(Exit::Done)
    }

    fn fetch(&self, vault: &Vault, filter: &select::Filter) -> Result<Vec<ListedSnapshot>> {
        let Some(path) = &self.path else { return vault.snapshots() };
        let history = History::open(vault)?;
        let mut kept = Vec::new();
        for listed in history.all.iter().filter(|listed| filter.admits(listed)) {
            if history.touches(&listed.snapshot, path)? {
                kept.push(listed.clone());
            }
        }
        Ok(kept)
    }
}

fn find_freeable(context: &Context, vault: &Vault, chosen: &[ListedSnapshot]) -> Result<Freeable> {
    let client = vault.admin()?;
    let chosen = HashSet::<_>::from_iter(chosen.iter().map(|listed| listed.snapshot.id));
    let is_chosen = |listed: &ListedSnapshot| chosen.contains(&listed.snapshot.id);
    let found = freeable::freeable(&client, &context.session.workers(), &client.snapshots()?, &is_chosen);
    found.context("cannot tell what forgetting would free")
}

/// Adds the figures to the table and to the JSON, and returns a line for their total.
fn add_freeable(
    freeable: &Freeable,
    listed: &[ListedSnapshot],
    rows: &mut [Vec<String>],
    json: &mut [Value],
) -> String {
    let text = |Freed { bytes, bytes_after_trash: later }| {
        if later > bytes { format!("{} ({} after the trash)", size(bytes), size(later)) } else { size(bytes) }
    };
    let column = rows[0].iter().take_while(|heading| *heading != "Tags").count();
    rows[0].insert(column, "Frees".to_owned());
    for ((listed, row), json) in listed.iter().zip(&mut rows[1..]).zip(json) {
        let freed = freeable.each.get(&listed.snapshot.id).copied().unwrap_or_default();
        row.insert(column, text(freed));
        *json = with_freed(json.take(), freed);
    }
    format!("If all of these go, that frees {}.", text(freeable.together))
}

fn with_freed(mut json: Value, freed: Freed) -> Value {
    json["frees_bytes"] = freed.bytes.into();
    json["frees_bytes_after_trash"] = freed.bytes_after_trash.into();
    json
}

/// `None` in a folder, which has no locks, and through s3://, which does not ask for them.
fn locked_until(listed: &ListedSnapshot) -> Option<Timestamp> {
    Some(listed.locked_until).filter(|&until| until > listed.snapshot.time)
}

fn row(listed @ ListedSnapshot { snapshot, .. }: &ListedSnapshot) -> Vec<String> {
    let stats = &snapshot.contents.stats;
    let notes = [(snapshot.imported.is_some(), "imported"), (listed.held, "held"), (stats.missed > 0, "incomplete")];
    vec![
        format!("{:.8}", snapshot.id),
        local_time(snapshot.time),
        snapshot.host_name.clone(),
        stats.files.to_string(),
        size(stats.bytes),
        size(stats.stored_bytes),
        listed.tags().join(","),
        listed.trash_ends.or(locked_until(listed)).map(local_time).unwrap_or_default(),
        Vec::from_iter(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))).join(", "),
    ]
}

pub(super) fn to_json(listed @ ListedSnapshot { snapshot, .. }: &ListedSnapshot) -> Value {
    let stats = &snapshot.contents.stats;
    json!({
        "id": snapshot.id, "time": json_time(snapshot.time), "host": snapshot.host_name, "host_id": snapshot.host,
        "tags": listed.tags(), "complete": stats.missed == 0, "files": stats.files, "folders": stats.folders,
        "bytes": stats.bytes, "new_bytes": stats.new_bytes, "stored_bytes": stats.stored_bytes,
        "locked_until": locked_until(listed).map(json_time), "held": listed.held,
        "imported": snapshot.imported.map(|imported| json_time(imported.at)),
        "trashed": listed.trashed.map(json_time), "trash_ends": listed.trash_ends.map(json_time),
    })
}
