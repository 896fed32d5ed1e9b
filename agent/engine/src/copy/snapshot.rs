//! Copies one snapshot, as far as one lease on the replica allows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use holdfast_protocol::api::{
    Abandon, AbandonCopy, Call, Checkpoint, CheckpointCopy, ClaimFrames, CopyLease, ErrorCode, GetPacks,
    MAX_BUNDLED_CHECKPOINT_PACKS, MAX_CHECKPOINT_PACKS, MAX_CLAIMED_PACKS, MAX_WITHHELD_PACKS, MissingFrames, Poll,
    PollCopy, Progress,
};
use holdfast_protocol::pack::{MAX_BUNDLE_MEMBERS, MAX_FRAMES};
use holdfast_protocol::records::{Contents, Snapshot};
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind};
use tracing::info;

use super::context::{CopyContext, concerns_one_snapshot};
use super::pack::{ObjectCopy, PackCopy, Sent};
use super::{purges, source};
use crate::client::{bad_reply, check_format, send_checkpoint};
use crate::{Error, Result, Task};

const PACKS_UNDER_WAY: usize = 4;
/// Each object is whole in memory. Two are always under way, so that one can arrive while the other leaves, but more
/// only within this limit.
const BYTES_UNDER_WAY: u64 = 80 << 20;
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(120);

pub enum LeaseOutcome {
    /// The replica lists the snapshot.
    Committed,
    /// The lease is half over, and the next one should go on from its checkpoints.
    NeedsNewLease,
}

pub struct SnapshotCopy<'a> {
    context: &'a mut CopyContext,
    lease: CopyLease,
    began: Instant,
    /// The objects that are being copied, each with about its length.
    under_way: VecDeque<(u64, Task<Result<Sent>>)>,
    /// How many packs go between two checkpoints.
    checkpoint_packs: usize,
    /// The objects uploaded since the last checkpoint, each with the number of packs that it counts for there.
    uploaded: Vec<(PackId, usize)>,
    /// The members of the next bundle so far, and about how long they are.
    bundle: Vec<PackCopy>,
    bundle_bytes: u64,
    pack_ids_used: u32,
    checkpoints: u32,
    last_checkpoint: Instant,
}

fn damaged_in_source(at: FrameRef) -> Error {
    let cause = format!("frame {} of pack {} is missing or unsound; run `holdfast verify` on it", at.frame, at.pack);
    Error::damaged("the source", cause)
}

impl<'a> SnapshotCopy<'a> {
    pub fn new(context: &'a mut CopyContext, lease: CopyLease, checkpoint_packs: usize) -> Self {
        let now = Instant::now();
        Self {
            context,
            lease,
            began: now,
            under_way: VecDeque::new(),
            checkpoint_packs,
            uploaded: Vec::new(),
            bundle: Vec::new(),
            bundle_bytes: 0,
            pack_ids_used: 0,
            checkpoints: 0,
            last_checkpoint: now,
        }
    }

    pub fn run(mut self, snapshot: &Snapshot) -> Result<LeaseOutcome> {
        if let Err(refusal) = check_format(snapshot.contents.format, self.lease.format) {
            return self.context.replica.call(&AbandonCopy(Abandon { lease: self.lease.id })).and(Err(refusal));
        }
        let outcome = self.send_and_commit(snapshot);
        // A copy that cannot be finished, or that did not fit, gives up its packs. After any other failure the lease
        // stays open, and keeps what has been uploaded for the next copy.
        if outcome
            .as_ref()
            .is_err_and(|error| concerns_one_snapshot(error) || error.code() == Some(ErrorCode::DiskFull))
        {
            self.context.replica.call(&AbandonCopy(Abandon { lease: self.lease.id }))?;
        }
        outcome
    }

    fn send_and_commit(&mut self, snapshot: &Snapshot) -> Result<LeaseOutcome> {
        let sent = self.send_all(snapshot);
        let checkpointed = self.finish_sending(sent.is_ok());
        let sent_all = sent?;
        checkpointed?;
        if !sent_all {
            return Ok(LeaseOutcome::NeedsNewLease);
        }
        purges::check_kept(&self.context.source, snapshot)?;
        self.commit(&snapshot.contents)?;
        Ok(LeaseOutcome::Committed)
    }

