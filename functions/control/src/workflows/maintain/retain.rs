//! Moving to the trash what no rule keeps, and expunging what has been there long enough.

use std::collections::BTreeMap;

use holdfast_protocol::HostId;
use holdfast_protocol::api::SnapshotRef;
use holdfast_protocol::log::{Event, actor};

use crate::base::error::Result;
use crate::nouns::{clock, freeze, snapshots};
use crate::rules::{alerts, retention};
use crate::storage::Tx;
use crate::storage::rows::{HostRow, SnapshotRow};
use crate::workflows::shards::epoch;
use crate::workflows::shards::outcome::Outcome;
use crate::workflows::shards::paging::Cursor;
use crate::workflows::shards::report::extend_bounded;
use crate::workflows::shards::run_step::RunStep;

pub fn apply_retention(step: &RunStep, hosts: &[HostId], cursor: &mut Cursor, outcome: &mut Outcome) -> Result<bool> {
    let vault = step.vault;
    let mut expired = Vec::new();
    let mut due = Vec::new();
    let mut seen = 0;
    let judged_at = vault.now();
    let mut states = BTreeMap::new();
    let mut retagged = BTreeMap::new();
    let clock = clock::read(vault)?;
    while let Some(&host) = hosts.get(cursor.index).filter(|_| seen < vault.rows_per_step()) {
        let judgement = retention::judge(vault, host, &retention::policy_in_force(vault, Some(host))?.policy, &clock)?;
        seen += 1 + judgement.verdicts.len() + judgement.due.len();
        let unkept = judgement.verdicts.iter().filter(|verdict| verdict.reasons.is_empty());
        expired.extend(unkept.map(|verdict| SnapshotRef { host, id: verdict.id }));
        due.extend(judgement.due.into_iter().map(|id| SnapshotRef { host, id }));
        states.insert(host, judgement.state);
        retagged.extend(judgement.retagged);
        cursor.index += 1;
        if vault.is_out_of_time() {
            break;
        }
    }
    if step.is_dry_run() {
        outcome.expiring.push(step.scratch().put(&expired)?);
    } else {
        // One that was held, tagged or undeleted since it was judged, or whose host was shut out, waits for the next run.
        let unchanged = |tx: &mut Tx, row: &SnapshotRow| {
            let host = row.snapshot.host;
            if tx.guard::<HostRow>(&host)?.is_some_and(|found| states.get(&host) != Some(&found.state())) {
                return Ok(false);
            }
            if freeze::is_frozen(tx, row)? {
                return Ok(false);
            }
            epoch::guard(step, tx)?;
            Ok(row.is_listed()
                && !row.state.held
                && row.retagged.as_ref().map(|tags| &tags.changed) == retagged.get(&row.snapshot.id)
                && !alerts::is_held(tx, row)?
                && row.state.undeleted < Some(judged_at))
        };
        let event = |snapshots| Event::Expired { snapshots };
        expired = snapshots::change_each(vault, actor::MAINTAIN, &expired, unchanged, event)?;
        let is_over = |row: &SnapshotRow| retention::trash_is_over(row, vault.settings().lock, &clock);
        let may_go = |tx: &mut Tx, row: &SnapshotRow| {
            Ok(epoch::may_expunge(step, tx)?
                && is_over(row)
                && !alerts::is_held(tx, row)?
                && !freeze::is_frozen(tx, row)?)
        };
        due = snapshots::change_each(vault, actor::MAINTAIN, &due, may_go, |snapshots| Event::Expunged { snapshots })?;
    }
    outcome.report.totals.snapshots_expired += expired.len() as u64;
    outcome.report.totals.snapshots_expunged += due.len() as u64;
    extend_bounded(&mut outcome.report.expired, expired);
    Ok(cursor.index < hosts.len())
}
