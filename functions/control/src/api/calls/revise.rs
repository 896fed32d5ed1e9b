//! Taking in a pack's next generation from a key holder.

use holdfast_protocol::api::{
    GetPacks, ListPacks, MAX_REVISED_PACKS, MAX_WITHHELD_PACKS, PackPage, PackState, Revise, Revision, SignRevision,
    Signed, SignedOrder, Upload,
};
use holdfast_protocol::pack::MAX_PACK_BYTES;
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{Bytes, PackId};

use crate::base::error::{Result, bad_request, check_limit, conflict};
use crate::nouns::tiers;
use crate::rules::revisions;
use crate::rules::revisions::KeyHolder;
use crate::storage::rows::{FrameRow, PackRow, TokenRow};
use crate::storage::{PACK_PARTITIONS, Vault};
use crate::workflows::maintain;

/// So many frames keep a page well within a reply.
const PAGE_FRAMES: usize = 4096;
const PAGE_PACKS: usize = 200;

fn pack_state(vault: &Vault, id: PackId, row: PackRow) -> PackState {
    let length = |frame: &FrameRow| u64::from(frame.frame.length);
    PackState {
        id,
        generation: row.generation,
        next_generation: row.claimed.saturating_add(1),
        length: row.length,
        chunks: row.chunks,
        frames: row.unswept().map(|row| row.frame).collect(),
        swept_bytes: row.frames.iter().filter(|frame| frame.is_swept()).map(length).sum(),
        compacted_from: maintain::least_worth_dropping(vault, id, &row),
        copied: row.is_copied(),
        bundle: row.bundle.map(|location| location.id),
        scope: row.keys.first().map(|key| key.scope).unwrap_or_default(),
        hollow: row.unusable,
    }
}

pub fn list(vault: &Vault, _: &TokenRow, ListPacks { after }: ListPacks) -> Result<PackPage> {
    let cursor = after.map_or(vec![0], |after| after.0);
    let (mut part, mut after) = match cursor.split_first() {
        Some((&part, id)) if [0, PackId::LEN].contains(&id.len()) => {
            (part, Some(id.to_vec()).filter(|_| !id.is_empty()))
        }
        _ => return Err(bad_request("`after` is not the `next` of an earlier page")),
    };
    let mut packs = Vec::new();
    let mut frames = 0;
    while part < PACK_PARTITIONS {
        let page = vault.page::<PackRow>(&[part], &[], after.as_deref(), PAGE_PACKS)?;
        for (id, row) in page.items {
            frames += row.frames.len() + row.unusable.withheld.iter().count() / 64;
            packs.push(pack_state(vault, id, row));
            if frames >= PAGE_FRAMES || packs.len() >= PAGE_PACKS {
                return Ok(PackPage { packs, next: Some(Bytes([&[part][..], &id.0].concat())) });
            }
        }
        part += u8::from(page.next.is_none());
        after = page.next;
    }
    Ok(PackPage { packs, next: None })
}

pub fn get(vault: &Vault, _: &TokenRow, GetPacks { packs }: GetPacks) -> Result<Vec<PackState>> {
    check_limit(MAX_WITHHELD_PACKS, packs.len(), "packs to describe")?;
    Ok(vault.get_many::<PackRow>(packs)?.into_iter().map(|(id, row)| pack_state(vault, id, row)).collect())
}

pub fn sign(vault: &Vault, who: &TokenRow, call: SignedOrder<SignRevision>) -> Result<Signed> {
    let (holder, SignRevision { generation, upload }) = KeyHolder::verify(vault, who, call)?;
    let Upload { pack, length, .. } = upload;
    if !(1..=MAX_PACK_BYTES).contains(&length) {
        return Err(bad_request(format!("pack {pack} must have 1 to {MAX_PACK_BYTES} bytes")));
    }
    if pack.is_bundle() {
        return Err(bad_request(format!("pack {pack} is a bundle, and only its members can be revised")));
    }
    if !revisions::claim_generation(&holder, pack, generation, upload.checksum)? {
        return Err(conflict(format!("pack {pack} has changed since it was read")));
    }
    // A revised pack has no manifest, so it must stay readable for recovery.
    let class = Some(tiers::class_of(vault, pack, length)).filter(|&class| class != StorageClass::DeepArchive);
    tiers::sign_pack(vault, &upload, generation, class.unwrap_or_default())
}

pub fn revise(vault: &Vault, who: &TokenRow, call: SignedOrder<Revise>) -> Result<Vec<PackId>> {
    let (holder, Revise { revisions }) = KeyHolder::verify(vault, who, call)?;
    check_limit(MAX_REVISED_PACKS, revisions.len(), "packs to revise")?;
    let uploaded = vault.map_parallel(&revisions, |revision| revisions::check_uploaded(vault, revision))?;
    let mut switched = revisions::switch_packs(&holder, &Vec::from_iter(uploaded.into_iter().flatten()))?;
    // An earlier try whose reply was lost may have done it.
    let rows = vault.get_many::<PackRow>(revisions.iter().map(|revision| revision.upload.pack))?;
    for Revision { generation, upload, .. } in &revisions {
        if rows.get(&upload.pack).is_some_and(|row| row.revision == *generation) {
            switched.insert(upload.pack);
        }
    }
    Ok(switched.into_iter().collect())
}
