//! What is wrong with a vault, as `status --check` reports it.

use serde::Serialize;

use super::Fleet;
use crate::api::{Alert, Cause};
use crate::{Seconds, Timestamp};

/// A weekly schedule stays within this interval, with a day to spare.
const DEFAULT_INTERVAL: Seconds = Seconds::days(8);

const HELD: &str = "its earlier snapshots are held until `holdfast alerts release HOST`";
const CLOCK_BEHIND: &str = "The clock is behind a time that the vault has seen; correct it, or if it is right, run \
                            `holdfast maintain --trust-clock`";
const NO_CHECK: &str = "Nothing has checked for alerts for 8 days or more, so none is being sent";
const ROLLED_BACK: &str = "The catalog was found out of date, and has been rebuilt; find out what put it back, and run \
                           `holdfast verify`";

/// The longest time that may pass without each kind of upkeep.
///
/// Where none is set, `maintain` and `verify` are expected every 8 days once the vault is that old and has a snapshot,
/// and no restore drill is expected.
#[derive(Clone, Copy, Debug, Default)]
pub struct UpkeepIntervals {
    pub maintained: Option<Seconds>,
    pub verified: Option<Seconds>,
    pub drilled: Option<Seconds>,
}

/// Something that a person should look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub kind: &'static str,
    pub message: String,
}

impl Problem {
    pub fn of_vault(kind: &'static str, message: impl Into<String>) -> Self {
        Self { host: None, job: None, kind, message: message.into() }
    }

    pub fn of_failing_channel(name: &str) -> Self {
        Self::of_vault("channel", format!("Alerts cannot be sent to the {name}; run `holdfast alerts test`"))
    }

    /// The message of one of the vault's own problems, without the advice at its end.
    pub fn summary(&self) -> &str {
        self.message.rsplit_once("; ").map_or(&self.message, |(summary, _)| summary)
    }

    fn of_alert(alert: &Alert) -> Self {
        let message = match alert.cause.holds_before() {
            Some(_) => format!("{}; {HELD}", alert.message()),
            None => alert.message(),
        };
        Self { host: Some(alert.host.name.clone()), job: alert.job.clone(), kind: alert.cause.kind(), message }
    }
}

impl Fleet {
    /// Rewrites and collapses come first, then the vault's own problems, and then the other alerts.
    pub fn problems(&self) -> Vec<Problem> {
        self.problems_with(UpkeepIntervals::default())
    }

    /// Like [`Self::problems`], with the caller's limits on how old upkeep may be.
    pub fn problems_with(&self, intervals: UpkeepIntervals) -> Vec<Problem> {
        let alerts = self.hosts.iter().flat_map(|host| &host.alerts);
        let (mut incidents, others): (Vec<_>, Vec<_>) = alerts.partition(|alert| alert.cause.holds_before().is_some());
        incidents.sort_by_key(|alert| alert.cause.kind() != Cause::REWRITE);
        let mut problems = Vec::from_iter(incidents.into_iter().map(Problem::of_alert));
        problems.extend(vault_problems(self));
        for (name, run) in self.runs() {
            if run.is_some_and(|run| run.failed) {
                problems.push(Problem::of_vault("run_failed", format!("The last run of {name} failed")));
            }
        }
        problems.extend(failed_drills(self));
        problems.extend(overdue_upkeep(self, intervals));
        problems.extend(others.into_iter().map(Problem::of_alert));
        problems
    }
}

fn vault_problems(fleet: &Fleet) -> Vec<Problem> {
    let vault = &fleet.vault;
    let totals = fleet.totals();
    let mut problems = Vec::new();
    let mut report = |kind, message: &str| problems.push(Problem::of_vault(kind, message));
    if vault.disk.is_some_and(|disk| disk.is_full()) {
        report("disk", "The vault's disk is full; run `holdfast maintain`, or `holdfast forget --now ID`");
    } else if vault.disk.is_some_and(|disk| disk.is_low(totals.daily_stored_bytes)) {
        report("disk", "The vault's disk is nearly full; make room, or keep less with `holdfast policy set`");
    }
    if vault.recovering {
        report("recovering", "A recovery has not finished; run `holdfast recover`");
    }
    if vault.quarantine || vault.verified.is_some_and(|run| run.found_damage) {
        report("damage", "Some data is damaged or in quarantine; run `holdfast verify --deep`");
    }
    if totals.locked_until.is_some_and(|until| until < vault.now + vault.config.settings.lock) {
        report("lock", "Some data is locked for less than the lock period; run `holdfast maintain`");
    }
    if vault.clock_behind.is_some() {
        report("clock", CLOCK_BEHIND);
    }
    if vault.rolled_back.is_some() {
        report("rolled_back", ROLLED_BACK);
    }
    if let Some(delivery) = vault.delivery.as_ref().filter(|delivery| !delivery.channels.is_empty()) {
        if delivery.checked + DEFAULT_INTERVAL < vault.now {
            report("channel", NO_CHECK);
        }
        problems.extend(delivery.failing.iter().map(|name| Problem::of_failing_channel(name)));
    }
    problems
}

/// They make one problem, since a full scratch disk fails the drills of a whole fleet at once.
fn failed_drills(fleet: &Fleet) -> Option<Problem> {
    const MOST_NAMED: usize = 5;
    let mut failures = Vec::new();
    for host in fleet.hosts.iter().filter(|host| host.backups.snapshots > 0) {
        for drill in &host.drills {
            let Some(cause) = drill.result.outcome.failure() else { continue };
            let what = match host.jobs.iter().find(|status| status.job.source == Some(drill.source)) {
                Some(status) => format!("the job \"{}\"", status.job.name),
                None => format!("snapshot {:.8}", drill.snapshot),
            };
            failures.push(format!("{what} of {} ({cause})", host.host.name));
        }
    }
    if failures.len() > MOST_NAMED {
        let others = failures.drain(MOST_NAMED..).count();
        failures.push(format!("{others} more"));
    }
    let advice = "mend that, and run `holdfast drill` again, with --check if that drill had one";
    let message = format!("A drill failed for {}; {advice}", failures.join(", "));
    (!failures.is_empty()).then(|| Problem::of_vault("drill", message))
}

/// Upkeep that should have run by now, and has not.
fn overdue_upkeep(fleet: &Fleet, intervals: UpkeepIntervals) -> Vec<Problem> {
    let vault = &fleet.vault;
    // A time in the future was read from a wrong clock, so it does not count as recent.
    let is_recent =
        |time: Timestamp, limit: Seconds| (vault.now - limit..=vault.now + Seconds::days(1)).contains(&time);
    let has_snapshots = fleet.hosts.iter().any(|host| host.backups.snapshots > 0);
    let default = (has_snapshots && !is_recent(vault.config.created, DEFAULT_INTERVAL)).then_some(DEFAULT_INTERVAL);
    let mut problems = Vec::new();
    let mut check = |what: &str, command: &str, limit: Option<Seconds>, last: Option<Timestamp>| {
        let Some(limit) = limit else { return };
        if !last.is_some_and(|last| is_recent(last, limit)) {
            let message = format!("There has been no {what} for {limit} or more; run `holdfast {command}`");
            problems.push(Problem::of_vault("lapsed", message));
        }
    };
    check("maintenance", "maintain", intervals.maintained.or(default), vault.maintained.map(|run| run.ended));
    check("verification", "verify", intervals.verified.or(default), vault.verified.map(|run| run.ended));
    check("restore drill", "drill", intervals.drilled, vault.drill.as_ref().map(|drill| drill.time));
    problems
}
