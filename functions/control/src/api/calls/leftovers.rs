//! The last check of a purge, which goes by what the store lists and not only by what the catalog remembers.

use holdfast_protocol::api::{ApiError, CountRetiredObjects, DeleteStrayFiles, RetiredObjects, SignedOrder};
use holdfast_protocol::{Bytes, PackId, Seconds, TicketId, Timestamp, paths};

use crate::api::paging::page;
use crate::base::error::{About, Result, bad_request};
use crate::base::ports::{ListedVersion, Page};
use crate::nouns::{leases, quarantine, retired, tickets};
use crate::rules::revisions::KeyHolder;
use crate::storage::rows::{
    ClaimRow, LeaseRow, PackRow, QuarantineRow, REWRITER, RetiredRow, SnapshotRow, TicketRow, TokenRow, UploadRow,
};
use crate::storage::{UPLOAD_ARRIVES_WITHIN, Vault};

/// The scratch bucket drops a ticket's packs after 14 days, counted from the midnight after their upload.
const TICKET_PACKS_KEPT: Seconds = Seconds::days(16);
const CLEARING_FOLDER: &str = "clearing the vault's folder";
/// A pack is signed, then stored, then retired. In this order, one that moves on meanwhile is seen at least once.
const CHECKS: [Check; 6] = [uploads, packs, retired_versions, records, ticket_rows, ticket_packs];

enum Leftover {
    /// It can be deleted after this.
    Due(Timestamp),
    /// What it is, and the next step.
    Obstacle(String),
}

/// One page of a check, with an item for each thing that it looked at.
type Found = Page<Option<Leftover>, Vec<u8>>;

/// Looks for what is left of the things that were retired by a given time.
type Check = fn(&Vault, Timestamp, Option<Bytes>) -> Result<Found>;

pub fn count(
    vault: &Vault,
    _: &TokenRow,
    CountRetiredObjects { retired, after }: CountRetiredObjects,
) -> Result<RetiredObjects> {
    let cursor = after.map_or(vec![0], |after| after.0);
    let (&at, after) = cursor.split_first().ok_or_else(bad_cursor)?;
    let check = CHECKS.get(usize::from(at)).ok_or_else(bad_cursor)?;
    let Page { items: found, next } = check(vault, retired, (!after.is_empty()).then(|| Bytes(after.to_vec())))?;
    let following = (usize::from(at) + 1 < CHECKS.len()).then(|| vec![at + 1]);
    let next = next.map(|next| [&[at][..], &next].concat()).or(following).map(Bytes);
    let mut remnants = RetiredObjects { next, ..RetiredObjects::default() };
    for leftover in found.into_iter().flatten() {
        match leftover {
            Leftover::Due(after) => {
                remnants.objects += 1;
                remnants.until = remnants.until.max(Some(after.max(vault.now())));
            }
            Leftover::Obstacle(what) => remnants.obstacles.push(what),
        }
    }
    Ok(remnants)
}

/// Deletes what the catalog keeps of deleted rows, and a folder beside its objects, and returns the obstacles. Parity can
/// bring a missing object back, so it stays if the vault still wants that object.
pub fn delete_stray_files(vault: &Vault, who: &TokenRow, call: SignedOrder<DeleteStrayFiles>) -> Result<Vec<String>> {
    let (holder, _) = KeyHolder::verify(vault, who, call)?;
    vault.erase_history()?;
    let Some(stray_files) = vault.ports.objects.stray_files() else { return Ok(Vec::new()) };
    let mut stale = Vec::new();
    let mut obstacles = Vec::new();
    for path in vault.retry(|| stray_files.orphans()).about(CLEARING_FOLDER)? {
        let is_wanted = match (paths::parse_pack(&path), paths::parse_snapshot(&path)) {
            (Some((id, _)), _) if is_unread(vault, id)? => {
                obstacles.push(unread(&format!("the parity of {path}")));
                true
            }
            (Some((id, generation)), _) => vault.get::<PackRow>(&id)?.is_some_and(|row| row.generation == generation),
            (_, Some(id)) => vault.get::<ClaimRow>(&id)?.is_some_and(|claim| claim.retired.is_none()),
            _ => !path.starts_with(paths::TICKETS),
        };
        if !is_wanted {
            stale.push(path);
        }
    }
    // This fails if a recovery has begun. A row that it had yet to bring back would have looked absent above.
    holder.in_turn(|_, _| Ok(()))?;
    vault.retry(|| stray_files.clear(&stale)).about(CLEARING_FOLDER)?;
    Ok(obstacles)
}

