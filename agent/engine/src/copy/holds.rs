//! Passing on to a replica what its source keeps whatever the policy says.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::SnapshotId;
use holdfast_protocol::api::{
    ErrorCode, Hold, HoldCopies, ListAlerts, ListedSnapshot, MAX_NAMED_SNAPSHOTS, PreviewPolicy, SnapshotRef,
};
use holdfast_protocol::policy::Reason;
use holdfast_protocol::records::Snapshot;

use super::identity::SnapshotIdentity;
use crate::{Client, Result};

/// What the source holds: by `hold`, by an alert, by a revoked host's freeze, or as the last good ones before an alert.
pub struct Holds(BTreeSet<SnapshotIdentity>);

impl Holds {
    pub(super) fn of(source: &Client, snapshots: &[ListedSnapshot]) -> Result<Self> {
        let frozen = BTreeMap::from_iter(source.hosts()?.into_iter().filter_map(|host| Some((host.id, host.frozen?))));
        let is_frozen = |ListedSnapshot { snapshot, trashed, .. }: &ListedSnapshot| {
            frozen.get(&snapshot.host).is_some_and(|&revoked| trashed.unwrap_or(snapshot.time) <= revoked)
        };
        let last_good = last_good_before_alerts(source)?;
        let is_held =
            |listed: &&ListedSnapshot| listed.held || is_frozen(listed) || last_good.contains(&listed.snapshot.id);
        let held = snapshots.iter().filter(is_held);
        Ok(Self(held.map(|listed| SnapshotIdentity::of(&listed.snapshot)).collect()))
    }

    pub fn has(&self, snapshot: &Snapshot) -> bool {
        self.0.contains(&SnapshotIdentity::of(snapshot))
    }

    /// Holds those of the replica's snapshots that the source holds. Returns those that it could not bring back from
    /// its trash, each with the cause.
    pub(super) fn apply_to_replica(
        &self,
        replica: &Client,
        kept: &[ListedSnapshot],
    ) -> Result<Vec<(Snapshot, String)>> {
        let lacking = kept.iter().filter(|kept| self.has(&kept.snapshot) && !kept.held_by_copy);
        let (trashed, listed): (Vec<_>, Vec<_>) = lacking.partition(|kept| kept.trashed.is_some());
        for batch in listed.chunks(MAX_NAMED_SNAPSHOTS) {
            hold(replica, batch.iter().map(|kept| kept.reference()).collect())?;
        }
        let mut lost = Vec::new();
        for kept in trashed {
            match hold(replica, vec![kept.reference()]) {
                Err(error) if matches!(error.code(), Some(ErrorCode::Damaged | ErrorCode::NotFound)) => {
                    lost.push((kept.snapshot.clone(), error.to_string()));
                }
                other => other?,
            }
        }
        Ok(lost)
    }

    /// The replica's snapshots that only a copy held, and that the source holds no longer.
    pub fn released_by_source(&self, replica: &Client) -> Result<Vec<SnapshotRef>> {
        let kept = replica.snapshots()?;
        Ok(kept
            .iter()
            .filter(|kept| kept.held_by_copy && !self.has(&kept.snapshot))
            .map(ListedSnapshot::reference)
            .collect())
    }
}

/// A replica raises no alerts, so its own retention would not know to keep these.
fn last_good_before_alerts(source: &Client) -> Result<BTreeSet<SnapshotId>> {
    let alerts = source.pages(|after| ListAlerts { ended: true, after }, |page| (page.alerts, page.next))?;
    let holding = alerts.iter().filter(|alert| alert.cause.holds_before().is_some());
    let mut kept = BTreeSet::new();
    for host in BTreeSet::from_iter(holding.map(|alert| alert.host.id)) {
        let call = |after| PreviewPolicy { host, policy: None, after };
        for verdict in source.pages(call, |page| (page.verdicts, page.next))? {
            if verdict.reasons.iter().any(|reason| matches!(reason, Reason::BeforeAlert { .. })) {
                kept.insert(verdict.id);
            }
        }
    }
    Ok(kept)
}

pub(super) fn hold(replica: &Client, snapshots: Vec<SnapshotRef>) -> Result<()> {
    let call = HoldCopies { snapshots };
    while !replica.call(&call)?.done {
        replica.report.check_interrupt()?;
    }
    Ok(())
}

/// Ends the holds on these snapshots. Only an administrator of the replica may do that.
pub fn release(replica: &Client, snapshots: &[SnapshotRef]) -> Result<()> {
    let release = |batch: &[SnapshotRef]| replica.call(&Hold { snapshots: batch.to_vec(), held: false }).map(drop);
    snapshots.chunks(MAX_NAMED_SNAPSHOTS).try_for_each(release)
}
