use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::restore::{self, Options};
use holdfast_protocol::SnapshotId;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::select::{Filter, History, Snap};
use crate::terminal::{count, size};
use crate::vault::Vault;

/// Bring back a snapshot, or part of one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast restore latest --target /mnt/new\n  \
                        holdfast restore 4f2a:/home/me/Documents --target ./Documents")]
pub struct Restore {
    /// `latest` or the start of an id. With :/a/b, the contents of /a/b go in the target; without, the absolute paths
    #[arg(value_name = "SNAP", value_parser = OsStringValueParser::new().try_map(Snap::parse))]
    snap: Snap,
    /// The folder to restore into
    #[arg(long, value_name = "DIR")]
    target: PathBuf,
    /// Set owners by their stored numbers, not by their names
    #[arg(long)]
    numeric_owner: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(context)?;
        let history = History::open(&vault)?;
        let (snapshot, root) = history.pick(&self.snap, &self.filter)?;
        let (reader, stats) = (history.reader.clone(), &snapshot.contents.stats);
        if stats.missed > 0 {
            context.report.warn(format!("the backup that made this snapshot missed {}", count(stats.missed, "path")));
        }

        context.stop_gently()?;
        let (started, progress) = (Instant::now(), context.terminal.progress(&context.report));
        if let Some(progress) = progress.as_ref().filter(|_| self.snap.path.is_root()) {
            progress.total_setter()(stats.bytes);
        }
        let options = Options { from: self.snap.path, numeric_owner: self.numeric_owner };
        let restored = restore::restore(&reader, &context.workers(), &root, &self.target, &options);
        drop(progress);
        restored.context("the restore did not finish")?;
        summarise(context, snapshot.id, started.elapsed().as_secs_f64())
    }
}

fn summarise(context: &Context, snapshot: SnapshotId, seconds: f64) -> Result<Exit> {
    let tally = &context.report.tally;
    let (stats, unset_owners, unset_metadata) = (tally.stats(), tally.unset_owners.get(), tally.unset_metadata.get());
    if unset_owners > 0 {
        context
            .report
            .warn(format!("the owner of {} could not be set; that usually needs root", count(unset_owners, "path")));
    }
    if unset_metadata > 0 {
        context.report.warn(format!("some metadata of {} could not be set", count(unset_metadata, "path")));
    }
    let what = format!("{}, {}, {}", count(stats.files, "file"), count(stats.folders, "folder"), size(stats.bytes));
    let line = match stats.missed {
        0 => format!("Restored {what} from snapshot {snapshot:.8} in {seconds:.1} s"),
        missed => format!("Restored snapshot {snapshot:.8} INCOMPLETELY: {} missed", count(missed, "path")),
    };
    let json = json!({
        "type": "summary", "snapshot": snapshot, "complete": stats.missed == 0, "seconds": seconds, "files": stats.files,
        "folders": stats.folders, "others": stats.others, "bytes": stats.bytes, "fetched_bytes": tally.fetched_bytes.get(),
        "missed": stats.missed, "unset_owners": unset_owners, "unset_metadata": unset_metadata,
    });
    context.terminal.summary(json, vec![line])?;
    Ok(Exit::complete_if(stats.missed == 0))
}
