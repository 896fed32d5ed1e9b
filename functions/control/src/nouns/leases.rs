//! Opening, checking and ending leases.

use holdfast_protocol::api::{ApiError, ErrorCode, Host, Lease, SnapshotRef};
use holdfast_protocol::envelope::to_cbor;
use holdfast_protocol::{Digest, Format, HostId, LeaseId, SnapshotId};

use super::{disk, own_index, quarantine};
use crate::base::error::{Result, failed};
use crate::storage::rows::{
    ClaimRow, HasPacksRow, IMPORTER, IncomingImport, LeaseRow, Parent, RevisionsRow, SnapshotRow,
};
use crate::storage::{Store, Tx, Vault, transact};

/// With more damaged packs than this, a reply cannot name them all, so the backup confirms its frames instead.
const MAX_QUARANTINED_PACKS: usize = 10_000;

pub fn lease_ended(id: LeaseId) -> ApiError {
    ApiError::new(ErrorCode::LeaseEnded, format!("lease {id} has ended; the backup needs a new one"))
}

/// The id for a lease that opens now.
pub fn new_id(store: &Store) -> LeaseId {
    let [random @ .., _, _] = store.random().to_le_bytes();
    LeaseId::new(store.now(), random)
}

/// The host as which an administrator makes the calls of an import.
pub fn importer() -> Host {
    Host { id: IMPORTER, name: "import".to_owned() }
}

/// The refusal of a lease that is another host's. A host must not learn that there is one.
pub fn not_own(host: HostId, id: LeaseId) -> ApiError {
    match host {
        IMPORTER => ApiError::new(ErrorCode::Forbidden, "an administrator's token may use only an import's lease"),
        _ => lease_ended(id),
    }
}

/// Opens the lease for a backup of `host`, or for an import under it. It pins `parent` if the vault still has it.
pub fn open(vault: &Vault, host: &Host, parent: Option<SnapshotId>, import: Option<IncomingImport>) -> Result<Lease> {
    disk::keep_reserve(vault)?;
    if vault.options.is_shared {
        own_index::catch_up(vault)?;
    }
    let id = new_id(vault);
    let quarantined = quarantine::all_frames(vault, MAX_QUARANTINED_PACKS)?;
    let parent = parent.filter(|_| quarantined.is_some()).map(|id| SnapshotRef { host: host.id, id });
    let unpinned = LeaseRow {
        host: if import.is_some() { importer() } else { host.clone() },
        incarnation: vault.row.incarnation,
        epoch: vault.row.lease_epoch(),
        parent: None,
        first: vault.get::<HasPacksRow>(&())?.is_none(),
        ended: None,
        committed: false,
        copy: None,
        import,
        fence: last_fence(vault)?,
        replaces: None,
    };
    let row = transact(vault, |tx| {
        if let Some(written) = tx.get::<LeaseRow>(&id)? {
            return Ok(written);
        }
        let row = LeaseRow { parent: guard_parent(vault, tx, parent)?, ..unpinned.clone() };
        if row.parent.is_some() {
            // A run that expunges the parent next must be able to wait until the pin shows.
            tx.announce();
        }
        tx.put(&id, &row);
        Ok(row)
    })?;
    Ok(Lease {
        id,
        host: host.clone(),
        settings: vault.settings(),
        parent_pinned: row.parent.is_some(),
        quarantined: quarantined.unwrap_or_default(),
        empty: row.first,
        fence: fence_for_host(vault)?,
        metered: vault.ports.objects.is_metered(),
        format: Format::NEWEST,
    })
}

/// Rule 2, for the backup: the parent is listed or in the trash at the moment when the lease is written. If a lease
/// pinned one that was already collected, a run would report that as damage.
fn guard_parent(vault: &Vault, tx: &mut Tx, parent: Option<SnapshotRef>) -> Result<Option<Parent>> {
    let row = parent.map(|parent| tx.guard::<SnapshotRow>(&parent)).transpose()?.flatten();
    let row = row.filter(|row| row.incarnation == vault.row.incarnation);
    Ok(row.map(|row| Parent { segments: row.snapshot.contents.segments, locked_until: row.locked_until }))
}

/// A lease is open until a write ends it or a recovery cancels it. The clock plays no part.
pub fn is_open(vault: &Vault, lease: &LeaseRow) -> bool {
    lease.ended.is_none() && lease.incarnation == vault.row.incarnation
}

