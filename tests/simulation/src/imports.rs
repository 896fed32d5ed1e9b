//! A story of imports that are killed, race each other and meet faults, while the vault is maintained and recovered.
//!
//! The policy keeps nothing of their age but the newest, so only the hold stands between them and the trash.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use holdfast_control::{Control, Options};
use holdfast_engine::backup::Source;
use holdfast_engine::{Client, Error, Workers};
use holdfast_import::{Destination, ForeignSnapshot, Listing, Outcome, Repository, release};
use holdfast_memory::Memory;
use holdfast_protocol::api::{Alert, Cause, ChangeTags, GetVault, ListedSnapshot, RunStatus, TagChange, Task};
use holdfast_protocol::fleet::Fleet;
use holdfast_protocol::records::Settings;
use holdfast_protocol::{Seconds, SnapshotId, Timestamp, VaultId};
use tempfile::TempDir;

use crate::cloud::{Network, StateMachines};
use crate::operations::is_expected_failure;
use crate::outages::Outages;
use crate::scheduler::{Chances, Scheduler, Stop};
use crate::setup::{self, Connection, KEYRING};
use crate::tearing::{Commits, Tearing};
use crate::{CheckResult, Counts, Files, admin, faults, upstream};

/// A host that no machine has enrolled as.
pub const ABSENT_HOST: &str = "absent";
const NEW_YEAR_2020: Timestamp = Timestamp(1_577_836_800_000);
const SNAPSHOTS: u8 = 4;
const LOCK: Seconds = Seconds::days(5);
const ROUNDS: usize = 4;
const MAINTAIN: Task = Task::Maintain { dry_run: false };
const RECOVER: Task = Task::Recover { read_only: false };

/// Snapshots of generated files, which the first tag of each names. One whose tag names none is damaged.
#[derive(Clone)]
pub struct FakeRepository(pub Vec<ForeignSnapshot>);

/// A snapshot from so many days into 2020.
pub fn foreign_snapshot(day: u8, host: &str, files: Files) -> ForeignSnapshot {
    let time = NEW_YEAR_2020 + Seconds::days(day.into());
    ForeignSnapshot {
        id: format!("id-{day}"),
        name: format!("day-{day}"),
        time,
        host: host.into(),
        tags: vec![files.tag()],
    }
}

impl Repository for FakeRepository {
    fn kind(&self) -> &'static str {
        "fake"
    }

    fn list(&mut self) -> holdfast_engine::Result<Listing> {
        Ok(Listing { snapshots: self.0.clone(), unreadable: Vec::new() })
    }

    fn open(&mut self, snapshot: &ForeignSnapshot) -> holdfast_engine::Result<Box<dyn Source + '_>> {
        let files = snapshot.tags[0].parse().map_err(|_| Error::damaged(&snapshot.name, "its tree is lost"))?;
        Ok(Box::new(Files(files)))
    }
}

pub fn destination(admin: Client, cache: Option<PathBuf>) -> Destination {
    Destination { admin, keyring: KEYRING.clone(), workers: Workers::inline(), cache }
}

/// What the actors have been told.
#[derive(Default)]
struct Reports {
    imported: Vec<(ForeignSnapshot, SnapshotId)>,
    /// The ids in the repository of all that an import has said the vault has.
    in_vault: BTreeSet<String>,
    dropped: u64,
    failures: Vec<String>,
}

struct Story {
    rng: Rng,
    sound: Connection,
    faulty: Connection,
    owner: Client,
    repository: FakeRepository,
    caches: TempDir,
    reports: Rc<RefCell<Reports>>,
    counts: Counts,
}

type StoryResult = Result<(), Box<dyn std::error::Error>>;

/// Returns how often each thing happened.
pub fn play(seed: u64) -> CheckResult<Counts> {
    let mut rng = Rng::with_seed(seed);
    let commits = [Commits::AtOnce, Commits::Whole, Commits::Torn][seed as usize % 3];
    let memory = if commits == Commits::AtOnce { Memory::without_locks(seed) } else { Memory::new(seed) };
    let sound = Connection::owner(&memory, Options::default());
    let mut ports =
        faults::ports(memory.ports(), Outages::default(), Tearing::new(memory.table.clone(), commits, seed));
    if commits != Commits::AtOnce {
        let workers = Control::new(ports.clone(), Options::default());
        ports.workflows = Arc::new(StateMachines::new(workers, memory.scratch.clone()));
    }
    let hosts = [setup::host(0), ABSENT_HOST.to_owned()];
    let snapshots = (0..SNAPSHOTS).map(|day| foreign_snapshot(day, &hosts[usize::from(day % 2)], Files(rng.u8(1..))));
    let mut story = Story {
        repository: FakeRepository(snapshots.collect()),
        rng,
        faulty: Connection { control: Control::new(ports, Options::default()), ..sound.clone() },
        owner: setup::client(sound.clone()),
        sound,
        caches: TempDir::new().expect("a temporary folder"),
        reports: Rc::default(),
        counts: Counts::default(),
    };
    story.run().map_err(|broken| format!("with imports, {broken}"))?;
    Ok(story.counts)
}

