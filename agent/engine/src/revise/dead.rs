//! The two phases of emptying the slots that no snapshot needs.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::{Fenced, MAX_WITHHELD_PACKS, PackState, Withhold};
use holdfast_protocol::pack::Frame;
use holdfast_protocol::{FrameRef, PackId, PackKind, Place, SlotSet};

use super::look::Look;
use super::pack::Change;
use super::{KeyHolder, Turn, each_page, unless_damaged};
use crate::{Client, Result};

/// What a pack holds that no snapshot needs.
pub(super) struct Dead {
    pub pack: PackState,
    /// Not counting those that are empty already.
    pub slots: SlotSet,
    /// The frames that some snapshot needs.
    pub live: BTreeSet<u16>,
    /// How many slots each frame has, if it has a dead one.
    counts: BTreeMap<u16, usize>,
    /// Whether that is all, which damage can hide.
    pub sure: bool,
}

impl Dead {
    /// What emptying the dead slots of the `wanted` frames would free, if the chunks of a frame are all of one size.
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
pub(super) struct Spared(BTreeMap<PackId, (BTreeSet<u16>, SlotSet)>);

impl Spared {
    pub fn by(source: Option<&Client>) -> Result<Self> {
        let mut spared = Self::default();
        let Some(source) = source else { return Ok(spared) };
        each_page(source, |packs| {
            for PackState { id, frames, hollow, .. } in packs {
                spared.0.insert(id, (frames.iter().map(|frame| frame.number).collect(), hollow.emptied));
            }
            Ok(())
        })?;
        Ok(spared)
    }

    fn contains(&self, Place { pack, frame, slot }: Place) -> bool {
        self.0.get(&pack).is_some_and(|(frames, emptied)| frames.contains(&frame) && !emptied.contains(frame, slot))
    }
}

/// All that decides whether a slot is dead.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub look: &'a Look,
    pub spared: &'a Spared,
}

/// What became of the withheld slots.
#[derive(Default)]
pub(super) struct Emptied {
    pub packs: u64,
    /// By how much those packs have shrunk.
    pub bytes: u64,
    /// Some wait for backups to end.
    pub waiting: bool,
    pub stuck: BTreeMap<PackId, String>,
}

pub(super) fn is_sealed(pack: &PackState) -> bool {
    matches!(pack.id.kind(), Some(PackKind::Data | PackKind::Tree)) && !pack.frames.is_empty()
}

pub(super) fn has_withheld(pack: &PackState) -> bool {
    !pack.hollow.withheld.is_within(&pack.hollow.emptied)
}

impl KeyHolder {
    pub(super) fn dead_in(&self, View { look, spared }: View, pack: &PackState) -> Result<Dead> {
        let (id, is_kept) = (pack.id, |number| pack.frames.iter().any(|frame| frame.number == number));
        let (needed, emptied) = (look.needed_in(id).of_frames(is_kept), pack.hollow.emptied.of_frames(is_kept));
        let (slots, live, counts) = (SlotSet::default(), needed.frames().collect(), BTreeMap::new());
        let mut dead = Dead { pack: pack.clone(), slots, live, counts, sure: true };
        let accounted = SlotSet::from_iter(needed.iter().chain(emptied.iter())).iter().count();
        if id.kind() == Some(PackKind::Data) && accounted == pack.chunks {
            return Ok(dead);
        }
        for (frame, count) in self.count_slots(pack)? {
            dead.sure &= count.is_some() && look.sees(FrameRef { pack: id, frame });
            let places = (0..count.unwrap_or(0)).map(|slot| Place { pack: id, frame, slot: slot as u16 });
            let unneeded = places.filter(|&place| !look.may_need(place) && !spared.contains(place));
            dead.slots
                .extend(unneeded.map(|place| (frame, place.slot)).filter(|&(_, slot)| !emptied.contains(frame, slot)));
            dead.counts.extend(count.map(|count| (frame, count)));
        }
        Ok(dead)
    }

