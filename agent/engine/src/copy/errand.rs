//! One lease's part in the copy of one snapshot.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use holdfast_protocol::api::{
    Abandon, AbandonCopy, Call, Checkpoint, CheckpointCopy, ClaimFrames, CopyLease, MAX_CHECKPOINT_PACKS,
    MAX_CLAIMED_PACKS, Poll, PollCopy, Progress, SignCopy, Upload, Wanted,
};
use holdfast_protocol::pack::{self, Checksum, Footer, MAX_FRAMES};
use holdfast_protocol::records::{Contents, Snapshot};
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind};

use super::{Copier, concerns_one_snapshot, purges, source};
use crate::client::bad_reply;
use crate::{Client, Error, Result, Task};

const PACKS_UNDER_WAY: usize = 4;
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(120);

pub struct Errand<'a> {
    copier: &'a mut Copier,
    lease: CopyLease,
    began: Instant,
    under_way: VecDeque<Task<Result<Sent>>>,
    /// Since the last checkpoint.
    uploaded: Vec<PackId>,
    carriers: u32,
    checkpoints: u32,
    last_checkpoint: Instant,
}

/// One pack's journey.
struct Shipment {
    pack: PackId,
    /// What this snapshot needs, and all that is worth taking along.
    needed: BTreeSet<u16>,
    wanted: BTreeSet<u16>,
    /// The id that the frames travel under, if the replica has the pack.
    carrier: Option<PackId>,
}

enum Sent {
    Uploaded(PackId),
    /// Nothing went, since the source cannot give these.
    Lacks(FrameSet),
}

fn unsound(at: FrameRef) -> Error {
    let cause = format!("frame {} of pack {} is missing or unsound; run `holdfast verify` on it", at.frame, at.pack);
    Error::damaged("the source", cause)
}

impl<'a> Errand<'a> {
    pub fn new(copier: &'a mut Copier, lease: CopyLease) -> Self {
        let (under_way, uploaded, now) = (VecDeque::new(), Vec::new(), Instant::now());
        Self { copier, lease, began: now, under_way, uploaded, carriers: 0, checkpoints: 0, last_checkpoint: now }
    }

    /// Returns whether the snapshot is listed. Otherwise the lease is half over, and the next should take over from it.
    pub fn run(mut self, snapshot: &Snapshot) -> Result<bool> {
        let sent = self.send_all(snapshot);
        let kept = self.finish_sending(sent.is_ok());
        let listed = sent.and_then(|whole| kept.map(|()| whole)).and_then(|whole| match whole {
            true => purges::check_kept(&self.copier.source, snapshot)
                .and_then(|()| self.commit(&snapshot.contents))
                .map(|()| true),
            false => Ok(false),
        });
        // After any other failure the lease stays open, and keeps what has come for the next copy.
        if listed.as_ref().is_err_and(concerns_one_snapshot) {
            self.copier.replica.call(&AbandonCopy(Abandon { lease: self.lease.id }))?;
        }
        listed
    }

    fn send_all(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let wanted = self.claim(snapshot)?;
        if let Some(at) = wanted.unusable.iter().next() {
            let cause = format!(
                "frame {} of pack {} is in quarantine; run `holdfast verify --deep` and `holdfast repair` on it",
                at.frame, at.pack
            );
            return Err(Error::damaged("the replica", cause));
        }
        if let Some(at) = wanted.absent.iter().chain(wanted.lacking.iter()).find(|&at| self.copier.damaged.contains(at))
        {
            return Err(unsound(at));
        }
        let half_lease = Duration::from_secs(self.copier.settings.lease.0) / 2;
        for pack in wanted.absent.packs().chain(wanted.lacking.packs()) {
            self.copier.replica.report.check_interrupt()?;
            if self.checkpoints > 0 && self.began.elapsed() > half_lease {
                return Ok(false);
            }
            let shipment = self.plan(pack, &wanted)?;
            let (source, replica, lease) = (self.copier.source.clone(), self.copier.replica.clone(), self.lease);
            self.under_way.push_back(self.copier.workers.io.spawn(move || shipment.send(&source, &replica, lease)));
            self.land(PACKS_UNDER_WAY - 1)?;
            let most = self.copier.checkpoint_packs.min(MAX_CHECKPOINT_PACKS - PACKS_UNDER_WAY);
            if self.uploaded.len() >= most || self.last_checkpoint.elapsed() >= CHECKPOINT_PERIOD {
                self.keep_uploaded()?;
            }
        }
        Ok(true)
    }

    /// Claims all before it sends any, so that collection takes nothing that an earlier lease brought.
    fn claim(&self, snapshot: &Snapshot) -> Result<Wanted> {
        let mut all = Wanted::default();
        for segment in &snapshot.contents.segments {
            for frames in source::frames_of(&self.copier.source, segment)?.split(|_, packs| packs == MAX_CLAIMED_PACKS)
            {
                let wanted = self.copier.replica.call(&ClaimFrames { lease: self.lease.id, frames })?;
                purges::check_withheld(&self.copier.source, &wanted.withheld)?;
                all.absent.merge(&wanted.absent);
                all.lacking.merge(&wanted.lacking);
                all.unusable.merge(&wanted.unusable);
            }
        }
        // Segments share list packs, and another copy or a collection may have come between two claims.
        let torn: FrameSet = all.absent.iter().filter(|at| all.lacking.frames_in(at.pack).next().is_some()).collect();
        all.lacking.merge(&torn);
        Ok(Wanted { absent: all.absent.without(&torn), ..all })
    }

