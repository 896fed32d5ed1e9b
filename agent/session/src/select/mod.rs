//! Choosing snapshots.

mod filter;
mod history;
mod last_seen;
mod spec;

use std::collections::BTreeSet;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::records::Snapshot;

use crate::vault::Vault;

pub use self::filter::Filter;
pub use self::history::History;
pub use self::last_seen::LastSeen;
pub use self::spec::{SnapshotSpec, latest, tree_path};

/// The snapshots that `specs` name, or without any, all outside the trash that `filter` admits. They come oldest first,
/// and finding them takes no key.
pub fn pick_several(vault: &Vault, client: &Client, specs: &[SnapshotSpec], filter: &Filter) -> Result<Vec<Snapshot>> {
    let mut all = client.snapshots()?;
    let this_host = vault.this_host()?;
    if specs.is_empty() {
        all.retain(|listed| listed.trashed.is_none() && filter.admits(listed));
    } else {
        let pick = |spec: &SnapshotSpec| Ok(spec.pick(&all, filter, this_host)?.snapshot.id);
        let named = specs.iter().map(pick).collect::<Result<BTreeSet<_>>>()?;
        all.retain(|listed| named.contains(&listed.snapshot.id));
    }
    Ok(all.into_iter().map(|listed| listed.snapshot).collect())
}
