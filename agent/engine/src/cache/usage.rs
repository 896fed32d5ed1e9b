//! How much of each of its frames the last snapshot needs. The next backup chooses from this what to store again.

use std::collections::BTreeMap;

use holdfast_protocol::envelope::Record;
use holdfast_protocol::{FrameRef, FrameSet, PackId, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    /// The frames of each pack that the snapshot needs, by number. Those that the source never needed are all zeros.
    pub packs: BTreeMap<PackId, Vec<FrameUse>>,
    /// The new data and tree that the last backup stored, before compression.
    pub new_bytes: u64,
    /// What earlier backups stored again beyond their allowances, since a frame is given up whole.
    pub owed_bytes: u64,
    /// The frames that others were found to need, and since when that has been remembered.
    pub shared: FrameSet,
    pub shared_since: Timestamp,
}

impl Record for Usage {
    const KIND: [u8; 2] = *b"cs";
}

impl Usage {
    pub fn get(&self, at: FrameRef) -> FrameUse {
        self.packs.get(&at.pack).and_then(|frames| frames.get(usize::from(at.frame))).copied().unwrap_or_default()
    }
}

/// For a frame that another backup wrote, the two sizes are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameUse {
    /// Its size before compression.
    pub plain: u32,
    pub stored: u32,
    /// How much of `plain` the snapshot needs.
    pub used: u32,
}

impl FrameUse {
    /// How much of it as stored the snapshot does not need, if all of it compressed alike.
    pub fn dead(self) -> u64 {
        u64::from(self.stored) * u64::from(self.plain.saturating_sub(self.used)) / u64::from(self.plain.max(1))
    }

    pub fn live(self) -> u64 {
        u64::from(self.stored) - self.dead()
    }
}