    fn plan(&mut self, pack: PackId, wanted: &Wanted) -> Result<Shipment> {
        let needed: BTreeSet<_> = wanted.lacking.frames_in(pack).collect();
        if needed.is_empty() {
            let needed: BTreeSet<_> = wanted.absent.frames_in(pack).collect();
            let Copier { ahead, damaged, settings, .. } = &*self.copier;
            // Adding to an archived pack takes a thaw, so it gets all that any snapshot may come to need.
            let whole = settings.storage_class == StorageClass::DeepArchive && pack.kind() == Some(PackKind::Data);
            let later = ahead.frames_in(pack).chain((0..MAX_FRAMES as u16).filter(|_| whole));
            let later = later.filter(|&frame| !damaged.contains(FrameRef { pack, frame }));
            return Ok(Shipment { pack, wanted: later.chain(needed.clone()).collect(), needed, carrier: None });
        }
        self.carriers += 1;
        let carrier = PackId::new(self.lease.id, pack.kind().unwrap_or(PackKind::Data), self.carriers);
        let carrier = carrier.ok_or_else(|| Error::Refused("the snapshot needs too many packs".to_owned()))?;
        Ok(Shipment { pack, wanted: needed.clone(), needed, carrier: Some(carrier) })
    }

    /// Waits until no more than `most` packs are under way.
    fn land(&mut self, most: usize) -> Result<()> {
        while self.under_way.len() > most {
            match self.under_way.pop_front().map(Task::wait).transpose()? {
                Some(Sent::Uploaded(pack)) => self.uploaded.push(pack),
                Some(Sent::Lacks(frames)) => {
                    self.copier.damaged.merge(&frames);
                    frames.iter().next().map_or(Ok(()), |at| Err(unsound(at)))?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Has the replica take in what has been uploaded, even if some of the rest has failed.
    fn finish_sending(&mut self, going_well: bool) -> Result<()> {
        let landed = if going_well { self.land(0) } else { Ok(()) };
        while self.land(0).is_err() {}
        landed.and(self.keep_uploaded())
    }

    fn keep_uploaded(&mut self) -> Result<()> {
        if self.uploaded.is_empty() { Ok(()) } else { self.checkpoint(None).map(drop) }
    }

    fn commit(&mut self, contents: &Contents) -> Result<()> {
        match self.checkpoint(Some(contents.clone()))? {
            Progress::Committed { .. } => Ok(()),
            other => Err(bad_reply(CheckpointCopy::NAME, format!("a commit ended as {other:?}"))),
        }
    }

    fn checkpoint(&mut self, commit: Option<Contents>) -> Result<Progress> {
        let (lease, number, commits) = (self.lease.id, self.checkpoints, commit.is_some());
        let call = CheckpointCopy(Checkpoint { lease, number, packs: std::mem::take(&mut self.uploaded), commit });
        (self.checkpoints, self.last_checkpoint) = (number + 1, Instant::now());
        self.copier.replica.ingest(&call, &PollCopy(Poll { lease, number }), commits)
    }
}

impl Shipment {
    fn send(self, source: &Client, replica: &Client, lease: CopyLease) -> Result<Sent> {
        let pieces = source::fetch(source, self.pack, &self.wanted)?;
        let lacking = self.needed.iter().filter(|&frame| !pieces.contains_key(frame));
        let lacking: FrameSet = lacking.map(|&frame| FrameRef { pack: self.pack, frame }).collect();
        if !lacking.is_empty() {
            return Ok(Sent::Lacks(lacking));
        }
        let (id, generation) = self.carrier.map_or((self.pack, lease.generation), |carrier| (carrier, 0));
        let (mut footer, mut parts) = (Footer::new(id, generation, Vec::new()), vec![&pack::HEADER[..]]);
        for piece in pieces.values() {
            footer.carry(piece.frame, piece.key.as_ref(), piece.chunks.clone());
            footer.emptied.extend(piece.emptied.iter());
            parts.push(&piece.stored);
        }
        let tail = footer.to_tail();
        parts.push(&tail);
        let length = footer.frames_end() + tail.len() as u64;
        let upload = Upload { pack: id, length, checksum: Checksum::of_parts(parts.iter().copied()) };
        let sign = SignCopy { lease: lease.id, upload, carries_for: self.carrier.map(|_| self.pack) };
        replica.retry(|| Ok(replica.transport.put(&replica.call_once(&sign)?, &parts)?))?;
        replica.report.tally.stored_bytes.add(length);
        replica.report.tally.bytes.add(length);
        Ok(Sent::Uploaded(id))
    }
}
