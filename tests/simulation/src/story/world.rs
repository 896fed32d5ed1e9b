//! Plays a script, and checks the invariants after every step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use holdfast_control::{Control, Options};
use holdfast_memory::Memory;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{SetPolicy, Task};
use tempfile::TempDir;

use super::config::{Config, Hosting, pick};
use super::results::{Finished, ResultChecker};
use crate::actors::CallOutcome;
use crate::cloud::StateMachines;
use crate::editions::{Edition, QUOTED};
use crate::invariants::Invariants;
use crate::operations::{self, Operation};
use crate::outages::Outages;
use crate::scheduler::{Scheduler, Step, Stop};
use crate::script::{self, Action};
use crate::setup::{self, Connection, HOSTS};
use crate::tearing::{Commits, Tearing};
use crate::upstream::Upstream;
use crate::{CheckResult, Counts, EditedFiles, Files, faults};

/// Just under a quarter of the lock period.
const QUARTER: Seconds = Seconds::hours(47);
/// A renewal leaves a fifth of the lock period to spare, and retries take a little of it.
const FIFTH: Seconds = Seconds::hours(37);
const MAX_STEPS: u64 = 200_000;

pub struct World {
    pub config: Config,
    scheduler: Scheduler,
    rng: Rng,
    /// The owner's connection, over the faulty ports.
    pub connection: Connection,
    /// The vault of which this one is a replica.
    upstream: Option<Upstream>,
    pub invariants: Invariants,
    pub results: ResultChecker,
    caches: TempDir,
    /// The operations that have ended, and whose results are yet to be checked.
    finished: Rc<RefCell<Vec<Finished>>>,
    /// The files of each task that is a backup.
    backups: BTreeMap<usize, EditedFiles>,
    /// The edition of the last backup's files.
    edition: Edition,
    /// The files that are being purged, and of which no backup has opened a lease since.
    pub must_be_erased: Files,
    history: DefaultHasher,
    verbose: bool,
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let config = Config::draw(seed, &mut rng);
        let is_folder = config.hosting == Hosting::Folder;
        let memory = if is_folder { Memory::without_locks(config.ports_seed) } else { Memory::new(config.ports_seed) };
        let sound = Connection::owner(
            &memory,
            Options {
                byte_weight: config.tiering.byte_weight,
                sampling: config.options.sampling,
                ..Options::default()
            },
        );
        sound.create_vault(config.settings, HOSTS).expect("a vault can be made");
        let set_policy = SetPolicy { host: None, policy: Some(config.policy.clone()) };
        setup::client(sound.clone()).call(&set_policy).expect("the policy is valid");

