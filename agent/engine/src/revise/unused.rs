//! Emptying the slots that no snapshot needs, in two phases. They are first withheld, so that no new backup comes to
//! use them. Once the backups from before have ended, those that are still unused are emptied.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::{FenceState, MAX_WITHHELD_PACKS, PackState, Withhold};
use holdfast_protocol::pack::Frame;
use holdfast_protocol::{FrameRef, PackId, PackKind, Place, SlotSet};

use super::pack::{PackChange, revise_packs};
use super::signer::Signer;
use super::usage::SlotUsage;
use super::vault::{UnlockedVault, damaged_frames, each_pack_page, unless_damaged};
use crate::{Client, Result};

/// What a pack holds that no snapshot needs.
pub(super) struct UnusedSlots {
    pub pack: PackState,
    /// The unused slots, not counting those that are empty already.
    pub slots: SlotSet,
    /// The slots of which only some bytes are needed, if the scan looked for those.
    pub partly_needed: SlotSet,
    /// The frames that some snapshot needs.
    pub live: BTreeSet<u16>,
    /// How many slots each frame has, if it has an unused one.
    counts: BTreeMap<u16, usize>,
    /// Whether those are all the unused slots. Damage can hide some.
    pub is_certain: bool,
}

impl UnusedSlots {
    /// What emptying the unused slots of the `wanted` frames would free, if the chunks of a frame are all of one size.
    pub fn bytes(&self, wanted: impl Fn(u16) -> bool) -> u64 {
        let share = |frame: &Frame| {
            let emptied = self.pack.hollow.emptied.slots_in(frame.number).count();
            let filled = self.counts.get(&frame.number)?.checked_sub(emptied)?;
            (u64::from(frame.length) * self.slots.slots_in(frame.number).count() as u64).checked_div(filled as u64)
        };
        self.pack.frames.iter().filter(|frame| wanted(frame.number)).filter_map(share).sum()
    }
}

/// What the vault that a replica is copied from still has: its frames, and which of their slots it has emptied.
#[derive(Default)]
pub(super) struct KeptBySource(BTreeMap<PackId, (BTreeSet<u16>, SlotSet)>);

impl KeptBySource {
    pub fn by(source: Option<&Client>) -> Result<Self> {
        let mut kept_by_source = Self::default();
        let Some(source) = source else { return Ok(kept_by_source) };
        each_pack_page(source, |packs| {
            for PackState { id, frames, hollow, .. } in packs {
                kept_by_source.0.insert(id, (frames.iter().map(|frame| frame.number).collect(), hollow.emptied));
            }
            Ok(())
        })?;
        Ok(kept_by_source)
    }

    fn contains(&self, Place { pack, frame, slot }: Place) -> bool {
        self.0.get(&pack).is_some_and(|(frames, emptied)| frames.contains(&frame) && !emptied.contains(frame, slot))
    }
}

/// All that decides whether a slot is unused.
#[derive(Clone, Copy)]
pub(super) struct Needs<'a> {
    pub usage: &'a SlotUsage,
    pub kept_by_source: &'a KeptBySource,
}

/// What became of the withheld slots.
#[derive(Default)]
pub(super) struct EmptyingTotals {
    pub packs: u64,
    /// By how much those packs have shrunk.
    pub bytes: u64,
    /// Whether some slots wait for backups to end.
    pub waiting: bool,
    /// The packs that were left as they were, and why.
    pub skipped: BTreeMap<PackId, String>,
}

pub(super) fn has_encrypted_frames(pack: &PackState) -> bool {
    matches!(pack.id.kind(), Some(PackKind::Data | PackKind::Tree)) && !pack.frames.is_empty()
}

pub(super) fn has_withheld(pack: &PackState) -> bool {
    !pack.hollow.withheld.is_within(&pack.hollow.emptied)
}

pub(super) fn unused_slots_in(
    vault: &UnlockedVault,
    Needs { usage, kept_by_source }: Needs,
    pack: &PackState,
) -> Result<UnusedSlots> {
    let id = pack.id;
    let is_kept = |number| pack.frames.iter().any(|frame| frame.number == number);
    let needed = usage.needed_in(id).of_frames(is_kept);
    let emptied = pack.hollow.emptied.of_frames(is_kept);
    let partial = usage.partly_needed_in(id).map(|(place, _)| place).filter(|&place| !kept_by_source.contains(place));
    let mut unused = UnusedSlots {
        pack: pack.clone(),
        slots: SlotSet::default(),
        partly_needed: partial.map(|place| (place.frame, place.slot)).collect::<SlotSet>().of_frames(is_kept),
        live: needed.frames().collect(),
        counts: BTreeMap::new(),
        is_certain: true,
    };
    let accounted = SlotSet::from_iter(needed.iter().chain(emptied.iter())).iter().count();
    if id.kind() == Some(PackKind::Data) && accounted == pack.chunks {
        return Ok(unused);
    }
    for (frame, count) in count_slots(vault, pack)? {
        unused.is_certain &= count.is_some() && usage.knows_needs_of(FrameRef { pack: id, frame });
        let places = (0..count.unwrap_or(0)).map(|slot| Place { pack: id, frame, slot: slot as u16 });
        let unneeded = places.filter(|&place| !usage.may_need(place) && !kept_by_source.contains(place));
        unused
            .slots
            .extend(unneeded.map(|place| (frame, place.slot)).filter(|&(_, slot)| !emptied.contains(frame, slot)));
        if let Some(count) = count {
            unused.counts.insert(frame, count);
        }
    }
    Ok(unused)
}

