//! What forgetting snapshots would free, from their frame lists. It takes no key.
//!
//! `maintain` deletes a pack once nothing needs it, and rewrites one only when enough of it is dead. So a frame that
//! only one snapshot needs counts only if its pack would then be deleted or rewritten.

use std::collections::{BTreeMap, HashMap};

use holdfast_protocol::api::{ListPacks, ListedSnapshot, PackState};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::{FrameRef, SnapshotId};

use crate::{Client, Result, Workers, frame_lists};

/// Stored bytes that `maintain` would free, beyond those that it would free anyway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Freed {
    /// If all other snapshots stay, those in the trash too.
    pub bytes: u64,
    /// Once the snapshots that are in the trash have gone.
    pub bytes_after_trash: u64,
}

#[derive(Debug, Default)]
pub struct Freeable {
    pub each: HashMap<SnapshotId, Freed>,
    /// If all the chosen snapshots go.
    pub together: Freed,
}

/// The snapshots that need a frame.
#[derive(Clone, Copy, Default)]
enum Holders {
    #[default]
    None,
    /// The chosen one at this position.
    One(u32),
    SeveralChosen,
    /// One that stays is among them.
    Staying,
}

impl Holders {
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            (Self::Staying, _) | (_, Self::Staying) => Self::Staying,
            (Self::One(one), Self::One(other)) if one == other => self,
            _ => Self::SeveralChosen,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Need {
    all: Holders,
    outside_trash: Holders,
}

impl Need {
    fn add(&mut self, other: Self) {
        self.all = self.all.with(other.all);
        self.outside_trash = self.outside_trash.with(other.outside_trash);
    }
}

/// `all` must be every snapshot of the vault. It fails if a frame list is damaged, since that stops collection too.
pub fn freeable(
    client: &Client,
    workers: &Workers,
    all: &[ListedSnapshot],
    is_chosen: &dyn Fn(&ListedSnapshot) -> bool,
) -> Result<Freeable> {
    let needs = needs(client, workers, all, is_chosen)?;
    let mut freeable = Freeable::default();
    client.each_page(
        |after| ListPacks { after },
        |page| {
            client.report.check_interrupt()?;
            // A bundle stays whole until all its members have gone.
            for pack in page.packs.iter().filter(|pack| pack.bundle.is_none()) {
                let need = |frame| needs.get(&FrameRef { pack: pack.id, frame }).copied().unwrap_or_default();
                for (position, bytes) in gains(pack, &|frame| need(frame).all) {
                    freeable.of(all, position).bytes += bytes;
                }
                for (position, bytes) in gains(pack, &|frame| need(frame).outside_trash) {
                    freeable.of(all, position).bytes_after_trash += bytes;
                }
            }
            Ok(page.next)
        },
    )?;
    Ok(freeable)
}

impl Freeable {
    fn of(&mut self, all: &[ListedSnapshot], position: Option<u32>) -> &mut Freed {
        match position {
            Some(position) => self.each.entry(all[position as usize].snapshot.id).or_default(),
            None => &mut self.together,
        }
    }
}

fn needs(
    client: &Client,
    workers: &Workers,
    all: &[ListedSnapshot],
    is_chosen: &dyn Fn(&ListedSnapshot) -> bool,
) -> Result<HashMap<FrameRef, Need>> {
    let mut of_segments = BTreeMap::<SegmentRef, Need>::new();
    for (position, listed) in (0..).zip(all) {
        let holder = if is_chosen(listed) { Holders::One(position) } else { Holders::Staying };
        let need = Need { all: holder, outside_trash: if listed.trashed.is_none() { holder } else { Holders::None } };
        for segment in &listed.snapshot.contents.segments {
            of_segments.entry(*segment).or_default().add(need);
        }
    }
    let segments = Vec::from_iter(of_segments.keys().copied());
    let mut needs = HashMap::<FrameRef, Need>::new();
    frame_lists::read_each(client, workers, &segments, &mut |position, frames| {
        let segment = &segments[position];
        let need = of_segments[segment];
        frames?.iter().chain([segment.at]).for_each(|frame| needs.entry(frame).or_default().add(need));
        Ok(())
    })?;
    Ok(needs)
}

/// What one pack gives back if the snapshot at each position goes, and under `None` if all the chosen ones do.
fn gains(pack: &PackState, holders: &dyn Fn(u16) -> Holders) -> Vec<(Option<u32>, u64)> {
    let mut dead = pack.swept_bytes;
    let mut needed = 0;
    let mut released = BTreeMap::new();
    for frame in &pack.frames {
        let bytes = u64::from(frame.length);
        let releasers = match holders(frame.number) {
            Holders::None => {
                dead += bytes;
                continue;
            }
            Holders::One(position) => vec![Some(position), None],
            Holders::SeveralChosen => vec![None],
            Holders::Staying => Vec::new(),
        };
        needed += bytes;
        releasers.into_iter().for_each(|releaser| *released.entry(releaser).or_default() += bytes);
    }
    let is_rewritten = |dead| pack.compacted_from.is_some_and(|least| dead >= least);
    let waiting = if is_rewritten(dead) { 0 } else { dead };
    let gain = |(releaser, bytes): (Option<u32>, u64)| {
        (bytes == needed || is_rewritten(waiting + bytes)).then_some((releaser, waiting + bytes))
    };
    released.into_iter().filter_map(gain).collect()
}
