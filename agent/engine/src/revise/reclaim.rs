//! Freeing the unused chunks inside frames that are still needed.

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::{OpenBackup, PurgeStage};
use holdfast_protocol::{PackId, SlotSet, SnapshotId};
use tracing::info;

use super::signer::Signer;
use super::target::purges;
use super::unused::{
    EmptyingTotals, KeptBySource, Needs, UnusedSlots, empty_withheld, has_encrypted_frames, has_withheld,
    unused_slots_in, withhold_unused,
};
use super::usage::SlotUsage;
use super::vault::{UnlockedVault, each_pack_page};
use crate::Result;

/// A pack is not revised for less than this, which is half of what a frame is padded to, and would seldom free
/// anything.
const LEAST_BYTES: u64 = 2048;

/// The sizes assume that the chunks of a frame are all of one size.
#[derive(Debug, Default)]
pub struct Estimate {
    /// All the unused chunks in frames that snapshots need.
    pub dead_bytes: u64,
    /// The packs that are worth revising, and what that would free.
    pub packs: u64,
    pub freeable_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Freed {
    pub packs: u64,
    /// What is free once the old generations have been deleted.
    pub bytes: u64,
    /// More can be freed when these have ended.
    pub waiting_for: Vec<OpenBackup>,
    /// Left as they were, and why.
    pub packs_skipped: Vec<(PackId, String)>,
    /// All that these may need has been kept.
    pub unreadable: Vec<(SnapshotId, String)>,
}

/// What revising the pack would free, if that pays. Under a lock, the rest of it is stored twice for a while.
fn worthwhile_gain(vault: &UnlockedVault, unused: &UnusedSlots) -> Option<u64> {
    let inside = unused.bytes(|frame| unused.live.contains(&frame));
    let gain = inside + unused.pack.swept_bytes;
    // It must free at least a quarter of the pack under a lock, and a twentieth otherwise.
    let divisor = if vault.locks { 4 } else { 20 };
    (!unused.pack.copied && inside >= LEAST_BYTES && gain * divisor >= unused.pack.length).then_some(gain)
}

/// Reads every tree, and changes nothing.
pub(super) fn estimate_gain(vault: &UnlockedVault) -> Result<Estimate> {
    let mut usage = SlotUsage::default();
    let mut estimate = Estimate::default();
    usage.scan_new_snapshots(&vault.reader(), &mut |_, _| Ok(false))?;
    let needs = Needs { usage: &usage, kept_by_source: &KeptBySource::default() };
    each_pack_page(&vault.client, |mut packs| {
        packs.retain(|pack| has_encrypted_frames(pack) && !usage.needed_in(pack.id).is_empty());
        for unused in vault.map_in_parallel(&packs, |pack| unused_slots_in(vault, needs, pack))? {
            estimate.dead_bytes += unused.bytes(|frame| unused.live.contains(&frame));
            estimate.packs += u64::from(worthwhile_gain(vault, &unused).is_some());
            estimate.freeable_bytes += worthwhile_gain(vault, &unused).unwrap_or(0);
        }
        Ok(())
    })?;
    Ok(estimate)
}

/// It first finishes what an earlier run withheld, so that a vault that is never idle gets there too.
pub(super) fn reclaim_unused(signer: &Signer) -> Result<Freed> {
    // The chunks that a purge has withheld in order to trim them must not be given back.
    let is_purging = purges(&signer.vault.client)?.iter().any(|purge| purge.stage == PurgeStage::Emptying);
    let mut usage = if is_purging { SlotUsage::with_coverage() } else { SlotUsage::default() };
    let mut emptied = EmptyingTotals::default();
    let kept_by_source = KeptBySource::default();
    let mut settle_and_empty = |usage: &mut SlotUsage| -> Result<_> {
        let fenced = signer.wait_for_backups()?;
        usage.scan_new_snapshots(&signer.vault.reader(), &mut |_, _| Ok(false))?;
        empty_withheld(signer, Needs { usage, kept_by_source: &kept_by_source }, &fenced, false, &mut emptied)?;
        Ok(fenced)
    };
    info!("freeing unused chunks");
    let clock = Stopwatch::start();
    let fenced = settle_and_empty(&mut usage)?;
    // Frames that are unused altogether are left to collection, which need not rewrite them.
    withhold_unused(signer, Needs { usage: &usage, kept_by_source: &kept_by_source }, &fenced, |unused| {
        match worthwhile_gain(signer.vault, unused) {
            Some(_) if !has_withheld(&unused.pack) => unused.slots.of_frames(|frame| unused.live.contains(&frame)),
            _ => SlotSet::default(),
        }
    })?;
    let mut fenced = settle_and_empty(&mut usage)?;
    fenced.open.retain(|backup| emptied.waiting && backup.fence < fenced.fence);
    info!(ms = clock.ms(), packs = emptied.packs, bytes = emptied.bytes, "unused chunks freed");
    Ok(Freed {
        packs: emptied.packs,
        bytes: emptied.bytes,
        waiting_for: fenced.open,
        packs_skipped: emptied.skipped.into_iter().collect(),
        unreadable: usage.unreadable.into_iter().collect(),
    })
}
