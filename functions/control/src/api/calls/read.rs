//! The calls that read a vault, or thaw it for reading. None writes anything, so they work on read-only media.

use std::collections::BTreeMap;

use holdfast_protocol::api::{
    ApiError, ErrorCode, GetVault, Host, HostPage, ListHosts, ListSnapshots, Locate, Location, LogPage,
    MAX_SIGNED_PACKS, PackFooter, PackThawState, ReadFooter, ReadLog, ReadSegment, Role, SnapshotPage, SnapshotRef,
    Thaw, VaultInfo,
};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Entry;
use holdfast_protocol::{Bytes, FrameSet, PackId, PackKind, Reach, paths};

use crate::api::paging::page;
use crate::base::error::{About, Result, bad_request, check_limit, damaged};
use crate::nouns::{clock, locks, packs, reach, tiers};
use crate::rules::retention;
use crate::storage::rows::{HostRow, HostStatusRow, PackRow, RecordRow, ShortenedLock, SnapshotRow, TokenRow};
use crate::storage::{URL_LIFETIME, Vault};
use crate::workflows::rollback;

pub fn vault(vault: &Vault, _: &TokenRow, _: GetVault) -> Result<VaultInfo> {
    let jump_believed_at = clock::read(vault)?.jump_believed_at();
    let unclaimed_kept_until = retention::recovery_grace(vault)?.map(|grace| grace.until);
    Ok(VaultInfo {
        config: vault.row.config.clone(),
        now: vault.now(),
        locks: vault.has_locks(),
        jump_believed_at,
        unclaimed_kept_until,
    })
}

pub fn snapshots(vault: &Vault, who: &TokenRow, call: ListSnapshots) -> Result<SnapshotPage> {
    let ListSnapshots { format, host, after } = call;
    let own = match who.role.reach() {
        Some(Reach::Host(own)) => Some(own),
        _ => who.host.as_ref().map(|own| own.id),
    };
    if own.zip(host).is_some_and(|(own, host)| own != host) {
        return Err(ApiError::new(ErrorCode::Forbidden, "this token lists only its own host's snapshots"));
    }
    rollback::check_snapshots_known(vault)?;
    let prefix = own.or(host).map_or(Vec::new(), |host| host.0.to_vec());
    let mut page = page::<SnapshotRow>(vault, &prefix, after)?;
    page.items.retain(|(_, row)| reach::may_open(who, &row.snapshot.contents.root));
    // A caller that was shown such a snapshot would take it for damage, and one that was not would free what it needs.
    if let Some((key, row)) = page.items.iter().find(|(_, row)| row.snapshot.contents.format > format) {
        let (id, found, known) = (key.id, row.snapshot.contents.format.0, format.0);
        let message =
            format!("snapshot {id} has format version {found}, and this release reads up to {known}; upgrade holdfast");
        return Err(ApiError::new(ErrorCode::NewerFormat, message));
    }
    let statuses = vault.get_many::<HostStatusRow>(page.items.iter().map(|(key, _)| key.host))?;
    let shortened = locks::shortened(vault)?;
    let listed = |(key, row): (SnapshotRef, SnapshotRow)| {
        let is_under_alert = statuses.get(&key.host).is_some_and(|status| status.holds(&row));
        let mut listed = row.into_listed(vault.settings().lock);
        listed.held_by_alert = is_under_alert && !listed.held;
        listed.held |= is_under_alert;
        listed.locked_until = ShortenedLock::limit(shortened, listed.locked_until);
        listed
    };
    let snapshots = page.items.into_iter().map(listed).collect();
    let named = host.filter(|_| who.role != Role::Backup).and_then(|host| statuses.get(&host));
    let incidents = named.map(HostStatusRow::incident_alerts).unwrap_or_default();
    Ok(SnapshotPage { snapshots, incidents, next: page.next.map(Bytes) })
}

pub fn hosts(vault: &Vault, who: &TokenRow, ListHosts { after }: ListHosts) -> Result<HostPage> {
    let mut page = page::<HostRow>(vault, &[], after)?;
    page.items.retain(|(id, row)| reach::may_see_host(who, *id, row));
    let hosts = page.items.into_iter().map(|(id, row)| row.info(id)).collect();
    Ok(HostPage { hosts, next: page.next.map(Bytes) })
}

pub fn log(vault: &Vault, _: &TokenRow, ReadLog { after }: ReadLog) -> Result<LogPage> {
    let page = page::<RecordRow>(vault, paths::LOG.as_bytes(), after)?;
    let entries = page.items.iter().map(|(path, copy)| Entry::from_bytes(&copy.bytes.0).about(path));
    Ok(LogPage { entries: entries.collect::<Result<_>>()?, next: page.next.map(Bytes) })
}

pub fn locate(vault: &Vault, who: &TokenRow, Locate { packs }: Locate) -> Result<Vec<Option<Location>>> {
    check_limit(MAX_SIGNED_PACKS, packs.len(), "packs to locate")?;
    let rows = vault.get_many::<PackRow>(packs.iter().copied())?;
    rows.iter().try_for_each(|(id, row)| reach::check_pack(who, *id, Some(row)))?;
    let locate = |id: PackId, row: &PackRow| {
        let key = vault.key(&row.path(id));
        let get =
            vault.retry(|| vault.ports.objects.sign_get(&key, &row.object.version, URL_LIFETIME)).about(&key.path)?;
        Ok(Location { get, keys: row.keys.clone(), frames: row.unswept().map(|row| row.frame).collect() })
    };
    packs.iter().map(|id| rows.get(id).map(|row| locate(*id, row)).transpose()).collect()
}

pub fn segment(vault: &Vault, _: &TokenRow, ReadSegment { segment }: ReadSegment) -> Result<FrameSet> {
    if segment.at.pack.kind() != Some(PackKind::List) {
        return Err(bad_request("a frame list must be in list packs"));
    }
    packs::read_segment(vault, &segment)
}

pub fn footer(vault: &Vault, _: &TokenRow, ReadFooter { pack }: ReadFooter) -> Result<PackFooter> {
    let row = vault.get::<PackRow>(&pack)?.ok_or_else(|| damaged(paths::pack(pack, 0), "it is missing"))?;
    let named = |id| Ok(vault.get::<HostRow>(&id)?.map(|row| Host { id, name: row.name }));
    Ok(PackFooter { footer: packs::footer_of(vault, pack, &row)?, host: row.host.map_or(Ok(None), named)? })
}

pub fn thaw(vault: &Vault, who: &TokenRow, Thaw { packs, speed }: Thaw) -> Result<Vec<Option<PackThawState>>> {
    check_limit(MAX_SIGNED_PACKS, packs.len(), "packs to thaw")?;
    let rows = vault.get_many::<PackRow>(packs.iter().copied())?;
    rows.iter().try_for_each(|(id, row)| reach::check_pack(who, *id, Some(row)))?;
    // One pack stands for all those in its bundle.
    let objects = Vec::from_iter(BTreeMap::from_iter(rows.iter().map(|(id, row)| (row.path(*id), (*id, row)))));
    let found =
        vault.map_parallel(&objects, |(path, (id, row))| Ok((path.clone(), tiers::thaw(vault, *id, row, speed)?)))?;
    let found = BTreeMap::from_iter(found);
    let state = |id: &PackId| {
        let row = rows.get(id)?;
        let length = row.object_length();
        let bundle = row.bundle.map(|location| location.id);
        Some(PackThawState { warmth: *found.get(&row.path(*id))?, length, bundle })
    };
    Ok(packs.iter().map(state).collect())
}
