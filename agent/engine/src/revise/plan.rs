//! What a purge would remove, found without changing anything.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use holdfast_protocol::api::{ListedSnapshot, PurgeStage};
use holdfast_protocol::{ChunkId, SnapshotId};

use super::coverage::Coverage;
use super::target::{Target, earlier_purge};
use super::unused::{KeptBySource, Needs, has_encrypted_frames, unused_slots_in};
use super::usage::SlotUsage;
use super::vault::{UnlockedVault, each_pack_page};
use crate::Result;
use crate::tree::{Entry, Kind, TreePath};

#[derive(Clone, Copy, Debug, Default)]
pub struct Match {
    pub is_folder: bool,
    /// The size of its largest version.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub paths: BTreeMap<TreePath, Match>,
    /// The snapshots that have any of the paths. The held ones would be left alone.
    pub snapshots: Vec<ListedSnapshot>,
    /// The other snapshots that would be replaced too, since they need a chunk only in part.
    pub snapshots_to_trim: Vec<ListedSnapshot>,
    /// Paths that do not match and hold some of the same chunks, which therefore stay.
    pub paths_sharing_chunks: BTreeSet<TreePath>,
    pub unreadable: Vec<(SnapshotId, String)>,
    /// The size of the data that no snapshot needs any more, matching or not. It would go too, since nothing tells what
    /// it was.
    pub dead_bytes: u64,
    /// Where an earlier run with the same patterns has got to.
    pub stage: Option<PurgeStage>,
    /// Whether that run must start over, since snapshots may have come and gone unseen.
    pub lapsed: bool,
    /// Whether any pack came from another vault.
    pub is_replica: bool,
}

/// The ids of what the entry holds, and of the stored chunks that it needs.
fn chunk_ids(entry: &Entry) -> impl Iterator<Item = ChunkId> + '_ {
    entry.contents().map(|content| content.id).chain(entry.stored_chunks().map(|chunk| chunk.id))
}

/// Reads every tree.
pub(super) fn plan_purge(vault: &UnlockedVault, target: &Target) -> Result<Plan> {
    let reader = vault.reader();
    let mut usage = SlotUsage::default();
    let mut chunks = HashSet::new();
    let earlier = earlier_purge(vault, &vault.client, target)?;
    let stage = earlier.map(|purge| purge.stage);
    let lapsed = earlier.is_some_and(|purge| purge.lapsed);
    let mut plan = Plan { stage, lapsed, ..Plan::default() };
    let found = target.find(&reader, &mut usage, |entry| {
        let found = plan.paths.entry(entry.key.path.clone()).or_default();
        found.is_folder |= entry.head.as_ref().is_some_and(|head| head.kind == Kind::Folder);
        found.bytes = found.bytes.max(entry.end());
        chunks.extend(chunk_ids(entry));
    })?;
    plan.snapshots = found.into_iter().map(|seen| seen.listed).collect();
    plan.snapshots.sort_by_key(|listed| listed.snapshot.time);
    let mut kept = Coverage::default();
    if !chunks.is_empty() || usage.has_slices() {
        SlotUsage::default().scan_new_snapshots(&reader, &mut |root, entry| {
            if !entry.extents.is_empty() && !target.matches(&reader, root, entry)? {
                kept.add(entry);
                if chunk_ids(entry).any(|id| chunks.contains(&id)) {
                    plan.paths_sharing_chunks.insert(entry.key.path.clone());
                }
            }
            Ok(false)
        })?;
    }
    if kept.has_partial() {
        let slices_part = |entry: &Entry| entry.stored_chunks().any(|chunk| kept.is_partial(chunk.place));
        let scanned = SlotUsage::default().scan_new_snapshots(&reader, &mut |_, entry| Ok(slices_part(entry)))?;
        let matching = BTreeSet::from_iter(plan.snapshots.iter().map(|listed| listed.snapshot.id));
        let others = scanned.into_iter().filter(|seen| seen.picked && !matching.contains(&seen.root.snapshot));
        plan.snapshots_to_trim = others.map(|seen| seen.listed).collect();
    }
    let needs = Needs { usage: &usage, kept_by_source: &KeptBySource::default() };
    each_pack_page(&vault.client, |mut packs| {
        packs.retain(has_encrypted_frames);
        plan.is_replica |= packs.iter().any(|pack| pack.copied);
        let unused = vault.map_in_parallel(&packs, |pack| {
            Ok(unused_slots_in(vault, needs, pack)?.bytes(|_| true) + pack.swept_bytes)
        })?;
        plan.dead_bytes += unused.iter().sum::<u64>();
        Ok(())
    })?;
    plan.unreadable = usage.unreadable.into_iter().collect();
    Ok(plan)
}
