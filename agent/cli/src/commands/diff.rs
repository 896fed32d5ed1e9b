use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::browse::{Change, Difference, Item, diff};
use holdfast_engine::tree::Kind;
use holdfast_plumbing::format::size;
use holdfast_session::select::SnapshotSpec;
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::browse::{self, item_json, short_line};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::path_json;

/// Show what changed between two snapshots
#[derive(clap::Args)]
#[command(after_help = "Marks: + added, - removed, M modified, T now another kind of thing, U metadata only.\n\n\
                        Examples:\n  holdfast diff 4f2a latest\n  holdfast diff 4f2a:/etc 9c1e --metadata")]
pub struct Diff {
    /// `latest` or the start of an id. With :/a/b on either, only that path is compared
    #[arg(value_name = "OLD", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    old: SnapshotSpec,
    /// The snapshot to compare it with
    #[arg(value_name = "NEW", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    new: SnapshotSpec,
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

impl Diff {
    pub fn run(mut self, context: &Context) -> Result<Exit> {
        let path = browse::one_path([&mut self.old, &mut self.new], None)?;
        let (history, browser) = browse::open(context)?;
        let filter = self.filter.to_filter();
        let sides = [history.pick(&self.old, &filter)?, history.pick(&self.new, &filter)?];
        for (snapshot, _) in &sides {
            browse::warn_if_incomplete(context, snapshot);
        }
        let [(old_id, old), (new_id, new)] = sides.map(|(snapshot, root)| (snapshot.id, browser.tree(root.tree)));
        if old.stat(&path)?.is_none() && new.stat(&path)?.is_none() {
            bail!("neither snapshot has {path}");
        }

        let mut listing = context.terminal.listing();
        let mut totals = Totals::default();
        let listed = diff([&old, &new], &path, |difference| {
            totals.add(&difference);
            let shown = self.metadata || difference.change != Change::Metadata;
            if shown { listing.print(|| to_json(&difference), || line(&difference)) } else { Ok(()) }
        });
        let listed = listed.and(listing.finish());
        if listed.is_ok() && !context.terminal.json {
            context.terminal.summary(Value::Null, vec![totals.line()])?;
        }
        let mut summary = json!(totals);
        summary["old"] = json!(old_id);
        summary["new"] = json!(new_id);
        browse::finish(context, listed, summary)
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
