//! A host's own retention policy, which a move gives it if it would otherwise lose snapshots.

use holdfast_protocol::policy::Policy;
use holdfast_protocol::{GroupId, HostId};

use super::hosts;
use crate::base::error::Result;
use crate::storage::Tx;
use crate::storage::rows::{GroupRow, HostRow, PolicyRow, SnapshotRow};

/// The policy that was `set` for a host or the vault, or else the one that a move has left the host with.
pub fn own(set: Option<PolicyRow>, host: Option<&HostRow>) -> Option<Policy> {
    let kept = host.and_then(|host| host.kept_policy(set.as_ref()));
    set.and_then(|set| set.policy).or(kept)
}

/// The policy that a host needs as its own, if it is to lose no snapshot by moving `to` a group, or out of all.
pub fn to_keep_after_move(tx: &mut Tx, host: HostId, to: Option<GroupId>) -> Result<Option<Policy>> {
    let row = hosts::known(tx.get(&host)?, host)?;
    let set = tx.guard::<PolicyRow>(&host)?;
    let is_set = set.as_ref().is_some_and(|set| set.policy.is_some());
    if is_set || tx.store.page::<SnapshotRow>(&[], &host.0, None, 1)?.items.is_empty() {
        return Ok(None);
    }
    let before = own(set, Some(&row)).map_or_else(|| followed_in(tx, row.group()), Ok)?;
    let after = followed_in(tx, to)?;
    Ok((!after.covers(&before)).then(|| before.keeping_both(&after)))
}

/// What a host with no policy of its own follows in this group, or in none.
fn followed_in(tx: &mut Tx, group: Option<GroupId>) -> Result<Policy> {
    let group = group.map(|group| tx.guard::<GroupRow>(&group)).transpose()?.flatten();
    match group.and_then(|group| group.policy.value) {
        Some(policy) => Ok(policy),
        None => Ok(tx.guard::<PolicyRow>(&HostId::default())?.and_then(|row| row.policy).unwrap_or_default()),
    }
}
