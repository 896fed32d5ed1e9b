//! A fleet that backs up daily to a new stack, while the stack's schedules run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_control::ports::Workflow;
use holdfast_engine::Result;
use holdfast_protocol::api::{AddHost, CreateVault, Run, RunStatus};
use holdfast_protocol::records::{Argon2Params, PassphraseSealed, SealedKeyring, Settings};
use holdfast_protocol::{Array, Bytes, Digest, KeyringId, RunId, SnapshotId};
use serde_json::json;

use crate::actors::{self, Task, now};
use crate::bill::DAY;
use crate::hosts::{Files, Host, connect, sealed};
use crate::onlooker::Onlooker;
use crate::outcome::{Day, Outcome};
use crate::stack::{OWNER_TOKEN, Stack};

/// The hour at which each run starts, as `infra/` sets it by default.
const RUN_HOURS: [(Workflow, u64); 3] = [(Workflow::Renew, 4), (Workflow::Maintain, 12), (Workflow::Verify, 20)];
/// No backup starts earlier in the day, which leaves time to enrol the hosts.
const EARLIEST: Duration = Duration::from_hours(1);
const WATCH_PERIOD: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, Debug)]
pub struct Fleet {
    pub seed: u64,
    pub hosts: usize,
    /// Each host's files, after dedup and compression.
    pub host_bytes: u64,
    /// How much of that is new each day.
    pub daily_share: f64,
    pub days: u32,
    /// How many functions the account may run at once.
    pub concurrency: usize,
    /// How fast each host uploads.
    pub link_bytes_per_second: f64,
    /// Whether all backups and runs start at the same moment. Otherwise each has a time of day of its own.
    pub starts_together: bool,
    pub settings: Settings,
}

impl Default for Fleet {
    fn default() -> Self {
        Self {
            seed: 1,
            hosts: 1,
            host_bytes: 100 << 30,
            daily_share: 0.01,
            days: 90,
            concurrency: 10,
            link_bytes_per_second: 100e6 / 8.0,
            starts_together: false,
            settings: Settings::default(),
        }
    }
}

/// What has been gathered by the end of the last day.
struct Record {
    stack: Arc<Stack>,
    days: Vec<Day>,
    runs: BTreeMap<RunId, Run>,
    /// Each host's snapshots, oldest first.
    saved: Vec<Vec<SnapshotId>>,
}

impl Fleet {
    /// Goes through the days, lets whatever is under way finish, and checks the vault.
    pub fn run(self) -> Outcome {
        assert!(self.days > 0, "a fleet runs for at least a day");
        let record = actors::run(self.seed, move || self.live());
        record.and_then(|record| self.conclude(record)).expect("the vault can be set up and looked at")
    }

    fn live(self) -> Result<Record> {
        let stack = Stack::deploy(self.concurrency);
        let hosts = Vec::from_iter(self.set_up(&stack)?.into_iter().map(|host| self.start_host(&stack, host)));
        for (workflow, hour) in RUN_HOURS {
            let first = if self.starts_together { EARLIEST } else { Duration::from_hours(hour) };
            self.start_schedule(&stack, first, DAY, move |stack| stack.start(workflow, json!({})));
        }
        self.start_schedule(&stack, WATCH_PERIOD, WATCH_PERIOD, Stack::watch);

        let (mut days, mut runs) = (Vec::new(), BTreeMap::new());
        for day in 1..=self.days {
            actors::sleep_until(day * DAY);
            let onlooker = Onlooker::new(&stack);
            days.push(Day { bill: stack.account.meter.read(), counts: onlooker.counts()? });
            runs.extend(onlooker.runs()?.into_iter().map(|run| (run.id, run)));
        }
        Ok(Record { days, runs, saved: hosts.into_iter().map(Task::wait).collect(), stack })
    }