impl Story {
    fn run(&mut self) -> StoryResult {
        self.sound.create_vault(Settings { lock: LOCK, lease: Seconds::days(1), ..setup::settings() }, 1)?;
        for _ in 0..ROUNDS {
            self.race()?;
            if self.rng.u8(..3) == 0 {
                self.lose_the_catalog()?;
            }
            // After a day the leases have run out, and `maintain` discards the commits that they left unfinished.
            let hours = if self.rng.bool() { 1 } else { 25 };
            self.sound.memory.environment.advance(Seconds::hours(hours));
            self.check_held()?;
        }
        self.import_undisturbed()?;
        if self.reports.borrow().in_vault.len() != usize::from(SNAPSHOTS) {
            return Err("an import that met no fault left a snapshot out".into());
        }
        self.perform(MAINTAIN)?;
        self.check_held()?;
        self.check_a_replica()?;
        self.release_and_let_go()
    }

    fn import_job(&mut self, client: Client) -> impl FnOnce() + use<> {
        let cache = self.caches.path().join(self.rng.u8(..2).to_string());
        let (to, mut repository) = (destination(client, Some(cache)), self.repository.clone());
        let reports = self.reports.clone();
        let known_before = reports.borrow().in_vault.clone();
        move || {
            let result =
                holdfast_import::import(&to, &mut repository, &Default::default(), &mut |snapshot, outcome| {
                    let reports = &mut *reports.borrow_mut();
                    match outcome {
                        Outcome::Imported { .. } if known_before.contains(&snapshot.id) => {
                            reports.failures.push(format!("{} was imported a second time", snapshot.name));
                        }
                        Outcome::Imported { saved, .. } => reports.imported.push((snapshot.clone(), saved.snapshot)),
                        Outcome::Present => {}
                        Outcome::Dropped => return reports.dropped += 1,
                        other => return reports.failures.push(format!("{other:?}")),
                    }
                    reports.in_vault.insert(snapshot.id.clone());
                });
            reports.borrow_mut().failures.extend(result.err().map(|error| format!("{error:#}")));
        }
    }

    /// Runs an import beside another import or a workflow, and perhaps kills it on the way.
    fn race(&mut self) -> StoryResult {
        let chances = Chances { switch: 0.3, fault: [0.0, 0.03][self.rng.usize(..2)], stall: 0.0, duplicate: 0.05 };
        let mut scheduler = Scheduler::new(self.rng.fork(), chances);
        let faulty = self.faulty.clone();
        let client = || setup::client(Network::new(faulty.clone()));
        // The likeliest place for a mistake is between a snapshot's record and its row.
        let in_commit = Stop { after: "put snapshots", skip: self.rng.u32(..6), ..Stop::at("") };
        let stop = if self.rng.bool() { in_commit } else { Stop { skip: self.rng.u32(..250), ..Stop::at("") } };
        scheduler.start(Box::new(self.import_job(client())), Some(stop));
        match [None, Some(MAINTAIN), Some(RECOVER)][self.rng.usize(..3)] {
            None => scheduler.start(Box::new(self.import_job(client())), None),
            Some(task) => {
                let (client, mut rng) = (client(), self.rng.fork());
                scheduler.start(Box::new(move || drop(admin::run(&client, task, &mut rng))), None);
            }
        }
        while scheduler.step().is_some() {}
        if self.rng.u8(..4) > 0 {
            scheduler.kill();
            self.counts.add("kills among imports", 1);
        }
        scheduler.stop_faults();
        while scheduler.step().is_some() {}
        // A fault may have stopped the recovery, and its owner would run it again.
        if Fleet::gather(|call| self.owner.call(&call))?.vault.recovering {
            self.perform(RECOVER)?;
        }
        let failures = std::mem::take(&mut self.reports.borrow_mut().failures);
        match failures.into_iter().find(|failure| !is_expected_failure(failure, false)) {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        }
    }

    fn import_undisturbed(&mut self) -> StoryResult {
        self.import_job(self.owner.clone())();
        self.reports.borrow_mut().failures.pop().map_or(Ok(()), |failure| Err(failure.into()))
    }

