//! Chooses each data frame's zstd level.
//!
//! While the link or a disk holds a backup up, its cores are idle, and a higher level costs no time. A level that is
//! too slow takes away the very signs that led to it, so the next frame goes back to the usual one.

use std::time::{Duration, Instant};

use super::options::Options;
use crate::platform::{self, Usage};

/// Level 6 has four fifths of level 9's gain for half of its added time, so it comes first.
const RAISED_LEVEL: i32 = 6;
const HIGHEST_LEVEL: i32 = 9;
const FRAMES_BEFORE_HIGHEST: u32 = 16;
const STARTING_PACKS: usize = 3;
/// Data that keeps more of its size than this is compressed already, and no level gains much on it.
const INCOMPRESSIBLE_RATIO: f64 = 0.9;
/// How many bytes a second even a slow core compresses at a raised level.
const SLOW_CORE_RATE: f64 = 16e6;
/// The source's disk is the limit once this share of the cores is idle, and until less than the second share is.
const IDLE_TO_RAISE: f64 = 0.5;
const IDLE_TO_STAY: f64 = 0.15;
const LOAD_PERIOD: Duration = Duration::from_millis(250);
const BATTERY_PERIOD: Duration = Duration::from_secs(30);

/// How the uploads keep up with the packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uploads {
    /// Too few packs have been made to tell.
    Starting,
    KeepingUp,
    Behind,
}

/// How long the last few packs took to fill, and how long they then waited for room among the uploads. Uploads that
/// share a link tend to end together, so one pack alone says little.
#[derive(Clone, Copy, Default)]
pub(super) struct UploadHistory {
    packs: usize,
    filling: Duration,
    waiting: Duration,
}

impl UploadHistory {
    pub fn note_pack(&mut self, filling: Duration, waiting: Duration) {
        self.packs += 1;
        self.filling = self.filling * 3 / 4 + filling;
        self.waiting = self.waiting * 3 / 4 + waiting;
    }

    /// `sending` uploads have their whole pack, and wait only for the vault.
    pub fn state(self, sending: usize) -> Uploads {
        match self.packs {
            ..STARTING_PACKS if sending < 2 => Uploads::Starting,
            ..STARTING_PACKS => Uploads::Behind,
            // A shorter wait would not make up for the time that a higher level takes.
            _ if sending > 0 && self.waiting > self.filling / 2 => Uploads::Behind,
            _ => Uploads::KeepingUp,
        }
    }
}

/// What the process and the machine had done by some moment.
#[derive(Clone, Copy)]
struct Load {
    at: Instant,
    own: Usage,
    /// The time that the machine's cores have been idle, added up.
    idle: Duration,
}

impl Load {
    fn now() -> Option<Self> {
        Some(Self { at: Instant::now(), own: platform::own_usage()?, idle: platform::idle_time()? })
    }

    /// The share of `threads` cores that neither this process nor another has used since `before`.
    fn idle_share(&self, before: &Self, threads: usize) -> f64 {
        let whole = (self.at - before.at) * threads as u32;
        let unused = whole.saturating_sub(self.own.cpu.saturating_sub(before.own.cpu));
        unused.min(self.idle.saturating_sub(before.idle)).div_duration_f64(whole)
    }
}

pub(super) struct LevelChooser {
    usual: i32,
    may_rise: bool,
    threads: usize,
    upload_limit: Option<u64>,
    load: Option<Load>,
    waits_for_source: bool,
    /// For how many frames in a row something other than the processor has been the limit.
    frames_held_up: u32,
    is_on_battery: fn() -> bool,
    /// When the power was last looked at, and whether it came from a battery.
    power: Option<(Instant, bool)>,
}

impl LevelChooser {
    pub fn new(options: &Options, threads: usize) -> Self {
        Self {
            usual: options.compression,
            may_rise: options.raises_compression && !options.background,
            threads,
            upload_limit: options.upload_limit,
            load: None,
            waits_for_source: false,
            frames_held_up: 0,
            is_on_battery: platform::is_on_battery,
            power: None,
        }
    }

    /// `ratio` is the share of its size that the last frame kept.
    pub fn next_level(&mut self, uploads: Uploads, ratio: f64) -> i32 {
        if self.may_rise
            && self.load.is_none_or(|load| load.at.elapsed() >= LOAD_PERIOD)
            && let Some(load) = Load::now()
        {
            self.note(load);
        }
        self.choose(uploads, ratio, Instant::now())
    }

    fn note(&mut self, load: Load) {
        let Some(before) = self.load.replace(load) else { return };
        let least_idle = if self.waits_for_source { IDLE_TO_STAY } else { IDLE_TO_RAISE };
        self.waits_for_source =
            load.own.blocks_read > before.own.blocks_read && load.idle_share(&before, self.threads) >= least_idle;
    }

    fn choose(&mut self, uploads: Uploads, ratio: f64, now: Instant) -> i32 {
        let waits_for_vault = match uploads {
            // Most backups end before their uploads can show anything, but a limit on the rate is known from the start.
            Uploads::Starting => {
                self.upload_limit.is_some_and(|limit| (limit as f64) < ratio * SLOW_CORE_RATE * self.threads as f64)
            }
            Uploads::KeepingUp => false,
            Uploads::Behind => true,
        };
        let is_held_up = waits_for_vault || self.waits_for_source;
        self.frames_held_up = if is_held_up { self.frames_held_up.saturating_add(1) } else { 0 };
        if !self.may_rise || !is_held_up || ratio > INCOMPRESSIBLE_RATIO || self.saves_power(now) {
            return self.usual;
        }
        self.usual.max(if self.frames_held_up > FRAMES_BEFORE_HIGHEST { HIGHEST_LEVEL } else { RAISED_LEVEL })
    }

