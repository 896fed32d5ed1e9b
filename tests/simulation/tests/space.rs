//! What long histories leave in a vault that only `maintain` looks after, with the real agent over ports in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use holdfast_control::{Options, Sampling};
use holdfast_engine::backup::{self, Batcher, Reused, Source};
use holdfast_engine::platform::Stamp;
use holdfast_engine::tree::{Cursor, Head, Kind, Meta, Time, TreePath};
use holdfast_engine::{Client, Result, Workers};
use holdfast_memory::Memory;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{
    AlertRules, ListAlerts, Locate, Quota, ReadSegment, RunStatus, SetAlertRules, SetPolicy, SetQuota, Task,
};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::{Settings, Snapshot};
use holdfast_simulation::admin;
use holdfast_simulation::setup::{self, Connection, HOST_KEYS, VAULT};
use tempfile::TempDir;

const PAGE: usize = 4096;
const PAGES: usize = 384;
/// A day rewrites about 2% of the pages.
const DAILY_PAGES: usize = 7;
const DAYS: usize = 28;

/// Files of random pages. Each has a version, which stands for its time.
#[derive(Clone)]
struct Pages {
    files: BTreeMap<usize, (i64, Vec<u8>)>,
    /// It then comes in reverse order and with no stamps, as from a tar archive.
    is_archive: bool,
    rng: Rng,
}

impl Pages {
    fn in_files(count: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let file = |number| {
            let mut bytes = vec![0; PAGES / count * PAGE];
            rng.fill(&mut bytes);
            (number, (0, bytes))
        };
        let files = (0..count).map(file).collect();
        Self { files, is_archive: false, rng }
    }

    fn edit(&mut self, pages: usize) {
        for _ in 0..pages {
            let file = self.rng.usize(..self.files.len());
            let (version, bytes) = self.files.values_mut().nth(file).unwrap();
            let start = self.rng.usize(..bytes.len() / PAGE) * PAGE;
            self.rng.fill(&mut bytes[start..start + PAGE]);
            *version += 1;
        }
    }

