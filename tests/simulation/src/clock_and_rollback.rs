//! A second story for each seed, of months in which the clock is wrong for days, the catalog is put back, hosts
//! change groups and sources run empty. Things happen one at a time, and the checks go by the true time, which the vault never learns.

use std::sync::LazyLock;

use fastrand::Rng;
use holdfast_control::Options;
use holdfast_control::ports::Clock;
use holdfast_engine::Client;
use holdfast_memory::Memory;
use holdfast_protocol::api::{
    AddToken, CreateGroup, ErrorCode, GetVault, GroupSetting, ListedSnapshot, MoveHost, ReleaseAlert, RevokeTokens,
    Role, RunStatus, SetGroup, SetKeyring, SetPolicy, Task,
};
use holdfast_protocol::fleet::Fleet;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::SealedKeyring;
use holdfast_protocol::{Digest, GroupId, HostId, Seconds, SnapshotId, Timestamp};
use tempfile::TempDir;

use crate::setup::{self, Connection, KEYRING, VAULT};
use crate::{CheckResult, Counts, Files, admin};

const HOSTS: usize = 2;
const ACTIONS: usize = 30;
const KEEP_ALL: Seconds = Seconds::days(10);
/// A wrong clock is put right before the vault would believe it.
const WRONG_FOR: Seconds = Seconds::days(5);
/// While the clock is behind, the vault counts on from the last time that it saw. It cannot know how long the clock had
/// been wrong when it first read it, so it may date a snapshot early by that much.
const MISDATED_BY: Seconds = WRONG_FOR;
/// This is past the default threshold, and the day by which clocks may differ.
const OVERDUE: Seconds = Seconds::days(4);

/// A keyring with a notice, by which the vault checks who has signed a move.
static SIGNED_KEYRING: LazyLock<SealedKeyring> = LazyLock::new(|| KEYRING.seal(1, "a passphrase").expect("it seals"));

struct SavedBackup {
    id: SnapshotId,
    host: HostId,
    time: Timestamp,
    /// What the clock said.
    reading: Timestamp,
    files: Files,
}

struct Story {
    rng: Rng,
    connection: Connection,
    owner: Client,
    caches: TempDir,
    true_time: Timestamp,
    /// How far the clock is off, in milliseconds, and until when.
    clock_error: Option<(i64, Timestamp)>,
    /// Every backup that reported success, oldest first.
    backups: Vec<SavedBackup>,
    revoked: Vec<String>,
    /// Each move, oldest first.
    moves: Vec<(HostId, GroupId)>,
    counts: Counts,
}

/// Returns how often each thing happened.
pub fn play(seed: u64) -> CheckResult<Counts> {
    let memory = Memory::without_locks(seed);
    memory.environment.let_clock_be_wrong();
    let connection = Connection::owner(&memory, Options::default());
    let mut story = Story {
        rng: Rng::with_seed(seed),
        owner: setup::client(connection.clone()),
        connection,
        caches: TempDir::new().expect("a temporary folder"),
        true_time: memory.environment.now(),
        clock_error: None,
        backups: Vec::new(),
        revoked: Vec::new(),
        moves: Vec::new(),
        counts: Counts::default(),
    };
    story.run().map_err(|broken| format!("with wrong clocks and rollbacks, {broken}"))?;
    Ok(story.counts)
}

type StoryResult = Result<(), Box<dyn std::error::Error>>;

impl Story {
    fn run(&mut self) -> StoryResult {
        self.connection.create_vault(setup::settings(), HOSTS)?;
        let off = Seconds(0);
        let policy = Policy { all: KEEP_ALL, daily: off, weekly: off, monthly: off, ..Policy::default() };
        self.owner.call(&SetPolicy { host: None, policy: Some(policy) })?;
        self.owner.call(&SetKeyring { keyring: SIGNED_KEYRING.clone() })?;
        for _ in 0..ACTIONS {
            match self.rng.u8(..10) {
                0 | 1 if self.clock_error.is_none() => self.set_the_clock_wrong()?,
                2 if self.clock_error.is_none() => self.roll_back()?,
                _ => self.work()?,
            }
            self.check_history()?;
            self.check_groups()?;
            self.check_alerts()?;
            self.let_time_pass();
        }
        let reader = self.connection.reader();
        Ok(self.owner.snapshots()?.iter().try_for_each(|listed| Files::check_restore(&reader, &listed.snapshot))?)
    }

    fn let_time_pass(&mut self) {
        self.true_time = self.true_time + Seconds::hours(self.rng.u64(1..48));
        self.clock_error = self.clock_error.filter(|&(_, until)| self.true_time < until);
        self.set_the_clock();
    }

    fn set_the_clock(&self) {
        self.connection
            .memory
            .environment
            .set_now(Timestamp(self.true_time.0 + self.clock_error.map_or(0, |(error, _)| error)));
    }

    fn set_the_clock_wrong(&mut self) -> StoryResult {
        // The vault has just been used, so what it last saw is the true time.
        self.maintain()?;
        let error = Seconds::days(self.rng.u64(20..4000)).millis();
        let is_ahead = self.rng.bool();
        self.clock_error = Some((if is_ahead { error } else { -error }, self.true_time + WRONG_FOR));
        self.counts.add(if is_ahead { "clocks ahead" } else { "clocks behind" }, 1);
        self.set_the_clock();
        self.work()
    }