        if config.has_single_layout {
            memory.table.use_single_layout();
        }
        let outages = Outages::default();
        let tearing = Tearing::new(memory.table.clone(), config.commits, seed);
        let mut ports = faults::ports(memory.ports(), outages.clone(), tearing);
        let workers = Control::new(ports.clone(), config.options.clone());
        if !is_folder {
            ports.workflows = Arc::new(StateMachines::new(workers, memory.scratch.clone()));
        }
        let world = Self {
            scheduler: Scheduler::new(rng.fork(), config.chances),
            connection: Connection { control: Control::new(ports, config.options.clone()), outages, ..sound.clone() },
            upstream: config.is_replica.then(|| Upstream::new(rng.fork())),
            invariants: Invariants::new(
                sound,
                config.settings.lock,
                config.hosting == Hosting::StackOnTime,
                config.tiering,
            ),
            results: ResultChecker::default(),
            caches: TempDir::new().expect("a temporary folder"),
            finished: Rc::default(),
            backups: BTreeMap::new(),
            edition: Edition::default(),
            must_be_erased: Files(0),
            history: DefaultHasher::new(),
            config,
            rng,
            verbose,
        };
        world.print(format_args!("== {:?}", world.config));
        world
    }

    fn print(&self, text: Arguments) {
        if self.verbose {
            println!("{text}");
        }
    }

    fn draw_script(&mut self) -> Vec<Action> {
        let config = &self.config;
        let rng = &mut self.rng;
        let scenarios = if config.hosting == Hosting::StackOnTime { 1 } else { pick(rng, [1, 1, 2]) };
        let mut actions = if config.has_outages {
            script::outage_script(rng, config.is_replica)
        } else if config.is_replica {
            script::replica_script(rng, scenarios, config.tiering.is_archive())
        } else {
            script::ordinary_script(rng, scenarios)
        };
        if config.tiering.is_archive() {
            script::add_thaws(rng, &mut actions);
        }
        if config.commits == Commits::Torn && !config.is_replica {
            script::add_torn_commit(rng, &mut actions);
        }
        if config.skips_trash {
            script::add_forgetting_now(rng, &mut actions);
        }
        if config.has_edits {
            script::add_slicing(rng, &mut actions, config.is_replica);
        }
        if config.leaves_a_frame {
            script::add_leaving(rng, &mut actions);
        }
        actions
    }

    pub fn play_script(&mut self) -> CheckResult {
        for action in self.draw_script() {
            self.print(format_args!("== {action:?}"));
            self.take_action(action)?;
            self.scheduler.end_some_stalls();
            // Now and then the next action comes while tasks are still under way.
            let steps = if self.rng.u8(..8) == 0 { self.rng.u64(..150) } else { MAX_STEPS };
            self.run_steps(steps)?;
        }
        Ok(())
    }

    fn take_action(&mut self, action: Action) -> CheckResult {
        match action {
            Action::Start(operation, stop) => self.start(operation, stop),
            Action::Resume { newest } => self.scheduler.resume(newest),
            Action::Kill => self.scheduler.kill(),
            Action::RepeatSteps { back } => self.scheduler.repeat_steps(back),
            Action::AdvanceTime(quarters) if self.invariants.renews_on_time => {
                for _ in 0..(QUARTER.0 * quarters).div_ceil(FIFTH.0) {
                    self.renew_and_advance_time()?;
                }
            }
            Action::AdvanceTime(quarters) => self.advance_time(Seconds(QUARTER.0 * quarters))?,
            // The host may have no cache yet.
            Action::LoseCache { host } => drop(std::fs::remove_dir_all(self.caches.path().join(setup::host(host)))),
            Action::BeginOutage { outage, any_kind } => {
                let affected = self.connection.outages.begin(&self.connection.memory, outage, any_kind, &mut self.rng);
                self.invariants.had_outage |= !affected.is_empty();
                self.results.counts.add("packs out of reach", affected.len() as u64);
                self.invariants.were_out_of_reach.extend(affected);
            }
            Action::EndOutages => self.connection.outages.end(),
        }
        Ok(())
    }

    /// Starts an operation, and runs until no actor can go on.
    pub fn perform(&mut self, operation: Operation) -> CheckResult {
        self.start(operation, None);
        self.run_steps(MAX_STEPS)
    }

    pub fn stop_faults_and_finish_tasks(&mut self) -> CheckResult {
        self.print(format_args!("== Quiet"));
        self.scheduler.stop_faults();
        self.run_steps(MAX_STEPS)
    }

    fn start(&mut self, operation: Operation, stop: Option<Stop>) {
        // A replica that is purged by itself, or has a frame in doubt, is right to refuse copies.
        let operation = match operation {
            Operation::Purge { .. } | Operation::Mend { .. } if self.upstream.is_some() => {
                Operation::FreeDeadChunks { interrupt: false }
            }
            Operation::ForgetNow(_) => {
                let all = self.invariants.snapshots.values().map(|kept| &kept.listed);
                let oldest = all.min_by_key(|listed| listed.snapshot.order()).map(|listed| listed.reference());
                self.invariants.forgotten_now.extend(oldest.map(|snapshot| snapshot.id));
                self.results.counts.add("snapshots forgotten now", oldest.is_some().into());
                Operation::ForgetNow(oldest)
            }
            operation => operation,
        };
        if self.config.has_edits && matches!(operation, Operation::Backup { .. } | Operation::Copy { .. }) {
            self.edition = self.edition.next();
        }
        let edition = self.edition;
        match operation {
            Operation::Backup { files, .. } => {
                self.backups.insert(self.scheduler.next_task(), EditedFiles { files, edition });
            }
            Operation::Purge { file, .. } => {
                self.must_be_erased.0 |= 1 << file & !self.invariants.purge_targets.0;
                self.results.completed_purges.0 &= !(1 << file);
                self.invariants.purge_targets.0 |= 1 << file;
            }
            Operation::Mend { report_damage } => self.results.has_false_damage |= report_damage,
            _ => {}
        }
        let rng = self.rng.fork();
        if let (Operation::Copy { host, files }, Some(upstream)) = (operation, &mut self.upstream) {
            upstream.back_up(host, EditedFiles { files, edition }).expect("nothing goes wrong upstream");
        }
        let connection = self.connection.clone();
        let source = self.upstream.as_ref().map(|upstream| upstream.connection.clone());
        let caches = self.caches.path().to_owned();
        let finished = self.finished.clone();
        let began = self.scheduler.steps;
        let job = move || {
            let outcome = operations::perform(operation, edition, &connection, source, caches, rng);
            finished.borrow_mut().push(Finished { operation, began, outcome });
        };
        self.scheduler.start(Box::new(job), stop);
    }

    pub fn advance_time(&mut self, period: Seconds) -> CheckResult {
        self.connection.memory.environment.advance(period);
        self.results.last_time_jump = Some(self.scheduler.steps);
        self.invariants.check_locks()
    }

    /// Where renewals are on time, time moves on only after a renewal that saw every listed snapshot.
    fn renew_and_advance_time(&mut self) -> CheckResult {
        while self.needs_renewal() {
            self.perform(Operation::Run(Task::Renew))?;
        }
        self.scheduler.time_out();
        self.advance_time(FIFTH)
    }

    fn needs_renewal(&self) -> bool {
        let is_stale = |began| began < self.invariants.last_listing || Some(began) < self.results.last_time_jump;
        self.results.last_renewal.is_none_or(is_stale)
    }

    fn run_steps(&mut self, most: u64) -> CheckResult {
        for _ in 0..most {
            let Some(step) = self.scheduler.step() else { break };
            self.record(&step);
            self.invariants.check_after(&step.call, self.scheduler.steps)?;
            for finished in self.finished.take() {
                self.results.check(&self.invariants, finished)?;
            }
            if self.scheduler.steps > MAX_STEPS {
                return Err("the story does not end".to_owned());
            }
        }
        Ok(())
    }

    fn record(&mut self, Step { actor, task, call, outcome }: &Step) {
        (actor, &call.label, &call.detail, *outcome as u8).hash(&mut self.history);
        let number = self.scheduler.steps;
        self.print(format_args!("{number} task {task} actor {actor}: {} {} {outcome:?}", call.label, call.detail));
        self.count_fault(*outcome);
        self.results.counts.add("collected packs copied again", u64::from(call.label == "write abdgop"));
        self.results.counts.add("thaws ordered", u64::from(call.label == "thaw packs"));
        self.results.counts.add("writes shown one by one", u64::from(call.label.starts_with("show ")));
        self.results
            .counts
            .add("calls about packs stored again", call.packs.iter().any(|pack| pack.is_stored_again()).into());
        let opens_lease = call.label == "write l";
        let opened = self.backups.get(task).filter(|_| opens_lease);
        self.must_be_erased.0 &= !opened.map_or(0, |opened| opened.files.0);
        // The same bytes under another path stay.
        if opened.is_some_and(|opened| opened.has_quote()) || self.invariants.any_snapshot_has_quote() {
            self.must_be_erased.0 &= !(1 << QUOTED);
        }
    }

    fn count_fault(&mut self, outcome: CallOutcome) {
        let what = match outcome {
            CallOutcome::Normal => return,
            CallOutcome::Throttled => "calls throttled",
            CallOutcome::ReplyLost => "replies lost",
            CallOutcome::Repeated => "calls repeated",
            CallOutcome::Partial => "calls partial or stale",
            CallOutcome::Refused => "calls refused",
            CallOutcome::Crashed => "functions crashed",
        };
        self.results.counts.add(what, 1);
    }

    pub fn history_hash(&self) -> u64 {
        let mut history = self.history.clone();
        for (key, row) in &self.connection.memory.table.contents().rows {
            (key, row.stamp).hash(&mut history);
        }
        history.finish()
    }

    pub fn into_counts(self) -> Counts {
        let mut counts = self.results.counts;
        counts.add("steps", self.scheduler.steps);
        counts.add("restores", self.invariants.restores);
        let (sliced, is_replica) = (self.invariants.sliced, self.config.is_replica);
        counts.add(if is_replica { "snapshots with slices in replicas" } else { "snapshots with slices" }, sliced);
        counts.add("snapshots trimmed", self.invariants.trimmed);
        counts.add("frames mended among slices", if sliced > 0 { counts.get("frames mended") } else { 0 });
        counts.add("purges proved among slices", if sliced > 0 { counts.get("purges proved") } else { 0 });
        counts.add("packs stored cold", self.invariants.cold);
        counts.add("cold packs rewritten", self.invariants.rewritten_cold);
        counts.add("packs bundled", self.invariants.bundled);
        counts.add("snapshots kept by old generations", self.invariants.kept_by_old_generations);
        counts
    }
}
