use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::browse::{self as engine, Browser, Figures, SourceGrowth, Usage, UsageQuery, UsageRow};
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::format::{count, json_time, local_time, size};
use holdfast_plumbing::parse;
use holdfast_protocol::Timestamp;
use holdfast_protocol::api::ListedSnapshot;
use holdfast_protocol::records::Snapshot;
use holdfast_session::select::{self, Filter, History, SnapshotSpec};
use serde_json::{Value, json};

use crate::args::FilterArgs;
use crate::browse;
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::path_json;

const ROWS: usize = 20;
const ROWS_FOR_EACH_SOURCE: usize = 10;
/// The sources of a whole fleet would bury the answer. The others are summed up in one line.
const SOURCES_SHOWN: usize = 5;
const PATHS_SHOWN: usize = 3;

/// Show what takes the space in a snapshot, or why the vault has grown
#[derive(clap::Args)]
#[command(
    after_help = "Size is the files' length. Data leaves out holes, duplicates, further hard links and what the \
                        vault had already. Stored is that data after compression, as an estimate.\n\n\
                        With --on or --since, it shows what the backups of that time added, on all hosts.\n\n\
                        Examples:\n  holdfast du\n  holdfast du latest:/home/me --depth 1\n  \
                        holdfast du 4f2a latest\n  holdfast du --on tuesday\n  \
                        holdfast du --since '7d ago' --host laptop --path /home/me"
)]
pub struct Du {
    /// `latest` or the start of an id. With :/a/b, only that path [default: latest]
    #[arg(value_name = "SNAP", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    snap: Option<SnapshotSpec>,
    /// A later snapshot: show what each folder has added in it since SNAP
    #[arg(value_name = "NEW", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse))]
    new: Option<SnapshotSpec>,
    /// Show what one day's backups added: a date, `yesterday` or a day of the last week, such as `tuesday`
    #[arg(long, value_name = "DAY", value_parser = parse::day, conflicts_with_all = ["new", "before", "after"])]
    on: Option<(Timestamp, Timestamp)>,
    /// Only this absolute path
    #[arg(long, value_name = "PATH", value_parser = OsStringValueParser::new().try_map(select::tree_path))]
    path: Option<TreePath>,
    /// List every level down to this one, and none below it
    #[arg(long, short, value_name = "N", alias = "max-depth")]
    depth: Option<usize>,
    /// List this many of the largest paths [default: 20, or 10 for each source]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Du {
    pub fn run(mut self, context: &Context) -> Result<Exit> {
        let folder = browse::one_path(self.snap.iter_mut().chain(&mut self.new), self.path.take())?;
        let mut filter = self.filter.to_filter();
        if let Some((start, end)) = self.on {
            (filter.after, filter.before) = (Some(start), Some(end));
        }
        let is_period = filter.after.is_some() && self.new.is_none();
        let rows = self.top.unwrap_or(if is_period { ROWS_FOR_EACH_SOURCE } else { ROWS });
        let query = UsageQuery { folder, depth: self.depth, rows };
        let (history, browser) = browse::open(context)?;
        let (json, lines) = if is_period {
            self.of_period(&history, &browser, &filter, &query)?
        } else {
            self.of_snapshot(context, (&history, &browser), &filter, &query)?
        };
        context.terminal.result(json, lines)?;
        browse::finish(context, Ok(()), json!({}))
    }

