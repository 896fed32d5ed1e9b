use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::browse::{Browser, Change, Difference, Disk, Item, diff, diff_with_disk};
use holdfast_engine::platform;
use holdfast_engine::tree::{Cover, Kind, TreePath};
use holdfast_plumbing::format::{count, size};
use holdfast_session::select::{History, SnapshotSpec};
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::browse::{self, item_json, short_line};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{Listing, path_json};

/// Show what changed between two snapshots, or on the disk since one
#[derive(clap::Args)]
#[command(after_help = "Marks: + added, - removed, M modified, T now another kind of thing, U metadata only.\n\n\
                        Examples:\n  holdfast diff 4f2a latest\n  holdfast diff 4f2a:/etc 9c1e --metadata\n  \
                        holdfast diff latest:/home/me/Documents\n  holdfast diff latest:/srv/site --target ./site")]
pub struct Diff {
    /// `latest` or the start of an id. With :/a/b on either, only that path is compared
    #[arg(value_name = "OLD", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    old: SnapshotSpec,
    /// The snapshot to compare it with [default: the files on this machine]
    #[arg(value_name = "NEW", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    new: Option<SnapshotSpec>,
    /// Compare with this folder, which stands for the snapshot's path as in a restore
    #[arg(long, short, value_name = "DIR", conflicts_with = "new")]
    target: Option<PathBuf>,
    /// Read every file on the disk, even one whose size and times show no change
    #[arg(long, conflicts_with = "new")]
    read_all: bool,
    /// Also list paths that differ only in mode, owner, time or extended attributes
    #[arg(long)]
    metadata: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Default, serde::Serialize)]
struct Totals {
    added: u64,
    removed: u64,
    modified: u64,
    metadata: u64,
    added_bytes: u64,
    removed_bytes: u64,
}

impl Totals {
    fn add(&mut self, Difference { change, old, new, .. }: &Difference) {
        *match change {
            Change::Added => &mut self.added,
            Change::Removed => &mut self.removed,
            Change::Modified | Change::Replaced => &mut self.modified,
            Change::Metadata => &mut self.metadata,
        } += 1;
        let [old, new] = [old, new].map(|item| item.as_ref().map_or(0, |item| item.size));
        self.added_bytes = self.added_bytes.saturating_add(new.saturating_sub(old));
        self.removed_bytes = self.removed_bytes.saturating_add(old.saturating_sub(new));
    }

    fn line(&self) -> String {
        let Self { added, removed, modified, metadata, .. } = self;
        let sizes = format!("+{}, -{}", size(self.added_bytes), size(self.removed_bytes));
        format!("{added} added, {removed} removed, {modified} modified, {metadata} in metadata only; {sizes}")
    }
}

/// Counts and prints differences as they come.
struct Printer {
    listing: Listing,
    totals: Totals,
    shows_metadata: bool,
}

impl Printer {
    fn print(&mut self, difference: Difference) -> holdfast_engine::Result<()> {
        self.totals.add(&difference);
        let shown = self.shows_metadata || difference.change != Change::Metadata;
        if shown { self.listing.print(|| to_json(&difference), || line(&difference)) } else { Ok(()) }
    }

    /// `sides` has the further fields of the summary, and `lines` go before the totals.
    fn finish(
        self,
        context: &Context,
        listed: holdfast_engine::Result<()>,
        sides: Value,
        mut lines: Vec<String>,
    ) -> Result<Exit> {
        let listed = listed.and(self.listing.finish());
        if listed.is_ok() && !context.terminal.json {
            lines.push(self.totals.line());
            context.terminal.summary(Value::Null, lines)?;
        }
        let mut summary = json!(self.totals);
        if let (Value::Object(summary), Value::Object(sides)) = (&mut summary, sides) {
            summary.extend(sides);
        }
        browse::finish(context, listed, summary)
    }
}

