//! Making damaged frames whole again, from a replica or from the same chunks stored elsewhere in the vault.
//!
//! A slot that has been emptied stays empty, whatever a replica holds, so mending never undoes a purge.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{GetPacks, GetVault, PackState};
use holdfast_protocol::pack::{Checksum, EMPTIED, Frame};
use holdfast_protocol::{ChunkId, FrameRef, FrameSet, PackId, PackKind, Place, SlotSet};
use tracing::info;

use super::pack::{PackChange, revise_packs};
use super::seal::{SealedFrame, Sealer};
use super::signer::Signer;
use super::slice_search::SliceSearch;
use super::unused::set_withheld;
use super::usage::SlotUsage;
use super::vault::{damaged_frames, unless_damaged};
use crate::frame::Chunks;
use crate::joiner::Joiner;
use crate::tree::ChunkRef;
use crate::{Client, Error, Reader, Result};

#[derive(Debug, Default)]
pub struct Mended {
    pub frames: FrameSet,
    /// The frames that are as they were, and why.
    pub left: BTreeMap<FrameRef, String>,
}

/// What a scan of the trees has found out about the damaged frames.
#[derive(Default)]
struct ChunkSearch {
    usage: SlotUsage,
    /// The chunks of the damaged frames, and where else a snapshot has each.
    elsewhere: HashMap<ChunkId, Option<ChunkRef>>,
    in_slices: SliceSearch,
    /// The fence before which all backups had ended when the scan began.
    settled: u64,
}

/// A frame's slots, with `None` for those that have not been found.
type Slots = Vec<Option<Vec<u8>>>;

struct Mender<'a> {
    signer: &'a Signer<'a>,
    replicas: Vec<Arc<Reader>>,
    damaged: FrameSet,
    mended: Mended,
}

pub(super) fn mend_frames(signer: &Signer, replicas: &[Client]) -> Result<Mended> {
    let open = |client: &Client| {
        if client.call(&GetVault {})?.config.keyring != signer.vault.keyring.id {
            return Err(Error::Refused("that vault has other keys, so it is no replica of this one".to_owned()));
        }
        Ok(Reader::new(client.clone(), signer.vault.keyring.clone()))
    };
    let replicas = replicas.iter().map(open).collect::<Result<_>>()?;
    let mut mender =
        Mender { signer, replicas, damaged: damaged_frames(&signer.vault.client)?, mended: Mended::default() };
    info!(frames = mender.damaged.iter().count(), replicas = mender.replicas.len(), "mending started");
    let clock = Stopwatch::start();
    // Trees come first, since they tell where the chunks are.
    mender.mend_packs(|pack| pack.kind() != Some(PackKind::Data), None)?;
    let mut search = ChunkSearch::default();
    for pack in mender.damaged.packs() {
        let ids = signer.vault.chunk_ids(pack)?.into_iter();
        let ids = ids.filter(|&(frame, _)| mender.damaged.contains(FrameRef { pack, frame }));
        search.elsewhere.extend(ids.flat_map(|(_, ids)| ids).map(|id| (id, None)));
    }
    search.in_slices = SliceSearch::new(search.elsewhere.keys().copied());
    // The first round withholds the unused slots that cannot be found, and the second empties them.
    for _ in 0..2 {
        if mender.damaged.is_empty() {
            break;
        }
        search.settled = signer.wait_for_backups()?.settled;
        search.usage.scan_new_snapshots(&signer.vault.reader(), &mut |_, entry| {
            for chunk in entry.stored_chunks().filter(|chunk| !mender.damaged.contains(chunk.place.frame_ref())) {
                search.elsewhere.entry(chunk.id).and_modify(|found| *found = Some(chunk));
            }
            search.in_slices.note(entry, &mender.damaged);
            Ok(false)
        })?;
        if search.in_slices.lacks_users() {
            SlotUsage::default().scan_new_snapshots(&signer.vault.reader(), &mut |_, entry| {
                search.in_slices.note(entry, &mender.damaged);
                Ok(false)
            })?;
        }
        if !mender.mend_packs(|_| true, Some(&search))? {
            break;
        }
    }
    info!(
        ms = clock.ms(),
        mended = mender.mended.frames.iter().count(),
        left = mender.mended.left.len(),
        "mending finished"
    );
    Ok(mender.mended)
}

