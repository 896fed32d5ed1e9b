//! The kind of vault that a seed gets, and how often things go wrong in it.

use fastrand::Rng;
use holdfast_control::{Options, Sampling};
use holdfast_protocol::Seconds;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::Settings;

use crate::scheduler::Chances;
use crate::setup;
use crate::tearing::Commits;
use crate::tiers::Tiering;

const LOCK: Seconds = Seconds::days(8);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hosting {
    /// A stack whose renewals are on time, and whose functions time out.
    StackOnTime,
    /// A stack whose locks may lapse, and whose workers may sleep for weeks.
    StackWithDelays,
    /// A folder has no locks, versions or state machines, so each caller runs the steps itself.
    Folder,
}

#[derive(Debug)]
pub struct Config {
    pub hosting: Hosting,
    /// The seed of the ports in memory.
    pub ports_seed: u64,
    pub options: Options,
    pub chances: Chances,
    pub tiering: Tiering,
    pub settings: Settings,
    pub policy: Policy,
    /// For every fourth seed, the vault is a replica of another.
    pub is_replica: bool,
    /// For every fifth seed, packs are out of reach for a while. An archive has no outages, since its packs freeze.
    pub has_outages: bool,
    /// Whether the story has `forget --now`, which a store with locks refuses.
    pub skips_trash: bool,
    /// Only a stack with delays has torn commits, since one that stalls could keep a renewal from being on time.
    pub commits: Commits,
    /// For every third seed, the vault begins as Holdfast's first version laid it out.
    pub has_single_layout: bool,
    /// For two seeds in thirteen, two files are edited before each backup.
    pub has_edits: bool,
    /// For two other seeds in thirteen, a backup stores data again to give space back. A replica has no backups.
    pub leaves_a_frame: bool,
}

impl Config {
    pub fn draw(seed: u64, rng: &mut Rng) -> Self {
        use Hosting::*;
        let hosting = pick(rng, [StackOnTime, StackWithDelays, StackWithDelays, StackWithDelays, Folder, Folder]);
        let ports_seed = rng.u64(..);
        let options = draw_options(rng);
        let chances = draw_chances(rng);
        let lease = Seconds::days(pick(rng, [1, 7, 20, 20]));
        let is_replica = seed % 4 == 3;
        let tiering = if hosting == Folder { Tiering::NONE } else { Tiering::draw(rng, is_replica) };
        let mut settings = Settings { lock: LOCK, lease, storage_class: tiering.class, ..setup::settings() };
        if tiering.is_archive() {
            // At four times the source's pack size, all its packs are bundled.
            settings.pack_bytes *= pick(rng, [1, 4, 4]);
        }
        let keep_all = Seconds::days(pick(rng, [1, 9999, 9999]));
        // A frame has only a few chunks here, so the runs are short.
        let sampling = (hosting != Folder).then_some(Sampling { run: 2, leading: 1 });
        Self {
            hosting,
            ports_seed,
            options: Options { byte_weight: tiering.byte_weight, sampling, ..options },
            chances,
            tiering,
            settings,
            policy: Policy { all: keep_all, daily: Seconds(0), ..Policy::default() },
            is_replica,
            has_outages: seed % 5 == 4 && !tiering.is_archive(),
            skips_trash: hosting == Folder && seed % 7 < 4,
            commits: match hosting {
                Folder => Commits::AtOnce,
                StackWithDelays if seed % 11 < 6 => Commits::Torn,
                StackWithDelays | StackOnTime => Commits::Whole,
            },
            has_single_layout: seed % 3 == 1,
            has_edits: (7..9).contains(&(seed % 13)),
            leaves_a_frame: seed % 13 < 2 && !is_replica,
        }
    }
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// Steps are tiny, so that every run takes many of them.
fn draw_options(rng: &mut Rng) -> Options {
    Options {
        min_compaction_bytes: 1,
        step_time: Seconds(pick(rng, [0, 0, 300])),
        rows_per_step: pick(rng, [2, 5, 50]),
        chunks_per_step: pick(rng, [1, 50]),
        bytes_per_step: pick(rng, [1, 1 << 20]),
        packs_per_shard: pick(rng, [12, 1000, 1000]),
        segments_per_shard: pick(rng, [1, 10]),
        hosts_per_shard: pick(rng, [2, 10]),
        entries_per_checkpoint: pick(rng, [2, 5]),
        steps_per_execution: pick(rng, [4, 50]),
        shards_in_plan: pick(rng, [0, 3, 8]),
        ..Options::default()
    }
}

fn draw_chances(rng: &mut Rng) -> Chances {
    Chances {
        switch: pick(rng, [0.02, 0.3, 1.0]),
        fault: pick(rng, [0.0, 0.01, 0.05, 0.15]),
        stall: pick(rng, [0.0, 0.0, 0.01]),
        duplicate: pick(rng, [0.0, 0.03, 0.15]),
    }
}
