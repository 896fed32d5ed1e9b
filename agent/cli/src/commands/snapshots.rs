use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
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
    after_help = "Examples:\n  holdfast snapshots\n  holdfast snapshots --host laptop --before 2026-03-14 --json\n  holdfast snapshots --trash"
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
}

impl Snapshots {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let filter = self.filter.to_filter();
        let mut listed = self.fetch(&Vault::open(&context.session)?, &filter)?;
        listed.retain(|listed| filter.admits(&listed.snapshot));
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
        let rows: Vec<_> = std::iter::once(heading).chain(listed.iter().map(row)).collect();
        let mut lines = if listed.is_empty() { vec![empty.to_owned()] } else { table(&rows) };
        if trashed > 0 && !self.trash {
            lines.push(format!("The trash holds {}; --trash lists it.", count(trashed, "snapshot")));
        }
        context.terminal.result(listed.iter().map(to_json).collect(), lines)?;
        Ok(Exit::Done)
    }

    fn fetch(&self, vault: &Vault, filter: &select::Filter) -> Result<Vec<ListedSnapshot>> {
        let Some(path) = &self.path else { return vault.snapshots() };
        let history = History::open(vault)?;
        let mut kept = Vec::new();
        for listed in history.all.iter().filter(|listed| filter.admits(&listed.snapshot)) {
            if history.touches(&listed.snapshot, path)? {
                kept.push(listed.clone());
            }
        }
        Ok(kept)
    }
}

/// `None` in a folder, which has no locks, and through s3://, which does not ask for them.
fn locked_until(listed: &ListedSnapshot) -> Option<Timestamp> {
    Some(listed.locked_until).filter(|&until| until > listed.snapshot.time)
}

fn row(listed @ ListedSnapshot { snapshot, .. }: &ListedSnapshot) -> Vec<String> {
    let stats = &snapshot.contents.stats;
    let notes = [(listed.held, "held"), (stats.missed > 0, "incomplete")];
    vec![
        format!("{:.8}", snapshot.id),
        local_time(snapshot.time),
        snapshot.host_name.clone(),
        stats.files.to_string(),
        size(stats.bytes),
        size(stats.stored_bytes),
        snapshot.contents.tags.join(","),
        listed.trash_ends.or(locked_until(listed)).map(local_time).unwrap_or_default(),
        Vec::from_iter(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))).join(", "),
    ]
}

pub(super) fn to_json(listed @ ListedSnapshot { snapshot, .. }: &ListedSnapshot) -> Value {
    let stats = &snapshot.contents.stats;
    json!({
        "id": snapshot.id, "time": json_time(snapshot.time), "host": snapshot.host_name, "host_id": snapshot.host,
        "tags": snapshot.contents.tags, "complete": stats.missed == 0, "files": stats.files, "folders": stats.folders,
        "bytes": stats.bytes, "new_bytes": stats.new_bytes, "stored_bytes": stats.stored_bytes,
        "locked_until": locked_until(listed).map(json_time), "held": listed.held,
        "trashed": listed.trashed.map(json_time), "trash_ends": listed.trash_ends.map(json_time),
    })
}
