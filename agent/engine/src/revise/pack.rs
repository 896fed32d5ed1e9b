//! Making a pack's next generation, and having the vault switch to it.

use std::collections::BTreeMap;

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{
    ErrorCode, GetPacks, Locate, MAX_REVISED_PACKS, PackState, Revise, Revision, SignRevision, Upload,
};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::{Checksum, Frame, Pack, PackWriter};
use holdfast_protocol::{ChunkId, Digest, FrameSet, PackId, PackKind, SlotSet};
use tracing::info;

use super::seal::{SealedFrame, Sealer};
use super::signer::Signer;
use super::vault::unless_damaged;
use crate::{Error, Fetched, Reader, Result};

/// A try is lost when the pack is compacted meanwhile, or when `maintain` takes the upload for a stray.
const TRIES: usize = 4;

pub(super) struct PackChange {
    pub pack: PackId,
    /// The slots to empty. They must be withheld, and no snapshot may need them.
    pub empty: SlotSet,
    /// Whole frames, in which those slots are empty too.
    pub mended: BTreeMap<u16, SealedFrame>,
}

/// By how many bytes the pack has shrunk, or why it is as it was.
pub(super) type PackOutcome = std::result::Result<u64, String>;

/// One try at one pack.
struct PackBuilder<'a> {
    sealer: Sealer<'a>,
    reader: &'a Reader,
    change: &'a PackChange,
    damaged: &'a FrameSet,
    ids: BTreeMap<u16, Vec<ChunkId>>,
}

impl PackBuilder<'_> {
    /// Returns the frame, and the checksum that the footer is to give it.
    fn frame(&mut self, frame: &Frame, fetched: Fetched) -> Result<(SealedFrame, Checksum)> {
        let at = fetched.at;
        let ids = self.ids.remove(&frame.number);
        let fresh = |part: SealedFrame| (Checksum::of(&part.bytes), part);
        let (checksum, part) = if let Some(part) = self.change.mended.get(&at.frame) {
            fresh(part.clone())
        } else if self.change.empty.has_frame(at.frame) {
            let chunks = self.sealer.open(self.reader, fetched)?;
            let keep = |(slot, bytes)| if self.change.empty.contains(at.frame, slot) { &[][..] } else { bytes };
            fresh(self.sealer.seal(at, &Vec::from_iter((0..).zip(chunks.iter()).map(keep)))?)
        } else {
            (frame.checksum, self.carry(frame, fetched, ids)?)
        };
        Ok((part, checksum))
    }

    /// A bad read must not become the only copy, so a frame may differ from its checksum only if the vault knows it to.
    /// It then keeps that checksum, and so stays damaged, and the vault keeps the old generation for it.
    fn carry(&self, frame: &Frame, Fetched { at, stored }: Fetched, ids: Option<Vec<ChunkId>>) -> Result<SealedFrame> {
        let is_sound = stored.as_ref().is_ok_and(|(_, bytes)| Checksum::of(bytes) == frame.checksum);
        if !is_sound && !self.damaged.contains(at) {
            return Err(Error::damaged(format!("frame {}", at.frame), "it is missing, or unlike its checksum"));
        }
        if stored.is_err() {
            self.check_pack_is_gone(at.pack)?;
        }
        let lost = || (frame.key.map(|_| self.sealer.sealed.clone()), vec![0; frame.length as usize]);
        let (key, bytes) = stored.unwrap_or_else(|_| lost());
        let ids = match ids {
            None if is_sound && at.pack.kind() == Some(PackKind::Data) => {
                let chunks = self.sealer.open(self.reader, Fetched { at, stored: Ok((key.clone(), bytes.clone())) })?;
                self.sealer.ids_of(at, chunks.iter())
            }
            ids => ids.unwrap_or_default(),
        };
        Ok(SealedFrame { key, bytes, ids })
    }

    /// A pack that is there and will not open, as with wrong permissions, is whole again the moment that it does.
    fn check_pack_is_gone(&self, pack: PackId) -> Result<()> {
        let client = &self.reader.client;
        let Some(Some(location)) = client.call(&Locate { packs: vec![pack] })?.pop() else { return Ok(()) };
        match client.retry(|| client.download_once(pack, &location.get, 0..1)) {
            Err(error) if error.code() == Some(ErrorCode::Damaged) => {
                let advice = "put that right, or move the file out of the vault to mend what can be without it";
                Err(Error::damaged("the rest of its pack", format!("{error}; {advice}")))
            }
            _ => Ok(()),
        }
    }

    fn build(mut self, pack: &PackState) -> Result<Pack> {
        let mut writer = PackWriter::new(pack.id, pack.next_generation);
        let mut frames = pack.frames.iter();
        for (numbers, _) in self.reader.runs(pack.id, pack.frames.iter().map(|frame| frame.number))? {
            for (fetched, frame) in self.reader.fetch(pack.id, &numbers)?.into_iter().zip(&mut frames) {
                let (SealedFrame { key, bytes, ids }, checksum) = self.frame(frame, fetched)?;
                writer.add_with_checksum(frame.number, key.as_ref(), checksum, bytes, ids);
            }
        }
        let emptied = SlotSet::from_iter(pack.hollow.emptied.iter().chain(self.change.empty.iter()));
        writer.mark_emptied(emptied.of_frames(|number| pack.frames.iter().any(|frame| frame.number == number)).iter());
        writer.set_revision(pack.next_generation);
        writer.footer().check().map_err(|cause| Error::damaged("its revision", cause))?;
        Ok(writer.finish())
    }
}