    fn bytes(&self) -> u64 {
        self.files.values().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

impl Source for Pages {
    fn paths(&self) -> Vec<TreePath> {
        vec![TreePath::root()]
    }

    fn add_entries(&mut self, feed: &mut Batcher) -> Result<()> {
        let head = || Head { kind: Kind::File, meta: Meta::default() };
        let mut files = Vec::from_iter(&self.files);
        if self.is_archive {
            files.reverse();
        }
        for (number, (version, bytes)) in files {
            let path = TreePath::from_slashes(format!("{number:04}").as_bytes());
            let stamp =
                Stamp { size: bytes.len() as u64, mtime: Time { seconds: *version, nanos: 0 }, ..Stamp::default() };
            let reused = if self.is_archive { Reused::Nothing } else { feed.reuse(&path, head, stamp)? };
            let offset = match reused {
                Reused::All => continue,
                Reused::Until(offset) => offset as usize,
                Reused::Nothing => feed.begin(path, head(), (!self.is_archive).then_some(stamp)).map(|()| 0)?,
            };
            feed.contents(&bytes[offset..])?.expect("memory can be read");
            feed.end()?;
        }
        Ok(())
    }

    fn can_repeat(&self) -> bool {
        !self.is_archive
    }

    fn is_sorted(&self) -> bool {
        !self.is_archive
    }
}

/// What a backup stored that was new, and what it stored again.
#[derive(Debug, PartialEq)]
struct Stored {
    new: u64,
    again: u64,
}

const NOTHING: Stored = Stored { new: 0, again: 0 };

/// It keeps three snapshots. Its frames have 64 KiB.
struct Vault {
    owner: Connection,
    admin: Client,
    caches: TempDir,
    rng: Rng,
}

impl Vault {
    fn new(sampling: Option<Sampling>) -> Self {
        let options = Options { sampling, min_compaction_bytes: 1, ..Options::default() };
        let owner = Connection::owner(&Memory::without_locks(1), options);
        let settings =
            Settings { lock: Seconds(1), chunk_bytes: 16 << 10, pack_bytes: 256 << 10, ..Settings::default() };
        owner.create_vault(settings, 2).unwrap();
        let admin = setup::client(owner.clone());
        let off = Seconds(0);
        let policy = Policy { all: Seconds(1), daily: off, weekly: off, monthly: off, last: 3, ..Policy::default() };
        admin.call(&SetPolicy { host: None, policy: Some(policy) }).unwrap();
        Self { owner, admin, caches: TempDir::new().unwrap(), rng: Rng::with_seed(1) }
    }

    fn back_up_as(&self, host: usize, name: &str, source: &mut Pages) -> Stored {
        self.owner.memory.environment.advance(Seconds(1));
        let client = setup::client(self.owner.as_host(host));
        let cache = Some(self.caches.path().join(setup::host(host)));
        let options = backup::Options { cache, name: Some(name.into()), ..Default::default() };
        let saved = backup::backup(&client, &Workers::inline(), &HOST_KEYS, source, &options).unwrap();
        Stored { new: saved.stats.new_bytes, again: client.report.counters.stored_again_bytes.get() }
    }

    fn day(&mut self, source: &mut Pages) -> Stored {
        self.owner.memory.environment.advance(Seconds::days(1));
        let stored = self.back_up_as(0, "daily", source);
        self.maintain();
        stored
    }

    fn maintain(&mut self) {
        self.owner.memory.environment.advance(Seconds(1));
        let run = admin::run(&self.admin, Task::Maintain { dry_run: false }, &mut self.rng).unwrap();
        assert_eq!(run.status, RunStatus::Completed);
    }

    fn lose_cache(&mut self) {
        self.caches = TempDir::new().unwrap();
    }

    fn newest(&self) -> Snapshot {
        let snapshots = self.admin.snapshots().unwrap().into_iter().map(|listed| listed.snapshot);
        snapshots.max_by_key(Snapshot::order).unwrap()
    }

    /// The size of all packs, after the runs that it takes to free what has expired.
    fn pack_bytes(&mut self) -> u64 {
        (0..3).for_each(|_| self.maintain());
        let stored = self.owner.memory.bucket.all_versions(VAULT).into_iter().map(|(stored, _)| stored);
        stored.filter(|stored| stored.path.starts_with("packs/")).filter_map(|stored| stored.length).sum()
    }

    /// The size of the frames that the newest snapshot needs, which is what a restore fetches.
    fn needed_bytes(&self) -> u64 {
        let mut bytes = 0;
        for segment in self.newest().contents.segments {
            let frames = self.admin.call(&ReadSegment { segment }).unwrap();
            for pack in frames.packs() {
                let location = self.admin.call(&Locate { packs: vec![pack] }).unwrap().remove(0).unwrap();
                let needed = BTreeSet::from_iter(frames.frames_in(pack));
                let needed = location.frames.iter().filter(|frame| needed.contains(&frame.number));
                bytes += needed.map(|frame| u64::from(frame.length)).sum::<u64>();
            }
        }
        bytes
    }

    fn assert_restores(&self, source: &Pages) {
        let reader = self.owner.reader();
        let mut frames = BTreeMap::new();
        let mut restored = Vec::new();
        for entry in Cursor::open(&reader, &reader.root(&self.newest()).unwrap().tree, &TreePath::root()).unwrap() {
            let entry = entry.map_err(|lost| lost.error).unwrap();
            for slice in entry.extents.iter().flat_map(|extent| extent.slices()) {
                let at = slice.chunk.place.frame_ref();
                let frame = frames.entry(at).or_insert_with(|| Arc::new(reader.frame(at).unwrap()));
                restored.extend_from_slice(&reader.chunk(frame, &slice.chunk).unwrap()[slice.range()]);
            }
        }
        assert!(restored == Vec::from_iter(source.files.values().map(|(_, bytes)| &bytes[..])).concat());
    }
}

/// Returns the vault at the end of it.
fn check_long_history(source: &mut Pages, sampling: Option<Sampling>) -> Vault {
    let mut vault = Vault::new(sampling);
    vault.day(source);
    let live = vault.pack_bytes();
    // A day's edits to small files are below this, and with what is stored again they are above it.
    let rewrite_percent = if source.files.len() > 1 { 5 } else { 25 };
    let rules = AlertRules { rewrite_percent, rewrite_bytes: 1, incompressible_percent: 0, ..AlertRules::default() };
    vault.admin.call(&SetAlertRules { host: None, rules: Some(rules) }).unwrap();
    let mut all = NOTHING;
    for day in 1..=DAYS {
        source.edit(DAILY_PAGES);
        let Stored { new, again } = vault.day(source);
        all = Stored { new: all.new + new, again: all.again + again };
        assert!(day > 1 || again == 0, "day {day}");
        if day % 7 == 0 {
            let (stored, needed) = (vault.pack_bytes(), vault.needed_bytes());
            assert!(stored.max(needed) * 2 <= live * 3, "day {day}: {stored} stored and {needed} needed for {live}");
        }
    }
    assert!(all.again > 0 && all.again < 4 * all.new, "{all:?}");
    let alerts = vault.admin.call(&ListAlerts { ended: true, after: None }).unwrap().alerts;
    assert!(alerts.iter().all(|alert| alert.cause.kind() != "rewrite"), "{alerts:?}");
    vault.assert_restores(source);
    vault
}

#[test]
fn one_large_file_stays_within_one_and_a_half_times_its_size() {
    check_long_history(&mut Pages::in_files(1), None);
}

#[test]
fn many_small_files_do_too_and_the_index_follows_them() {
    let source = &mut Pages::in_files(PAGES);
    let mut vault = check_long_history(source, None);
    stored_again_in(4, &mut vault, source);
    assert_eq!(vault.day(source), NOTHING);
    assert_eq!(vault.back_up_as(1, "daily", source), NOTHING);
}

#[test]
fn so_does_an_archive_where_the_index_is_sampled() {
    check_long_history(&mut Pages { is_archive: true, ..Pages::in_files(PAGES / 2) }, Some(Sampling::STACK));
}

/// A vault whose source has lost four of every five files since its first backup, a day ago.
fn after_a_deletion(before_it: impl FnOnce(&Vault, &mut Pages)) -> (Vault, Pages) {
    let (mut vault, mut source) = (Vault::new(None), Pages::in_files(PAGES / 2));
    vault.day(&mut source);
    before_it(&vault, &mut source);
    source.files.retain(|number, _| number % 5 == 0);
    assert_eq!(vault.day(&mut source), NOTHING);
    (vault, source)
}

fn stored_again_in(days: usize, vault: &mut Vault, source: &mut Pages) -> u64 {
    (0..days).map(|_| vault.day(source).again).sum()
}

#[test]
fn unchanged_backups_give_back_what_was_deleted_and_then_rest_even_if_the_cache_was_lost() {
    for loses_cache in [false, true] {
        let (mut vault, mut source) = after_a_deletion(|_, _| ());
        if loses_cache {
            vault.lose_cache();
        }
        assert!(stored_again_in(7, &mut vault, &mut source) <= source.bytes());
        assert_eq!(stored_again_in(3, &mut vault, &mut source), 0);
        // Without the cache, what lies behind the last file that is left of a frame is unknown.
        let halves = if loses_cache { 4 } else { 3 };
        let stored = vault.pack_bytes();
        assert!(stored * 2 <= source.bytes() * halves, "{stored} for {}", source.bytes());
        vault.assert_restores(&source);
    }
}

#[test]
fn frames_that_another_host_or_source_needs_are_not_left() {
    for (host, name) in [(1, "daily"), (0, "other")] {
        let (mut vault, mut source) =
            after_a_deletion(|vault, all| assert_eq!(vault.back_up_as(host, name, all), NOTHING));
        assert_eq!(stored_again_in(3, &mut vault, &mut source), 0);
    }
}

#[test]
fn a_host_that_needs_a_little_of_another_hosts_frames_leaves_them_to_it() {
    let (mut vault, mut source) = (Vault::new(None), Pages::in_files(PAGES / 2));
    vault.back_up_as(1, "daily", &mut source);
    // The other host's newest snapshot does not show that the frames are its own.
    vault.back_up_as(1, "other", &mut Pages { files: BTreeMap::from([(0, (0, vec![1]))]), ..source.clone() });
    source.files.retain(|number, _| number % 5 == 0);
    assert_eq!(stored_again_in(4, &mut vault, &mut source), 0);
}

#[test]
fn a_long_policy_keeps_it_to_frames_that_are_nearly_dead() {
    let keep_a_year = |vault: &Vault, _: &mut Pages| {
        vault.admin.call(&SetPolicy { host: None, policy: None }).unwrap();
    };
    let (mut vault, mut source) = after_a_deletion(keep_a_year);
    assert!(stored_again_in(4, &mut vault, &mut source) > 0);

    let (mut vault, mut source) = (Vault::new(None), Pages::in_files(PAGES / 2));
    keep_a_year(&vault, &mut source);
    vault.day(&mut source);
    source.files.retain(|number, _| number % 2 == 0);
    assert_eq!(stored_again_in(7, &mut vault, &mut source), 0);
}

#[test]
fn it_takes_at_most_a_quarter_of_the_quota() {
    let (mut vault, mut source) = after_a_deletion(|_, _| ());
    let quota = Quota { upload_bytes: Some(160_000), ..Quota::default() };
    vault.admin.call(&SetQuota { host: None, quota: Some(quota) }).unwrap();
    let again = vault.day(&mut source).again;
    assert!((1..=40_000).contains(&again), "{again}");
}