    fn roll_back(&mut self) -> StoryResult {
        let name = format!("revoked-{}", self.revoked.len());
        self.owner.call(&AddToken { name: name.clone(), role: Role::Admin, token: Digest::of(name.as_bytes()) })?;
        let older = self.connection.memory.table.contents();
        self.back_up()?;
        self.move_last_host()?;
        self.work()?;
        self.owner.call(&RevokeTokens { name: name.clone() })?;
        self.revoked.push(name);
        self.connection.memory.table.replace(older);
        if self.rng.bool() {
            self.connection.memory.scratch.clear();
        }
        self.counts.add("catalogs rolled back", 1);
        if self.rng.bool() { self.back_up() } else { self.check_revoked() }
    }

    /// Moves a host to a new group that keeps next to nothing, which must cost it no snapshot.
    fn move_last_host(&mut self) -> StoryResult {
        let id = self.backups.last().ok_or("there is no backup")?.host;
        let host = self.owner.hosts()?.into_iter().find(|host| host.id == id).ok_or("the host is gone")?.host();
        let group = self.owner.call(&CreateGroup { name: format!("group-{}", self.moves.len()) })?;
        let off = Seconds(0);
        let policy = Policy { all: Seconds(1), daily: off, weekly: off, monthly: off, ..Policy::default() };
        self.owner.call(&SetGroup { group: group.id, setting: GroupSetting::Policy(Some(policy)) })?;
        self.moves.push((id, group.id));
        let placement = KEYRING.place(VAULT, host, Some(group), Timestamp(self.moves.len() as i64), None);
        self.owner.call(&MoveHost { placement, may_thin: false })?;
        Ok(())
    }

    fn check_groups(&self) -> StoryResult {
        for host in self.owner.hosts()? {
            if host.group != self.moves.iter().rfind(|(moved, _)| *moved == host.id).map(|(_, group)| *group) {
                return Err(format!("{} is not in the group that it was last moved to", host.name).into());
            }
        }
        Ok(())
    }

    fn work(&mut self) -> StoryResult {
        match self.rng.u8(..8) {
            ..4 => self.back_up(),
            4..7 => self.maintain(),
            _ => self.release(),
        }
    }

    fn back_up(&mut self) -> StoryResult {
        let host = self.rng.usize(..HOSTS);
        let is_empty = self.rng.u8(..5) == 0;
        let files = Files(if is_empty { 0 } else { 1 << self.rng.u8(..8) });
        let cache = self.caches.path().join(setup::host(host));
        let saved = setup::back_up(&setup::client(self.connection.as_host(host)), files, &cache, 4)?;
        let time = self.true_time;
        let reading = self.connection.memory.environment.now();
        self.backups.push(SavedBackup { id: saved.snapshot, host: saved.host.id, time, reading, files });
        self.counts.add("empty backups", is_empty.into());
        Ok(())
    }

    fn maintain(&mut self) -> StoryResult {
        let run = admin::run(&self.owner, Task::Maintain { dry_run: false }, &mut self.rng)?;
        self.counts.add("snapshots expired under wrong clocks", run.report.totals.snapshots_expired);
        if run.status == RunStatus::Completed { Ok(()) } else { Err(run.report.failures.join("; ").into()) }
    }

    fn release(&mut self) -> StoryResult {
        let host = self.rng.choice(self.owner.hosts()?).ok_or("there is no host")?.id;
        Ok(self.owner.call(&ReleaseAlert { host }).map(drop)?)
    }

    fn check_revoked(&self) -> StoryResult {
        for name in &self.revoked {
            let revoked = setup::client(Connection { token: Some(name.clone()), ..self.connection.clone() });
            if revoked.call(&GetVault {}).err().and_then(|error| error.code()) != Some(ErrorCode::Unauthorized) {
                return Err(format!("the revoked token {name} was not refused").into());
            }
        }
        Ok(())
    }

    /// Each host's snapshots are in the order in which they were made, and none has gone that the policy keeps.
    fn check_history(&self) -> StoryResult {
        let all = self.owner.snapshots()?;
        let place = |backup: &SavedBackup| {
            all.iter()
                .position(|ListedSnapshot { snapshot, trashed, .. }| snapshot.id == backup.id && trashed.is_none())
        };
        for (index, backup) in self.backups.iter().enumerate() {
            let later = || self.backups[index + 1..].iter().filter(|later| later.host == backup.host);
            let is_last_good = backup.files != Files(0) && later().all(|later| later.files == Files(0));
            let is_young = self.true_time + MISDATED_BY < backup.time + KEEP_ALL;
            match place(backup) {
                None if is_young || is_last_good => return Err(format!("snapshot {} has gone", backup.id).into()),
                Some(own) if later().filter_map(place).any(|other| other < own) => {
                    return Err(format!("snapshot {} is listed after a later one", backup.id).into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A host that has long made no backup has an alert, or else the vault says that its clock is wrong. The
    /// exception is a clock that goes wrong twice by about the same amount, and so reads just as it did at that backup.
    fn check_alerts(&mut self) -> StoryResult {
        let problems = Fleet::gather(|call| self.owner.call(&call))?.problems();
        for host in self.owner.hosts()? {
            let last = self.backups.iter().rfind(|backup| backup.host == host.id);
            let looks_recent = |last: &SavedBackup| {
                (last.reading.0 - self.connection.memory.environment.now().0).abs() <= OVERDUE.millis()
            };
            if last.is_some_and(|last| last.time + OVERDUE < self.true_time && !looks_recent(last)) {
                self.counts.add("hosts overdue", 1);
                let mut own = problems.iter().filter(|problem| problem.host.as_ref().is_none_or(|it| *it == host.name));
                if !own.any(|problem| ["overdue", "clock"].contains(&problem.kind)) {
                    return Err(format!("nothing says that {} is overdue", host.name).into());
                }
            }
        }
        Ok(())
    }
}