/// Uploads the next generation of each pack, and has the vault switch to it. A pack that has been collected meanwhile
/// gets no outcome.
pub(super) fn revise_packs(
    signer: &Signer,
    changes: Vec<PackChange>,
    damaged: &FrameSet,
) -> Result<BTreeMap<PackId, PackOutcome>> {
    let mut outcomes = BTreeMap::new();
    for batch in changes.chunks(MAX_REVISED_PACKS) {
        let mut left = BTreeMap::from_iter(batch.iter().map(|change| (change.pack, change)));
        let clock = Stopwatch::start();
        for attempt in 1..=TRIES {
            if left.is_empty() {
                break;
            }
            info!(packs = left.len(), attempt, "revising packs");
            try_once(signer, &mut left, damaged, &mut outcomes)?;
        }
        info!(ms = clock.ms(), packs = batch.len(), failed = left.len(), "packs revised");
    }
    Ok(outcomes)
}

/// Damage gets another try too, since a pack that moves while it is read can look damaged.
fn try_once(
    signer: &Signer,
    left: &mut BTreeMap<PackId, &PackChange>,
    damaged: &FrameSet,
    outcomes: &mut BTreeMap<PackId, PackOutcome>,
) -> Result<()> {
    let mut packs = signer.vault.client.call(&GetPacks { packs: left.keys().copied().collect() })?;
    packs.retain(|pack| left.contains_key(&pack.id) && !pack.frames.is_empty());
    outcomes.retain(|id, _| !left.contains_key(id));
    left.retain(|id, _| packs.iter().any(|pack| pack.id == *id));
    // On a full disk those that fit are switched to, so that deleting what they replace makes room for the rest.
    let full = std::sync::OnceLock::new();
    let uploads =
        signer.vault.map_whole_packs(&packs, |pack| match upload_revision(signer, pack, left[&pack.id], damaged) {
            Err(error) if error.code() == Some(ErrorCode::DiskFull) => {
                full.get_or_init(|| error);
                Ok(Ok(None))
            }
            upload => unless_damaged(upload),
        })?;
    let revisions = Vec::from_iter(uploads.iter().flatten().flatten().cloned());
    let switched = if revisions.is_empty() { Vec::new() } else { signer.call(Revise { revisions })? };
    for (pack, upload) in packs.iter().zip(uploads) {
        let outcome = match upload {
            Ok(Some(revision)) if switched.contains(&pack.id) => {
                left.remove(&pack.id);
                Ok(pack.length.saturating_sub(revision.upload.length))
            }
            Ok(_) => Err("maintenance kept changing it".to_owned()),
            Err(damage) => Err(damage.to_string()),
        };
        outcomes.insert(pack.id, outcome);
    }
    full.into_inner().map_or(Ok(()), Err)
}

/// `None` if something else has taken the generation's number.
fn upload_revision(
    signer: &Signer,
    pack: &PackState,
    change: &PackChange,
    damaged: &FrameSet,
) -> Result<Option<Revision>> {
    let sealer = Sealer::new(signer.vault, pack.id, pack.scope)?;
    let reader = signer.vault.reader();
    let ids = signer.vault.chunk_ids(pack.id)?;
    let revised = PackBuilder { sealer, reader: &reader, change, damaged, ids }.build(pack)?;
    let footer = &revised.footer;
    let upload = Upload::of(&revised);
    let client = &signer.vault.client;
    let sign = signer.sign(SignRevision { generation: footer.generation, upload });
    match client.upload_with(&revised, || client.call_once(&sign)) {
        Err(error) if error.code() == Some(ErrorCode::Conflict) => return Ok(None),
        stored => stored?,
    }
    client.report.counters.bytes.add(upload.length);
    Ok(Some(Revision {
        from: pack.generation,
        generation: footer.generation,
        upload,
        footer: Digest::of(&footer.to_bytes()),
        mended: change.mended.keys().copied().collect(),
    }))
}
