//! Finding files by name in many snapshots.

mod later_state;
mod matcher;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use axum::response::Response;
use holdfast_engine::Error;
use holdfast_engine::browse::Version;
use holdfast_engine::tree::TreePath;
use holdfast_protocol::{HostId, SnapshotId};
use holdfast_web::Exchange;
use serde::Deserialize;
use serde_json::{Value, json};

use self::later_state::LaterState;
use self::matcher::Matcher;
use crate::failure::Result;
use crate::lines::{self, Lines};
use crate::names;
use crate::snapshots::Trees;
use crate::vault::OpenVault;

const MAX_RESULTS: usize = 500;

/// The snapshots in doubt of each host that has had a result.
type Doubted = HashMap<HostId, HashSet<SnapshotId>>;

#[derive(Deserialize)]
pub struct SearchRequest {
    text: String,
    host: Option<HostId>,
    /// Whether to search the snapshots in the trash too.
    #[serde(default)]
    trash: bool,
}

/// Replies with a line for each result, as it is found.
pub fn search(
    vault: &OpenVault,
    SearchRequest { text, host, trash }: SearchRequest,
    exchange: Exchange,
) -> Result<Response> {
    let matcher = Matcher::parse(text.trim())?;
    let all = match host {
        Some(host) => vault.snapshots_of(host)?,
        None => Arc::new(vault.client().snapshots()?),
    };
    let readable = all.iter().filter(|listed| vault.reader.covers(&listed.snapshot));
    let (searched, skipped): (Vec<_>, Vec<_>) = readable.partition(|listed| trash || listed.trashed.is_none());
    let (trees, skipped) = (Trees::open(vault, &searched)?, skipped.len());
    Ok(lines::reply(exchange, Arc::clone(&trees.report), move |lines| {
        let (more, error) = match send_results(&trees, &matcher, lines) {
            Ok(()) => (false, None),
            Err(Error::Interrupted) => (true, None),
            Err(error) => (false, Some(error.to_string())),
        };
        json!({
            "type": "end", "more": more, "error": error, "snapshots": trees.snapshots.len(), "skipped_trash": skipped,
            "missed": trees.notes.remarks().missed, "pattern_error": matcher.pattern_error,
        })
    }))
}

/// Ends with [`Error::Interrupted`] if there are too many.
fn send_results(trees: &Trees, matcher: &Matcher, lines: &Lines) -> Result<(), Error> {
    let name = |path: &TreePath, is_folder| {
        lines.paths.add(1);
        matcher.matches(path, is_folder)
    };
    let mut room = 0..MAX_RESULTS;
    let mut doubted = Doubted::new();
    let mut send = |versions: &[Version]| {
        let mut results = results_by_host(trees, versions, &mut doubted)?.into_iter();
        results.try_for_each(|result| room.next().map_or(Err(Error::Interrupted), |_| lines.send(result)))
    };
    let mut of_path = Vec::<Version>::new();
    trees.find(TreePath::root(), &name, &mut |version| {
        if of_path.last().is_some_and(|last| last.path != version.path) {
            send(&std::mem::take(&mut of_path))?;
        }
        of_path.push(version);
        Ok(())
    })?;
    send(&of_path)
}

/// One result for each host that has the path, with its last version there that is not in doubt, if there is one.
fn results_by_host(trees: &Trees, versions: &[Version], doubted: &mut Doubted) -> Result<Vec<Value>, Error> {
    // For each host, the number of the version that each of its snapshots has.
    let mut hosts = BTreeMap::<HostId, BTreeMap<usize, usize>>::new();
    for (number, version) in versions.iter().enumerate() {
        for &position in &version.trees {
            hosts.entry(trees.snapshots[position].record.host).or_default().insert(position, number);
        }
    }
    for &host in hosts.keys() {
        if let Entry::Vacant(unknown) = doubted.entry(host) {
            unknown.insert(trees.in_doubt(host)?);
        }
    }
    let describe = |(host, held): (&HostId, &BTreeMap<usize, usize>)| {
        let (&last, _) = held.last_key_value()?;
        let sound = held.keys().copied().rfind(|&at| !doubted[host].contains(&trees.snapshots[at].record.id));
        let position = sound.unwrap_or(last);
        let (shown, Version { path, head, size, .. }) = (&trees.snapshots[position], &versions[held[&position]]);
        Some(json!({
            "type": "found", "entry": names::describe(path, head, *size), "host": host,
            "host_name": shown.record.host_name, "snapshot": shown.record.id, "time": trees.snapshots[last].record.time,
            "trashed": shown.is_trashed, "versions": BTreeSet::from_iter(held.values()).len(),
            "is_in_doubt": sound.is_none(), "has_later_in_doubt": held[&position] != held[&last],
            "later_state": LaterState::of(path, trees, &held.keys().copied().collect()),
        }))
    };
    Ok(hosts.iter().filter_map(describe).collect())
}
