//! Freeing the dead chunks inside frames that are still needed.

use holdfast_protocol::api::OpenBackup;
use holdfast_protocol::{PackId, SlotSet, SnapshotId};

use super::dead::{Dead, Emptied, Spared, View, has_withheld, is_sealed};
use super::look::Look;
use super::{KeyHolder, Turn, each_page};
use crate::Result;

/// Half of what a frame is padded to. Less would seldom free anything.
const LEAST_BYTES: u64 = 2048;

/// Sizes take the chunks of a frame to be all alike.
#[derive(Debug, Default)]
pub struct Estimate {
    /// All the dead chunks in frames that snapshots need.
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

impl KeyHolder {
    /// What revising the pack would free, if that pays. Under a lock, the rest of it is stored twice for a while.
    fn gain(&self, dead: &Dead) -> Option<u64> {
        let inside = dead.bytes(|frame| dead.live.contains(&frame));
        let (gain, least_share) = (inside + dead.pack.swept_bytes, if self.vault.locks { 4 } else { 20 });
        (!dead.pack.copied && inside >= LEAST_BYTES && gain * least_share >= dead.pack.length).then_some(gain)
    }

    /// Reads every tree, and changes nothing.
    pub fn estimate(&self) -> Result<Estimate> {
        let (mut look, mut estimate) = (Look::default(), Estimate::default());
        look.extend(&self.reader(), &mut |_, _| Ok(false))?;
        let view = View { look: &look, spared: &Spared::default() };
        each_page(&self.client, |mut packs| {
            packs.retain(|pack| is_sealed(pack) && !look.needed_in(pack.id).is_empty());
            for dead in self.each(&packs, |pack| self.dead_in(view, pack))? {
                estimate.dead_bytes += dead.bytes(|frame| dead.live.contains(&frame));
                estimate.packs += u64::from(self.gain(&dead).is_some());
                estimate.freeable_bytes += self.gain(&dead).unwrap_or(0);
            }
            Ok(())
        })?;
        Ok(estimate)
    }
}

impl Turn<'_> {
    /// It first finishes what an earlier run withheld, so that a vault that is never idle gets there too.
    pub fn free_dead_chunks(&self) -> Result<Freed> {
        let (mut look, mut emptied, spared) = (Look::default(), Emptied::default(), Spared::default());
        let mut settle_and_empty = |look: &mut Look| -> Result<_> {
            let fenced = self.settle()?;
            look.extend(&self.reader(), &mut |_, _| Ok(false))?;
            self.empty(View { look, spared: &spared }, &fenced, false, &mut emptied)?;
            Ok(fenced)
        };
        let fenced = settle_and_empty(&mut look)?;
        // Frames that are dead altogether are left to collection, which need not rewrite them.
        self.withhold(View { look: &look, spared: &spared }, &fenced, |dead| match self.gain(dead) {
            Some(_) if !has_withheld(&dead.pack) => dead.slots.of_frames(|frame| dead.live.contains(&frame)),
            _ => SlotSet::default(),
        })?;
        let mut fenced = settle_and_empty(&mut look)?;
        fenced.open.retain(|backup| emptied.waiting && backup.fence < fenced.fence);
        Ok(Freed {
            packs: emptied.packs,
            bytes: emptied.bytes,
            waiting_for: fenced.open,
            packs_skipped: emptied.stuck.into_iter().collect(),
            unreadable: look.unreadable.into_iter().collect(),
        })
    }
}