    /// A data pack's footer tells, and otherwise each frame must be opened. `None` for one that does not open.
    fn count_slots(&self, pack: &PackState) -> Result<Vec<(u16, Option<usize>)>> {
        let (reader, ids) = (self.reader(), self.chunk_ids(pack.id)?);
        let count = |&Frame { number: frame, .. }: &Frame| match ids.get(&frame) {
            Some(ids) => Ok((frame, Some(ids.len()))),
            None => {
                let opened = unless_damaged(reader.frame(FrameRef { pack: pack.id, frame }))?;
                Ok((frame, opened.ok().map(|chunks| chunks.count())))
            }
        };
        pack.frames.iter().map(count).collect()
    }
}

impl Turn<'_> {
    /// The first phase. `choose` says which of a pack's dead slots to withhold, besides any that are already.
    pub(super) fn withhold(&self, view: View, fenced: &Fenced, mut choose: impl FnMut(&Dead) -> SlotSet) -> Result<()> {
        // No snapshot needs the packs of a backup under way yet.
        let open = BTreeSet::from_iter(fenced.open.iter().map(|backup| backup.lease));
        each_page(&self.client, |mut packs| {
            packs.retain(|pack| is_sealed(pack) && !open.contains(&pack.id.lease()));
            let mut grown = Vec::new();
            for dead in self.each(&packs, |pack| self.dead_in(view, pack))? {
                let (chosen, withheld) = (choose(&dead), &dead.pack.hollow.withheld);
                if !chosen.is_within(withheld) {
                    grown.push((dead.pack.id, chosen.iter().chain(withheld.iter()).collect()));
                }
            }
            self.set_withheld(&grown)
        })
    }

    pub(super) fn set_withheld(&self, packs: &[(PackId, SlotSet)]) -> Result<()> {
        packs.chunks(MAX_WITHHELD_PACKS).try_for_each(|packs| self.order(Withhold { packs: packs.to_vec() }).map(drop))
    }

    /// The second phase. The look must have listed the snapshots after `fenced` was made. It empties the withheld slots
    /// that are still dead, and gives the others back. With `all_swept`, it also rewrites any pack with a swept frame.
    pub(super) fn empty(&self, view: View, fenced: &Fenced, all_swept: bool, emptied: &mut Emptied) -> Result<()> {
        let damaged = self.damaged()?;
        emptied.waiting = false;
        each_page(&self.client, |mut packs| {
            packs.retain(|pack| is_sealed(pack) && (has_withheld(pack) || all_swept && pack.swept_bytes > 0));
            emptied.waiting |= packs.iter().any(|pack| pack.hollow.fence > fenced.settled);
            packs.retain(|pack| pack.hollow.fence <= fenced.settled);
            let (mut changes, mut revived) = (Vec::new(), Vec::new());
            for Dead { pack, slots, sure, .. } in self.each(&packs, |pack| self.dead_in(view, pack))? {
                let (id, hollow) = (pack.id, &pack.hollow);
                let empty: SlotSet =
                    slots.iter().filter(|&(frame, slot)| hollow.withheld.contains(frame, slot)).collect();
                let staying = SlotSet::from_iter(empty.iter().chain(hollow.emptied.iter()));
                if !hollow.withheld.is_within(&staying) {
                    match sure {
                        true => revived.push((id, staying)),
                        false => {
                            drop(emptied.stuck.insert(id, "damage hides which of its chunks are needed".to_owned()))
                        }
                    }
                }
                if !empty.is_empty() || all_swept && pack.swept_bytes > 0 {
                    changes.push(Change { pack: id, empty, mended: BTreeMap::new() });
                }
            }
            self.set_withheld(&revived)?;
            for (id, outcome) in self.revise(changes, &damaged)? {
                match outcome {
                    Ok(shrunk) => (emptied.packs, emptied.bytes) = (emptied.packs + 1, emptied.bytes + shrunk),
                    Err(cause) => drop(emptied.stuck.insert(id, cause)),
                }
            }
            Ok(())
        })
    }
}
