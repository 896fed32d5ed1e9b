//! Which frames are worth leaving, and how many one backup may leave.

use holdfast_protocol::api::SpaceTerms;
use holdfast_protocol::{FrameRef, FrameSet, Timestamp};

use crate::cache::{FrameUse, Usage};

/// Dead bytes are left alone up to one for so many live ones, and up to a quarter of a frame in any case.
const TOLERATED_ONE_IN: u64 = 6;
/// A backup may store again this many times what the last one stored that was new.
const ALLOWED_PER_NEW_BYTE: u64 = 4;
/// A deletion uploads nothing. So while dead bytes are over one for so many live ones, this much is allowed anyway.
const URGENT_ONE_IN: u64 = 3;
const ALLOWED_IF_URGENT: u64 = 256 << 20;
/// No backup is allowed more than one in so many of its source's bytes.
const ALLOWED_ONE_IN: u64 = 4;
/// While dead bytes are over one for so many live ones, a frame that is nearly dead is left for the sake of restores,
/// even if the vault must keep it.
const SLOW_RESTORE_ONE_IN: u64 = 2;
const NEARLY_DEAD_LIVE_ONE_IN: u64 = 4;

/// A frame that the snapshot needs only a part of.
struct Candidate {
    at: FrameRef,
    frame: FrameUse,
    /// The dead share of the frame plus that of its pack. The pack counts so that one which has been begun is finished,
    /// and can be deleted without being rewritten.
    rank: f64,
}

pub(super) struct Choice<'a> {
    usage: &'a Usage,
    now: Timestamp,
    frame_bytes: u64,
    /// The snapshot's frames as stored: the bytes that it needs, and the others in frames that it might leave.
    live: u64,
    dead: u64,
    /// The bytes that it needs, before compression.
    used: u64,
}

impl<'a> Choice<'a> {
    pub fn new(usage: &'a Usage, now: Timestamp, frame_bytes: usize) -> Self {
        let frames = || usage.packs.values().flatten();
        Self {
            usage,
            now,
            frame_bytes: frame_bytes as u64,
            live: frames().map(|frame| frame.live()).sum(),
            dead: candidates(usage).map(|candidate| candidate.frame.dead()).sum(),
            used: frames().map(|frame| u64::from(frame.used)).sum(),
        }
    }

    pub fn live_bytes(&self) -> u64 {
        self.live
    }

    /// What this backup may store again, before compression, if nothing is owed.
    pub fn earned_bytes(&self) -> u64 {
        let least = if self.dead * URGENT_ONE_IN > self.live { ALLOWED_IF_URGENT } else { 0 };
        self.usage.new_bytes.saturating_mul(ALLOWED_PER_NEW_BYTE).max(least).min(self.used / ALLOWED_ONE_IN)
    }

    /// The deadest frames that are worth leaving. The last may go past the allowance, but never past the quota.
    pub fn frames(&self, terms: SpaceTerms) -> FrameSet {
        let mut chosen = FrameSet::default();
        let tolerated = (self.live / TOLERATED_ONE_IN).max(self.frame_bytes / 4);
        if self.dead <= tolerated {
            return chosen;
        }
        let allowance = self.earned_bytes().saturating_sub(self.usage.owed_bytes);
        // The new data comes first, and is likely to be as much as last time.
        let spare = terms.spare_bytes.map_or(u64::MAX, |spare| spare.saturating_sub(self.usage.new_bytes));
        let mut candidates = Vec::from_iter(candidates(self.usage));
        candidates.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let (mut dead, mut cost) = (self.dead, 0);
        for Candidate { at, frame, .. } in candidates {
            if dead <= tolerated || cost >= allowance {
                break;
            }
            let is_nearly_dead = u64::from(frame.used) * NEARLY_DEAD_LIVE_ONE_IN <= u64::from(frame.plain);
            let helps_restores = is_nearly_dead && dead * SLOW_RESTORE_ONE_IN > self.live;
            if (helps_restores || self.saves_space(at, frame, terms)) && cost + u64::from(frame.used) <= spare {
                chosen.insert(at);
                dead -= frame.dead();
                cost += u64::from(frame.used);
            }
        }
        chosen
    }

