//! Telling, without a key, that a backup has replaced much of its source with bytes that do not compress.
//!
//! There are two kinds of evidence, and either is enough. Frame lists and stored lengths are the control plane's own,
//! but a frame stays listed while any one file in it is untouched. The host's counts see single files, but may be lies.
//!
//! Data that a backup stores again, to give space back, replaces nothing. It has packs of its own, which do not count.

use std::collections::BTreeSet;

use holdfast_protocol::api::{Rewrite, SnapshotRef};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind};

use super::history::{SnapshotSummary, total};
use super::new_backup::NewBackup;
use crate::base::error::{Result, catch_damage};
use crate::nouns::packs;
use crate::storage::Vault;
use crate::storage::rows::{PackRow, SnapshotRow};

/// Frames in more packs than this are measured by an even sample.
const SAMPLE_PACKS: usize = 1000;
/// This many packs are usually enough to show that a source is far larger than what a backup has added to it.
const FEW_PACKS: usize = 100;
/// The size that a host claims counts up to this many times what its frames take up.
const MAX_RATIO: u64 = 4;
/// A source that has always had fewer files may be a set of archives.
const ARCHIVE_FILES: u64 = 20;

/// What some data frames take up, and the most that they held before compression.
#[derive(Clone, Copy, Default)]
struct FrameSizes {
    stored: u64,
    capacity: u64,
}

/// What a host has uploaded: as stored, and the bounds of that before compression.
struct Uploads {
    added: u64,
    least_plain: u64,
    most_plain: u64,
}

fn percent(bytes: u64, percent: u8) -> u64 {
    (u128::from(bytes) * u128::from(percent) / 100) as u64
}

/// A few files that did not compress before either, such as zipped dumps, are replaced as a matter of course.
/// This goes by earlier snapshots, which the host cannot take back.
fn is_archives(backup: &NewBackup, baseline: &SnapshotSummary, stored: u64) -> bool {
    let mut earlier = backup.history.iter();
    let bound = backup.rules.incompressible_percent;
    bound > 0
        && stored >= percent(baseline.stats.bytes, bound)
        && earlier.all(|summary| summary.source != baseline.source || summary.stats.files < ARCHIVE_FILES)
}

/// The rewrite that the backup is, if it is one when compared with `baseline`.
pub fn rewrite_since(vault: &Vault, backup: &NewBackup, baseline: &SnapshotSummary) -> Result<Option<Rewrite>> {
    let NewBackup { host, contents, rules, .. } = backup;
    if rules.rewrite_percent == 0 {
        return Ok(None);
    }
    let Some(row) = vault.get::<SnapshotRow>(&SnapshotRef { host: host.id, id: baseline.id })? else {
        return Ok(None);
    };
    let before = &row.snapshot.contents.segments;
    let old = frames_of(vault, before, &contents.segments)?;
    let new = frames_of(vault, &contents.segments, before)?;
    let (stored_again, gained): (Vec<_>, Vec<_>) = new.without(&old).iter().partition(|at| at.pack.is_stored_again());
    let Uploads { added, least_plain, most_plain } =
        measure_uploads(vault, backup, baseline, &FrameSet::from_iter(gained))?;
    if added < rules.rewrite_bytes.max(1) || added < percent(most_plain, rules.incompressible_percent) {
        return Ok(None);
    }
    if is_small_share(vault, backup, baseline, &old, added)? {
        return Ok(None);
    }
    let vanished = baseline.stats.bytes.saturating_add(least_plain).saturating_sub(contents.stats.bytes);
    // The frames that data was stored again from are dropped too, and cannot be told from any others.
    let dropped = if stored_again.is_empty() { stored_bytes(vault, &old.without(&new))? } else { 0 };
    if vanished == 0 && dropped == 0 {
        return Ok(None);
    }
    let whole = stored_bytes(vault, &frames_of(vault, before, &[])?)?;
    if is_archives(backup, baseline, whole) {
        return Ok(None);
    }
    let size = match whole {
        0 => baseline.stats.bytes,
        stored => baseline.stats.bytes.min(stored.saturating_mul(MAX_RATIO)),
    };
    // The dropped frames are taken to have compressed as the whole did.
    let dropped = (dropped as f64 * (size as f64 / whole.max(1) as f64).max(1.0)) as u64;
    let rewritten = added.min(vanished.max(dropped));
    let rewrite = Rewrite {
        snapshot: backup.id,
        baseline: baseline.id,
        rewritten_bytes: rewritten,
        of_bytes: size.max(rewritten),
        holds_before: backup.order,
    };
    Ok((rewritten >= rules.rewrite_bytes.max(percent(size, rules.rewrite_percent)).max(1)).then_some(rewrite))
}

