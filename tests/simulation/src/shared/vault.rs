//! Machines that back up, forget and maintain at once. Their commands sleep for weeks or are killed, their clocks are
//! wrong, and their caches are lost, damaged, put back or copied to another.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fastrand::Rng;
use holdfast_control::Options;
use holdfast_control::ports::ObjectKey;
use holdfast_engine::Result;
use holdfast_memory::Memory;
use holdfast_protocol::api::{ForgetNow, RunStatus, SetPolicy, Task};
use holdfast_protocol::fleet::Fleet;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::Settings;
use holdfast_protocol::{Seconds, SnapshotId, paths};
use tempfile::TempDir;

use super::process::{Machine, Process};
use super::store::new_bucket;
use crate::actors::run_function;
use crate::scheduler::{Chances, Scheduler, Stop};
use crate::setup::{self, Connection, VAULT};
use crate::{CheckResult, Counts, Files, admin};

const MACHINES: usize = 3;
const ACTIONS: usize = 18;
const MAINTAIN: Task = Task::Maintain { dry_run: false };
/// The places where it is worst to fall asleep. The empty one is anywhere.
const STOPS: [&str; 7] = ["", "", "put catalog", "delete packs", "put snapshots", "put packs", "upload"];

#[derive(Clone, Copy)]
enum Command {
    BackUp(Files),
    ForgetOldest,
    Run(Task),
    FreeChunks,
}

#[derive(Default)]
struct Outcomes {
    saved: BTreeSet<SnapshotId>,
    /// Those that a command has tried to forget.
    forgotten: BTreeSet<SnapshotId>,
    counts: Counts,
}

struct Story {
    rng: Rng,
    world: Memory,
    scheduler: Scheduler,
    machines: Vec<Machine>,
    /// Copies of the machines' caches, from earlier in the story.
    images: Vec<Machine>,
    homes: TempDir,
    outcomes: Rc<RefCell<Outcomes>>,
}

type StoryResult = std::result::Result<(), Box<dyn std::error::Error>>;

pub fn play(seed: u64) -> CheckResult<Counts> {
    let mut rng = Rng::with_seed(seed);
    let world = new_bucket(seed, rng.u8(..3) == 0);
    let mut story = Story {
        scheduler: Scheduler::new(rng.fork(), Chances::default()),
        rng,
        world,
        machines: Vec::new(),
        images: Vec::new(),
        homes: TempDir::new().expect("a temporary folder"),
        outcomes: Rc::default(),
    };
    story.run().map_err(|broken| broken.to_string())?;
    Ok(story.outcomes.take().counts)
}

