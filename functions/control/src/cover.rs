//! Making sure, before a snapshot is listed, that all it needs is there and locked.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::api::ApiError;
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::{FrameRef, FrameSet, PackId, Timestamp, paths};
use serde::{Deserialize, Serialize};

use crate::catalog::{PackRow, Parent};
use crate::error::{Result, damaged};
use crate::store::Vault;

/// With locks of a few seconds a pass may never be quick enough, and must end all the same.
const MAX_PASSES: u32 = 3;

/// How far a pass over a snapshot's segments has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover {
    next: usize,
    /// The earliest end among the locks so far.
    until: Option<Timestamp>,
    passes: u32,
}

pub enum Covered {
    Partly(Cover),
    /// Everything is locked until then. Without locks, that is now.
    Until(Timestamp),
}

impl Cover {
    fn note(&mut self, until: Timestamp) {
        self.until = Some(self.until.map_or(until, |earliest| earliest.min(until)));
    }
}

impl Vault<'_> {
    /// Goes on through `segments` for about `budget` packs. It skips those of a parent whose locks are long enough.
    pub fn cover(
        &self,
        segments: &[SegmentRef],
        parent: Option<&Parent>,
        mut at: Cover,
        budget: usize,
    ) -> Result<Covered> {
        let floor = self.commit_floor();
        let parent = parent.filter(|parent| !self.locks() || parent.locked_until >= floor);
        let inherited: BTreeSet<_> = parent.iter().flat_map(|parent| &parent.segments).collect();
        let mut spent = 0;
        while let Some(segment) = segments.get(at.next) {
            match parent {
                Some(parent) if inherited.contains(segment) => at.note(parent.locked_until),
                _ if spent >= budget.max(1) => return Ok(Covered::Partly(at)),
                _ => {
                    let mut frames = self.read_segment(segment)?;
                    frames.insert(segment.at);
                    // Reading a segment costs about as much as a batch of rows, however few packs it names.
                    spent += frames.packs().len().max(budget / 100);
                    self.cover_frames(&frames, floor)?.into_iter().for_each(|until| at.note(until));
                }
            }
            at.next += 1;
        }
        if !self.locks() {
            return Ok(Covered::Until(self.now()));
        }
        let essentials = self.extend_essentials(floor)?;
        let until = at.until.map_or(essentials, |until| until.min(essentials));
        if until < self.now() + self.settings().lock && at.passes + 1 < MAX_PASSES {
            return Ok(Covered::Partly(Cover { passes: at.passes + 1, ..Cover::default() }));
        }
        Ok(Covered::Until(until))
    }

    /// Returns the earliest end among the frames' locks.
    fn cover_frames(&self, frames: &FrameSet, floor: Timestamp) -> Result<Option<Timestamp>> {
        let mut rows: BTreeMap<PackId, PackRow> = self.get_many(frames.packs())?;
        rows.retain(|_, row| row.incarnation == self.row.incarnation);
        let row_of = |at: FrameRef| rows.get(&at.pack).and_then(|row| row.frame(at.frame));
        if let Some(at) = frames.iter().find(|&at| row_of(at).is_none()) {
            return Err(lacking(at));
        }
        if !self.locks() {
            return Ok(None);
        }
        let extended = self.extend_packs(rows.clone(), floor)?;
        if let Some(error) = extended.error {
            return Err(error);
        }
        let unknown =
            |at: &FrameRef| extended.missing.contains(&at.pack) && row_of(*at).is_some_and(|row| !row.quarantined);
        let lost: FrameSet = frames.iter().filter(unknown).collect();
        self.quarantine_found(&lost)?;
        lost.iter().next().map_or(Ok(extended.until.into_values().min()), |at| Err(lacking(at)))
    }
}

pub fn lacking(at: FrameRef) -> ApiError {
    let cause = format!("the snapshot needs frame {}, which the vault does not have; run `holdfast verify`", at.frame);
    damaged(paths::pack(at.pack, 0), cause)
}