/// Whether a few of the baseline's `frames` already show that `added` is too little to be a rewrite. That spares an
/// ordinary backup of a large source the reading of thousands of rows.
fn is_small_share(
    vault: &Vault,
    backup: &NewBackup,
    baseline: &SnapshotSummary,
    frames: &FrameSet,
    added: u64,
) -> Result<bool> {
    let packs: Vec<_> = frames.packs().filter(|pack| pack.kind() == Some(PackKind::Data)).collect();
    if packs.len() <= FEW_PACKS {
        return Ok(false);
    }
    let few = packs.iter().step_by(packs.len().div_ceil(FEW_PACKS));
    let few = few.flat_map(|&pack| frames.frames_in(pack).map(move |frame| FrameRef { pack, frame })).collect();
    let least_size = baseline.stats.bytes.min(stored_bytes(vault, &few)?.saturating_mul(MAX_RATIO));
    Ok(added < percent(least_size, backup.rules.rewrite_percent))
}

/// What the host has uploaded among `frames` since the baseline.
fn measure_uploads(
    vault: &Vault,
    backup: &NewBackup,
    baseline: &SnapshotSummary,
    frames: &FrameSet,
) -> Result<Uploads> {
    let (earlier, later): (Vec<_>, Vec<_>) = backup.history.iter().partition(|summary| summary.order <= baseline.order);
    let later: Vec<_> = later.into_iter().filter(|summary| summary.source == baseline.source).collect();
    let earlier: BTreeSet<_> = earlier.iter().map(|summary| summary.id).collect();
    let counted: BTreeSet<_> = later.iter().map(|summary| summary.id).chain([backup.id]).collect();
    // Old frames that come back, as after a restore, are not uploads. Those of a backup that was interrupted are, but
    // no snapshot's counts include them, so they are the second group.
    let [reported, unreported] = measure(vault, frames, |pack, row| {
        let own = row.host == Some(backup.host.id) && !earlier.contains(&row.lease.snapshot());
        own.then(|| usize::from(!counted.contains(&pack.lease().snapshot())))
    })?;
    let claimed = total(later, |stats| stats.new_bytes).saturating_add(backup.contents.stats.new_bytes);
    // Padding and sampling overstate a little, which in a large import must not look like data that has vanished.
    let floor = |sizes: FrameSizes| percent(sizes.stored, 95);
    let plain = claimed.clamp(floor(reported), reported.capacity);
    let added = reported.stored + unreported.stored;
    Ok(Uploads { added, least_plain: plain + floor(unreported), most_plain: plain + unreported.capacity })
}

/// The frames of those `segments` that `other` lacks. A damaged segment counts as empty, since it must not stop a
/// backup.
fn frames_of(vault: &Vault, segments: &[SegmentRef], other: &[SegmentRef]) -> Result<FrameSet> {
    let shared: BTreeSet<_> = other.iter().map(|segment| segment.hash).collect();
    let own: Vec<_> = segments.iter().filter(|segment| !shared.contains(&segment.hash)).collect();
    let mut frames = FrameSet::default();
    for batch in own.chunks(64) {
        let read = vault.map_parallel(batch, |segment| catch_damage(packs::read_segment(vault, segment)))?;
        for segment in read.iter().flatten() {
            frames.merge(segment);
        }
    }
    Ok(frames)
}

fn stored_bytes(vault: &Vault, frames: &FrameSet) -> Result<u64> {
    measure(vault, frames, |_, _| Some(0)).map(|[sizes]| sizes.stored)
}

/// Adds up the sizes of the data frames in `N` groups. `group_of` picks each pack's group, or leaves the pack out.
fn measure<const N: usize>(
    vault: &Vault,
    frames: &FrameSet,
    group_of: impl Fn(PackId, &PackRow) -> Option<usize>,
) -> Result<[FrameSizes; N]> {
    let packs: Vec<_> = frames.packs().filter(|pack| pack.kind() == Some(PackKind::Data)).collect();
    let step = packs.len().div_ceil(SAMPLE_PACKS).max(1);
    let full = vault.settings().frame_bytes() as u64 + u64::from(vault.settings().chunk_bytes);
    let mut groups = [FrameSizes::default(); N];
    for (pack, row) in vault.get_many::<PackRow>(packs.into_iter().step_by(step))? {
        let Some(sizes) = group_of(pack, &row).map(|at| &mut groups[at]) else { continue };
        for length in frames.frames_in(pack).filter_map(|number| Some(u64::from(row.frame(number)?.frame.length))) {
            sizes.stored += length * step as u64;
            sizes.capacity += length.max(full) * step as u64;
        }
    }
    Ok(groups)
}
