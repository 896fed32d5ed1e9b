//! Replacing a snapshot. The replacement is uploaded and committed like a backup, under a lease that no host can use.

use holdfast_protocol::api::{
    Checkpoint, Host, MAX_CONFIRM_PACKS, OpenRewrite, Progress, RewriteLease, SignUploads, Signed, SignedOrder,
};

use super::backup;
use crate::base::error::{Result, check_limit};
use crate::nouns::{leases, log, packs};
use crate::rules::revisions;
use crate::rules::revisions::KeyHolder;
use crate::storage::Vault;
use crate::storage::rows::{LeaseRow, PackRow, Parent, REWRITER, Replacement, SnapshotRow, TokenRow};

fn rewriter() -> Host {
    Host { id: REWRITER, name: "purge".to_owned() }
}

pub fn open(vault: &Vault, who: &TokenRow, call: SignedOrder<OpenRewrite>) -> Result<RewriteLease> {
    let (holder, OpenRewrite { snapshot, frames }) = KeyHolder::verify(vault, who, call)?;
    check_limit(MAX_CONFIRM_PACKS, frames.packs().len(), "packs to confirm")?;
    let lease = leases::new_id(vault);
    holder.in_turn(|tx, _| {
        // Rule 2: the original is guarded, so it is still kept when the lease is written.
        let SnapshotRow { snapshot: original, locked_until, .. } = revisions::guard_replaceable(tx, &snapshot)?;
        let row = LeaseRow {
            host: rewriter(),
            incarnation: vault.row.incarnation,
            epoch: vault.row.lease_epoch(),
            parent: Some(Parent { segments: original.contents.segments, locked_until }),
            first: false,
            ended: None,
            committed: false,
            copy: None,
            import: None,
            fence: 0,
            replaces: Some(Replacement { snapshot, actor: who.name.clone() }),
        };
        if tx.get::<LeaseRow>(&lease)?.is_none() {
            tx.put(&lease, &row);
            tx.announce();
        }
        Ok(())
    })?;
    let rows = vault.get_many::<PackRow>(frames.packs())?;
    Ok(RewriteLease { lease, confirmed: frames.iter().all(|frame| packs::offers_frame(vault, &rows, frame)) })
}

pub fn sign(vault: &Vault, who: &TokenRow, call: SignedOrder<SignUploads>) -> Result<Vec<Signed>> {
    backup::sign_uploads(vault, &rewriter(), KeyHolder::verify(vault, who, call)?.1)
}

/// Repeating it is the way to poll. It reports a commit only once the log entry is in the bucket.
pub fn checkpoint(vault: &Vault, who: &TokenRow, call: SignedOrder<Checkpoint>) -> Result<Progress> {
    let progress = backup::checkpoint(vault, &rewriter(), KeyHolder::verify(vault, who, call)?.1)?;
    if matches!(progress, Progress::Committed { .. }) {
        log::flush(vault)?;
    }
    Ok(progress)
}