    fn perform(&mut self, task: Task) -> StoryResult {
        let run = admin::run(&self.owner, task, &mut self.rng)?;
        if run.status == RunStatus::Completed { Ok(()) } else { Err(run.report.failures.join("; ").into()) }
    }

    /// A change of tags is in the log too, and must not be taken for the end of a hold.
    fn lose_the_catalog(&mut self) -> StoryResult {
        if let Some(listed) = self.owner.snapshots()?.iter().find(|listed| listed.trashed.is_none()) {
            let change = TagChange { add: vec!["seen".to_owned()], ..TagChange::default() };
            self.owner.call(&ChangeTags { snapshot: listed.reference(), change })?;
        }
        self.sound.memory.table.replace(Default::default());
        self.sound.memory.scratch.clear();
        self.counts.add("catalogs lost among imports", 1);
        self.perform(RECOVER)
    }

    /// All that was reported is listed as it was given, all that is listed is held and whole, and nothing is alarmed.
    fn check_held(&self) -> StoryResult {
        let all = BTreeMap::from_iter(self.owner.snapshots()?.into_iter().map(|listed| (listed.snapshot.id, listed)));
        for (foreign, id) in &self.reports.borrow().imported {
            let snapshot = &all.get(id).ok_or_else(|| format!("{} has gone", foreign.name))?.snapshot;
            if (snapshot.time, &snapshot.host_name, &snapshot.contents.tags)
                != (foreign.time, &foreign.host, &foreign.tags)
            {
                return Err(format!("{} is listed under another time, host or tag", foreign.name).into());
            }
        }
        for ListedSnapshot { snapshot, held, held_by_import, trashed, .. } in all.values() {
            if !(*held && *held_by_import && trashed.is_none()) {
                return Err(format!("snapshot {} has lost its hold", snapshot.id).into());
            }
            Files::check_restore(&self.sound.reader(), snapshot)?;
        }
        check_hosts(&self.owner)
    }

    fn check_a_replica(&mut self) -> StoryResult {
        let connection = Connection {
            vault: VaultId(*b"replica!"),
            ..Connection::owner(&Memory::without_locks(0), Options::default())
        };
        connection.memory.environment.set_now(self.owner.call(&GetVault {})?.now);
        connection.create_vault(setup::settings(), 0)?;
        let replica = setup::client(connection);
        upstream::copy(&self.sound, &replica, 4)?;
        admin::run(&replica, MAINTAIN, &mut self.rng)?;
        let facts = |client: &Client| {
            let facts =
                |listed: ListedSnapshot| (listed.snapshot.id, listed.snapshot.imported, listed.held, listed.trashed);
            client.snapshots().map(|all| Vec::from_iter(all.into_iter().map(facts)))
        };
        if facts(&replica)? != facts(&self.owner)? {
            return Err("a replica lacks an imported snapshot, its mark or its hold".into());
        }
        check_hosts(&replica)
    }

    /// What the preview said goes, and neither a recovery nor another import brings that or a hold back.
    fn release_and_let_go(&mut self) -> StoryResult {
        let preview = release::preview(&self.owner, self.owner.snapshots()?)?;
        release::release(&self.owner, &preview)?;
        for _ in 0..4 {
            self.perform(MAINTAIN)?;
            self.sound.memory.environment.advance(Seconds::days(2));
        }
        self.lose_the_catalog()?;
        self.import_undisturbed()?;
        let staying = preview.iter().filter(|held| held.stays).map(|held| (held.listed.snapshot.id, false));
        if !self.owner.snapshots()?.iter().map(|listed| (listed.snapshot.id, listed.held)).eq(staying) {
            return Err("the vault has other snapshots than the preview said would stay".into());
        }
        self.counts.add("imports not brought back", self.reports.borrow().dropped);
        Ok(())
    }
}

/// An import neither passes for a host's backup, nor makes the vault wait for a machine that never enrolled.
fn check_hosts(client: &Client) -> StoryResult {
    for status in Fleet::gather(|call| client.call(&call))?.hosts {
        let name = &status.host.name;
        // The enrolled host makes no backup in this story, so in time it is overdue.
        let is_unexpected = |alert: &Alert| !(status.active && matches!(alert.cause, Cause::Overdue { .. }));
        if status.backups.last.is_some()
            || status.alerts.iter().any(is_unexpected)
            || name == ABSENT_HOST && status.active
        {
            return Err(format!("an import has changed the health of {name}").into());
        }
    }
    Ok(())
}
