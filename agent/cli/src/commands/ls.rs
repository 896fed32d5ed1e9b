use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::browse::Item;
use holdfast_engine::tree::Lost;
use holdfast_plumbing::format::count;
use holdfast_session::select::SnapshotSpec;
use serde_json::json;

use crate::args::FilterArgs;
use crate::browse::{self, item_json, long_line, short_line};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::path_json;

/// List what a snapshot holds
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast ls latest\n  holdfast ls -l latest:/etc\n  \
                        holdfast ls -R latest:/home/me --before '3d ago'\n  holdfast ls --missed latest")]
pub struct Ls {
    /// `latest` or the start of an id. With :/a/b, that folder or file; without, everything
    #[arg(value_name = "SNAP", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    snap: SnapshotSpec,
    /// Show modes, owners, sizes and times
    #[arg(long, short)]
    long: bool,
    /// List subfolders too
    #[arg(long, short = 'R', short_alias = 'r')]
    recursive: bool,
    /// List the paths that the backup could not save, and why
    #[arg(long, conflicts_with_all = ["long", "recursive"])]
    missed: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Ls {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.missed {
            return self.list_missed(context);
        }
        let (snapshot, tree, top) = browse::locate(context, &self.snap, &self.filter.to_filter())?;
        let walks = self.recursive || !self.snap.has_path || !top.is_folder();
        let mut items = if walks { tree.walk(&top.path) } else { tree.list(&top.path) }?;
        let mut listing = context.terminal.listing();
        let line = |Item { path, head, size, .. }: &Item| {
            if self.long { long_line(path, head, *size) } else { short_line(path, &head.kind) }
        };
        let listed = items.try_for_each(|item| match item {
            Ok(item) if item.path == top.path && top.is_folder() => Ok(()),
            Ok(item) => listing.print(|| item_json(&item.path, &item.head, item.size), || line(&item)),
            Err(Lost { from, error }) if error.is_damage() => {
                context.report.miss(&from, format!("{error}; names from here on may be missing"));
                Ok(())
            }
            Err(Lost { error, .. }) => Err(error),
        });
        browse::finish(context, listed.and(listing.finish()), json!({"snapshot": snapshot.id}))
    }

    fn list_missed(&self, context: &Context) -> Result<Exit> {
        let (history, _) = browse::open(context)?;
        let (snapshot, root) = history.pick(&self.snap, &self.filter.to_filter())?;
        let stored = root.missed.sorted();
        let total = snapshot.contents.stats.missed;
        let unlisted = total.saturating_sub(stored.len() as u64);
        // A folder that was missed explains all that is absent below it.
        let wanted = &self.snap.path;
        let mut shown = stored.iter().filter(|(path, _)| path.starts_with(wanted) || wanted.starts_with(path));
        let mut listing = context.terminal.listing();
        let listed = shown.try_for_each(|(path, cause)| {
            let json = || {
                let mut json = path_json(&path.to_slashes());
                json["type"] = "missed".into();
                json["cause"] = (*cause).into();
                json
            };
            listing.print(json, || format!("{path}: {cause}"))
        });
        let listed = listed.and(listing.finish());
        if unlisted > 0 {
            let (id, missed) = (snapshot.id, count(total, "path"));
            context.report.warn(format!(
                "the backup that made snapshot {id:.8} missed {missed}, and the snapshot names {} of them; the \
                 backup's own output names them all",
                stored.len()
            ));
        }
        browse::finish(context, listed, json!({"snapshot": snapshot.id, "backup_missed": total, "unlisted": unlisted}))
    }
}
