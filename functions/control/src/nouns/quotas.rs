//! Counting what each host adds in a day, since what is locked cannot be taken back.

use holdfast_protocol::HostId;
use holdfast_protocol::api::{ApiError, ErrorCode, Host, Quota};

use super::{clones, groups};
use crate::base::error::Result;
use crate::storage::rows::{HostRow, IMPORTER, QuotaRow, REWRITER, UsageRow};
use crate::storage::{Tx, Vault};

/// The quota that applies to a host or to the vault, and whose it is.
#[derive(Default)]
pub struct InForce {
    pub quota: Quota,
    /// Whether the host has the vault's, or the vault has none.
    pub inherited: bool,
    /// The name of the group that it comes from.
    pub group: Option<String>,
}

/// A clone has its original's.
pub fn in_force(vault: &Vault, host: Option<HostId>) -> Result<InForce> {
    if matches!(host, Some(REWRITER | IMPORTER)) {
        return Ok(InForce::default());
    }
    let row = host.map(|host| vault.get::<HostRow>(&host)).transpose()?.flatten();
    let original = row.as_ref().and_then(HostRow::clone_of).or(host).unwrap_or_default();
    let rows = vault.get_many::<QuotaRow>([original, HostId::default()])?;
    let quota_of = |id: HostId| rows.get(&id).and_then(|row| row.quota);
    if let Some(quota) = quota_of(original) {
        return Ok(InForce { quota, inherited: false, group: None });
    }
    if let Some(row) = &row
        && let Some(group) = groups::of_host(vault, row)?
        && let Some(quota) = group.quota.value
    {
        return Ok(InForce { quota, inherited: false, group: Some(group.name) });
    }
    Ok(InForce { quota: quota_of(HostId::default()).unwrap_or_default(), inherited: true, group: None })
}

/// Fails if the host has used up today's snapshots, which spares it the uploads of a backup that it could not commit.
pub fn check_snapshots_left(vault: &Vault, host: &Host) -> Result<()> {
    let Some(limit) = in_force(vault, Some(host.id))?.quota.snapshots else { return Ok(()) };
    check_snapshots(host, limit, &used_today(vault, host.id)?)
}

/// What counts against the host's quota, which it shares with its clones or its original.
pub fn used_today(vault: &Vault, host: HostId) -> Result<UsageRow> {
    Ok(vault.get::<UsageRow>(&clones::original_of(vault, host)?)?.unwrap_or_default().on(vault.now()))
}

/// The host whose daily counts this one adds to, which for a clone is its original, and that host's row.
fn usage(tx: &mut Tx, host: &Host) -> Result<(HostId, UsageRow)> {
    let payer = tx.get::<HostRow>(&host.id)?.and_then(|row| row.clone_of()).unwrap_or(host.id);
    Ok((payer, tx.get::<UsageRow>(&payer)?.unwrap_or_default().on(tx.store.now())))
}

/// Counts a pack against the day's quota of `host`, and towards all that `owner` has uploaded. The two differ in an import.
pub fn charge_pack(tx: &mut Tx, host: &Host, owner: HostId, quota: Quota, length: u64) -> Result<()> {
    let (payer, usage) = usage(tx, host)?;
    let day_bytes = usage.day_bytes.saturating_add(length);
    // A clone gets no such room, or a host could have it again and again by posing as one.
    let is_first = payer == host.id && Some(usage.bytes.saturating_add(length)) <= quota.first_upload_bytes;
    if let Some(limit) = quota.upload_bytes.filter(|&limit| day_bytes > limit && !is_first) {
        let [limit, used, more] = [limit, usage.day_bytes, length].map(|bytes| bytes as f64 / f64::from(1 << 20));
        let state = format!("upload quota of {limit:.2} MiB: it has used {used:.2} MiB, and asks for {more:.2} more");
        return Err(over_quota(host, &state, "--upload SIZE"));
    }
    tx.put(&payer, &UsageRow { day_bytes, ..usage });
    let own = tx.get::<UsageRow>(&owner)?.unwrap_or_default();
    tx.put(&owner, &UsageRow { packs: own.packs + 1, bytes: own.bytes + length, ..own });
    Ok(())
}

pub fn charge_snapshot(tx: &mut Tx, host: &Host, quota: Quota) -> Result<()> {
    let (payer, usage) = usage(tx, host)?;
    if let Some(limit) = quota.snapshots {
        check_snapshots(host, limit, &usage)?;
    }
    tx.put(&payer, &UsageRow { day_snapshots: usage.day_snapshots + 1, ..usage });
    Ok(())
}

fn check_snapshots(host: &Host, limit: u64, usage: &UsageRow) -> Result<()> {
    if usage.day_snapshots < limit {
        Ok(())
    } else {
        Err(over_quota(host, &format!("snapshot quota of {limit}"), "--snapshots N"))
    }
}

fn over_quota(host: &Host, state: &str, option: &str) -> ApiError {
    let raise = format!("`holdfast host quota {} {option}`", host.name);
    let next = format!("Back up again after 00:00 UTC to carry on, or have an administrator raise it with {raise}");
    ApiError::new(ErrorCode::OverQuota, format!("the host {} has reached its daily {state}. {next}", host.name))
}