impl Mender<'_> {
    /// Returns whether a frame waits for slots to be withheld.
    fn mend_packs(&mut self, wanted: impl Fn(PackId) -> bool, search: Option<&ChunkSearch>) -> Result<bool> {
        let mut waiting = false;
        for id in Vec::from_iter(self.damaged.packs().filter(|&id| wanted(id))) {
            let lost = "the catalog does not list it; put the pack back in the vault, and run `holdfast recover`";
            for frame in self.damaged.frames_in(id) {
                self.mended.left.insert(FrameRef { pack: id, frame }, lost.to_owned());
            }
            for pack in self.signer.vault.client.call(&GetPacks { packs: vec![id] })? {
                waiting |= self.mend_pack(&pack, search)?;
            }
        }
        Ok(waiting)
    }

    fn mend_pack(&mut self, pack: &PackState, search: Option<&ChunkSearch>) -> Result<bool> {
        let sealer = Sealer::new(self.signer.vault, pack.id, pack.scope)?;
        let ids = self.signer.vault.chunk_ids(pack.id)?;
        let mut change = PackChange { pack: pack.id, empty: SlotSet::default(), mended: BTreeMap::new() };
        let mut unsettled = SlotSet::default();
        for frame in &pack.frames {
            let at = FrameRef { pack: pack.id, frame: frame.number };
            if self.damaged.contains(at) {
                let ids = ids.get(&at.frame).map(Vec::as_slice);
                match self.recover_frame(pack, frame, ids, search, &sealer)? {
                    Recovery::Whole(part, emptied) => {
                        change.mended.insert(at.frame, part);
                        change.empty.extend(emptied.iter());
                    }
                    Recovery::AfterBackupsEnd(unused) => {
                        unsettled.extend(unused.iter());
                        self.mended
                            .left
                            .insert(at, "it can be mended once the backups under way have ended".to_owned());
                    }
                    Recovery::Lacking(cause) => drop(self.mended.left.insert(at, cause)),
                }
            }
        }
        let frames = FrameSet::from_iter(change.mended.keys().map(|&frame| FrameRef { pack: pack.id, frame }));
        if !frames.is_empty() {
            let outcome = revise_packs(self.signer, vec![change], &self.damaged)?.remove(&pack.id);
            self.note(&frames, outcome.unwrap_or_else(|| Err("its pack has been collected".to_owned())).err());
        }
        if !unsettled.is_within(&pack.hollow.withheld) {
            set_withheld(self.signer, &[(pack.id, unsettled.iter().chain(pack.hollow.withheld.iter()).collect())])?;
        }
        Ok(!unsettled.is_empty())
    }

    fn note(&mut self, frames: &FrameSet, failure: Option<String>) {
        if let Some(cause) = failure {
            return self.mended.left.extend(frames.iter().map(|at| (at, cause.clone())));
        }
        self.mended.left.retain(|&at, _| !frames.contains(at));
        self.mended.frames.merge(frames);
        self.damaged = self.damaged.without(frames);
    }

    fn recover_frame(
        &self,
        pack: &PackState,
        frame: &Frame,
        ids: Option<&[ChunkId]>,
        search: Option<&ChunkSearch>,
        sealer: &Sealer,
    ) -> Result<Recovery> {
        let at = FrameRef { pack: pack.id, frame: frame.number };
        if frame.key.is_none() {
            return self.recover_list_frame(at, frame.checksum);
        }
        let Some(mut slots) = self.read_slots(at, ids, sealer)? else {
            return Ok(Recovery::Lacking("no replica has it, and nothing else tells what it held".to_owned()));
        };
        if let Some((ids, search)) = ids.zip(search) {
            self.fill_from_other_frames(&mut slots, ids, search, sealer)?;
        }
        let mut unused = SlotSet::default();
        let mut lacking = 0;
        for (slot, bytes) in (0..).zip(&mut slots) {
            if pack.hollow.emptied.contains(at.frame, slot) {
                *bytes = None;
            } else if bytes.is_none() {
                let place = Place { pack: at.pack, frame: at.frame, slot };
                if search.is_none_or(|search| search.usage.may_need(place)) {
                    lacking += 1;
                } else {
                    unused.insert(at.frame, slot);
                }
            }
        }
        let is_settled = search.is_some_and(|search| pack.hollow.fence <= search.settled);
        Ok(if lacking > 0 {
            Recovery::Lacking(format!("{lacking} of its {} chunks are in no replica and no other frame", slots.len()))
        } else if unused.is_empty() || is_settled && unused.is_within(&pack.hollow.withheld) {
            let slots = Vec::from_iter(slots.iter().map(|slot| slot.as_deref().unwrap_or_default()));
            Recovery::Whole(sealer.seal(at, &slots)?, unused)
        } else {
            Recovery::AfterBackupsEnd(unused)
        })
    }

    /// A frame list is the same in every vault.
    fn recover_list_frame(&self, at: FrameRef, checksum: Checksum) -> Result<Recovery> {
        for replica in &self.replicas {
            let stored = replica.fetch(at.pack, &[at.frame])?.swap_remove(0).stored;
            if let Some((_, bytes)) = stored.ok().filter(|(_, bytes)| Checksum::of(bytes) == checksum) {
                return Ok(Recovery::Whole(SealedFrame { key: None, bytes, ids: Vec::new() }, SlotSet::default()));
            }
        }
        Ok(Recovery::Lacking("no replica has it".to_owned()))
    }

    /// What the frame itself and its copies hold. `None` if not even the number of its slots is known.
    fn read_slots(&self, at: FrameRef, ids: Option<&[ChunkId]>, sealer: &Sealer) -> Result<Option<Slots>> {
        let mut slots = ids.map(|ids| vec![None; ids.len()]);
        for reader in [self.signer.vault.reader()].iter().chain(&self.replicas) {
            let opened = reader.fetch(at.pack, &[at.frame]).and_then(|mut run| sealer.open(reader, run.swap_remove(0)));
            let Ok(chunks) = unless_damaged(opened)? else { continue };
            let slots = slots.get_or_insert_with(|| vec![None; chunks.count()]);
            for (number, (slot, bytes)) in slots.iter_mut().zip(chunks.iter()).enumerate() {
                if slot.is_none()
                    && !bytes.is_empty()
                    && ids.is_none_or(|ids| ids[number] == sealer.ids.chunk_id(bytes))
                {
                    *slot = Some(bytes.to_vec());
                }
            }
        }
        Ok(slots)
    }

    /// Fills slots with the same chunks from other frames, and then from slices.
    fn fill_from_other_frames(
        &self,
        slots: &mut Slots,
        ids: &[ChunkId],
        search: &ChunkSearch,
        sealer: &Sealer,
    ) -> Result<()> {
        let mut wanted = BTreeMap::<FrameRef, Vec<(usize, ChunkRef)>>::new();
        for (slot, id) in ids.iter().enumerate().filter(|&(slot, id)| slots[slot].is_none() && *id != EMPTIED) {
            if let Some(&Some(chunk)) = search.elsewhere.get(id) {
                wanted.entry(chunk.place.frame_ref()).or_default().push((slot, chunk));
            }
        }
        let reader = self.signer.vault.reader();
        for (at, chunks) in wanted {
            let frame: Chunks = unless_damaged(reader.frame(at))?.unwrap_or_default();
            for (slot, chunk) in chunks {
                // The id must be one of the damaged frame's own scope, so that nothing moves between scopes.
                let bytes = frame.get(chunk.place.slot).filter(|bytes| sealer.ids.chunk_id(bytes) == chunk.id);
                slots[slot] = bytes.map(<[u8]>::to_vec);
            }
        }
        let mut joiner = Joiner::new(&reader);
        for (slot, &id) in slots.iter_mut().zip(ids).filter(|(slot, id)| slot.is_none() && **id != EMPTIED) {
            *slot =
                search.in_slices.rebuild(&reader, &mut joiner, id)?.filter(|bytes| sealer.ids.chunk_id(bytes) == id);
        }
        Ok(())
    }
}

enum Recovery {
    /// With the unused slots that it leaves empty.
    Whole(SealedFrame, SlotSet),
    /// All is there but these unused slots.
    AfterBackupsEnd(SlotSet),
    Lacking(String),
}