    /// To leave a frame costs storing its live bytes twice, for as long as the vault keeps it. That is worth it once
    /// its dead bytes have cost as much. They are taken to have died evenly over its life.
    fn saves_space(&self, at: FrameRef, frame: FrameUse, terms: SpaceTerms) -> bool {
        let age_ms = self.now.0 - at.pack.lease().opened().0;
        frame.dead() as f64 * age_ms as f64 / 2.0 >= frame.live() as f64 * terms.kept_for.millis() as f64
    }
}

fn candidates(usage: &Usage) -> impl Iterator<Item = Candidate> + '_ {
    usage.packs.iter().flat_map(move |(&pack, frames)| {
        let stored: u64 = frames.iter().map(|frame| u64::from(frame.stored)).sum();
        let pack_share = frames.iter().map(|frame| frame.dead()).sum::<u64>() as f64 / stored as f64;
        (0..=u16::MAX).zip(frames).filter_map(move |(number, &frame)| {
            let at = FrameRef { pack, frame: number };
            let rank = frame.dead() as f64 / f64::from(frame.stored) + pack_share;
            (frame.used > 0 && frame.dead() > 0 && !usage.shared.contains(at)).then_some(Candidate { at, frame, rank })
        })
    })
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::{LeaseId, PackId, PackKind, Seconds};

    use super::*;

    const FRAME: u32 = 1000;
    const BRIEFLY: SpaceTerms = SpaceTerms { kept_for: Seconds::days(2), spare_bytes: None };
    const FOR_YEARS: SpaceTerms = SpaceTerms { kept_for: Seconds::days(3000), spare_bytes: None };

    /// Packs from day 0, with so many bytes used of each frame.
    fn usage(packs: &[&[u32]], new_bytes: u64) -> Usage {
        let id = |number| PackId::new(LeaseId::default(), PackKind::Data, number).unwrap();
        let frames = |used: &&[u32]| used.iter().map(|&used| FrameUse { plain: FRAME, stored: FRAME, used }).collect();
        Usage { packs: (0..).map(id).zip(packs.iter().map(frames)).collect(), new_bytes, ..Usage::default() }
    }

    /// What is used of each frame that is chosen on that day.
    fn chosen(usage: &Usage, day: u64, terms: SpaceTerms) -> Vec<u32> {
        let frames = Choice::new(usage, Timestamp(0) + Seconds::days(day), FRAME as usize).frames(terms);
        frames.iter().map(|at| usage.get(at).used).collect()
    }

    #[test]
    fn the_deadest_frames_go_until_little_is_dead() {
        let full = &[1000; 4][..];
        assert_eq!(chosen(&usage(&[full, &[900], &[300], &[100], &[500]], 1000), 99, BRIEFLY), [300, 100]);
        assert!(chosen(&usage(&[full, full, &[1]], 1000), 99, BRIEFLY).is_empty());
    }

    #[test]
    fn a_pack_that_has_been_begun_is_finished_first() {
        assert_eq!(chosen(&usage(&[&[780, 780], &[0, 800], &[770, 770]], 10), 99, BRIEFLY), [800]);
    }

    #[test]
    fn the_longer_a_frame_is_kept_the_deader_it_must_be() {
        let slightly_dead = usage(&[&[800; 4]], 100);
        assert!(chosen(&slightly_dead, 15, BRIEFLY).is_empty());
        assert_eq!(chosen(&slightly_dead, 16, BRIEFLY), [800]);
        assert!(chosen(&usage(&[&[300; 4]], 100), 99, FOR_YEARS).is_empty());
        // A restore of this one would fetch over three times what it needs.
        assert_eq!(chosen(&usage(&[&[300, 300, 300, 250]], 100), 99, FOR_YEARS), [250]);
    }

    #[test]
    fn the_allowance_the_debt_and_the_quota_each_bound_it() {
        let packs = [&[800; 40][..]];
        assert_eq!(chosen(&usage(&packs, 500), 99, BRIEFLY).len(), 3);
        assert_eq!(chosen(&usage(&packs, 0), 99, BRIEFLY).len(), 0);
        assert_eq!(chosen(&Usage { owed_bytes: 1500, ..usage(&packs, 500) }, 99, BRIEFLY).len(), 1);
        assert_eq!(chosen(&usage(&packs, 500), 99, SpaceTerms { spare_bytes: Some(2000), ..BRIEFLY }).len(), 1);
        // After a large deletion it is a quarter of the source, though nothing was new.
        assert_eq!(chosen(&usage(&[&[500; 40]], 0), 99, BRIEFLY).len(), 10);
    }
}