fn carry_out(
    command: Command,
    process: &Process,
    host: usize,
    home: &Path,
    rng: &mut Rng,
    outcomes: &RefCell<Outcomes>,
) -> Result<()> {
    let owner = process.client(None);
    let count = |what, times| outcomes.borrow_mut().counts.add(what, times);
    match command {
        Command::BackUp(files) => {
            let saved = setup::back_up(&process.client(Some(host)), files, &home.join("backups"), 2)?;
            outcomes.borrow_mut().saved.insert(saved.snapshot);
            count("shared backups", 1);
        }
        Command::ForgetOldest => {
            let Some(oldest) = owner.snapshots()?.first().map(|listed| listed.reference()) else { return Ok(()) };
            outcomes.borrow_mut().forgotten.insert(oldest.id);
            owner.call(&ForgetNow { snapshots: vec![oldest] })?;
        }
        Command::Run(task) => {
            let totals = admin::run(&owner, task, rng)?.report.totals;
            count("shared versions deleted", totals.versions_deleted);
            count("shared packs compacted", totals.packs_compacted);
        }
        Command::FreeChunks => count("shared packs revised", admin::free_unused_chunks(&owner, false, rng)?),
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path, change: &mut dyn FnMut(&Path, &mut Vec<u8>)) {
    fs::create_dir_all(to).expect("a temporary folder");
    let mut paths = Vec::from_iter(fs::read_dir(from).into_iter().flatten().flatten().map(|found| found.path()));
    paths.sort();
    for path in paths {
        let copy = to.join(path.file_name().expect("it was listed"));
        if path.is_dir() {
            copy_folder(&path, &copy, change);
        } else if let Ok(mut bytes) = fs::read(&path) {
            change(&path, &mut bytes);
            fs::write(copy, bytes).expect("a temporary folder");
        }
    }
}

impl Story {
    fn run(&mut self) -> StoryResult {
        self.create_vault()?;
        if self.rng.u8(..3) == 0 {
            self.revise_while_compacting();
        }
        let (switch, fault, stall) = (self.rng.f32(), self.rng.f32() * 0.02, self.rng.f32() * 0.02);
        self.scheduler.chances = Chances { switch, fault, stall, duplicate: 0.0 };
        for _ in 0..ACTIONS {
            self.act()?;
        }
        self.scheduler.stop_faults();
        self.go_on(usize::MAX);
        self.check_vault()?;
        self.check_new_machine()?;
        self.check_without_catalog()
    }

    fn create_vault(&mut self) -> StoryResult {
        for _ in 0..MACHINES {
            let machine = Machine { home: Some(self.new_home()), ..Machine::new(&self.world) };
            self.machines.push(machine);
        }
        let process = self.machines[0].start(false);
        process.catalog.begin_anew();
        process.owner.create_vault(Settings { lock: Seconds::days(1), ..setup::settings() }, MACHINES + 1)?;
        let policy = Policy { all: Seconds::days(3650), ..Policy::default() };
        process.client(None).call(&SetPolicy { host: None, policy: Some(policy) })?;
        Ok(())
    }

    fn new_home(&mut self) -> PathBuf {
        self.homes.path().join(self.rng.u64(..).to_string())
    }

    /// The machine with a copy of its caches. If `is_damaged`, some of the journal's entries are changed in it.
    fn image_of(&mut self, machine: &Machine, is_damaged: bool) -> Machine {
        let image =
            Machine { home: Some(self.new_home()), clock_error: machine.clock_error, ..Machine::new(&self.world) };
        image.index.replace(machine.index.contents());
        let mut damage = |path: &Path, bytes: &mut Vec<u8>| {
            if is_damaged && path.parent().is_some_and(|folder| folder.ends_with("journal")) && self.rng.bool() {
                bytes.truncate(bytes.len() / 2);
            }
        };
        if let Some((from, to)) = machine.home.as_ref().zip(image.home.as_ref()) {
            copy_folder(from, to, &mut damage);
        }
        image
    }

    fn start(&mut self, host: usize, command: Command, stop: Option<Stop>) {
        let machine = self.machines[host].clone();
        let (mut rng, outcomes) = (self.rng.fork(), self.outcomes.clone());
        let home = machine.home.clone().unwrap_or_default();
        // Any command may fail while things go wrong.
        let work = move || drop(carry_out(command, &machine.start(true), host, &home, &mut rng, &outcomes));
        self.scheduler.start(Box::new(move || run_function(work).unwrap_or_default()), stop);
    }

    fn go_on(&mut self, steps: usize) {
        (0..steps).map_while(|_| self.scheduler.step()).for_each(drop);
    }

    /// A key holder and a compaction both choose a pack's next generation before either has written it.
    fn revise_while_compacting(&mut self) {
        let script = [
            (0, Command::BackUp(Files(0b1111_0000)), None),
            (0, Command::BackUp(Files(0b0100_0000)), None),
            (0, Command::ForgetOldest, None),
            (0, Command::Run(MAINTAIN), None),
            (1, Command::FreeChunks, Some(Stop::at("api sign-revision"))),
            (2, Command::Run(MAINTAIN), Some(Stop::at("put packs"))),
        ];
        for (host, command, stop) in script {
            self.start(host, command, stop);
            self.go_on(usize::MAX);
        }
        self.scheduler.resume(false);
        self.go_on(usize::MAX);
    }

    fn act(&mut self) -> StoryResult {
        let host = self.rng.usize(..MACHINES);
        let command = match self.rng.u8(..20) {
            ..8 => Command::BackUp(Files(self.rng.u8(1..))),
            8..12 => Command::ForgetOldest,
            12..18 => Command::Run(MAINTAIN),
            18 => Command::FreeChunks,
            _ => Command::Run(Task::Renew),
        };
        let at = STOPS[self.rng.usize(..STOPS.len())];
        let skip = self.rng.u32(
            ..if at.is_empty() {
                150
            } else if at == "put catalog" {
                16
            } else {
                1
            },
        );
        let stop = (self.rng.u8(..3) == 0).then_some(Stop { skip, ..Stop::at(at) });
        self.start(host, command, stop);
        let steps = if self.rng.u8(..3) == 0 { self.rng.usize(..100) } else { usize::MAX };
        self.go_on(steps);
        self.scheduler.end_some_stalls();
        match self.rng.u8(..16) {
            0 => self.scheduler.kill(),
            1..4 => self.scheduler.resume(self.rng.bool()),
            4..7 => self.world.environment.advance(Seconds::days(8)),
            7 => self.machines[host].clock_error = self.rng.i64(-40..=40) * Seconds::days(1).millis(),
            8 => self.machines[host] = Machine { home: Some(self.new_home()), ..Machine::new(&self.world) },
            9 => {
                self.machines[host] = self.image_of(&self.machines[host].clone(), true);
                if let Some(fault) = self.machines[host].start(false).catalog.load()? {
                    return Err(format!("a machine with a damaged cache found that {fault}").into());
                }
            }
            10 | 11 => {
                let image = self.image_of(&self.machines[host].clone(), false);
                self.images.push(image);
            }
            12 | 13 => {
                if let Some(image) = self.images.pop() {
                    self.machines[host] = image;
                    self.outcomes.borrow_mut().counts.add("caches put back", 1);
                }
            }
            _ => self.world.environment.advance(Seconds::hours(2)),
        }
        Ok(())
    }

    /// Every snapshot that was reported as saved is listed, unless it was forgotten, and all that are listed restore.
    fn check_snapshots(&self, owner: &Connection) -> StoryResult {
        let reader = owner.reader();
        let listed = reader.client.snapshots()?;
        let Outcomes { saved, forgotten, .. } = &*self.outcomes.borrow();
        if let Some(lost) = saved.difference(forgotten).find(|id| listed.iter().all(|kept| kept.snapshot.id != **id)) {
            return Err(format!("snapshot {lost} is lost").into());
        }
        for kept in &listed {
            Files::check_restore(&reader, &kept.snapshot)
                .map_err(|error| format!("snapshot {}: {error}", kept.snapshot.id))?;
        }
        Ok(())
    }

    fn run_soundly(&mut self, owner: &Connection, task: Task) -> StoryResult {
        let run = admin::run(&setup::client(owner.clone()), task, &mut self.rng)?;
        if run.status != RunStatus::Completed || run.report.found_damage() {
            return Err(format!("{task:?} ended with {:?}", run.report).into());
        }
        Ok(())
    }

    fn check_vault(&mut self) -> StoryResult {
        if let Some(path) = self.world.bucket.replaced().iter().find(|path| !path.starts_with(paths::SNAPSHOTS)) {
            return Err(format!("{path} was written again with other bytes").into());
        }
        let owner = Machine::new(&self.world).start(false).owner;
        for task in [Task::Renew, MAINTAIN, MAINTAIN, Task::Verify { read_all: true }] {
            self.run_soundly(&owner, task)?;
        }
        let client = setup::client(owner.clone());
        if Fleet::gather(|call| client.call(&call))?.vault.rolled_back.is_some() {
            return Err("a stored record had no row, so the catalog was taken to be rolled back".into());
        }
        self.check_snapshots(&owner)
    }

    /// A machine with no caches stores nothing again, and needs no step to take over from the others.
    fn check_new_machine(&mut self) -> StoryResult {
        for host in [0, MACHINES] {
            let client = Machine::new(&self.world).start(false).client(Some(host));
            let saved = setup::back_up(&client, Files(u8::MAX), &self.new_home(), 2)?;
            self.outcomes.borrow_mut().saved.insert(saved.snapshot);
            if host == MACHINES && saved.stats.new_bytes > 0 {
                return Err(format!("a new machine stored {} bytes again", saved.stats.new_bytes).into());
            }
        }
        Ok(())
    }

    /// The objects alone are enough to read the vault, and to give it a catalog again that the old caches do not spoil.
    fn check_without_catalog(&mut self) -> StoryResult {
        let temporary = Connection::owner(&self.world, Options::default());
        self.run_soundly(&temporary, Task::Recover { read_only: true })?;
        self.check_snapshots(&temporary)?;

        for (stored, _) in self.world.bucket.all_versions(VAULT) {
            if stored.path.starts_with(paths::JOURNAL) {
                self.world.bucket.lose(&ObjectKey { vault: VAULT, path: stored.path }, &stored.version);
            }
        }
        let process = Machine::new(&self.world).start(false);
        process.catalog.load()?.ok_or("a journal that was deleted counts as usable")?;
        process.catalog.begin_anew();
        self.run_soundly(&process.owner, Task::Recover { read_only: false })?;
        let old = Machine { clock_error: 0, ..self.machines[0].clone() };
        let process = old.start(false);
        let saved =
            setup::back_up(&process.client(Some(0)), Files(u8::MAX), &old.home.unwrap_or_default().join("backups"), 2)?;
        self.outcomes.borrow_mut().saved.insert(saved.snapshot);
        self.check_snapshots(&process.owner)
    }
}
