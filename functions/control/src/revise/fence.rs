//! Keeping backups away from the slots that are about to be emptied.

use holdfast_protocol::api::{
    ByKey, Done, Fence, Fenced, Host, Intact, MAX_CONFIRM_PACKS, MAX_WITHHELD_PACKS, OpenBackup, TakeTurn, Withhold,
};
use holdfast_protocol::envelope::to_cbor;
use holdfast_protocol::{Digest, FrameRef, FrameSet, LeaseId};

use super::Turn;
use crate::catalog::{LeaseRow, PackRow, TokenRow, TurnRow};
use crate::error::{Result, at_most};
use crate::store::Vault;

impl Vault<'_> {
    pub fn last_fence(&self) -> Result<u64> {
        Ok(self.get::<TurnRow>(&())?.map_or(0, |row| row.fence))
    }

    /// What a host compares with its cache's. It is read after the lease was written, so a key holder who raised a
    /// later fence has seen the lease.
    pub fn fence_for_host(&self) -> Result<Digest> {
        Ok(Digest::of(&to_cbor(&(self.row.incarnation, self.last_fence()?))))
    }

    fn open_leases(&self) -> Result<Vec<(LeaseId, LeaseRow)>> {
        let mut open = Vec::new();
        self.scan::<LeaseRow>(&[], &[], |id, lease| open.extend(self.is_open(&lease).then_some((id, lease))))?;
        Ok(open)
    }
}

pub fn take_turn(vault: &Vault, who: &TokenRow, call: ByKey<TakeTurn>) -> Result<Done> {
    let (turn, _) = Turn::of(vault, who, call)?;
    turn.update(|tx| {
        let (mine, row) = (Some((turn.id, turn.incarnation(tx)?)), tx.get::<TurnRow>(&())?.unwrap_or_default());
        if row.turn != mine {
            tx.put(&(), &TurnRow { turn: mine, settled: 0, ..row });
        }
        Ok(())
    })?;
    // An earlier turn's rewrite could otherwise commit behind this one's back.
    for (id, _) in turn.open_leases()?.into_iter().filter(|(_, lease)| lease.replaces.is_some()) {
        turn.in_turn(|tx, _| tx.end_lease(id))?;
    }
    turn.flush().map(|()| Done {})
}

pub fn withhold(vault: &Vault, who: &TokenRow, call: ByKey<Withhold>) -> Result<Done> {
    let (turn, Withhold { packs }) = Turn::of(vault, who, call)?;
    at_most(MAX_WITHHELD_PACKS, packs.len(), "packs to withhold slots of")?;
    turn.in_turn(|tx, row| {
        tx.load::<PackRow>(packs.iter().map(|(id, _)| id))?;
        let mut grown = false;
        for (id, slots) in &packs {
            tx.edit(id, |PackRow { hollow, .. }: &mut PackRow| {
                if !slots.is_within(&hollow.withheld) {
                    (hollow.fence, grown) = (row.fence + 1, true);
                }
                hollow.withheld = slots.iter().chain(hollow.emptied.iter()).collect();
            })?;
        }
        if grown {
            tx.put(&(), &TurnRow { pending: true, ..row });
        }
        Ok(Done {})
    })
}

pub fn fence(vault: &Vault, who: &TokenRow, call: ByKey<Fence>) -> Result<Fenced> {
    let (turn, Fence { raise, interrupt }) = Turn::of(vault, who, call)?;
    let fence = turn.in_turn(|tx, row| {
        let fence = row.fence + u64::from(raise || row.pending);
        tx.put(&(), &TurnRow { fence, pending: false, ..row });
        Ok(fence)
    })?;
    let mut open = Vec::new();
    for (id, lease) in turn.open_leases()? {
        let expired = turn.now() >= id.opened() + turn.settings().lease;
        // A turn rewrites one snapshot at a time, and never while it asks this, so such a lease is a lost reply's.
        if expired || lease.replaces.is_some() || interrupt && lease.fence < fence {
            turn.in_turn(|tx, _| tx.end_lease(id))?;
        } else {
            open.push(OpenBackup { lease: id, host: lease.host, fence: lease.fence });
        }
    }
    let settled = open.iter().map(|backup| backup.fence).fold(fence, u64::min);
    turn.in_turn(|tx, _| tx.edit(&(), |row: &mut TurnRow| row.settled = row.settled.max(settled)))?;
    Ok(Fenced { fence, settled, open })
}

pub fn intact(vault: &Vault, host: &Host, Intact { lease, frames }: Intact) -> Result<FrameSet> {
    at_most(MAX_CONFIRM_PACKS, frames.packs().len(), "packs to ask about")?;
    vault.check_open(host.id, lease)?;
    let rows = vault.get_many::<PackRow>(frames.packs())?;
    let is_intact = |at: &FrameRef| {
        let row = rows.get(&at.pack).filter(|row| row.incarnation == vault.row.incarnation);
        row.is_some_and(|row| row.frame(at.frame).is_some() && !row.hollow.withheld.has_frame(at.frame))
    };
    Ok(frames.iter().filter(is_intact).collect())
}