    fn saves_power(&mut self, now: Instant) -> bool {
        self.power.take_if(|(at, _)| now - *at >= BATTERY_PERIOD);
        self.power.get_or_insert_with(|| (now, (self.is_on_battery)())).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: f64 = 0.2;

    fn chooser(options: Options) -> LevelChooser {
        LevelChooser { is_on_battery: || false, ..LevelChooser::new(&options, 2) }
    }

    fn rising() -> Options {
        Options { raises_compression: true, ..Options::default() }
    }

    fn levels(chooser: &mut LevelChooser, uploads: Uploads, ratio: f64, frames: usize) -> Vec<i32> {
        (0..frames).map(|_| chooser.choose(uploads, ratio, Instant::now())).collect()
    }

    #[test]
    fn uploads_are_behind_while_packs_wait_long_for_them_and_the_link_is_busy() {
        use Uploads::{Behind, KeepingUp, Starting};
        let mut history = UploadHistory::default();
        let mut after_a_wait_of = |seconds| {
            history.note_pack(Duration::from_secs(1), Duration::from_secs(seconds));
            [0, 1, 2].map(|sending| history.state(sending))
        };
        assert_eq!([0, 0].map(&mut after_a_wait_of), [[Starting, Starting, Behind]; 2]);
        assert_eq!(after_a_wait_of(1), [KeepingUp; 3]);
        assert_eq!([3, 0, 0].map(&mut after_a_wait_of), [[KeepingUp, Behind, Behind]; 3]);
        assert_eq!(after_a_wait_of(0), [KeepingUp; 3]);
    }

    #[test]
    fn the_level_rises_while_uploads_are_behind_and_falls_as_soon_as_they_are_not() {
        let chooser = &mut chooser(rising());
        assert_eq!(levels(chooser, Uploads::Starting, TEXT, 2), [3, 3]);
        assert_eq!(levels(chooser, Uploads::Behind, TEXT, 18), [[6; 16].as_slice(), &[9, 9]].concat());
        assert_eq!(levels(chooser, Uploads::Behind, 0.99, 2), [3, 3]);
        assert_eq!(levels(chooser, Uploads::Behind, TEXT, 1), [9]);
        assert_eq!(levels(chooser, Uploads::KeepingUp, TEXT, 1), [3]);
        assert_eq!(levels(chooser, Uploads::Behind, TEXT, 1), [6]);
    }

    #[test]
    fn a_low_limit_on_uploads_raises_it_until_the_uploads_can_tell() {
        let chooser = &mut chooser(Options { upload_limit: Some(2_000_000), ..rising() });
        assert_eq!(levels(chooser, Uploads::Starting, TEXT, 1), [6]);
        // So little is left of such data that the processor is the limit all the same.
        assert_eq!(levels(chooser, Uploads::Starting, 0.01, 1), [3]);
        assert_eq!(levels(chooser, Uploads::KeepingUp, TEXT, 1), [3]);
    }

    #[test]
    fn a_given_level_the_background_and_a_battery_each_keep_it_down() {
        for options in [Options::default(), Options { background: true, ..rising() }] {
            assert_eq!(levels(&mut chooser(options), Uploads::Behind, TEXT, 20), [3; 20]);
        }
        let (mut chooser, now) = (chooser(rising()), Instant::now());
        assert_eq!(chooser.choose(Uploads::Behind, TEXT, now), 6);
        chooser.is_on_battery = || true;
        assert_eq!(chooser.choose(Uploads::Behind, TEXT, now + BATTERY_PERIOD), 3);
    }

    #[test]
    fn a_slow_source_raises_it_only_while_cores_are_idle() {
        let mut chooser = chooser(rising());
        let own = Usage { cpu: Duration::ZERO, blocks_read: 0 };
        let mut load = Load { at: Instant::now(), own, idle: Duration::ZERO };
        chooser.note(load);
        let mut after_a_second = |blocks_read, own_ms, idle_ms| {
            load.at += Duration::from_secs(1);
            load.own.blocks_read += blocks_read;
            load.own.cpu += Duration::from_millis(own_ms);
            load.idle += Duration::from_millis(idle_ms);
            chooser.note(load);
            chooser.choose(Uploads::KeepingUp, TEXT, load.at)
        };
        assert_eq!(after_a_second(0, 500, 1500), 3, "no disk was read");
        assert_eq!(after_a_second(9, 500, 100), 3, "other programs have the cores");
        assert_eq!(after_a_second(9, 1900, 9000), 3, "the idle cores are not ours to use");
        assert_eq!(after_a_second(9, 1400, 600), 3, "too little is idle to begin");
        assert_eq!(after_a_second(9, 500, 1500), 6);
        assert_eq!(after_a_second(9, 1400, 600), 6, "enough is idle to go on");
        assert_eq!(after_a_second(9, 1900, 100), 3, "the processor is the limit");
    }
}