fn bad_cursor() -> ApiError {
    bad_request("`after` is not the `next` of an earlier page")
}

/// A page of a listing, without delete markers and empty objects.
fn listed(
    after: Option<Bytes>,
    list: impl FnOnce(Option<&str>) -> Result<Page<ListedVersion, String>>,
) -> Result<Page<ListedVersion, Vec<u8>>> {
    let after = after.map(|after| String::from_utf8(after.0)).transpose().map_err(|_| bad_cursor())?;
    let Page { mut items, next } = list(after.as_deref())?;
    items.retain(|stored| stored.length > Some(0));
    Ok(Page { items, next: next.map(String::into_bytes) })
}

fn foreign(path: &str) -> Leftover {
    Leftover::Obstacle(format!("{path:?} is no object of the vault's, and may be a copy of one; delete it"))
}

fn stray(path: &str) -> Leftover {
    Leftover::Obstacle(format!("{path} has turned up since `maintain` looked; the next run sees to it"))
}

fn unread(what: &str) -> String {
    format!(
        "`recover` could not read {what}, which a snapshot needs; put the pack back from a copy and recover again, \
         or forget the snapshots that `holdfast verify` names"
    )
}

fn is_unread(vault: &Vault, id: PackId) -> Result<bool> {
    Ok(vault.get::<QuarantineRow>(&(id,))?.is_some() && vault.get::<PackRow>(&id)?.is_none())
}

fn may_arrive(sender: &str, until: Timestamp, now: Timestamp) -> Leftover {
    let minutes = (until.0 - now.0).max(1).unsigned_abs().div_ceil(60_000);
    Leftover::Obstacle(format!("{sender} was cut off, and its uploads could still arrive; wait {minutes} min"))
}

/// `maintain` keeps an upload's row until the pack has arrived or no longer can. A purge's own uploads hold no chunks.
fn uploads(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let mut page = page::<UploadRow>(vault, &[], after)?;
    page.items.retain(|(_, upload)| upload.lease.opened() <= by && upload.host != REWRITER);
    let leases = vault.get_many::<LeaseRow>(page.items.iter().map(|(_, upload)| upload.lease))?;
    let pending = |upload: &UploadRow| {
        let lease = leases.get(&upload.lease)?;
        let until = Some(lease.ended? + UPLOAD_ARRIVES_WITHIN).filter(|&until| until > vault.now())?;
        Some(may_arrive(&format!("a backup by {}", lease.host.name), until, vault.now()))
    };
    Ok(Page { items: page.items.iter().map(|(_, upload)| pending(upload)).collect(), next: page.next })
}

/// Every version must be a pack's current one, or retired, or part of a later backup.
fn packs(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let mut page = listed(after, |after| vault.list(paths::PACKS, after))?;
    let named = page.items.iter().filter_map(|stored| paths::parse_pack(&stored.path));
    let rows = vault.get_many::<PackRow>(named.map(|(id, _)| id))?;
    page.items.retain(|stored| {
        paths::parse_pack(&stored.path).is_none_or(|(id, generation)| {
            let is_current = |row: &PackRow| row.generation == generation && row.object.version == stored.version;
            id.lease().opened() <= by && !rows.get(&id).is_some_and(is_current)
        })
    });
    let key = |stored: &ListedVersion| retired::key(&stored.path, &stored.version);
    let retired = vault.get_many::<RetiredRow>(page.items.iter().map(key))?;
    page.items.retain(|stored| !retired.contains_key(&key(stored)));
    Ok(Page { items: vault.map_parallel(&page.items, |stored| unknown_pack(vault, stored))?, next: page.next })
}

fn unknown_pack(vault: &Vault, ListedVersion { path, version, .. }: &ListedVersion) -> Result<Option<Leftover>> {
    let Some((id, _)) = paths::parse_pack(path) else { return Ok(Some(foreign(path))) };
    // A copy's lease is not the one that the pack's id belongs to.
    let lease = vault.get::<UploadRow>(&(id,))?.map_or(id.lease(), |upload| upload.lease);
    let is_under_way = vault.get::<LeaseRow>(&lease)?.is_some_and(|lease| leases::is_open(vault, &lease));
    if is_under_way || vault.head(path, Some(version))?.is_none() {
        return Ok(None);
    }
    let is_kept = is_unread(vault, id)?
        || quarantine::packs_with_missing_frames(vault)?.iter().any(|&pack| pack == id || id.is_bundle());
    Ok(Some(if is_kept { Leftover::Obstacle(unread(path)) } else { stray(path) }))
}

