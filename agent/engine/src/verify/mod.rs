//! Verification with the key: decrypts frames, checks ids, and checks each frame list against its tree.
//!
//! It first reads each data frame once, however many snapshots need it, and notes what every slot holds. It next puts
//! the sliced chunks together. It then checks the trees against those notes, so a damaged path is known as soon as it is
//! met. It changes nothing in the vault.

mod frames;
mod lists;
mod outcome;
mod slices;
mod slot_table;
mod trees;

use std::sync::Arc;

use holdfast_plumbing::Stopwatch;
use holdfast_protocol::api::Host;
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{FrameRef, FrameSet, PackKind};
use tracing::info;

use self::frames::FrameChecker;
pub use self::outcome::{Fault, Outcome, Unrestorable};
use self::slices::WrongSlices;
use self::trees::TreeChecker;
use crate::{Reader, Result, Workers};

#[derive(Clone, Debug)]
pub struct Options {
    /// The share of the data frames to read, above 0 and up to 1. Trees and lists are always read in full.
    pub sample: f64,
    /// Decides which frames the sample has.
    pub seed: u64,
    /// Frames that are read besides the sample, if a snapshot needs them.
    pub suspects: FrameSet,
}

/// Checks `snapshots`, and tells `on_problem` of each finding, one snapshot after another.
pub fn verify(
    reader: &Arc<Reader>,
    workers: &Workers,
    snapshots: &[Snapshot],
    options: &Options,
    on_problem: &mut dyn FnMut(Unrestorable),
) -> Result<Outcome> {
    info!(snapshots = snapshots.len(), "reading the frame lists");
    let clock = Stopwatch::start();
    let listed = lists::listed_frames(reader, workers, snapshots)?;
    let data: FrameSet = listed.iter().filter(|at| at.pack.kind() == Some(PackKind::Data)).collect();
    let mut frames = FrameChecker::new(reader, workers, &options.suspects)?;
    frames.outcome.frames = data.iter().count() as u64;
    let chosen = sample(&data, options);
    frames.not_sampled = data.without(&chosen);
    info!(ms = clock.ms(), data_frames = frames.outcome.frames, "frame lists read");

    info!(frames = chosen.iter().count(), "checking frames");
    let clock = Stopwatch::start();
    frames.read(&chosen)?;
    let Outcome { chunks_read, damaged, .. } = &frames.outcome;
    info!(ms = clock.ms(), chunks = chunks_read, damaged_frames = damaged.len(), "frames checked");

    // A snapshot shares nodes and segments only with its parent, so each source's snapshots go in the order of time.
    let mut ordered: Vec<_> = snapshots.iter().collect();
    ordered.sort_by_key(|snapshot| (snapshot.host, snapshot.contents.source.0, snapshot.time));
    info!("checking trees");
    let clock = Stopwatch::start();
    let left_out = |at| frames.not_sampled.contains(at) || frames.outcome.damaged.contains_key(&at);
    let wrong_slices = WrongSlices::find(reader, workers, &ordered, left_out)?;
    let mut trees = TreeChecker::new(reader, &mut frames, wrong_slices);
    ordered.into_iter().try_for_each(|snapshot| trees.check(snapshot, on_problem))?;

    let mut outcome = frames.outcome;
    info!(ms = clock.ms(), nodes = outcome.nodes_read, "trees checked");
    outcome.sound = outcome.sound.without(&outcome.damaged.keys().copied().collect());
    for (at, fault) in outcome.damaged.iter_mut().filter(|(_, fault)| fault.planted && fault.host.is_none()) {
        // A rebuilt catalog does not know who uploaded a pack, but the snapshot of the same lease does.
        let snapshot = snapshots.iter().find(|snapshot| snapshot.id == at.pack.lease().snapshot());
        fault.host = snapshot.map(|snapshot| Host { id: snapshot.host, name: snapshot.host_name.clone() });
    }
    Ok(outcome)
}

/// Draws the share exactly, rounded up, with the same chance for every frame.
fn sample(frames: &FrameSet, options: &Options) -> FrameSet {
    let mut left = frames.iter().count() as u64;
    let mut wanted = (left as f64 * options.sample).ceil() as u64;
    let mut random = blake3::Hasher::new().update(&options.seed.to_be_bytes()).finalize_xof();
    let draw = |&at: &FrameRef| {
        let mut bytes = [0; 8];
        random.fill(&mut bytes);
        let drawn = u64::from_be_bytes(bytes) % left < wanted;
        (left, wanted) = (left - 1, wanted - u64::from(drawn));
        drawn || options.suspects.contains(at)
    };
    frames.iter().filter(draw).collect()
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::PackId;

    use super::*;

    #[test]
    fn a_sample_has_its_share_and_the_suspects_and_reaches_every_frame() {
        let all: FrameSet = (0..40).map(|frame| FrameRef { pack: PackId::default(), frame }).collect();
        let mut seen = FrameSet::default();
        for seed in 0..200 {
            let drawn = sample(&all, &Options { sample: 0.11, seed, suspects: FrameSet::default() });
            assert_eq!(drawn.iter().count(), 5);
            seen.merge(&drawn);
        }
        assert_eq!(seen, all);
        assert_eq!(sample(&all, &Options { sample: 0.01, seed: 0, suspects: all.clone() }), all);
    }
}
