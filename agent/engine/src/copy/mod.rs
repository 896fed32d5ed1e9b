//! Bringing snapshots to a replica, as ciphertext. `docs/internals/copying.md` has the design.
//!
//! All that a copy knows it learns from the two vaults, so it keeps no state, and any machine can carry one on.

mod context;
mod holds;
mod identity;
mod pack;
mod policies;
mod purges;
mod snapshot;
mod source;
mod tags;

use std::collections::{BTreeMap, BTreeSet};

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{
    BeginCopy, ErrorCode, GetKeyring, GetVault, ListDamage, ListDropped, OfferKeyring, SnapshotRef,
};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Bytes, FrameSet, SnapshotId};
use tracing::info;

use self::context::{CopyContext, concerns_one_snapshot};
pub use self::holds::{Holds, release};
use self::identity::SnapshotIdentity;
use self::snapshot::{LeaseOutcome, SnapshotCopy};
use crate::{Client, Error, Result, Workers};

/// A snapshot's copy is given up after this many failures of the kinds that a new lease may get past.
const MAX_FAILURES: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Copied,
    /// The replica lists it already.
    Present,
    /// The replica has had it, and its own retention or its owner has let it go.
    Dropped,
    /// The source has let it go meanwhile.
    Gone,
    /// Damage, or a pack that must first be thawed, keeps it from being whole in the replica, so it is not listed
    /// there.
    Failed(String),
}

pub struct Copier {
    context: CopyContext,
    /// How many packs go between two checkpoints.
    pub checkpoint_packs: usize,
    /// The snapshots that the replica has had and has let go.
    dropped: BTreeSet<SnapshotId>,
    /// How far the replica's log was read to learn of those.
    through: Option<Bytes>,
    /// The tags of the source's snapshots, where they are not those in the records.
    changed_tags: BTreeMap<SnapshotId, Vec<String>>,
}

impl Copier {
    /// Fails unless `replica` is another vault with the same keys.
    pub fn new(source: &Client, replica: &Client, workers: &Workers) -> Result<Self> {
        let from = source.call(&GetVault {})?.config;
        let to = replica.call(&GetVault {})?.config;
        if from.vault == to.vault {
            return Err(Error::Refused(format!(
                "the source and the replica are both vault {}; a replica is a vault of its own, made with --init",
                to.vault
            )));
        }
        if from.keyring != to.keyring {
            return Err(Error::Refused(format!(
                "vault {} has other keys than the source, so it is no replica of it; make one with --init",
                to.vault
            )));
        }
        let context = CopyContext {
            source: source.clone(),
            replica: replica.clone(),
            workers: workers.clone(),
            settings: to.settings,
            needed_frames: FrameSet::default(),
            damaged: FrameSet::default(),
        };
        Ok(Self {
            context,
            checkpoint_packs: 32,
            dropped: BTreeSet::new(),
            through: None,
            changed_tags: BTreeMap::new(),
        })
    }

    /// Copies those of the source's `snapshots` that the replica has never had, in order, and tells what became of
    /// each. The source's holds and tags reach all that the replica has, chosen or not. The holds are returned.
    pub fn copy(mut self, snapshots: &[Snapshot], tell: &mut dyn FnMut(&Snapshot, Outcome)) -> Result<Holds> {
        info!(snapshots = snapshots.len(), "copy started");
        let clock = Stopwatch::start();
        // Holds come first, so that nothing which stops the rest lets a held snapshot expire.
        let in_source = self.context.source.snapshots()?;
        let holds = Holds::of(&self.context.source, &in_source)?;
        let kept = self.context.replica.snapshots()?;
        let lost = holds.apply_to_replica(&self.context.replica, &kept)?;
        tags::apply_to_replica(&in_source, &self.context.replica, &kept)?;
        self.changed_tags = tags::changed_in_source(&in_source);
        drop(in_source);
        let mut hosts = BTreeSet::from_iter(kept.into_iter().map(|kept| kept.snapshot.host));
        for (snapshot, cause) in &lost {
            tell(snapshot, Outcome::Failed(format!("it is held, and cannot leave the replica's trash: {cause}")));
        }
        purges::compare(&self.context.source, &self.context.replica)?;
        if !self.offer_keyring()? {
            self.context
                .replica
                .report
                .warn("the replica keeps a keyring of its own, so its passphrase may be another");
        }
        let wanted = self.select_missing(snapshots, &mut |snapshot, outcome| {
            if lost.iter().all(|(lost, _)| lost.id != snapshot.id) {
                tell(snapshot, outcome);
            }
        })?;
        if !wanted.is_empty() {
            self.find_needed_frames(&wanted)?;
        }
        info!(ms = clock.ms(), snapshots = wanted.len(), "missing snapshots found");
        for snapshot in wanted {
            info!(snapshot = %snapshot.id, "snapshot copy started");
            let snapshot_clock = Stopwatch::start();
            let outcome = match self.copy_snapshot(snapshot) {
                Err(error) if concerns_one_snapshot(&error) => {
                    let kept = self.context.source.snapshots()?.iter().any(|listed| listed.snapshot.id == snapshot.id);
                    if kept { Outcome::Failed(error.to_string()) } else { Outcome::Gone }
                }
                other => other?,
            };
            if matches!(outcome, Outcome::Copied | Outcome::Present) && holds.has(snapshot) {
                holds::hold(&self.context.replica, vec![SnapshotRef { host: snapshot.host, id: snapshot.id }])?;
            }
            if outcome == Outcome::Copied && hosts.insert(snapshot.host) {
                policies::apply_to_replica(&self.context.source, &self.context.replica, snapshot)?;
            }
            info!(
                snapshot = %snapshot.id,
                ms = snapshot_clock.ms(),
                copied = outcome == Outcome::Copied,
                "snapshot copy finished"
            );
            tell(snapshot, outcome);
        }
        info!(ms = clock.ms(), stored_bytes = self.context.replica.report.counters.stored_bytes.get(), "copy finished");
        Ok(holds)
    }