/// How many slots each frame has. A data pack's footer tells, and otherwise each frame must be opened. `None` for one
/// that does not open.
fn count_slots(vault: &UnlockedVault, pack: &PackState) -> Result<Vec<(u16, Option<usize>)>> {
    let reader = vault.reader();
    let ids = vault.chunk_ids(pack.id)?;
    let count = |&Frame { number: frame, .. }: &Frame| match ids.get(&frame) {
        Some(ids) => Ok((frame, Some(ids.len()))),
        None => {
            let opened = unless_damaged(reader.frame(FrameRef { pack: pack.id, frame }))?;
            Ok((frame, opened.ok().map(|chunks| chunks.count())))
        }
    };
    pack.frames.iter().map(count).collect()
}

/// The first phase. `choose` says which of a pack's unused slots to withhold, besides any that are already.
pub(super) fn withhold_unused(
    signer: &Signer,
    needs: Needs,
    fenced: &FenceState,
    mut choose: impl FnMut(&UnusedSlots) -> SlotSet,
) -> Result<()> {
    // No snapshot needs the packs of a backup under way yet.
    let open = BTreeSet::from_iter(fenced.open.iter().map(|backup| backup.lease));
    each_pack_page(&signer.vault.client, |mut packs| {
        packs.retain(|pack| has_encrypted_frames(pack) && !open.contains(&pack.id.lease()));
        let mut grown = Vec::new();
        for unused in signer.vault.map_in_parallel(&packs, |pack| unused_slots_in(signer.vault, needs, pack))? {
            let chosen = choose(&unused);
            let withheld = &unused.pack.hollow.withheld;
            if !chosen.is_within(withheld) {
                grown.push((unused.pack.id, chosen.iter().chain(withheld.iter()).collect()));
            }
        }
        set_withheld(signer, &grown)
    })
}

pub(super) fn set_withheld(signer: &Signer, packs: &[(PackId, SlotSet)]) -> Result<()> {
    packs.chunks(MAX_WITHHELD_PACKS).try_for_each(|packs| signer.call(Withhold { packs: packs.to_vec() }).map(drop))
}

/// The second phase. The snapshots must have been scanned after `fenced` was made. It empties the withheld slots that
/// are still unused, and gives back the others, but for those that wait to be trimmed. With `all_swept`, it also
/// rewrites any pack with a swept frame.
pub(super) fn empty_withheld(
    signer: &Signer,
    needs: Needs,
    fenced: &FenceState,
    all_swept: bool,
    emptied: &mut EmptyingTotals,
) -> Result<()> {
    let damaged = damaged_frames(&signer.vault.client)?;
    emptied.waiting = false;
    each_pack_page(&signer.vault.client, |mut packs| {
        packs.retain(|pack| has_encrypted_frames(pack) && (has_withheld(pack) || all_swept && pack.swept_bytes > 0));
        emptied.waiting |= packs.iter().any(|pack| pack.hollow.fence > fenced.settled);
        packs.retain(|pack| pack.hollow.fence <= fenced.settled);
        let mut changes = Vec::new();
        let mut still_needed = Vec::new();
        for UnusedSlots { pack, slots, partly_needed, is_certain, .. } in
            signer.vault.map_in_parallel(&packs, |pack| unused_slots_in(signer.vault, needs, pack))?
        {
            let id = pack.id;
            let hollow = &pack.hollow;
            let empty: SlotSet = slots.iter().filter(|&(frame, slot)| hollow.withheld.contains(frame, slot)).collect();
            let untrimmed = partly_needed.iter().filter(|&(frame, slot)| hollow.withheld.contains(frame, slot));
            let staying = SlotSet::from_iter(empty.iter().chain(untrimmed).chain(hollow.emptied.iter()));
            if !hollow.withheld.is_within(&staying) {
                if is_certain {
                    still_needed.push((id, staying));
                } else {
                    emptied.skipped.insert(id, "damage hides which of its chunks are needed".to_owned());
                }
            }
            if !empty.is_empty() || all_swept && pack.swept_bytes > 0 {
                changes.push(PackChange { pack: id, empty, mended: BTreeMap::new() });
            }
        }
        set_withheld(signer, &still_needed)?;
        for (id, outcome) in revise_packs(signer, changes, &damaged)? {
            match outcome {
                Ok(shrunk) => {
                    emptied.packs += 1;
                    emptied.bytes += shrunk;
                }
                Err(cause) => drop(emptied.skipped.insert(id, cause)),
            }
        }
        Ok(())
    })
}
