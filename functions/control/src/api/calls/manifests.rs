//! Taking out of manifests the ids of chunks that are gone.

use std::collections::BTreeSet;

use holdfast_protocol::api::{ErrorCode, SignedOrder, TrimManifest};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::{Checksum, Footer, PackWriter};
use holdfast_protocol::{PackKind, paths};

use crate::base::error::{Result, bad_request, catch_damage, damaged};
use crate::nouns::{leases, objects, packs, retired};
use crate::rules::revisions::{KeyHolder, UploadedRevision};
use crate::rules::{generations, revisions};
use crate::storage::rows::{LeaseRow, PackRow, TokenRow};
use crate::storage::{Vault, get_for_certain};

/// Rewrites a manifest without the footers that are out of date. Returns false if it changed meanwhile.
///
/// A footer's copy is kept only if it is sound, and its pack is still in the generation that it describes. One that
/// cannot be read is dropped only if the pack's own footer can be.
pub fn trim(vault: &Vault, who: &TokenRow, call: SignedOrder<TrimManifest>) -> Result<bool> {
    let (holder, TrimManifest { pack: id }) = KeyHolder::verify(vault, who, call)?;
    if id.kind() != Some(PackKind::Manifest) {
        return Err(bad_request(format!("pack {id} is not a manifest")));
    }
    let Some(mut old) = vault.get::<PackRow>(&id)? else { return Ok(true) };
    if vault.get::<LeaseRow>(&old.lease)?.is_some_and(|lease| leases::is_open(vault, &lease)) {
        return Ok(true);
    }
    let described = get_for_certain::<PackRow>(vault, old.describes.iter().copied())?;
    let mut copies = Vec::new();
    let mut unread = BTreeSet::new();
    packs::read_frames(vault, id, &old, |frame, stored| {
        let Some((stored, copy)) = stored.and_then(|stored| Some((stored, Footer::from_bytes(stored).ok()?))) else {
            unread.insert(frame.number);
            return;
        };
        let is_current =
            |row: &PackRow| row.generation == copy.generation && row.manifest.is_some_and(|at| at.pack == id);
        if described.get(&copy.pack).is_some_and(is_current) {
            copies.push((copy.pack, frame.number, stored.to_vec()));
        }
    })?;
    if copies.len() == old.frames.len() && !generations::is_flawed(vault, id, &old)? {
        return Ok(true);
    }
    if vault.get::<PackRow>(&id)?.is_none_or(|now| !now.is_same_version(&old)) {
        return Ok(false);
    }
    for (&pack, row) in &described {
        let is_dropped = row.manifest.is_some_and(|at| at.pack == id && unread.contains(&at.frame));
        if is_dropped && catch_damage(packs::stored_footer(vault, pack, row))?.is_err() {
            let cause = format!("neither the footer of {} nor its copy here can be read", row.path(pack));
            return Err(damaged(old.path(id), cause));
        }
    }

    let generation = old.claimed.saturating_add(1);
    let mut writer = PackWriter::new(id, generation);
    writer.set_revision(generation);
    old.describes = copies.iter().map(|(pack, ..)| *pack).collect();
    for (_, number, stored) in copies {
        writer.add(number, None, stored, Vec::new());
    }
    if writer.footer().frames.is_empty() {
        return holder.in_turn(|tx, _| {
            if let Some(row) = tx.get::<PackRow>(&id)? {
                retired::add_pack(tx, id, &row);
            }
            Ok(true)
        });
    }
    let (footer, bytes) = writer.finish().into_footer_and_bytes();
    let checksum = Checksum::of(&bytes);
    if !revisions::claim_generation(&holder, id, generation, checksum)? {
        return Ok(false);
    }
    let object = match objects::put(vault, &paths::pack(id, generation), &bytes) {
        Err(error) if error.code == ErrorCode::Conflict => return Ok(false),
        stored => stored?,
    };
    let length = bytes.len() as u64;
    let revision = UploadedRevision { old, footer, object, length, checksum, mended: BTreeSet::new() };
    Ok(!revisions::switch_packs(&holder, &[revision])?.is_empty())
}