    fn of_snapshot(
        &self,
        context: &Context,
        (history, browser): (&History, &Browser),
        filter: &Filter,
        query: &UsageQuery,
    ) -> Result<(Value, Vec<String>)> {
        let latest = SnapshotSpec::latest(query.folder.clone());
        let mut snapshots = Vec::new();
        let mut has_path = false;
        for spec in [self.snap.as_ref().unwrap_or(&latest)].into_iter().chain(&self.new) {
            let (snapshot, root) = history.pick(spec, filter)?;
            browse::warn_if_incomplete(context, snapshot);
            has_path |= browser.tree(root.tree).stat(&query.folder)?.is_some();
            snapshots.push(snapshot);
        }
        let new = snapshots[snapshots.len() - 1];
        let old = self.new.as_ref().map(|_| snapshots[0]);
        match (has_path, old) {
            (true, _) => {}
            (false, Some(_)) => bail!("neither snapshot has {}", query.folder),
            (false, None) => return Err(browse::no_such_path(new, &query.folder)),
        }
        let usage = engine::usage(browser, old, new, query)?;
        let mut lines = table(&usage, &query.folder, old.is_some());
        let stored = size(usage.vault_bytes);
        lines.push(match old {
            Some(old) => format!("Snapshot {} needs {stored} that {} does not", named(new), named(old)),
            None => format!("Snapshot {} needs {stored} of the vault in all", named(new)),
        });
        lines.extend(stored_again(usage.stored_again_bytes).filter(|_| old.is_some()));
        let mut json = usage_json(&usage, &query.folder);
        json["snapshot"] = json!(new.id);
        json["old"] = json!(old.map(|old| old.id));
        Ok((json, lines))
    }

    fn of_period(
        &self,
        history: &History,
        browser: &Browser,
        filter: &Filter,
        query: &UsageQuery,
    ) -> Result<(Value, Vec<String>)> {
        let last = self.snap.as_ref().map(|spec| history.pick(spec, filter)).transpose()?.map(|(last, _)| last);
        let leads_to_last = |snapshot: &Snapshot| {
            last.is_none_or(|last| {
                (snapshot.host, snapshot.contents.source) == (last.host, last.contents.source)
                    && snapshot.order() <= last.order()
            })
        };
        // An import or a copy makes the vault grow when it runs, whatever its snapshots' times are.
        let at_any_time = Filter { before: None, after: None, ..self.filter.to_filter() };
        let is_in_period = |time: Timestamp| {
            filter.after.is_none_or(|after| time >= after) && filter.before.is_none_or(|end| time < end)
        };
        let is_chosen = |listed: &ListedSnapshot| {
            at_any_time.admits(listed) && is_in_period(listed.snapshot.arrived()) && leads_to_last(&listed.snapshot)
        };
        let sources = engine::growth(browser, &history.all, &is_chosen, query)?;

        let is_whole = query.folder.is_root();
        let added = |sources: &[SourceGrowth]| -> u64 {
            sources.iter().map(|it| if is_whole { it.usage.vault_bytes } else { it.usage.total.stored_bytes }).sum()
        };
        let mut lines = Vec::new();
        let (shown, others) = sources.split_at(sources.len().min(SOURCES_SHOWN));
        for source in shown {
            lines.push(format!("+{} from {}", size(added(std::slice::from_ref(source))), describe(source)));
            lines.extend(table(&source.usage, &query.folder, true));
            lines.extend(stored_again(source.usage.stored_again_bytes).filter(|_| is_whole));
            lines.push(String::new());
        }
        if !others.is_empty() {
            let more = count(others.len() as u64, "other source");
            lines.push(format!("+{} from {more}; --host narrows the list, and --json has all", size(added(others))));
        }
        let backups = count(sources.iter().map(|source| source.snapshots.len() as u64).sum(), "backup");
        let from = filter.after.map(local_time).unwrap_or_default();
        let until = filter.before.map_or_else(|| "now".to_owned(), local_time);
        let place = if is_whole { "to the vault".to_owned() } else { format!("in {}", query.folder) };
        lines.push(format!("From {from} until {until}, {backups} added {} {place}", size(added(&sources))));
        let json = json!({
            "after": filter.after.map(json_time), "before": filter.before.map(json_time), "added_bytes": added(&sources),
            "sources": Vec::from_iter(sources.iter().map(|source| source_json(source, &query.folder))),
        });
        Ok((json, lines))
    }
}

fn named(snapshot: &Snapshot) -> String {
    format!("{:.8} of {} ({})", snapshot.id, snapshot.host_name, local_time(snapshot.time))
}

