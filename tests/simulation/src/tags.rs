//! A story in which tags change, in a vault and in its replica, while catalogs are lost or put back and purges give
//! snapshots new ids. Things happen one at a time, and both vaults are compared with a model after each.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use fastrand::Rng;
use holdfast_control::Options;
use holdfast_control::ports::Clock;
use holdfast_engine::Client;
use holdfast_engine::copy::Outcome;
use holdfast_memory::Memory;
use holdfast_protocol::api::{ChangeTags, SetPolicy, TagChange, Task};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::{Seconds, Timestamp, VaultId};
use tempfile::TempDir;

use crate::setup::{self, Connection};
use crate::{Counts, Files, admin, upstream};

const ACTIONS: usize = 40;
/// The policies of both vaults keep by the first.
const TAGS: [&str; 3] = ["keep", "red", "blue"];

type Tags = BTreeSet<String>;
type StoryResult = Result<(), Box<dyn Error>>;

struct Side {
    connection: Connection,
    owner: Client,
    /// The tags of each snapshot outside the trash, by its time, which neither a purge nor a copy changes.
    expected: BTreeMap<Timestamp, Tags>,
}

impl Side {
    fn new(seed: u64, vault: VaultId) -> Result<Self, Box<dyn Error>> {
        let connection = Connection { vault, ..Connection::owner(&Memory::without_locks(seed), Options::default()) };
        connection.create_vault(setup::settings(), 1)?;
        let (owner, off) = (setup::client(connection.clone()), Seconds(0));
        let policy = Policy { daily: off, weekly: off, monthly: off, tags: vec![TAGS[0].into()], ..Policy::default() };
        owner.call(&SetPolicy { host: None, policy: Some(policy) })?;
        Ok(Self { connection, owner, expected: BTreeMap::new() })
    }

    fn found(&self) -> holdfast_engine::Result<BTreeMap<Timestamp, Tags>> {
        let listed = self.owner.snapshots()?.into_iter().filter(|listed| listed.trashed.is_none());
        Ok(listed.map(|listed| (listed.snapshot.time, listed.tags().iter().cloned().collect())).collect())
    }

    fn change_tags(&mut self, rng: &mut Rng) -> StoryResult {
        let listed = Vec::from_iter(self.owner.snapshots()?.into_iter().filter(|listed| listed.trashed.is_none()));
        let Some(listed) = rng.choice(listed) else { return Ok(()) };
        let (clear, added, removed) = (rng.u8(..6) == 0, TAGS[rng.usize(..3)], TAGS[rng.usize(..3)]);
        let change = TagChange { clear, add: vec![added.into()], remove: vec![removed.into()] };
        self.owner.call(&ChangeTags { snapshot: listed.reference(), change })?;
        let tags = self.expected.get_mut(&listed.snapshot.time).ok_or("a snapshot is not in the model")?;
        tags.retain(|tag| !clear && tag != removed);
        tags.insert(added.into());
        Ok(())
    }

    /// Returns how many snapshots expired.
    fn maintain(&mut self, rng: &mut Rng) -> Result<u64, Box<dyn Error>> {
        let run = admin::run(&self.owner, Task::Maintain { dry_run: false }, rng)?;
        let left = self.found()?;
        self.expected.retain(|time, tags| tags.contains(TAGS[0]) || left.contains_key(time));
        Ok(run.report.totals.snapshots_expired)
    }

    /// Changes tags, and then puts back the catalog from before, or an empty one.
    fn lose_catalog(&mut self, rng: &mut Rng) -> StoryResult {
        let table = self.connection.memory.table.clone();
        let older = if rng.bool() { table.contents() } else { Memory::new(0).table.contents() };
        self.change_tags(rng)?;
        table.replace(older);
        admin::run(&self.owner, Task::Recover { read_only: false }, rng)?;
        Ok(())
    }
}

struct Story {
    rng: Rng,
    /// The source, and then the replica.
    sides: [Side; 2],
    /// What the source's tags were at the last copy.
    copied: BTreeMap<Timestamp, Tags>,
    cache: TempDir,
    counts: Counts,
}

/// Returns how often each thing happened.
pub fn play(seed: u64) -> Result<Counts, Box<dyn Error>> {
    let mut story = Story {
        rng: Rng::with_seed(seed),
        sides: [Side::new(seed, setup::VAULT)?, Side::new(!seed, VaultId(*b"replica!"))?],
        copied: BTreeMap::new(),
        cache: TempDir::new()?,
        counts: Counts::default(),
    };
    for action in 0..ACTIONS {
        story.act()?;
        let hours = Seconds::hours(story.rng.u64(1..12));
        for (side, name) in story.sides.iter().zip(["source", "replica"]) {
            let (found, expected) = (side.found()?, &side.expected);
            if found != *expected {
                return Err(format!("after action {action}, the {name} has {found:?} and not {expected:?}").into());
            }
            let clock = &side.connection.memory.environment;
            clock.set_now(clock.now() + hours);
        }
    }
    Ok(story.counts)
}

impl Story {
    fn act(&mut self) -> StoryResult {
        let rng = &mut self.rng;
        let side = &mut self.sides[usize::from(rng.u8(..4) == 0)];
        match rng.u8(..16) {
            ..3 => self.back_up()?,
            3..9 => side.change_tags(rng)?,
            9 | 10 => self.counts.add("snapshots expired", side.maintain(rng)?),
            11 => {
                side.lose_catalog(rng)?;
                self.counts.add("catalogs lost", 1);
            }
            12 => {
                let source = &mut self.sides[0];
                source.maintain(rng)?;
                let purged = admin::purge(&source.owner, rng.u8(..4), false, rng)?;
                self.counts.add("snapshots replaced", purged.replaced.len() as u64);
            }
            _ => self.copy()?,
        }
        Ok(())
    }

    fn back_up(&mut self) -> StoryResult {
        let (source, files) = (&mut self.sides[0], Files(self.rng.u8(..16) | 16));
        let saved = setup::back_up(&setup::client(source.connection.as_host(0)), files, self.cache.path(), 4)?;
        let listed = source.owner.snapshots()?.into_iter().find(|listed| listed.snapshot.id == saved.snapshot);
        source.expected.insert(listed.ok_or("a backup is not listed")?.snapshot.time, Tags::from([files.tag()]));
        Ok(())
    }

    fn copy(&mut self) -> StoryResult {
        let [source, replica] = &mut self.sides;
        let outcomes = upstream::copy(&source.connection, &replica.owner, 4)?;
        for listed in source.owner.snapshots()? {
            let (time, now) = (listed.snapshot.time, Tags::from_iter(listed.tags().iter().cloned()));
            let before = self.copied.insert(time, now.clone()).unwrap_or_default();
            // One that the replica has let go comes again once a purge has given it a new id.
            if outcomes.contains(&(listed.snapshot.id, Outcome::Copied)) {
                replica.expected.insert(time, now);
                continue;
            }
            let Some(tags) = replica.expected.get_mut(&time) else { continue };
            let removed = &before - &now;
            self.counts.add("removals that a replica refused", (&removed & tags).contains(TAGS[0]).into());
            self.counts.add("changes copied", (before != now).into());
            tags.retain(|tag| tag == TAGS[0] || !removed.contains(tag));
            tags.extend(&now - &before);
        }
        Ok(())
    }
}