    /// Returns false if it stopped early, because half of the lease is over.
    fn send_all(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let wanted = self.claim(snapshot)?;
        if let Some(at) = wanted.unusable.iter().next() {
            let cause = format!(
                "frame {} of pack {} is in quarantine; run `holdfast verify --deep` and `holdfast repair` on it",
                at.frame, at.pack
            );
            return Err(Error::damaged("the replica", cause));
        }
        if let Some(at) =
            wanted.absent.iter().chain(wanted.lacking.iter()).find(|&at| self.context.damaged.contains(at))
        {
            return Err(damaged_in_source(at));
        }
        info!(new_packs = wanted.absent.packs().len(), extended_packs = wanted.lacking.packs().len(), "frames claimed");
        let half_lease = Duration::from_secs(self.context.settings.lease.0) / 2;
        for packs in Vec::from_iter(wanted.absent.packs().chain(wanted.lacking.packs())).chunks(MAX_WITHHELD_PACKS) {
            let in_source = self.context.source.call(&GetPacks { packs: packs.to_vec() })?;
            let lengths = BTreeMap::from_iter(in_source.into_iter().map(|pack| (pack.id, pack.length)));
            for &pack in packs {
                self.context.replica.report.check_interrupt()?;
                if self.checkpoints > 0 && self.began.elapsed() > half_lease {
                    return Ok(false);
                }
                let pack_copy = self.plan(pack, &wanted)?;
                match lengths.get(&pack).copied() {
                    Some(length) if self.is_worth_bundling(pack, length, &wanted) => {
                        self.add_to_bundle(pack_copy, length)?;
                    }
                    length => self.send(ObjectCopy::Pack(pack_copy), length.unwrap_or(0))?,
                }
            }
        }
        self.send_bundle().map(|()| true)
    }

    fn is_worth_bundling(&self, pack: PackId, length: u64, wanted: &MissingFrames) -> bool {
        let settings = &self.context.settings;
        let is_new_data = pack.kind() == Some(PackKind::Data) && wanted.absent.frames_in(pack).next().is_some();
        settings.takes_bundles() && is_new_data && length < u64::from(settings.pack_bytes) / 2
    }

    fn add_to_bundle(&mut self, pack_copy: PackCopy, length: u64) -> Result<()> {
        self.bundle.push(pack_copy);
        self.bundle_bytes += length;
        let is_full =
            self.bundle_bytes >= u64::from(self.context.settings.pack_bytes) || self.bundle.len() == MAX_BUNDLE_MEMBERS;
        if is_full { self.send_bundle() } else { Ok(()) }
    }

    fn send_bundle(&mut self) -> Result<()> {
        let members = std::mem::take(&mut self.bundle);
        let bytes = std::mem::take(&mut self.bundle_bytes);
        if members.len() < 2 {
            return members.into_iter().try_for_each(|alone| self.send(ObjectCopy::Pack(alone), bytes));
        }
        let id = self.new_pack_id(PackKind::Bundle)?;
        self.send(ObjectCopy::Bundle(id, members), bytes)
    }

    fn send(&mut self, object: ObjectCopy, bytes: u64) -> Result<()> {
        while self.under_way.len() >= 2 && self.bytes_under_way() + bytes > BYTES_UNDER_WAY {
            self.wait_for_uploads(self.under_way.len() - 1)?;
        }
        let source = self.context.source.clone();
        let replica = self.context.replica.clone();
        let lease = self.lease;
        let task = self.context.workers.io.spawn(move || object.send(&source, &replica, lease));
        self.under_way.push_back((bytes, task));
        self.wait_for_uploads(PACKS_UNDER_WAY - 1)?;
        let most = self.checkpoint_packs.min(MAX_CHECKPOINT_PACKS - PACKS_UNDER_WAY);
        let packs: usize = self.uploaded.iter().map(|(_, packs)| packs).sum();
        if packs >= most || self.last_checkpoint.elapsed() >= CHECKPOINT_PERIOD {
            self.checkpoint_uploaded()?;
        }
        Ok(())
    }

    fn bytes_under_way(&self) -> u64 {
        self.under_way.iter().map(|(bytes, _)| bytes).sum()
    }

    fn new_pack_id(&mut self, kind: PackKind) -> Result<PackId> {
        self.pack_ids_used += 1;
        let id = PackId::new(self.lease.id, kind, self.pack_ids_used);
        id.ok_or_else(|| Error::Refused("the snapshot needs too many packs".to_owned()))
    }

