//! What must be gone once things have been quiet for long enough.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_control::ports::{ListedVersion, ObjectKey, Objects};
use holdfast_memory::Memory;
use holdfast_protocol::envelope::Record;
use holdfast_protocol::pack::Footer;
use holdfast_protocol::tiers::StorageClass;
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind, paths};

use crate::invariants::Invariants;
use crate::setup::VAULT;

/// The tables that may keep rows which no snapshot needs: the vault's own, hosts and their hints, tokens, the log and recent runs.
const LASTING_TABLES: &[u8] = b"CEGHIJLQVWbefghnrtuvwy";

/// Describes everything in the bucket, the catalog and the index that no listed snapshot needs.
pub fn find(memory: &Memory, invariants: &Invariants) -> Vec<String> {
    let trash = invariants.snapshots.iter().filter(|(_, tracked)| tracked.listed.trashed.is_some());
    let mut garbage = Vec::from_iter(trash.map(|(id, _)| format!("snapshot {id} in the trash")));
    let needed = needed_frames(memory, invariants);
    // A pack in a bundle has a row, and no object.
    let mut packs = needed.packs().filter(|pack| invariants.packs[pack].is_bundled()).count() as i32;
    let mut records = BTreeSet::new();
    for (stored, _) in memory.bucket.all_versions(VAULT) {
        let is_needed = match (paths::parse_pack(&stored.path), paths::parse_snapshot(&stored.path)) {
            (Some((pack, _)), _) => {
                packs += 1;
                is_needed_pack(memory, invariants, &needed, pack, &stored)
            }
            (_, Some(snapshot)) => invariants.snapshots.contains_key(&snapshot) && records.insert(snapshot),
            _ => true,
        };
        if !is_needed {
            garbage.push(format!("{} in the bucket", stored.path));
        }
    }

    let contents = memory.table.contents();
    let stray = contents.chunks.values().filter(|place| !needed.contains(place.frame_ref()));
    let stray = stray.filter(|place| !invariants.were_out_of_reach.contains(&place.pack));
    garbage.extend(stray.map(|place| format!("{place:?} in the index")));
    let mut tables = BTreeMap::from([(b'p', -packs), (b's', -(records.len() as i32)), (b'k', -(records.len() as i32))]);
    contents.rows.keys().for_each(|key| *tables.entry(key.partition[0]).or_default() += 1);
    tables.retain(|table, extra| *extra != 0 && !LASTING_TABLES.contains(table));
    garbage.extend(tables.into_iter().map(|(table, extra)| format!("{extra} rows in table {}", char::from(table))));
    garbage
}

/// An archived pack is kept whole.
fn needed_frames(memory: &Memory, invariants: &Invariants) -> FrameSet {
    let mut needed: FrameSet = invariants.snapshots.values().flat_map(|tracked| tracked.frames.iter()).collect();
    let stored = memory.bucket.all_versions(VAULT);
    for pack in Vec::from_iter(needed.packs()) {
        let located = &invariants.packs[&pack];
        let length =
            stored.iter().find(|(stored, _)| stored.path == located.object.0).and_then(|(stored, _)| stored.length);
        if invariants.tiering.class_of(pack, length.unwrap_or_default()) == StorageClass::DeepArchive {
            needed.extend(located.frames.iter().map(|frame| FrameRef { pack, frame: frame.number }));
        }
    }
    needed
}

/// A manifest or a bundle is needed while any of its packs is. Any other pack offers only needed frames, and is over half full,
/// or over a fifth where reading it costs more.
fn is_needed_pack(
    memory: &Memory,
    invariants: &Invariants,
    needed: &FrameSet,
    pack: PackId,
    stored: &ListedVersion,
) -> bool {
    let key = ObjectKey { vault: VAULT, path: stored.path.clone() };
    let bytes =
        memory.bucket.as_if_thawed(|| memory.bucket.get(&key, &stored.version, None)).expect("it was just listed");
    let footer = Footer::from_tail(&bytes).expect("nothing damages a pack here");
    let has_frames = |pack| needed.frames_in(pack).next().is_some();
    if pack.kind() == Some(PackKind::Manifest) {
        let copies = footer.frames.iter().map(|frame| &bytes[frame.offset as usize..frame.range().end as usize]);
        return copies.filter_map(|copy| Footer::from_bytes(copy).ok()).any(|copy| has_frames(copy.pack));
    }
    if pack.is_bundle() {
        let object = (stored.path.clone(), stored.version.clone());
        return footer.members.iter().any(|member| has_frames(*member) && invariants.packs[member].object == object);
    }
    let parts = match invariants.tiering.class_of(pack, bytes.len() as u64) {
        StorageClass::Standard | StorageClass::StandardIa | StorageClass::DeepArchive => 2,
        StorageClass::IntelligentTiering | StorageClass::GlacierIr => 5,
    };
    invariants.packs.get(&pack).filter(|_| has_frames(pack)).is_some_and(|located| {
        let size = |frames: &[holdfast_protocol::pack::Frame]| frames.iter().map(|frame| frame.length).sum::<u32>();
        located.object == (stored.path.clone(), stored.version.clone())
            && located.frames.iter().map(|frame| frame.number).eq(needed.frames_in(pack))
            && size(&located.frames) * parts > size(&footer.frames)
    })
}