/// One of this host's leases, open or not. Another host's lease is treated as unknown.
pub fn get_own(vault: &Vault, host: HostId, id: LeaseId) -> Result<LeaseRow> {
    let lease = vault.get::<LeaseRow>(&id)?.ok_or_else(|| lease_ended(id))?;
    if lease.host.id == host { Ok(lease) } else { Err(not_own(host, id)) }
}

pub fn check_open(vault: &Vault, host: HostId, id: LeaseId) -> Result<LeaseRow> {
    let lease = get_own(vault, host, id)?;
    if is_open(vault, &lease) { Ok(lease) } else { Err(lease_ended(id)) }
}

/// The lease of any host, if it is open.
pub fn get_open(vault: &Vault, id: LeaseId) -> Result<LeaseRow> {
    vault.get::<LeaseRow>(&id)?.filter(|lease| is_open(vault, lease)).ok_or_else(|| lease_ended(id))
}

/// Lets the transaction go through only if the lease is still open then.
pub fn guard_open(vault: &Vault, tx: &mut Tx, id: LeaseId) -> Result<LeaseRow> {
    tx.guard::<LeaseRow>(&id)?.filter(|lease| is_open(vault, lease)).ok_or_else(|| lease_ended(id))
}

/// Ends a lease. If a commit has ended it first, the transaction waits until that commit's snapshot shows.
pub fn end(tx: &mut Tx, id: LeaseId) -> Result<()> {
    let now = tx.store.now();
    let committed = tx.edit(&id, |lease: &mut LeaseRow| {
        lease.ended.get_or_insert(now);
        lease.parent = None;
        lease.committed.then(|| lease.snapshot(id))
    })?;
    if let Some(snapshot) = committed.flatten()
        && tx.get::<SnapshotRow>(&snapshot)?.is_none()
    {
        tx.guard::<SnapshotRow>(&snapshot)?;
    }
    Ok(())
}

/// Rule 5: a commit may show in its lease before its snapshot does. This waits for the snapshots of those of `leases`
/// that have committed, so that a listing which follows has each, unless it has been expunged.
///
/// It fails if one is simply missing, as in a table that was restored to the middle of a commit.
pub fn wait_for_snapshots(vault: &Vault, leases: &[(LeaseId, LeaseRow)]) -> Result<()> {
    let committed = Vec::from_iter(leases.iter().filter(|(_, lease)| lease.committed));
    let found = vault.get_many::<SnapshotRow>(committed.iter().map(|(id, lease)| lease.snapshot(*id)))?;
    for (id, lease) in committed {
        let snapshot = lease.snapshot(*id);
        let is_missing = |tx: &mut Tx| {
            Ok(tx.guard::<SnapshotRow>(&snapshot)?.is_none()
                && tx.guard::<ClaimRow>(&snapshot.id)?.is_some_and(|claim| claim.retired.is_none()))
        };
        // A recovery has listed all that it could of the commits from before it.
        if !found.contains_key(&snapshot) && transact(vault, is_missing)? && lease.incarnation == vault.row.incarnation
        {
            let id = snapshot.id;
            return Err(failed(format!("the catalog has lost the row of snapshot {id}; run `holdfast recover`")));
        }
    }
    Ok(())
}

/// The open leases. Whatever the others have committed shows in a listing of the snapshots that follows.
pub fn all_open(vault: &Vault) -> Result<Vec<(LeaseId, LeaseRow)>> {
    let mut open = Vec::new();
    let mut after = None;
    loop {
        let page = vault.page::<LeaseRow>(&[], &[], after.as_deref(), 1000)?;
        wait_for_snapshots(vault, &page.items)?;
        open.extend(page.items.into_iter().filter(|(_, lease)| is_open(vault, lease)));
        after = page.next;
        if after.is_none() {
            return Ok(open);
        }
    }
}

fn last_fence(vault: &Vault) -> Result<u64> {
    Ok(vault.get::<RevisionsRow>(&())?.map_or(0, |row| row.fence))
}

/// The value by which a host tells whether its cache may name slots that have been withheld since. It is read after the
/// lease was written, so a key holder who raised a later fence has seen the lease.
fn fence_for_host(vault: &Vault) -> Result<Digest> {
    Ok(Digest::of(&to_cbor(&(vault.row.incarnation, last_fence(vault)?))))
}