    /// Returns whether the two vaults now have the same keyring.
    fn offer_keyring(&self) -> Result<bool> {
        Ok(self.context.replica.call(&OfferKeyring { keyring: self.context.source.call(&GetKeyring {})? })?.current)
    }

    /// Reports the snapshots that the replica has or has had, and returns the others.
    fn select_missing<'a>(
        &mut self,
        snapshots: &'a [Snapshot],
        tell: &mut dyn FnMut(&Snapshot, Outcome),
    ) -> Result<Vec<&'a Snapshot>> {
        let ids: BTreeSet<_> = snapshots.iter().map(|snapshot| snapshot.id).collect();
        let mut listed = BTreeSet::new();
        let mut renamed = BTreeSet::new();
        for kept in self.context.replica.snapshots()? {
            if kept.trashed.is_some() {
                self.dropped.insert(kept.snapshot.id);
            } else if ids.contains(&kept.snapshot.id) {
                listed.insert(kept.snapshot.id);
            } else {
                renamed.insert(SnapshotIdentity::of(&kept.snapshot));
            }
        }
        loop {
            let page = self.context.replica.call(&ListDropped { after: self.through.take() })?;
            self.dropped.extend(page.snapshots.into_iter().filter(|id| ids.contains(id)));
            self.through = page.through;
            if !page.more {
                break;
            }
        }
        let mut wanted = Vec::new();
        for snapshot in snapshots {
            if listed.contains(&snapshot.id) || renamed.contains(&SnapshotIdentity::of(snapshot)) {
                tell(snapshot, Outcome::Present);
            } else if self.dropped.contains(&snapshot.id) {
                tell(snapshot, Outcome::Dropped);
            } else {
                wanted.push(snapshot);
            }
        }
        Ok(wanted)
    }

    fn find_needed_frames(&mut self, snapshots: &[&Snapshot]) -> Result<()> {
        let segments: BTreeSet<_> = snapshots.iter().flat_map(|snapshot| &snapshot.contents.segments).collect();
        for segment in segments {
            self.context.source.report.check_interrupt()?;
            match source::frames_of(&self.context.source, segment) {
                Ok(frames) => self.context.needed_frames.merge(&frames),
                // It is met again, and reported, with the snapshot that needs it.
                Err(error) if error.is_damage() => {}
                Err(error) => return Err(error),
            }
        }
        // Damage that a key holder has reported does not show in a frame's checksum, so it is asked for.
        let call = |after| ListDamage { after };
        self.context.source.each_page(call, |page| {
            self.context.damaged.merge(&page.reported);
            Ok(page.next)
        })
    }

    /// Takes one lease after another until the snapshot is listed. Each keeps what the one before brought.
    fn copy_snapshot(&mut self, snapshot: &Snapshot) -> Result<Outcome> {
        let begin = BeginCopy {
            snapshot: SnapshotRef { host: snapshot.host, id: snapshot.id },
            host_name: snapshot.host_name.clone(),
            time: snapshot.time,
            order: snapshot.order,
            imported: snapshot.imported,
            tags: self.changed_tags.get(&snapshot.id).cloned(),
            through: self.through.clone(),
        };
        let mut failures = 0;
        loop {
            self.context.replica.report.check_interrupt()?;
            let Some(lease) = self.context.replica.call(&begin)? else { return self.outcome_of_refused(snapshot) };
            let error = match SnapshotCopy::new(&mut self.context, lease, self.checkpoint_packs).run(snapshot) {
                Ok(LeaseOutcome::Committed) => return Ok(Outcome::Copied),
                Ok(LeaseOutcome::NeedsNewLease) => continue,
                Err(error) => error,
            };
            failures += 1;
            match error.code() {
                // A folder's commit finds the packs that it has lost, and the next lease is asked for them.
                Some(ErrorCode::Damaged) if failures < MAX_FAILURES => {}
                Some(ErrorCode::LeaseEnded | ErrorCode::Conflict) if failures < MAX_FAILURES => {
                    // The source may have a new key.
                    self.offer_keyring()?;
                }
                Some(ErrorCode::LeaseEnded | ErrorCode::Conflict) => {
                    return Err(Error::Refused(format!("{error}; another copy may be running into the replica")));
                }
                _ => return Err(error),
            }
            info!(cause = error.code().map(tracing::field::debug), failures, "retrying the snapshot under a new lease");
        }
    }

    /// What the replica has done with a snapshot that it would not take.
    fn outcome_of_refused(&self, snapshot: &Snapshot) -> Result<Outcome> {
        let kept = self.context.replica.snapshots()?.into_iter().find(|kept| kept.snapshot.id == snapshot.id);
        Ok(if kept.is_some_and(|kept| kept.trashed.is_none()) { Outcome::Present } else { Outcome::Dropped })
    }
}