impl Diff {
    pub fn run(mut self, context: &Context) -> Result<Exit> {
        let path = browse::one_path([&mut self.old].into_iter().chain(&mut self.new), None)?;
        let printer =
            Printer { listing: context.terminal.listing(), totals: Totals::default(), shows_metadata: self.metadata };
        match &self.new {
            Some(new) => self.with_snapshot(context, new, &path, printer),
            None => self.with_disk(context, &path, printer),
        }
    }

    fn with_snapshot(
        &self,
        context: &Context,
        new: &SnapshotSpec,
        path: &TreePath,
        mut printer: Printer,
    ) -> Result<Exit> {
        let (history, browser) = browse::open(context)?;
        let filter = self.filter.to_filter();
        let sides = [history.pick(&self.old, &filter)?, history.pick(new, &filter)?];
        for (snapshot, _) in &sides {
            browse::warn_if_incomplete(context, snapshot);
        }
        let [(old_id, old), (new_id, new)] = sides.map(|(snapshot, root)| (snapshot.id, browser.tree(root.tree)));
        if old.stat(path)?.is_none() && new.stat(path)?.is_none() {
            bail!("neither snapshot has {path}");
        }
        let listed = diff([&old, &new], path, |difference| printer.print(difference));
        printer.finish(context, listed, json!({"old": old_id, "new": new_id}), Vec::new())
    }

    fn with_disk(&self, context: &Context, path: &TreePath, mut printer: Printer) -> Result<Exit> {
        if let Some(target) = &self.target {
            target.read_dir().with_context(|| format!("cannot compare with the folder {}", target.display()))?;
        }
        let session = &context.session;
        let vault = Vault::open(session)?;
        let history = History::open(&vault)?;
        let (snapshot, root) = history.pick(&self.old, &self.filter.to_filter())?;
        browse::warn_if_incomplete(context, snapshot);
        let tree = Browser::new(&history.reader, &session.workers(), Browser::DEFAULT_CACHE_BYTES).tree(root.tree);
        let is_new_on_disk =
            || root.covers(path) == Some(Cover::Whole) && platform::local_path(path).symlink_metadata().is_ok();
        if tree.stat(path)?.is_none() && (self.target.is_some() || !is_new_on_disk()) {
            return Err(browse::no_such_path(snapshot, path));
        }
        let disk = Disk {
            target: self.target.clone(),
            own_folders: vec![vault.location.clone(), session.home.cache.clone(), session.home.job_reports()],
            // The times of another folder's files, or of another machine's, say nothing about what was saved.
            trusts_times: !self.read_all && self.target.is_none() && history.this_host == Some(snapshot.host),
        };
        let compared = diff_with_disk(&tree, &root, path, &disk, &mut |difference| printer.print(difference));
        if root.rules.is_none() && printer.totals.added > 0 {
            context.report.warn("the snapshot does not record what its backup left out, so that is listed as added");
        }
        let left_out = *compared.as_ref().unwrap_or(&0);
        let lines = (left_out > 0).then(|| format!("Passed over {} that a backup leaves out", count(left_out, "path")));
        let sides = json!({"old": snapshot.id, "new": null, "left_out": left_out, "rules_known": root.rules.is_some()});
        printer.finish(context, compared.map(drop), sides, Vec::from_iter(lines))
    }
}

fn line(Difference { path, change, old, new }: &Difference) -> String {
    let mark = match change {
        Change::Added => '+',
        Change::Removed => '-',
        Change::Modified => 'M',
        Change::Replaced => 'T',
        Change::Metadata => 'U',
    };
    format!("{mark} {}", short_line(path, new.as_ref().or(old.as_ref()).map_or(&Kind::File, |item| &item.head.kind)))
}

fn to_json(Difference { path, change, old, new }: &Difference) -> Value {
    let side = |item: &Option<Item>| json!(item.as_ref().map(|item| item_json(path, &item.head, item.size)));
    let mut json = path_json(&path.to_slashes());
    json["change"] = json!(change);
    json["old"] = side(old);
    json["new"] = side(new);
    json
}