fn retired_versions(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let page = page::<RetiredRow>(vault, &[], after)?;
    let leftover = |row: &RetiredRow| match &row.kept_because {
        Some(cause) => Leftover::Obstacle(format!("{} was kept: {cause}", row.path)),
        None => Leftover::Due(row.not_before),
    };
    let items = page.items.iter().map(|(_, row)| (row.retired <= by).then(|| leftover(row))).collect();
    Ok(Page { items, next: page.next })
}

/// An expunged snapshot's record counts as left over, since its sealed root names its sources.
fn records(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let mut page = listed(after, |after| vault.list(paths::SNAPSHOTS, after))?;
    let id = |stored: &ListedVersion| paths::parse_snapshot(&stored.path);
    let claims = vault.get_many::<ClaimRow>(page.items.iter().filter_map(id))?;
    let claim = |stored: &ListedVersion| claims.get(&id(stored)?);
    page.items.retain(|stored| claim(stored).is_none_or(|claim| claim.retired.is_some_and(|retired| retired <= by)));
    let found = vault.map_parallel(&page.items, |stored| {
        Ok(vault.head(&stored.path, Some(&stored.version))?.map(|head| match (id(stored), claim(stored)) {
            (None, _) => foreign(&stored.path),
            (_, None) => stray(&stored.path),
            _ => Leftover::Due(head.locked_until.unwrap_or_default()),
        }))
    })?;
    Ok(Page { items: found, next: page.next })
}

/// Nothing is signed for a ticket once its snapshot has gone, and the next run of `maintain` drops its subject.
fn ticket_rows(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let mut page = page::<TicketRow>(vault, &[], after)?;
    page.items.retain(|(_, row)| row.created <= by);
    let found = vault.map_parallel(&page.items, |(id, row)| {
        if row.root.is_some() {
            return Ok(tickets::has_stale_subject(vault, row)?.then(|| Leftover::Due(vault.now())));
        }
        let gone = vault.get::<ClaimRow>(&row.snapshot.id)?.and_then(|claim| claim.retired);
        let until = gone.map(|gone| gone + UPLOAD_ARRIVES_WITHIN).filter(|&until| until > vault.now());
        Ok(until.map(|until| may_arrive(&format!("the making of ticket {id:.8}"), until, vault.now())))
    })?;
    Ok(Page { items: found, next: page.next })
}

/// A ticket's own packs hold names and copied chunks. They are free of what was purged if its snapshot is still kept.
fn ticket_packs(vault: &Vault, by: Timestamp, after: Option<Bytes>) -> Result<Found> {
    let page = listed(after, |after| tickets::list_packs(vault, after))?;
    let ticket = |stored: &ListedVersion| paths::parse_ticket_pack(&stored.path).map(|pack| TicketId(pack.lease().0));
    let mut rows = vault.get_many::<TicketRow>(page.items.iter().filter_map(ticket))?;
    let kept = vault.get_many::<SnapshotRow>(rows.values().map(|row| row.snapshot))?;
    rows.retain(|_, row| row.created > by || kept.contains_key(&row.snapshot));
    let leftover = |stored: &ListedVersion| match (ticket(stored), stored.written + TICKET_PACKS_KEPT) {
        (None, _) => Some(foreign(&stored.path)),
        (Some(id), _) if rows.contains_key(&id) => None,
        _ if vault.ports.scratch.signer().is_none() => Some(Leftover::Due(vault.now())),
        (_, dropped) if dropped > vault.now() => Some(Leftover::Due(dropped)),
        _ => Some(Leftover::Obstacle(format!(
            "s3://{}/{}/{} should have expired by now; delete it, and check the bucket's lifecycle rule",
            vault.ports.scratch.bucket(),
            vault.id,
            stored.path
        ))),
    };
    Ok(Page { items: page.items.iter().map(leftover).collect(), next: page.next })
}
