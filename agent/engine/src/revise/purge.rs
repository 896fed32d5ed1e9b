//! Erasing paths: replacing the snapshots that name them, and then emptying every slot that no snapshot needs.
//!
//! It must be every such slot, since versions of the paths whose snapshots have expired lie among them, and no tree is
//! left to tell which. So a purge need remember nothing but its stage, and the vault never learns its patterns.
//!
//! The same goes for the unneeded bytes of a chunk that slices keep. Such chunks are withheld with the unused ones, and
//! are trimmed before they are emptied. Bytes that fall out of use later were a kept path's, so the purge comes to an end.

use std::collections::BTreeMap;

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{
    CountRetiredObjects, DeleteStrayFiles, ErrorCode, FenceState, GetVault, OpenBackup, PurgeStage, RaiseFence,
    TrackPurge,
};
use holdfast_protocol::{PackId, PackKind, SnapshotId, Timestamp};
use tracing::info;

use super::bundles::{move_out_of_bundles, note_bundles_left};
use super::rebuild::trim_manifest;
use super::rewrite::Rewriter;
use super::signer::Signer;
use super::target::{Target, earlier_purge, purge_mark};
use super::trim::{Trims, withhold_picked_nodes};
use super::unused::{EmptyingTotals, KeptBySource, Needs, empty_withheld, withhold_unused};
use super::usage::{ScannedSnapshot, SlotUsage};
use super::vault::{each_pack_page, unless_damaged};
use crate::{Client, Error, Reader, Result};

/// Backups may go on storing the paths, and a purge must end all the same.
const MAX_REWRITES: usize = 3;
/// How many leftovers are reported. Any one is enough to keep a purge unfinished.
const MAX_LEFTOVERS: usize = 50;

/// What keeps a purge from being complete, besides locks.
#[derive(Debug)]
pub enum Obstacle {
    /// It has a matching path or a chunk to trim, and was left alone, or it cannot be read.
    Snapshot(SnapshotId, String),
    /// It may hold something that was to go.
    Pack(PackId, String),
    /// It may still come to use something that is to go.
    Backup(OpenBackup),
    /// Something that is stored, or may yet be, and that the catalog cannot vouch for. The text has the next step.
    Leftover(String),
}

#[derive(Debug, Default)]
pub struct Purged {
    /// Each snapshot, and the one that took its place.
    pub replaced: Vec<(SnapshotId, SnapshotId)>,
    pub packs_revised: u64,
    pub obstacles: Vec<Obstacle>,
    /// Objects that wait to be deleted, and when the last of them can be.
    pub remnants: u64,
    pub locked_until: Option<Timestamp>,
    /// Nothing is left.
    pub complete: bool,
}

struct Purge<'a> {
    signer: &'a Signer<'a>,
    target: &'a Target,
    maintain: &'a dyn Fn() -> Result<()>,
    kept_by_source: KeptBySource,
    stage: PurgeStage,
    usage: SlotUsage,
    /// The matching snapshots that stay, and why.
    kept: BTreeMap<SnapshotId, String>,
    emptied: EmptyingTotals,
    purged: Purged,
}

pub(super) fn run_purge(
    signer: &Signer,
    target: &Target,
    source: Option<&Client>,
    maintain: &dyn Fn() -> Result<()>,
) -> Result<Purged> {
    if let Some(source) = source
        && !is_purged_in(signer, source, target)?
    {
        return Err(Error::Refused("the source still holds the paths; run the same purge there first".to_owned()));
    }
    let stage =
        earlier_purge(signer.vault, &signer.vault.client, target)?.map_or(PurgeStage::Complete, |purge| purge.stage);
    let kept_by_source = KeptBySource::by(source)?;
    let mut purge = Purge {
        signer,
        target,
        maintain,
        kept_by_source,
        stage,
        usage: SlotUsage::with_coverage(),
        kept: BTreeMap::new(),
        emptied: EmptyingTotals::default(),
        purged: Purged::default(),
    };
    info!(resumed = stage != PurgeStage::Complete, "purge started");
    let clock = Stopwatch::start();
    if stage == PurgeStage::Complete {
        purge.start_over()?;
    }
    purge.run()?;
    let mut purged = purge.purged;
    let snapshots = purge.kept.into_iter().chain(purge.usage.unreadable);
    purged.obstacles.extend(snapshots.map(|(id, cause)| Obstacle::Snapshot(id, cause)));
    purged.obstacles.extend(purge.emptied.skipped.into_iter().map(|(id, cause)| Obstacle::Pack(id, cause)));
    info!(
        ms = clock.ms(),
        replaced = purged.replaced.len(),
        packs = purge.emptied.packs,
        obstacles = purged.obstacles.len(),
        complete = purged.complete,
        "purge finished"
    );
    Ok(Purged { packs_revised: purge.emptied.packs, ..purged })
}

