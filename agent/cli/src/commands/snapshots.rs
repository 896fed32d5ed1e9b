use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::tree::TreePath;
use holdfast_protocol::api::Listed;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;
use crate::select::{self, Filter, History};
use crate::terminal::{json_time, local_time, size, table};
use crate::vault::Vault;

/// List snapshots, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast snapshots\n  holdfast snapshots --host laptop --before 2026-03-14 --json"
)]
pub struct Snapshots {
    /// Only backups of this absolute path, or of something above or below it. Paths are secret: it needs the passphrase
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    path: Option<TreePath>,
    #[command(flatten)]
    filter: Filter,
}

impl Snapshots {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut listed = self.fetch(&Vault::open(context)?)?;
        listed.retain(|listed| listed.trashed.is_none() && self.filter.admits(&listed.snapshot));
        let heading = ["ID", "Time", "Host", "Files", "Size", "Added", "Tags", ""].map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(heading).chain(listed.iter().map(row)).collect();
        let lines = if listed.is_empty() { vec!["There are no snapshots.".to_owned()] } else { table(&rows) };
        context.terminal.result(listed.iter().map(to_json).collect(), lines)?;
        Ok(Exit::Done)
    }

    fn fetch(&self, vault: &Vault) -> Result<Vec<Listed>> {
        let Some(path) = &self.path else { return Ok(vault.lister()?.snapshots()?) };
        let (history, mut kept) = (History::open(vault)?, Vec::new());
        for listed in history.all.iter().filter(|listed| self.filter.admits(&listed.snapshot)) {
            kept.extend(history.touches(&listed.snapshot, path)?.then(|| listed.clone()));
        }
        Ok(kept)
    }
}

fn row(Listed { snapshot, .. }: &Listed) -> Vec<String> {
    let stats = &snapshot.contents.stats;
    vec![
        format!("{:.8}", snapshot.id),
        local_time(snapshot.time),
        snapshot.host_name.clone(),
        stats.files.to_string(),
        size(stats.bytes).to_string(),
        size(stats.stored_bytes).to_string(),
        snapshot.contents.tags.join(","),
        if stats.missed > 0 { "incomplete" } else { "" }.to_owned(),
    ]
}

fn to_json(Listed { snapshot, .. }: &Listed) -> Value {
    let stats = &snapshot.contents.stats;
    json!({
        "id": snapshot.id, "time": json_time(snapshot.time), "host": snapshot.host_name, "host_id": snapshot.host,
        "tags": snapshot.contents.tags, "complete": stats.missed == 0, "files": stats.files, "folders": stats.folders,
        "bytes": stats.bytes, "new_bytes": stats.new_bytes, "stored_bytes": stats.stored_bytes,
    })
}
