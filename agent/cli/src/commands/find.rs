use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::browse::{Query, Version, find};
use holdfast_engine::pattern::{self, SearchPatterns, composed};
use holdfast_engine::tree::{Head, Kind, TreePath};
use holdfast_plumbing::format::{count, json_time, local_time};
use holdfast_plumbing::parse;
use holdfast_protocol::Timestamp;
use holdfast_protocol::records::Snapshot;
use holdfast_session::select;
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::browse::{self, item_json, long_line};
use crate::context::Context;
use crate::exit::Exit;

/// Search all snapshots by name, size or date, and list each distinct version once
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast find -i '*budget*.xlsx'\n  \
                        holdfast find --path /home/me --min-size 1G\n  \
                        holdfast find '*.docx' --newer 2026-03-01 --older 2026-04-01 --host laptop")]
pub struct Find {
    /// A name, or the end of a path, with * ? [] and **; quote it. Any of several may match [default: everything]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Match letters in either case, and with or without their accents
    #[arg(long, short)]
    ignore_case: bool,
    /// Search only this absolute path and what is below it
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    path: Option<TreePath>,
    /// Only this kind of thing
    #[arg(long = "type", value_name = "KIND", ignore_case = true)]
    kind: Option<Type>,
    /// Only files of at least this size, such as 100M
    #[arg(long, value_name = "SIZE", value_parser = parse::size::<u64>)]
    min_size: Option<u64>,
    /// Only files of at most this size
    #[arg(long, value_name = "SIZE", value_parser = parse::size::<u64>)]
    max_size: Option<u64>,
    /// Only what was last modified at this time or later, such as 2026-03-14 or '3d ago'
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    newer: Option<Timestamp>,
    /// Only what was last modified before this time
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    older: Option<Timestamp>,
    /// Name every snapshot that holds a version, not only each host's first and last
    #[arg(long)]
    all_snapshots: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Type {
    #[value(alias = "f")]
    File,
    #[value(alias = "d", alias = "directory")]
    Folder,
    #[value(alias = "l")]
    Symlink,
}

impl Find {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let typed = Vec::from_iter(self.patterns.iter().map(|given| pattern::with_forward_slashes(given)));
        let patterns = if self.ignore_case { SearchPatterns::loose(&typed) } else { SearchPatterns::new(&typed) };
        let patterns = patterns.map_err(|error| Exit::Usage.with(error.to_string()))?;
        // A name with an accent may be stored in either Unicode form, so the search starts above the first such name.
        let wanted = self.path.clone().unwrap_or_default();
        let folder = TreePath::from_names(wanted.names().take_while(|name| name.is_ascii()));
        let is_within = |path: &TreePath| {
            folder == wanted || path.names().map(composed).take(wanted.names().count()).eq(wanted.names().map(composed))
        };
        let query = Query {
            folder: folder.clone(),
            name: &|path, is_folder| is_within(path) && (self.patterns.is_empty() || patterns.matches(path, is_folder)),
            head: &|head| self.admits(head),
            size: self.min_size.unwrap_or(0)..=self.max_size.unwrap_or(u64::MAX),
        };
        let (history, browser) = browse::open(context)?;
        let filter = self.filter.to_filter();
        let roots = history.roots(&filter)?;
        let trashed = history.all.iter().filter(|one| one.trashed.is_some() && filter.admits(one)).count();
        let (snapshots, roots): (Vec<_>, Vec<_>) = roots.iter().map(|(snapshot, root)| (*snapshot, root.tree)).unzip();

        let mut listing = context.terminal.listing();
        let mut found = 0;
        let listed = find(&browser, &roots, &query, |version| {
            found += 1;
            let holders: Vec<_> = version.trees.iter().map(|&position| snapshots[position]).collect();
            listing.print(|| to_json(&version, &holders), || long_line(&version.path, &version.head, version.size))?;
            let lines = if context.terminal.json { Vec::new() } else { self.holder_lines(holders) };
            lines.into_iter().try_for_each(|line| listing.print(Value::default, || line))
        });
        let takes_notes = listed.is_ok() && !context.terminal.json && !context.terminal.quiet;
        if found == 0 && takes_notes {
            let searched = count(snapshots.len() as u64, "snapshot");
            context
                .terminal
                .note("note", format!("nothing matches in {searched}; for part of a name, try -i '*part*'"));
        }
        let listed = listed.and(listing.finish());
        if trashed > 0 && takes_notes {
            let skipped = count(trashed as u64, "snapshot");
            let note = format!("this skipped {skipped} in the trash, which `holdfast snapshots --trash` lists");
            context.terminal.note("note", note);
        }
        browse::finish(context, listed, json!({"versions": found, "snapshots": snapshots.len(), "trashed": trashed}))
    }

    fn admits(&self, Head { kind, meta }: &Head) -> bool {
        let time = meta.mtime.to_timestamp();
        let by_size = self.min_size.or(self.max_size).is_some();
        let is_kind = |wanted| {
            matches!(
                (wanted, kind),
                (Type::File, Kind::File) | (Type::Folder, Kind::Folder) | (Type::Symlink, Kind::Symlink(_))
            )
        };
        self.kind.is_none_or(is_kind)
            && (!by_size || *kind == Kind::File)
            && self.newer.is_none_or(|newer| time >= newer)
            && self.older.is_none_or(|older| time < older)
    }

    fn holder_lines(&self, mut holders: Vec<&Snapshot>) -> Vec<String> {
        let name = |snapshot: &Snapshot| format!("{:.8} ({})", snapshot.id, local_time(snapshot.time));
        let line = |run: &[&Snapshot]| match run {
            [first, .., last] => {
                format!("    in {} snapshots of {}: {} to {}", run.len(), first.host_name, name(first), name(last))
            }
            _ => run.iter().map(|only| format!("    in snapshot {} of {}", name(only), only.host_name)).collect(),
        };
        holders.sort_by_key(|snapshot| &snapshot.host_name);
        holders.chunk_by(|a, b| !self.all_snapshots && a.host_name == b.host_name).map(line).collect()
    }
}

fn to_json(Version { path, head, size, .. }: &Version, holders: &[&Snapshot]) -> Value {
    let mut json = item_json(path, head, *size);
    let holder = |held: &&Snapshot| json!({"id": held.id, "time": json_time(held.time), "host": held.host_name});
    json["snapshots"] = holders.iter().map(holder).collect();
    json
}