/// Whether the source has had the same purge. Its stage alone does not tell, since the paths may have been backed up
/// again since.
fn is_purged_in(signer: &Signer, source: &Client, target: &Target) -> Result<bool> {
    let reader = Reader::new(source.clone(), signer.vault.keyring.clone());
    Ok(earlier_purge(signer.vault, source, target)?.is_some_and(|purge| purge.stage.has_emptied())
        && target.find(&reader, &mut SlotUsage::default(), |_| {})?.is_empty())
}

impl Purge<'_> {
    fn run(&mut self) -> Result<()> {
        let mut rewrites = 0;
        let mut trim_rounds = 0;
        let mut maintained = false;
        loop {
            let fenced = self.signer.wait_for_backups()?;
            let found = self.target.find(&self.signer.vault.reader(), &mut self.usage, |_| {})?;
            let found =
                Vec::from_iter(found.into_iter().filter(|scanned| !self.kept.contains_key(&scanned.root.snapshot)));
            if !found.is_empty() {
                rewrites += 1;
                self.replace(found, rewrites <= MAX_REWRITES)?;
                if rewrites > MAX_REWRITES {
                    return Ok(());
                }
                continue;
            }
            if !matches!(self.stage, PurgeStage::Rewriting { .. }) {
                // The time of this scan tells a later run whether it may have missed a snapshot.
                self.advance(self.stage)?;
            }
            info!(stage = ?self.stage, "purge stage started");
            match self.stage {
                PurgeStage::Rewriting { fence } if fenced.settled < fence => return self.wait_for(fenced, fence),
                PurgeStage::Rewriting { .. } => self.withhold(&fenced)?,
                PurgeStage::Emptying => {
                    if self.trim(&fenced, trim_rounds < MAX_REWRITES)? {
                        trim_rounds += 1;
                        continue;
                    }
                    // `maintain` fails if the bucket has snapshots that the catalog does not know, and it settles
                    // unfinished commits.
                    (self.maintain)()?;
                    empty_withheld(
                        self.signer,
                        Needs { usage: &self.usage, kept_by_source: &self.kept_by_source },
                        &fenced,
                        true,
                        &mut self.emptied,
                    )?;
                    if self.emptied.waiting {
                        let fence = fenced.fence;
                        return self.wait_for(fenced, fence);
                    }
                    self.retire_the_rest()?;
                    maintained = true;
                }
                PurgeStage::Deleting { retired } if maintained => return self.count_remnants(retired),
                PurgeStage::Deleting { retired } => {
                    return (self.maintain)().and_then(|()| self.count_remnants(retired));
                }
                PurgeStage::Complete => return Ok(()),
            }
        }
    }

    fn has_no_obstacles(&self) -> bool {
        self.kept.is_empty() && self.usage.unreadable.is_empty() && self.emptied.skipped.is_empty()
    }

    /// Moves to a stage. After an obstacle the purge goes on to erase all else, but the stage is not recorded, so that
    /// a later run comes this way again.
    fn advance(&mut self, stage: PurgeStage) -> Result<()> {
        self.stage = stage;
        if self.has_no_obstacles() { self.record_stage() } else { Ok(()) }
    }

    fn record_stage(&self) -> Result<()> {
        self.signer.call(TrackPurge { mark: purge_mark(self.signer.vault, self.target), stage: self.stage }).map(drop)
    }

    fn start_over(&mut self) -> Result<()> {
        self.stage =
            PurgeStage::Rewriting { fence: self.signer.call(RaiseFence { raise: true, interrupt: false })?.fence };
        self.record_stage()
    }

    fn wait_for(&mut self, fenced: FenceState, fence: u64) -> Result<()> {
        let older = fenced.open.into_iter().filter(|backup| backup.fence < fence);
        self.purged.obstacles.extend(older.map(Obstacle::Backup));
        Ok(())
    }

    fn replace(&mut self, found: Vec<ScannedSnapshot>, may_rewrite: bool) -> Result<()> {
        if !matches!(self.stage, PurgeStage::Rewriting { .. }) {
            self.start_over()?;
        }
        if may_rewrite {
            return self.rewrite(found, &Trims::default());
        }
        let cause = "backups keep storing matching paths";
        self.kept.extend(found.iter().map(|scanned| (scanned.root.snapshot, cause.to_owned())));
        self.usage = SlotUsage::with_coverage();
        Ok(())
    }

    fn rewrite(&mut self, snapshots: Vec<ScannedSnapshot>, trims: &Trims) -> Result<()> {
        info!(snapshots = snapshots.len(), trimming = !trims.is_empty(), "replacing snapshots");
        let mut rewriter = Rewriter::new(self.signer, self.target, trims);
        let reason = if trims.is_empty() { "" } else { "it keeps bytes that no snapshot needs, and " };
        for scanned in snapshots {
            let id = scanned.root.snapshot;
            match unless_damaged(rewriter.replace(scanned)) {
                Ok(Ok(by)) => self.note_replaced(id, by),
                Err(error) if error.code() == Some(ErrorCode::NotFound) => {}
                Err(error) if error.code() != Some(ErrorCode::Conflict) => return Err(error),
                Err(refusal) | Ok(Err(refusal)) => drop(self.kept.insert(id, format!("{reason}{refusal}"))),
            }
        }
        self.usage = SlotUsage::with_coverage();
        Ok(())
    }

    /// A snapshot that is replaced twice in one run is reported once, by the ids that a user can have seen.
    fn note_replaced(&mut self, snapshot: SnapshotId, by: SnapshotId) {
        match self.purged.replaced.iter_mut().find(|(_, earlier)| *earlier == snapshot) {
            Some((_, earlier)) => *earlier = by,
            None => self.purged.replaced.push((snapshot, by)),
        }
    }

    /// Replaces the snapshots that slice a withheld chunk. Returns whether the vault must be scanned again. If not,
    /// either no such chunk is left, or an obstacle says why.
    fn trim(&mut self, fenced: &FenceState, may_rewrite: bool) -> Result<bool> {
        let trims = Trims::find(self.signer, &self.usage, fenced)?;
        if trims.is_empty() {
            return Ok(false);
        }
        let mut scan = SlotUsage::default();
        let mut users =
            scan.scan_new_snapshots(&self.signer.vault.reader(), &mut |_, entry| Ok(trims.concern(entry)))?;
        // One that came since the search for the paths must not lose them unnoticed.
        users.retain(|user| user.picked && self.usage.has_seen(user.root.snapshot));
        let count = users.len();
        users.retain(|user| !self.kept.contains_key(&user.root.snapshot));
        if count > 0 && users.is_empty() {
            return Ok(false);
        }
        if !may_rewrite {
            let cause = "the snapshots that slice its chunks kept changing";
            self.emptied.skipped.extend(trims.places().map(|place| (place.pack, cause.to_owned())));
            return Ok(false);
        }
        withhold_picked_nodes(self.signer, &scan)?;
        self.rewrite(users, &trims).map(|()| true)
    }

    fn withhold(&mut self, fenced: &FenceState) -> Result<()> {
        // Frames that no snapshot needs at all need no revision: one run of `maintain` marks them, and the next removes
        // them.
        (self.maintain)()?;
        (self.maintain)()?;
        let skipped = &mut self.emptied.skipped;
        withhold_unused(
            self.signer,
            Needs { usage: &self.usage, kept_by_source: &self.kept_by_source },
            fenced,
            |unused| {
                if !unused.is_certain {
                    skipped.insert(unused.pack.id, "damage hides what it holds".to_owned());
                }
                unused.slots.iter().chain(unused.partly_needed.iter()).collect()
            },
        )?;
        self.advance(PurgeStage::Emptying)
    }

    /// Rewrites what else may hold a trace of the paths: bundles, and manifests, which repeat the ids of chunks that
    /// are gone. `maintain` then retires the uploads that were never finished, which may hold anything.
    fn retire_the_rest(&mut self) -> Result<()> {
        let has_bundles = move_out_of_bundles(self.signer, &mut self.emptied)?;
        each_pack_page(&self.signer.vault.client, |mut packs| {
            packs.retain(|pack| pack.id.kind() == Some(PackKind::Manifest));
            let failures = self.signer.vault.map_in_parallel(&packs, |pack| trim_manifest(self.signer, pack.id))?;
            let skipped = packs.iter().zip(failures).filter_map(|(pack, failure)| Some((pack.id, failure?)));
            self.emptied.skipped.extend(skipped);
            Ok(())
        })?;
        (self.maintain)()?;
        if has_bundles {
            note_bundles_left(self.signer, &mut self.emptied)?;
        }
        self.advance(PurgeStage::Deleting { retired: self.signer.vault.client.call(&GetVault {})?.now })
    }

    fn count_remnants(&mut self, retired: Timestamp) -> Result<()> {
        let mut leftovers = self.signer.call(DeleteStrayFiles {})?;
        let call = |after| CountRetiredObjects { retired, after };
        self.signer.vault.client.each_page(call, |page| {
            self.purged.remnants += page.objects;
            self.purged.locked_until = self.purged.locked_until.max(page.until);
            leftovers.extend(page.obstacles);
            leftovers.dedup();
            leftovers.truncate(MAX_LEFTOVERS);
            Ok(page.next)
        })?;
        self.purged.obstacles.extend(leftovers.into_iter().map(Obstacle::Leftover));
        if self.purged.remnants == 0 && self.purged.obstacles.is_empty() && self.has_no_obstacles() {
            // This fails if a recovery has emptied the tables that were just counted.
            self.advance(PurgeStage::Complete)?;
            self.purged.complete = true;
        }
        Ok(())
    }
}