    fn set_up(self, stack: &Arc<Stack>) -> Result<Vec<Host>> {
        // The control plane never opens a keyring, so this one has the shape alone.
        let stretch = Argon2Params { memory_kib: 8, passes: 1, lanes: 1, salt: Array([0; 16]) };
        let by_passphrase = PassphraseSealed { stretch, ciphertext: Bytes(vec![0; 256]) };
        let id = KeyringId([1; KeyringId::LEN]);
        let keyring = SealedKeyring {
            id,
            serial: 0,
            by_passphrase,
            by_recovery_key: sealed(256),
            people: Vec::new(),
            notice: None,
        };
        let owner = connect(stack, OWNER_TOKEN, self.link_bytes_per_second);
        owner.call(&CreateVault { settings: self.settings, keyring, policy: None })?;
        let enrol = |number| {
            let name = format!("host-{number}");
            owner.call(&AddHost { name: name.clone(), token: Digest::of(name.as_bytes()) })?;
            Ok(Host::new(name, Files::new(self.host_bytes, self.daily_share)))
        };
        (0..self.hosts).map(enrol).collect()
    }

    /// The moments from `first` until the last day ends.
    fn times(self, first: Duration, period: Duration) -> impl Iterator<Item = Duration> {
        (0..).map(move |count| first + count * period).take_while(move |&time| time < self.days * DAY)
    }

    fn start_schedule(
        self,
        stack: &Arc<Stack>,
        first: Duration,
        period: Duration,
        action: impl Fn(&Arc<Stack>) + 'static,
    ) {
        let stack = stack.clone();
        actors::spawn(move || {
            for time in self.times(first, period) {
                actors::sleep_until(time);
                action(&stack);
            }
        });
    }

    /// A backup that overruns the next one's time delays it.
    fn start_host(self, stack: &Arc<Stack>, mut host: Host) -> Task<Vec<SnapshotId>> {
        let delay = if self.starts_together { Duration::ZERO } else { (DAY - EARLIEST).mul_f64(fastrand::f64()) };
        let stack = stack.clone();
        actors::spawn(move || {
            let mut saved = Vec::new();
            for time in self.times(EARLIEST + delay, DAY) {
                actors::sleep_until(time);
                let began = now();
                match host.back_up(&connect(&stack, &host.name, self.link_bytes_per_second)) {
                    Ok(snapshot) => saved.push(snapshot),
                    Err(error) => stack.account.fail(format_args!("a backup of {} failed: {error}", host.name)),
                }
                let longest = &mut stack.account.observations().longest_backup;
                *longest = (now() - began).max(*longest);
            }
            saved
        })
    }

    fn conclude(self, Record { stack, days, mut runs, saved }: Record) -> Result<Outcome> {
        let account = &stack.account;
        let onlooker = Onlooker::new(&stack);
        runs.extend(onlooker.runs()?.into_iter().map(|run| (run.id, run)));
        let mut runs = Vec::from_iter(runs.into_values());
        runs.sort_by_key(|run| run.started);
        for &Run { task, status, started, ref report, .. } in &runs {
            let mut faults = [&report.failures[..], &report.damaged_objects].concat();
            if report.shortest_lock.is_some_and(|ends| ends < started + self.settings.lock) {
                faults.push("it found a lock with less than the lock period left".to_owned());
            }
            if status != RunStatus::Completed || report.found_damage() || !faults.is_empty() {
                let fault = format_args!("a run of {task:?} is {status:?}: {}", faults.join("; "));
                account.fail_at(started, fault);
            }
        }

        let snapshots = onlooker.snapshots()?;
        let kept = BTreeMap::from_iter(snapshots.iter().map(|listed| (listed.snapshot.id, listed.trashed.is_none())));
        for newest in saved.iter().filter_map(|saved| saved.last()).filter(|id| kept.get(id) != Some(&true)) {
            account.fail(format_args!("snapshot {newest} is its host's newest, and is not listed"));
        }
        if let Err(error) = onlooker.check(&snapshots, self.settings.lock) {
            account.fail(format_args!("a snapshot is not safe: {error}"));
        }
        let observations = account.observations().clone();
        Ok(Outcome {
            observations,
            backups: saved.iter().map(Vec::len).sum(),
            runs,
            snapshots,
            days,
            settings: self.settings,
        })
    }
}
