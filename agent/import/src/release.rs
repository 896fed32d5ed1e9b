//! Handing imported snapshots over to retention.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_engine::{Client, Result};
use holdfast_protocol::api::{Hold, ListedSnapshot, MAX_NAMED_SNAPSHOTS, PreviewPolicy};
use holdfast_protocol::policy::Reason;

/// A snapshot that is held because it was imported.
pub struct HeldImport {
    pub listed: ListedSnapshot,
    /// Whether the policy in force would keep it today without the hold.
    pub stays: bool,
}

/// Those of `snapshots` that an import holds, in the same order. A hold that the user has set is not among them.
pub fn preview(admin: &Client, mut snapshots: Vec<ListedSnapshot>) -> Result<Vec<HeldImport>> {
    snapshots.retain(|listed| listed.held_by_import);
    let mut stays = BTreeMap::new();
    for host in BTreeSet::from_iter(snapshots.iter().map(|listed| listed.snapshot.host)) {
        let call = |after| PreviewPolicy { host, policy: None, after };
        // A hold has no part in the other reasons, whether of its own snapshot or of another.
        for verdict in admin.pages(call, |page| (page.verdicts, page.next))? {
            stays.insert(verdict.id, verdict.reasons.iter().any(|reason| *reason != Reason::Held));
        }
    }
    let judged = |listed: ListedSnapshot| Some(HeldImport { stays: *stays.get(&listed.snapshot.id)?, listed });
    Ok(snapshots.into_iter().filter_map(judged).collect())
}

/// Releases the snapshots that the user was shown, but for any that someone has held since. Returns how many.
pub fn release(admin: &Client, shown: &[HeldImport]) -> Result<usize> {
    let shown = BTreeSet::from_iter(shown.iter().map(|held| held.listed.reference()));
    let still_held = admin.snapshots()?.into_iter().filter(|listed| listed.held_by_import);
    let chosen = Vec::from_iter(still_held.map(|listed| listed.reference()).filter(|at| shown.contains(at)));
    for batch in chosen.chunks(MAX_NAMED_SNAPSHOTS) {
        admin.call(&Hold { snapshots: batch.to_vec(), held: false })?;
    }
    Ok(chosen.len())
}
