//! The frames that snapshots say they need.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::FrameSet;
use holdfast_protocol::api::ReadSegment;
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::records::Snapshot;

use super::outcome::unless_damaged;
use crate::{Reader, Result, Workers, frame_lists};

/// A segment's frames, or why it cannot be read.
type Segment = std::result::Result<FrameSet, String>;

fn read(reader: &Reader, segment: SegmentRef) -> Result<Segment> {
    reader.client.report.check_interrupt()?;
    unless_damaged(reader.client.call(&ReadSegment { segment }))
}

/// The frames of every segment that can be read. [`ListReader`] reports the others, by snapshot.
pub fn listed_frames(reader: &Reader, workers: &Workers, snapshots: &[Snapshot]) -> Result<FrameSet> {
    let distinct: BTreeSet<_> = snapshots.iter().flat_map(|snapshot| &snapshot.contents.segments).copied().collect();
    let mut all = FrameSet::default();
    frame_lists::read_each(&reader.client, workers, &Vec::from_iter(distinct), &mut |_, frames| {
        if let Ok(frames) = unless_damaged(frames)? {
            all.merge(&frames);
        }
        Ok(())
    })?;
    Ok(all)
}

/// Reads one list after another, and keeps the last one's segments for the next.
#[derive(Default)]
pub struct ListReader(BTreeMap<SegmentRef, Segment>);

impl ListReader {
    pub fn of(&mut self, reader: &Reader, snapshot: &Snapshot) -> Result<Segment> {
        let mut before = std::mem::take(&mut self.0);
        for &segment in &snapshot.contents.segments {
            self.0.insert(segment, before.remove(&segment).map_or_else(|| read(reader, segment), Ok)?);
        }
        Ok(self.0.values().try_fold(FrameSet::default(), |mut all, segment| {
            all.merge(segment.as_ref().map_err(String::clone)?);
            Ok(all)
        }))
    }
}
