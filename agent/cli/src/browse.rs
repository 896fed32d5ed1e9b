//! What the commands that read without restoring have in common.

use std::io::ErrorKind;

use anyhow::{Result, anyhow};
use holdfast_engine::Error;
use holdfast_engine::browse::{Browser, Item, Tree};
use holdfast_engine::tree::{Escaped, Head, Kind, Time, TreePath};
use holdfast_plumbing::format::{count, local_time};
use holdfast_protocol::Bytes;
use holdfast_protocol::records::Snapshot;
use holdfast_session::select::{Filter, History, SnapshotSpec};
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::path_json;

pub fn open(context: &Context) -> Result<(History, Browser)> {
    let history = History::open(&Vault::open(&context.session)?)?;
    let browser = Browser::new(&history.reader, &context.session.workers(), Browser::DEFAULT_CACHE_BYTES);
    Ok((history, browser))
}

/// The snapshot, its tree and the item that `snap` names.
pub fn locate(context: &Context, snap: &SnapshotSpec, filter: &Filter) -> Result<(Snapshot, Tree, Item)> {
    let (history, browser) = open(context)?;
    locate_in(context, (&history, &browser), snap, filter)
}

pub fn locate_in(
    context: &Context,
    (history, browser): (&History, &Browser),
    snap: &SnapshotSpec,
    filter: &Filter,
) -> Result<(Snapshot, Tree, Item)> {
    let (snapshot, root) = history.pick(snap, filter)?;
    warn_if_incomplete(context, snapshot);
    let tree = browser.tree(root.tree);
    let item = tree.stat(&snap.path)?.ok_or_else(|| no_such_path(snapshot, &snap.path))?;
    Ok((snapshot.clone(), tree, item))
}

pub fn no_such_path(snapshot: &Snapshot, path: &TreePath) -> anyhow::Error {
    anyhow!("snapshot {:.8} has no {path}; `holdfast find` searches all snapshots", snapshot.id)
}

/// Gives all of `snaps` the path that any of them has, or that was `given` apart from them.
pub fn one_path<'a>(
    snaps: impl IntoIterator<Item = &'a mut SnapshotSpec>,
    given: Option<TreePath>,
) -> Result<TreePath> {
    let snaps = Vec::from_iter(snaps);
    let mut paths = snaps.iter().filter(|snap| snap.has_path).map(|snap| snap.path.clone()).chain(given);
    let path = paths.next().unwrap_or_default();
    if paths.any(|other| other != path) {
        return Err(Exit::Usage.with("this looks at one path; give the same path, or only one"));
    }
    for snap in snaps {
        snap.path = path.clone();
    }
    Ok(path)
}

pub fn warn_if_incomplete(context: &Context, snapshot: &Snapshot) {
    let missed = snapshot.contents.stats.missed;
    if missed > 0 {
        context.report.warn(format!(
            "the backup that made snapshot {:.8} missed {}",
            snapshot.id,
            count(missed, "path")
        ));
    }
}

pub fn is_broken_pipe(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if cause.kind() == ErrorKind::BrokenPipe)
}

/// Ends a command with a summary for scripts. A reader that has seen enough, such as `head`, is no failure.
pub fn finish(context: &Context, written: Result<(), Error>, mut summary: Value) -> Result<Exit> {
    let counters = &context.report.counters;
    let totals = [
        ("type", json!("summary")),
        ("complete", json!(written.is_ok() && counters.missed.get() == 0)),
        ("missed", json!(counters.missed.get())),
        ("object_reads", json!(counters.fetches.get())),
        ("fetched_bytes", json!(counters.fetched_bytes.get())),
        ("tree_nodes", json!(counters.nodes.get())),
    ];
    written.or_else(|error| if is_broken_pipe(&error) { Ok(()) } else { Err(error) })?;
    for (key, value) in totals {
        summary[key] = value;
    }
    context.terminal.json_aside(summary);
    Ok(Exit::complete_if(counters.missed.get() == 0))
}

/// As `ls -l` shows it.
fn kind_letter(kind: &Kind) -> char {
    match kind {
        Kind::File => '-',
        Kind::Folder => 'd',
        Kind::Symlink(_) => 'l',
        Kind::Fifo => 'p',
        Kind::Socket => 's',
        Kind::CharDevice(..) => 'c',
        Kind::BlockDevice(..) => 'b',
    }
}

/// `None` outside the years -9999 to 9999.
fn instant(time: Time) -> Option<jiff::Timestamp> {
    jiff::Timestamp::new(time.seconds, time.nanos.try_into().ok()?).ok()
}

pub fn item_json(path: &TreePath, Head { kind, meta }: &Head, size: u64) -> Value {
    let mut json = json!({
        "type": kind.name(), "size": size, "mode": meta.mode, "uid": meta.uid, "gid": meta.gid,
        "user": meta.user.as_deref(), "group": meta.group.as_deref(),
        "mtime": instant(meta.mtime).map(|time| format!("{time:.9}")),
    });
    if let (Value::Object(json), Value::Object(path)) = (&mut json, path_json(&path.to_slashes())) {
        json.extend(path);
    }
    match kind {
        Kind::Symlink(target) => {
            json["target"] = json!(String::from_utf8_lossy(target));
            if std::str::from_utf8(target).is_err() {
                json["target_base64"] = json!(Bytes(target.clone()));
            }
        }
        Kind::CharDevice(major, minor) | Kind::BlockDevice(major, minor) => json["device"] = json!([major, minor]),
        _ => {}
    }
    json
}

/// With a slash after a folder.
pub fn short_line(path: &TreePath, kind: &Kind) -> String {
    format!("{path}{}", if *kind == Kind::Folder { "/" } else { "" })
}

/// As in `ls -l`. The columns have fixed widths, so that nothing waits for the last line.
pub fn long_line(path: &TreePath, Head { kind, meta }: &Head, size: u64) -> String {
    let user = meta.user.as_deref().map_or_else(|| meta.uid.to_string(), str::to_owned);
    let group = meta.group.as_deref().map_or_else(|| meta.gid.to_string(), str::to_owned);
    let (size, target) = match kind {
        Kind::CharDevice(major, minor) | Kind::BlockDevice(major, minor) => (format!("{major}, {minor}"), None),
        Kind::Symlink(target) => (target.len().to_string(), Some(format!(" -> {}", Escaped(target)))),
        _ => (size.to_string(), None),
    };
    let seconds = || format!("@{}", meta.mtime.seconds);
    let time = instant(meta.mtime).map_or_else(seconds, |_| local_time(meta.mtime.to_timestamp()));
    let letter = kind_letter(kind);
    let mode = permissions(meta.mode);
    let name = short_line(path, kind);
    format!("{letter}{mode} {user:8} {group:8} {size:>12} {time:19} {name}{}", target.unwrap_or_default())
}

fn permissions(mode: u32) -> String {
    let triple = |(shift, special, letters): (u32, u32, [char; 4])| {
        let has = |bit: u32| mode >> shift & bit != 0;
        let last = letters[usize::from(has(1)) + 2 * usize::from(mode & special != 0)];
        [if has(4) { 'r' } else { '-' }, if has(2) { 'w' } else { '-' }, last]
    };
    let (set_id, sticky) = (['-', 'x', 'S', 's'], ['-', 'x', 'T', 't']);
    [(6, 0o4000, set_id), (3, 0o2000, set_id), (0, 0o1000, sticky)].into_iter().flat_map(triple).collect()
}