fn describe(SourceGrowth { before, snapshots, paths, .. }: &SourceGrowth) -> String {
    let mut shown = Vec::from_iter(paths.iter().take(PATHS_SHOWN).map(TreePath::to_string));
    if paths.len() > PATHS_SHOWN {
        shown.push("...".to_owned());
    }
    let (first, last) = (snapshots[0], snapshots[snapshots.len() - 1]);
    let which = match snapshots.len() {
        1 => format!("snapshot {:.8}", first.id),
        several => format!("{several} snapshots from {:.8} to {:.8}", first.id, last.id),
    };
    let since = before.map_or("with none before".to_owned(), |before| format!("after {:.8}", before.id));
    format!("{} ({}), in {which}, {since}", last.host_name, shown.join(", "))
}

fn stored_again(bytes: u64) -> Option<String> {
    (bytes > 0)
        .then(|| format!("Of that, {} is old data that was stored again, so that more can be freed", size(bytes)))
}

fn table(usage: &Usage, folder: &TreePath, is_change: bool) -> Vec<String> {
    let line = |[stored, data, size, files]: [&str; 4], path: &str| {
        format!("{stored:>12} {data:>12} {size:>12} {files:>9}  {path}")
    };
    let row = |figures: &Figures, path: String| {
        let net = |added: u64, removed: u64, show: fn(u64) -> String| match (is_change, added.cmp(&removed)) {
            (true, std::cmp::Ordering::Greater) => format!("+{}", show(added - removed)),
            (true, std::cmp::Ordering::Less) => format!("-{}", show(removed - added)),
            _ => show(added - removed),
        };
        let cells = [
            net(figures.stored_bytes, 0, size),
            net(figures.data_bytes, 0, size),
            net(figures.added_bytes, figures.removed_bytes, size),
            net(figures.added_files, figures.removed_files, |files| files.to_string()),
        ];
        line(cells.each_ref().map(String::as_str), &path)
    };
    let mut lines = vec![line(["Stored", "Data", "Size", "Files"], "Path")];
    lines.extend(usage.rows.iter().map(|UsageRow { path, is_folder, level, figures }| {
        row(figures, format!("{}{path}{}", "  ".repeat(*level), if *is_folder { "/" } else { "" }))
    }));
    let mut total = if folder.is_root() { "in all files".to_owned() } else { format!("in all of {folder}") };
    if usage.omitted > 0 {
        total += &format!(", with {} that --top would list", count(usage.omitted, "smaller path"));
    }
    lines.push(row(&usage.total, total));
    let rest = usage.vault_bytes.saturating_sub(usage.total.stored_bytes);
    if folder.is_root() && rest > 0 {
        let stored = format!("{}{}", if is_change { "+" } else { "" }, size(rest));
        lines.push(line([&stored, "", "", ""], "besides, for names, metadata and the unused parts of frames"));
    }
    lines
}

fn usage_json(usage: &Usage, folder: &TreePath) -> Value {
    let row = |row: &UsageRow| {
        let mut json = path_json(&row.path.to_slashes());
        json["type"] = if row.is_folder { "folder" } else { "file" }.into();
        json["level"] = row.level.into();
        if let (Value::Object(json), Value::Object(figures)) = (&mut json, json!(row.figures)) {
            json.extend(figures);
        }
        json
    };
    let mut json = path_json(&folder.to_slashes());
    json["total"] = json!(usage.total);
    json["rows"] = usage.rows.iter().map(row).collect();
    json["omitted"] = usage.omitted.into();
    json["vault_bytes"] = usage.vault_bytes.into();
    json["stored_again_bytes"] = usage.stored_again_bytes.into();
    json
}

fn source_json(SourceGrowth { before, snapshots, paths, usage }: &SourceGrowth, folder: &TreePath) -> Value {
    let mut json = usage_json(usage, folder);
    json["host"] = json!(snapshots[0].host_name);
    json["host_id"] = json!(snapshots[0].host);
    json["paths"] = paths.iter().map(|path| json!(String::from_utf8_lossy(&path.to_slashes()))).collect();
    json["old"] = json!(before.map(|before| before.id));
    json["snapshots"] = snapshots.iter().map(|snapshot| json!(snapshot.id)).collect();
    json
}
