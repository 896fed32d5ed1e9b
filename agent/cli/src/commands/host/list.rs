//! Hosts as they are shown.

use std::collections::BTreeMap;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{json_time, local_time};
use holdfast_protocol::HostId;
use holdfast_protocol::api::{HostInfo, HostState};
use holdfast_protocol::records::Snapshot;
use holdfast_session::groups;
use serde_json::{Value, json};

use super::moving::group_of;
use crate::context::Context;
use crate::terminal::table;

pub fn list(context: &Context, client: &Client) -> Result<()> {
    let hosts = client.hosts()?;
    let mut backups = BTreeMap::<_, (u64, Option<Snapshot>)>::new();
    for listed in client.snapshots()?.into_iter().filter(|listed| listed.trashed.is_none()) {
        let (count, last) = backups.entry(listed.snapshot.host).or_default();
        *count += 1;
        *last = Some(listed.snapshot);
    }
    let names = BTreeMap::from_iter(hosts.iter().map(|host| (host.id, host.name.as_str())));
    let groups = groups::all(client)?;
    let heading = ["NAME", "ID", "GROUP", "ENROLLED", "SNAPSHOTS", "LAST BACKUP", "KEY", "STATE"];
    let mut rows = vec![heading.map(str::to_owned).to_vec()];
    let mut all = Vec::new();
    for host in &hosts {
        let (count, last) = backups.remove(&host.id).unwrap_or_default();
        let (time, key) = last.map(|last| (last.time, last.contents.root.key)).unzip();
        let group = group_of(host, &groups).map(|group| group.name.clone());
        rows.push(vec![
            host.name.clone(),
            host.id.to_string(),
            group.clone().unwrap_or_default(),
            if host.never_enrolled { "never".to_owned() } else { local_time(host.enrolled) },
            count.to_string(),
            time.map_or_else(|| "never".to_owned(), local_time),
            key.map(|key| key.to_string()).unwrap_or_default(),
            state(host, &names),
        ]);
        let mut json = describe(host);
        json["snapshots"] = count.into();
        json["last_backup"] = json!(time.map(json_time));
        json["key"] = json!(key);
        json["group"] = json!(group);
        all.push(json);
    }
    context.terminal.result(all.into(), table(&rows))
}

fn state(host: &HostInfo, names: &BTreeMap<HostId, &str>) -> String {
    let state = match host.state {
        HostState::Active => match host.frozen {
            Some(revoked) => format!("active, frozen up to {}", local_time(revoked)),
            None if host.never_enrolled => "imported".to_owned(),
            None => "active".to_owned(),
        },
        HostState::Revoked { at } => format!("revoked {}", local_time(at)),
        HostState::Retired { until, .. } => format!("retired, kept until {}", local_time(until)),
    };
    match host.clone_of.and_then(|original| names.get(&original)) {
        Some(original) => format!("{state}, a clone of {original}"),
        None => state,
    }
}

pub fn describe(host: &HostInfo) -> Value {
    let (state, ended, until) = match host.state {
        HostState::Active if host.never_enrolled => ("imported", None, None),
        HostState::Active => ("active", None, None),
        HostState::Revoked { at } => ("revoked", Some(at), None),
        HostState::Retired { at, until } => ("retired", Some(at), Some(until)),
    };
    json!({
        "name": host.name, "id": host.id, "enrolled": json_time(host.enrolled), "state": state,
        "ended": ended.map(json_time), "kept_until": until.map(json_time), "frozen": host.frozen.map(json_time),
        "clone_of": host.clone_of,
    })
}
