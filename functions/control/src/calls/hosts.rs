//! Shutting a host out, doubting what it uploaded, and setting its quota.

use std::collections::BTreeSet;

use holdfast_protocol::api::{
    Done, GetQuota, Host, HostInfo, HostState, QuarantineUploads, Quarantined, QuotaInForce, RetireHost, RevokeHost,
    SetQuota, SnapshotRef,
};
use holdfast_protocol::log::{Event, MAX_ENTRY_PACKS};
use holdfast_protocol::{Bytes, FrameRef, FrameSet, HostId, LeaseId, PackId, PackKind, Timestamp};

use crate::catalog::{
    ClaimRow, HostRow, LeaseRow, PACK_PARTITIONS, PackRow, QuotaRow, SnapshotRow, TokenRow, UsageRow,
};
use crate::error::{Result, bad_request, not_found};
use crate::store::Vault;

const LEASES_PER_WRITE: usize = 90;
/// Few enough that they are quarantined and logged well before an API request times out.
const PACKS_PER_CALL: usize = 400;

fn known(row: Option<HostRow>, host: HostId) -> Result<HostRow> {
    row.ok_or_else(|| not_found(format_args!("host {host}")))
}

pub fn revoke(vault: &Vault, who: &TokenRow, RevokeHost { host }: RevokeHost) -> Result<HostInfo> {
    shut_out(vault, who, host, |host, state| {
        (!matches!(state, HostState::Revoked { .. })).then_some(Event::HostRevoked { host })
    })
}

pub fn retire(vault: &Vault, who: &TokenRow, RetireHost { host, until }: RetireHost) -> Result<HostInfo> {
    shut_out(vault, who, host, |host, state| match state {
        HostState::Retired { until: set, .. } if set == until => None,
        _ => Some(Event::HostRetired { host, until }),
    })
}

/// The tokens go first, so that the host cannot open leases behind the scan.
fn shut_out(
    vault: &Vault,
    who: &TokenRow,
    id: HostId,
    change: impl Fn(Host, HostState) -> Option<Event>,
) -> Result<HostInfo> {
    let info = vault.update(|tx| {
        let before = known(tx.get(&id)?, id)?.info(id);
        change(before.host(), before.state).map_or(Ok(()), |event| tx.enact(&who.name, event))?;
        Ok(known(tx.get(&id)?, id)?.info(id))
    })?;
    let mut open = Vec::new();
    vault.scan::<LeaseRow>(&[], &[], |lease, row| {
        open.extend((row.host.id == id && row.ended.is_none()).then_some(lease))
    })?;
    for batch in open.chunks(LEASES_PER_WRITE) {
        vault.update(|tx| {
            tx.load::<LeaseRow>(batch)?;
            batch.iter().try_for_each(|lease| tx.end_lease(*lease))
        })?;
    }
    vault.flush().map(|()| info)
}

pub fn quarantine_uploads(vault: &Vault, who: &TokenRow, call: QuarantineUploads) -> Result<Quarantined> {
    let QuarantineUploads { host, since, after } = call;
    let named = known(vault.get(&host)?, host)?.info(host).host();
    let (packs, next) = recent_packs(vault, host, since, after)?;
    let (mut suspect, mut bytes) = (FrameSet::default(), 0);
    for (pack, row) in uploaded_by(vault, host, since, packs)? {
        suspect.extend(row.unswept().map(|row| FrameRef { pack, frame: row.frame.number }));
        bytes += row.unswept().map(|row| u64::from(row.frame.length)).sum::<u64>();
    }
    for frames in suspect.split(|_, packs| packs == MAX_ENTRY_PACKS) {
        vault.update(|tx| {
            if tx.suspect(&frames)? {
                tx.log(&who.name, Event::Suspected { host: named.clone(), frames: frames.clone() })?;
            }
            Ok(())
        })?;
    }
    vault.flush().map(|()| Quarantined { frames: suspect.iter().count() as u64, bytes, next })
}

type Packs = Vec<(PackId, PackRow)>;

/// The next data packs that may be the host's, from leases that may have been open at `since` or later. No other kind
/// is ever offered to another host. The cursor is a partition and a key in it.
fn recent_packs(vault: &Vault, host: HostId, since: Timestamp, after: Option<Bytes>) -> Result<(Packs, Option<Bytes>)> {
    let opened = (since.min(vault.now()) - vault.settings().lease).max(Timestamp(0));
    let earliest = LeaseId::new(opened, [0; 6]).0.to_vec();
    let (mut partition, mut from) = match after.as_ref().map(|after| after.0.split_first()) {
        None => (0, earliest.clone()),
        Some(Some((&partition, from))) if (1..=PackId::LEN).contains(&from.len()) => (partition, from.to_vec()),
        Some(_) => return Err(bad_request("`after` is not the `next` of an earlier call")),
    };
    let (mut packs, mut seen) = (Packs::new(), 0);
    while partition < PACK_PARTITIONS && seen < vault.rows_per_step() && packs.len() < PACKS_PER_CALL {
        let page = vault.page::<PackRow>(&[partition], &[], Some(&from), vault.rows_per_step().min(PACKS_PER_CALL))?;
        seen += page.items.len();
        let may_be =
            |(id, row): &(PackId, PackRow)| id.kind() == Some(PackKind::Data) && row.host.unwrap_or(host) == host;
        packs.extend(page.items.into_iter().filter(may_be));
        (partition, from) = page.next.map_or_else(|| (partition + 1, earliest.clone()), |next| (partition, next));
    }
    Ok((packs, (partition < PACK_PARTITIONS).then(|| Bytes([&[partition], &from[..]].concat()))))
}

/// A rebuilt catalog does not know who uploaded a pack. It then counts as the host's unless its lease became another
/// host's snapshot.
fn uploaded_by(vault: &Vault, host: HostId, since: Timestamp, mut packs: Packs) -> Result<Packs> {
    let snapshots = BTreeSet::from_iter(packs.iter().map(|(pack, _)| pack.lease().snapshot()));
    let own = vault.get_many::<SnapshotRow>(snapshots.iter().map(|&id| SnapshotRef { host, id }))?;
    let claims = vault.get_many::<ClaimRow>(snapshots)?;
    packs.retain(|(pack, row)| {
        let id = pack.lease().snapshot();
        match own.get(&SnapshotRef { host, id }) {
            Some(own) => own.snapshot.time >= since,
            None => row.host.is_some() || claims.get(&id).is_none_or(|claim| claim.retired.is_some()),
        }
    });
    Ok(packs)
}

pub fn quota(vault: &Vault, _: &TokenRow, GetQuota { host }: GetQuota) -> Result<QuotaInForce> {
    host.iter().try_for_each(|&host| known(vault.get(&host)?, host).map(drop))?;
    let (quota, inherited) = vault.quota(host)?;
    let usage = vault.get::<UsageRow>(&host.unwrap_or_default())?.unwrap_or_default().on(vault.now());
    Ok(QuotaInForce { quota, inherited, used_upload_bytes: usage.day_bytes, used_snapshots: usage.day_snapshots })
}

pub fn set_quota(vault: &Vault, who: &TokenRow, SetQuota { host, quota }: SetQuota) -> Result<Done> {
    host.iter().try_for_each(|&host| known(vault.get(&host)?, host).map(drop))?;
    vault.update_logged(|tx| {
        if tx.get::<QuotaRow>(&host.unwrap_or_default())?.and_then(|row| row.quota) != quota {
            tx.enact(&who.name, Event::QuotaSet { host, quota })?;
        }
        Ok(Done {})
    })
}
