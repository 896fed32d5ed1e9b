//! Storage classes: which a seed's vault has, and what must hold of them.

use fastrand::Rng;
use holdfast_control::ports::{ObjectKey, Version};
use holdfast_engine::{Client, Reader, Result, thaw};
use holdfast_memory::Memory;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::tiers::{StorageClass, ThawSpeed};
use holdfast_protocol::{PackId, PackKind, Seconds, SnapshotId};

use crate::rig::{self, KEYRING, Line, VAULT};
use crate::{Files, Verdict};

/// Every data pack goes cold, and a frame weighs enough for compaction to pay.
const HEAVY: u64 = 4096;
/// Only a pack of three frames or more goes to Deep Archive.
const LIGHT: u64 = 50;

#[derive(Clone, Copy, Debug)]
pub struct Tiering {
    pub class: StorageClass,
    pub byte_weight: u64,
}

impl Tiering {
    pub const NONE: Self = Self { class: StorageClass::Standard, byte_weight: 1 };

    pub fn draw(rng: &mut Rng, is_replica: bool) -> Self {
        use StorageClass::*;
        let (class, byte_weight) = match (is_replica, rng.u8(..8)) {
            (true, ..3) => (DeepArchive, HEAVY),
            (true, 3..5) => (DeepArchive, LIGHT),
            (_, 5) => (GlacierIr, HEAVY),
            (false, 0) => (StandardIa, HEAVY),
            (false, 1) => (IntelligentTiering, HEAVY),
            _ => return Self::NONE,
        };
        Self { class, byte_weight }
    }

    pub fn is_archive(self) -> bool {
        self.class == StorageClass::DeepArchive
    }

    /// The class by whose rules a pack is maintained.
    pub fn class_of(self, pack: PackId, length: u64) -> StorageClass {
        self.class.of_pack(pack, length * self.byte_weight)
    }

    /// Data is in the vault's class, and all else is hot. An archive also keeps small and rewritten packs hot.
    pub fn check_class(self, memory: &Memory, pack: PackId, (path, version): &(String, Version)) -> Verdict<bool> {
        let found = memory.bucket.class(&ObjectKey { vault: VAULT, path: path.clone() }, version);
        let due = if pack.kind() == Some(PackKind::Data) { self.class } else { StorageClass::Standard };
        if found == due || self.is_archive() && found.is_standard() {
            return Ok(!found.is_standard());
        }
        Err(format!("{path} is in {found:?}, and should be in {due:?}"))
    }
}

/// A restore from an archive that does not wait for a thaw.
pub struct Drill {
    pub snapshot: SnapshotId,
    /// Whether the vault said beforehand that all could be read.
    pub readable: bool,
    pub restored: Result<()>,
}

/// With a `speed`, it first has what is frozen thawed.
pub fn drill(client: &Client, snapshot: &Snapshot, speed: Option<ThawSpeed>) -> Drill {
    let survey = thaw::packs_of(client, [snapshot]).and_then(|all| thaw::survey(client, &Vec::from_iter(all), speed));
    let readable = survey.as_ref().is_ok_and(|survey| survey.frozen.ids.is_empty() && survey.thawing.ids.is_empty());
    let restored = survey.and_then(|_| Files::check_restore(&Reader::new(client.clone(), KEYRING.clone()), snapshot));
    Drill { snapshot: snapshot.id, readable, restored }
}

/// Once all has frozen, one thaw must be enough to restore every snapshot.
pub fn check_thaw(line: &Line) -> Verdict {
    let (client, speed) = (rig::client(line.clone()), ThawSpeed::Bulk);
    let listed = client.snapshots().map_err(|error| error.to_string())?;
    line.memory.world.advance(Seconds::days(10));
    listed.iter().for_each(|listed| drop(drill(&client, &listed.snapshot, Some(speed))));
    line.memory.world.advance(Seconds::hours(speed.hours()));
    let restore = |snapshot: &Snapshot| match drill(&client, snapshot, None) {
        Drill { readable: true, restored: Ok(()), .. } => Ok(()),
        Drill { restored, .. } => Err(format!("snapshot {} is lost after a thaw: {restored:?}", snapshot.id)),
    };
    listed.iter().try_for_each(|listed| restore(&listed.snapshot))
}
