//! What changed in a folder between two snapshots, summed for each of its entries, and what took room.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::response::Response;
use holdfast_engine::browse::{Browser, Change, Difference, Item, UsageQuery, diff, usage};
use holdfast_engine::tree::{Escaped, TreePath};
use holdfast_engine::{Error, Report};
use holdfast_plumbing::lock;
use holdfast_protocol::api::SnapshotRef;
use holdfast_protocol::{HostId, SnapshotId};
use holdfast_web::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::lines::{self, Lines};
use crate::names;
use crate::notes::Notes;
use crate::snapshots::{OpenSnapshot, no_such_snapshot};
use crate::vault::OpenVault;

const MAX_ROWS: usize = 1000;
const HEAVIEST_PATHS: usize = 10;

#[derive(Deserialize)]
pub struct HostsRequest {
    snapshots: [SnapshotId; 2],
}

/// The host of each snapshot, since the page's address names only the snapshots.
#[derive(Default)]
pub struct SnapshotHosts(Mutex<HashMap<SnapshotId, HostId>>);

impl SnapshotHosts {
    pub fn find(&self, vault: &OpenVault, HostsRequest { snapshots }: HostsRequest) -> Result<Value> {
        let known = || snapshots.iter().map(|id| lock(&self.0).get(id).copied()).collect::<Option<Vec<_>>>();
        if known().is_none() {
            let all = vault.client().snapshots()?;
            *lock(&self.0) = all.iter().map(|listed| (listed.snapshot.id, listed.snapshot.host)).collect();
        }
        Ok(json!(known().ok_or_else(no_such_snapshot)?))
    }
}

#[derive(Deserialize)]
pub struct ChangesRequest {
    from: SnapshotRef,
    to: SnapshotRef,
    #[serde(deserialize_with = "names::deserialize_path")]
    path: TreePath,
}

/// How many files changed in each way, and their sizes before and after. Folders are not counted.
#[derive(Default, Serialize)]
struct Tally {
    added: u64,
    removed: u64,
    modified: u64,
    metadata: u64,
    /// They are absent only because the second backup could not read them.
    unread: u64,
    old_bytes: u64,
    new_bytes: u64,
}

impl Tally {
    fn add(&mut self, Difference { change, old, new, .. }: &Difference, is_unread: bool) {
        if [old, new].into_iter().flatten().all(Item::is_folder) {
            return;
        }
        *match change {
            _ if is_unread => &mut self.unread,
            Change::Added => &mut self.added,
            Change::Removed => &mut self.removed,
            Change::Modified | Change::Replaced => &mut self.modified,
            Change::Metadata => &mut self.metadata,
        } += 1;
        if !is_unread && *change != Change::Metadata {
            let size = |item: &Option<Item>| item.as_ref().map_or(0, |item| item.size);
            self.old_bytes = self.old_bytes.saturating_add(size(old));
            self.new_bytes = self.new_bytes.saturating_add(size(new));
        }
    }
}

/// An entry of the folder.
struct Row {
    path: TreePath,
    is_folder: bool,
    /// Of the entry itself.
    change: Option<Change>,
    tally: Tally,
}

struct Comparison {
    old: OpenSnapshot,
    new: OpenSnapshot,
    folder: TreePath,
    browser: Browser,
}

pub fn compare(
    vault: &OpenVault,
    ChangesRequest { from, to, path }: ChangesRequest,
    exchange: Exchange,
) -> Result<Response> {
    let report = Report::new(Arc::new(Notes::default()));
    let comparison = Comparison {
        old: OpenSnapshot::find(vault, from)?,
        new: OpenSnapshot::find(vault, to)?,
        folder: path,
        browser: vault.browser.reporting_to(Arc::clone(&report)),
    };
    Ok(lines::reply(exchange, report, move |lines| {
        comparison.run(lines).unwrap_or_else(|error| json!({"type": "end", "error": error.to_string()}))
    }))
}

impl Comparison {
    fn run(&self, lines: &Lines) -> Result<Value, Error> {
        let (total, mut rows) = self.differences(lines)?;
        rows.sort_by_key(|Row { tally, .. }| Reverse((tally.new_bytes.abs_diff(tally.old_bytes), tally.new_bytes)));
        let describe = |Row { path, is_folder, change, tally }: &Row| {
            let cause = self.new.why_missed(path).filter(|_| *change == Some(Change::Removed));
            json!({
                "path": names::encode(&path.to_slashes()), "name": Escaped(path.name()).to_string(),
                "is_folder": is_folder, "change": change, "unread_cause": cause, "tally": tally,
            })
        };
        let query = UsageQuery { folder: self.folder.clone(), depth: None, rows: HEAVIEST_PATHS };
        let usage = usage(&self.browser, Some(&self.old.record), &self.new.record, &query)?;
        let heaviest = usage.rows.iter().filter(|row| row.figures.data_bytes > 0).map(|row| {
            json!({
                "path": names::encode(&row.path.to_slashes()), "is_folder": row.is_folder, "level": row.level,
                "data_bytes": row.figures.data_bytes, "stored_bytes": row.figures.stored_bytes,
            })
        });
        Ok(json!({
            "type": "end", "error": null, "total": total, "rows": Value::from_iter(rows.iter().take(MAX_ROWS).map(describe)),
            "omitted": rows.len().saturating_sub(MAX_ROWS), "unnamed_misses": self.new.unnamed_misses(),
            "heaviest": Value::from_iter(heaviest), "data_bytes": usage.total.data_bytes,
            "stored_bytes": usage.total.stored_bytes,
        }))
    }

    fn differences(&self, lines: &Lines) -> Result<(Tally, Vec<Row>), Error> {
        let (mut total, mut rows) = (Tally::default(), Vec::<Row>::new());
        let [old, new] = [&self.old, &self.new].map(|snapshot| self.browser.tree(snapshot.root.tree));
        diff([&old, &new], &self.folder, |difference| {
            lines.paths.add(1);
            let Difference { path, change, old, new } = &difference;
            let Some(name) = path.names_below(&self.folder).next().filter(|_| !is_only_touched(&difference)) else {
                return Ok::<_, Error>(());
            };
            let entry = self.folder.join(name);
            let is_entry = entry == *path;
            let mut row = rows.pop_if(|last| last.path == entry).unwrap_or_else(|| Row {
                is_folder: !is_entry || [old, new].into_iter().flatten().any(Item::is_folder),
                change: is_entry.then_some(*change),
                path: entry,
                tally: Tally::default(),
            });
            let is_unread = *change == Change::Removed && self.new.why_missed(path).is_some();
            row.tally.add(&difference, is_unread);
            total.add(&difference, is_unread);
            rows.push(row);
            Ok(())
        })?;
        Ok((total, rows))
    }
}

/// A folder's time changes with whatever happens in it, and says nothing more.
fn is_only_touched(Difference { old, new, .. }: &Difference) -> bool {
    let access =
        |item: &Item| item.is_folder().then_some((item.head.meta.mode, item.head.meta.uid, item.head.meta.gid));
    old.as_ref().and_then(access).is_some_and(|before| new.as_ref().and_then(access) == Some(before))
}
