//! One host's snapshots, and what each of them missed.

use holdfast_engine::tree::{Escaped, Root, TreePath};
use holdfast_protocol::HostId;
use holdfast_protocol::api::{ErrorCode, ListJobSeries, ListedSnapshot};
use holdfast_session::marks::{self, Facts, Marking};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::names;
use crate::vault::{OpenVault, SnapshotPath};

const SHOWN_SOURCES: usize = 8;

#[derive(Deserialize)]
pub struct HostRequest {
    pub host: HostId,
}

/// Oldest first.
pub fn snapshots(vault: &OpenVault, HostRequest { host }: HostRequest) -> Result<Value> {
    let (all, incidents) = vault.history_of(host)?;
    let jobs = match vault.client().call(&ListJobSeries { host }) {
        // There is no such host, or the stack is of the first release.
        Err(error) if error.code() == Some(ErrorCode::NotFound) => Vec::new(),
        jobs => jobs?,
    };
    let markings = marks::mark(&Vec::from_iter(all.iter().map(|listed| Facts::of(&listed.snapshot))), &incidents);
    let describe = |(listed, Marking { mark, last_good }): (&ListedSnapshot, Marking)| {
        let ListedSnapshot { snapshot, locked_until, trash_ends, held, held_by_alert, .. } = listed;
        // Why a root does not open is said when its snapshot is browsed.
        let root = vault.reader.root(snapshot);
        let sources = root.as_ref().map(sources).unwrap_or_default();
        let shown = sources.iter().take(SHOWN_SOURCES).map(|source| Escaped(&source.to_slashes()).to_string());
        let job = jobs.iter().find(|series| series.source == Some(snapshot.contents.source)).map(|series| &series.job);
        json!({
            "id": snapshot.id, "time": snapshot.time, "host_name": snapshot.host_name, "tags": listed.tags(),
            "source": snapshot.contents.source, "stats": snapshot.contents.stats, "held": held,
            "trash_ends": trash_ends, "locked_until": (*locked_until > snapshot.time).then_some(locked_until),
            "sources": shown.collect::<Value>(), "top": names::encode(&common_ancestor(&sources).to_slashes()),
            "held_by_alert": held_by_alert, "opens": root.is_ok(), "job": job, "mark": mark, "last_good": last_good,
        })
    };
    Ok(all.iter().zip(markings).map(describe).collect())
}

/// A snapshot names only so many of the paths that its backup missed.
pub fn missed(vault: &OpenVault, target: SnapshotPath) -> Result<Value> {
    let root = vault.root(&target)?;
    let describe =
        |(path, cause): &(TreePath, &str)| json!({"path": Escaped(&path.to_slashes()).to_string(), "cause": cause});
    Ok(root.missed.sorted().iter().map(describe).collect())
}

fn sources(root: &Root) -> Vec<TreePath> {
    root.paths.iter().map(|path| TreePath::from_slashes(&path.0)).filter(TreePath::is_safe).collect()
}

/// The deepest path that all the sources are in.
fn common_ancestor(sources: &[TreePath]) -> TreePath {
    let mut top = sources.first().cloned().unwrap_or_default();
    while !sources.iter().all(|source| source.starts_with(&top)) {
        top = top.parent();
    }
    top
}
