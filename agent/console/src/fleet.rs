//! How the vault and its hosts are doing. The verdict is that of `holdfast status`.

use holdfast_engine::tree::{Escaped, Root, TreePath};
use holdfast_protocol::HostId;
use holdfast_protocol::api::{GetGrowth, HostStatus, ListAlerts, ListedSnapshot};
use holdfast_protocol::fleet::Fleet;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::names;
use crate::vault::OpenVault;

const SHOWN_SOURCES: usize = 8;

#[derive(Deserialize)]
pub struct HostRequest {
    host: HostId,
}

pub fn overview(vault: &OpenVault) -> Result<Value> {
    let fleet = Fleet::gather(|call| vault.client().call(&call))?;
    let hosts = Value::from_iter(fleet.hosts.iter().map(with_health));
    Ok(json!({
        "location": vault.location, "vault": fleet.vault, "hosts": hosts, "totals": fleet.totals(),
        "problems": fleet.problems(),
    }))
}

fn with_health(status: &HostStatus) -> Value {
    let mut json = json!(status);
    json["health"] = json!(status.health());
    for (position, job) in status.jobs.iter().enumerate() {
        json["jobs"][position]["cause_text"] = json!(job.cause.map(|cause| cause.to_string()));
    }
    json
}

pub fn alerts(vault: &OpenVault) -> Result<Value> {
    let alerts = vault.client().pages(|after| ListAlerts { ended: true, after }, |page| (page.alerts, page.next))?;
    Ok(alerts.iter().map(|alert| json!({"alert": alert, "text": alert.text()})).collect())
}

pub fn growth(vault: &OpenVault) -> Result<Value> {
    Ok(json!(vault.client().call(&GetGrowth {})?))
}

/// A host's snapshots, oldest first.
pub fn host(vault: &OpenVault, HostRequest { host }: HostRequest) -> Result<Value> {
    let describe = |listed @ ListedSnapshot { snapshot, locked_until, trash_ends, held, .. }: &ListedSnapshot| {
        // A root that does not open is named when its snapshot is browsed.
        let sources = vault.reader.root(snapshot).as_ref().map(sources).unwrap_or_default();
        let shown = sources.iter().take(SHOWN_SOURCES).map(|source| Escaped(&source.to_slashes()).to_string());
        json!({
            "id": snapshot.id, "time": snapshot.time, "host_name": snapshot.host_name, "tags": listed.tags(),
            "source": snapshot.contents.source, "stats": snapshot.contents.stats, "held": held,
            "trash_ends": trash_ends, "locked_until": (*locked_until > snapshot.time).then_some(locked_until),
            "sources": shown.collect::<Value>(), "top": names::encode(&common_ancestor(&sources).to_slashes()),
        })
    };
    Ok(vault.snapshots_of(host)?.iter().map(describe).collect())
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