    /// Claims every frame before any is sent, so that collection takes nothing that an earlier lease uploaded.
    fn claim(&self, snapshot: &Snapshot) -> Result<MissingFrames> {
        let mut all = MissingFrames::default();
        for segment in &snapshot.contents.segments {
            for frames in source::frames_of(&self.context.source, segment)?.split(|_, packs| packs == MAX_CLAIMED_PACKS)
            {
                let wanted = self.context.replica.call(&ClaimFrames { lease: self.lease.id, frames })?;
                purges::check_withheld(&self.context.source, &wanted.withheld)?;
                all.absent.merge(&wanted.absent);
                all.lacking.merge(&wanted.lacking);
                all.unusable.merge(&wanted.unusable);
            }
        }
        // Segments share list packs, and another copy or a collection may have come between two claims.
        let in_both: FrameSet =
            all.absent.iter().filter(|at| all.lacking.frames_in(at.pack).next().is_some()).collect();
        all.lacking.merge(&in_both);
        Ok(MissingFrames { absent: all.absent.without(&in_both), ..all })
    }

    /// Decides which frames of a pack are sent, and under which id.
    fn plan(&mut self, pack: PackId, wanted: &MissingFrames) -> Result<PackCopy> {
        let needed: BTreeSet<_> = wanted.lacking.frames_in(pack).collect();
        if needed.is_empty() {
            let needed: BTreeSet<_> = wanted.absent.frames_in(pack).collect();
            let CopyContext { needed_frames, damaged, settings, .. } = &*self.context;
            // Adding to an archived pack takes a thaw, so it gets all that any snapshot may come to need.
            let whole = settings.storage_class == StorageClass::DeepArchive && pack.kind() == Some(PackKind::Data);
            let later = needed_frames.frames_in(pack).chain((0..MAX_FRAMES as u16).filter(|_| whole));
            let later = later.filter(|&frame| !damaged.contains(FrameRef { pack, frame }));
            return Ok(PackCopy { pack, wanted: later.chain(needed.clone()).collect(), needed, carrier: None });
        }
        let carrier = self.new_pack_id(pack.kind().unwrap_or(PackKind::Data))?;
        Ok(PackCopy { pack, wanted: needed.clone(), needed, carrier: Some(carrier) })
    }

    /// Waits until no more than `most` packs are under way.
    fn wait_for_uploads(&mut self, most: usize) -> Result<()> {
        while self.under_way.len() > most {
            match self.under_way.pop_front().map(|(_, task)| task.wait()).transpose()? {
                Some(Sent::Uploaded { pack, members }) => self.uploaded.push((pack, 1 + members)),
                Some(Sent::Lacks(frames)) => {
                    self.context.damaged.merge(&frames);
                    if let Some(at) = frames.iter().next() {
                        return Err(damaged_in_source(at));
                    }
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Has the replica take in what has been uploaded, even if some of the rest has failed.
    fn finish_sending(&mut self, going_well: bool) -> Result<()> {
        let waited = if going_well { self.wait_for_uploads(0) } else { Ok(()) };
        while self.wait_for_uploads(0).is_err() {}
        waited.and(self.checkpoint_uploaded())
    }

    fn checkpoint_uploaded(&mut self) -> Result<()> {
        let most =
            if self.context.settings.takes_bundles() { MAX_BUNDLED_CHECKPOINT_PACKS } else { MAX_CHECKPOINT_PACKS };
        while !self.uploaded.is_empty() {
            let mut total = 0;
            let fitting = self.uploaded.iter().take_while(|(_, packs)| {
                total += packs;
                total <= most
            });
            let count = fitting.count();
            let packs = self.uploaded.drain(..count).map(|(pack, _)| pack).collect();
            self.checkpoint(packs, None)?;
        }
        Ok(())
    }

    fn commit(&mut self, contents: &Contents) -> Result<()> {
        match self.checkpoint(Vec::new(), Some(contents.clone()))? {
            Progress::Committed { .. } => Ok(()),
            other => Err(bad_reply(CheckpointCopy::NAME, format!("a commit ended as {other:?}"))),
        }
    }

    fn checkpoint(&mut self, packs: Vec<PackId>, commit: Option<Contents>) -> Result<Progress> {
        let lease = self.lease.id;
        let number = self.checkpoints;
        let checkpoint = Checkpoint { lease, number, packs, commit };
        let summary = (&checkpoint).into();
        self.checkpoints += 1;
        self.last_checkpoint = Instant::now();
        send_checkpoint(&self.context.replica, &CheckpointCopy(checkpoint), &PollCopy(Poll { lease, number }), summary)
    }
}
