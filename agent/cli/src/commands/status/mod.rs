mod jobs;

use std::collections::BTreeSet;

use anyhow::Result;
use holdfast_control::alert_json;
use holdfast_plumbing::format::{count, json_time, local_time, size};
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{Backup, Delivery, DrillKind, HostStatus, LastRun};
use holdfast_protocol::fleet::{Fleet, FleetTotals, Health, Problem, UpkeepIntervals};
use holdfast_session::vault::Vault;
use serde_json::{Value, json};

pub use self::jobs::{drill_json, run_json};
use crate::context::Context;
use crate::dead_chunks;
use crate::exit::Exit;
use crate::terminal::table;

/// Show how the vault, each host and each job are doing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast status\n  holdfast status --check --drilled-within 90d\n  \
                        holdfast status --prometheus > holdfast.prom")]
pub struct Status {
    /// Print only what is wrong, and exit 5 if anything is
    #[arg(long)]
    check: bool,
    /// Also estimate what `maintain --deep` would free, which takes the passphrase and reads every tree
    #[arg(long, conflicts_with_all = ["check", "prometheus"])]
    deep: bool,
    /// Print metrics in the Prometheus text format
    #[arg(long, conflicts_with_all = ["check", "json", "maintained_within", "verified_within", "drilled_within"])]
    prometheus: bool,
    /// It is a problem if `maintain` has not run for this long [default: 8d]
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    maintained_within: Option<Seconds>,
    /// It is a problem if `verify` has not run for this long [default: 8d]
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    verified_within: Option<Seconds>,
    /// It is a problem if there has been no restore drill for this long
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    drilled_within: Option<Seconds>,
}

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        let client = vault.lister()?;
        let fleet = Fleet::gather(|call| client.call(&call))?;
        if self.prometheus {
            return context.terminal.verbatim(&fleet.prometheus()).map(|()| Exit::Done);
        }
        let intervals = UpkeepIntervals {
            maintained: self.maintained_within,
            verified: self.verified_within,
            drilled: self.drilled_within,
        };
        let totals = fleet.totals();
        let problems = fleet.problems_with(intervals);
        let verdict = fleet.verdict(&problems).text;
        let verdict = [verdict].into_iter().chain(problems.iter().map(|problem| format!("  {}", problem.message)));
        let mut json = to_json(&fleet, &totals, &problems);
        let deep = self.deep.then(|| measure(context, &vault)).transpose()?;
        json["deep"] = json!(deep.as_ref().map(|deep| &deep.json));
        match (self.check, problems.is_empty()) {
            (true, true) => context.terminal.summary(json, verdict.collect()).map(|()| Exit::Done),
            (true, false) => context.terminal.result(json, verdict).map(|()| Exit::Attention),
            (false, _) => {
                let figures = vault_lines(&fleet, &totals, self.deep, !vault.looks_after_itself());
                let figures = figures.into_iter().chain(deep.map(|deep| deep.line));
                let mut parts = vec![host_lines(&fleet), jobs::lines(&fleet), figures.collect(), verdict.collect()];
                parts.retain(|part| !part.is_empty());
                let lines = parts.join(&String::new());
                context.terminal.result(json, lines).map(|()| Exit::Done)
            }
        }
    }
}

fn measure(context: &Context, vault: &Vault) -> Result<dead_chunks::Outcome> {
    let admin = vault.admin()?;
    dead_chunks::estimate(&vault.key_holder(&admin)?).inspect(|found| found.record(context, vault, &admin))
}

/// The kinds of the host's alerts in capitals, and whether it is shut out; or else its health.
fn state(status: &HostStatus) -> String {
    let kinds = BTreeSet::from_iter(status.alerts.iter().map(|alert| alert.cause.kind()));
    if !kinds.is_empty() {
        let kinds = kinds.iter().map(|kind| kind.to_uppercase());
        return Vec::from_iter(kinds.chain(status.shut_out().map(str::to_owned))).join(", ");
    }
    let words = match status.health() {
        Health::Rewrite => "rewrite",
        Health::Collapse => "collapse",
        Health::Clock => "clock",
        Health::Inactive => status.shut_out().unwrap_or_default(),
        Health::DrillFailed => "a drill failed",
        Health::Failing => "a job failed",
        Health::Overdue => "a job is late",
        Health::NoBackup => "no backup yet",
        Health::Incomplete => "last backup incomplete",
        Health::Empty => "last backup empty",
        Health::NeverRun => "a job has not run",
        Health::Ok => "ok",
    };
    words.to_owned()
}

fn host_lines(fleet: &Fleet) -> Vec<String> {
    let row = |status @ HostStatus { host, backups, uploaded_bytes, .. }: &HostStatus| {
        let state = state(status);
        let good = backups.last_good.map_or("never".to_owned(), |good| local_time(good.time));
        let latest = size(backups.last_good.map_or(0, |good| good.bytes));
        let (logical, uploaded) = (size(backups.logical_bytes), size(*uploaded_bytes));
        let mut row = vec![host.name.clone(), state, good, latest, backups.snapshots.to_string(), logical, uploaded];
        row.extend(backups.locked_until.map(local_time));
        row
    };
    let heading = ["Host", "State", "Last good backup", "Size", "Snapshots", "Before dedup", "Uploaded"];
    let heading = heading.into_iter().chain(fleet.vault.locks.then_some("Locked until")).map(str::to_owned).collect();
    table(&Vec::from_iter([heading].into_iter().chain(fleet.hosts.iter().map(row))))
}

fn vault_lines(Fleet { vault, .. }: &Fleet, totals: &FleetTotals, is_deep: bool, has_no_server: bool) -> Vec<String> {
    let (before, after) = (size(totals.logical_bytes), size(totals.stored_bytes));
    let space = format!("{before} in {}, stored in {after}", count(totals.snapshots, "snapshot"));
    let locks = match totals.locked_until {
        Some(until) => {
            format!("all is locked until {}; the period is {}", local_time(until), vault.config.settings.lock)
        }
        None if vault.locks => "there is nothing to lock yet".to_owned(),
        None => "none: this storage has no Object Lock".to_owned(),
    };
    let run = |run: Option<LastRun>| match run {
        Some(run) if run.failed => format!("{}, FAILED", local_time(run.ended)),
        Some(run) if run.found_damage => format!("{}, found DAMAGE", local_time(run.ended)),
        Some(run) => local_time(run.ended),
        None => "never".to_owned(),
    };
    let drill = vault.drill.as_ref().map_or("never; run `holdfast drill`".to_owned(), |drill| {
        let kind = match drill.kind {
            DrillKind::Restore => "restore",
            DrillKind::DeepVerify => "deep verify",
            DrillKind::Sample => "sample",
        };
        format!("{}, a {kind} of {} by {}", local_time(drill.time), count(drill.snapshots, "snapshot"), drill.by)
    });
    let dead = vault.deep_estimate.map_or("not measured; `holdfast status --deep` does that".to_owned(), |last| {
        format!("`maintain --deep` would free about {}, as of {}", size(last.bytes), local_time(last.time))
    });
    let mut rows = vec![("Space", space)];
    rows.extend(
        vault.disk.map(|disk| ("Disk", format!("{} free of {}", size(disk.free_bytes), size(disk.total_bytes)))),
    );
    if !is_deep {
        rows.push(("Dead chunks", dead));
    }
    rows.push(("Locks", locks));
    if vault.locks {
        rows.push(("Lock renewal", run(vault.renewed)));
    }
    rows.extend([("Maintenance", run(vault.maintained)), ("Verification", run(vault.verified))]);
    rows.push(("Restore drill", drill));
    rows.push(("Alerts", destination(vault.delivery.as_ref(), has_no_server)));
    table(&Vec::from_iter(rows.into_iter().map(|(name, value)| vec![name.to_owned(), value])))
}

fn destination(delivery: Option<&Delivery>, has_no_server: bool) -> String {
    match delivery {
        Some(Delivery { failing, .. }) if !failing.is_empty() => {
            format!("FAIL to reach the {}", failing.join(" and the "))
        }
        Some(Delivery { checked, channels, .. }) if !channels.is_empty() => {
            format!("go to the {}; last checked {}", channels.join(" and the "), local_time(*checked))
        }
        None if !has_no_server => "not checked for yet".to_owned(),
        _ => "go nowhere; `holdfast alerts test` says how to have them sent".to_owned(),
    }
}

fn host_json(status @ HostStatus { host, active, overdue, backups, uploaded_bytes, alerts, .. }: &HostStatus) -> Value {
    let backup = |Backup { id, time, files, bytes, missed }| json!({"id": id, "time": json_time(time), "files": files, "bytes": bytes, "missed": missed});
    json!({
        "host": host.name, "host_id": host.id, "active": active, "overdue": overdue,
        "last": backups.last.map(backup), "last_good": backups.last_good.map(backup), "snapshots": backups.snapshots,
        "logical_bytes": backups.logical_bytes, "uploaded_bytes": uploaded_bytes,
        "locked_until": backups.locked_until.map(json_time), "alerts": Value::from_iter(alerts.iter().map(alert_json)),
        "health": status.health(), "jobs": Value::from_iter(status.jobs.iter().map(|job| jobs::to_json(status, job))),
    })
}

fn to_json(Fleet { vault, hosts }: &Fleet, totals: &FleetTotals, problems: &[Problem]) -> Value {
    let run = |run: Option<LastRun>| {
        run.map(|run| json!({"time": json_time(run.ended), "failed": run.failed, "found_damage": run.found_damage}))
    };
    let drill = vault.drill.as_ref().map(|drill| {
        json!({"time": json_time(drill.time), "kind": drill.kind, "snapshots": drill.snapshots, "by": drill.by})
    });
    json!({
        "ok": problems.is_empty(), "problems": problems, "vault": vault.config.vault, "time": json_time(vault.now),
        "snapshots": totals.snapshots, "logical_bytes": totals.logical_bytes, "stored_bytes": totals.stored_bytes,
        "locks": vault.locks, "lock_seconds": vault.config.settings.lock, "locked_until": totals.locked_until.map(json_time),
        "renewed": run(vault.renewed), "maintained": run(vault.maintained), "verified": run(vault.verified),
        "deep_estimate": vault.deep_estimate.map(|last| json!({"time": json_time(last.time), "bytes": last.bytes})),
        "delivery": vault.delivery.as_ref().map(|it| json!({"checked": json_time(it.checked), "channels": it.channels, "failing": it.failing})),
        "disk": vault.disk, "drill": drill, "hosts": Value::from_iter(hosts.iter().map(host_json)),
    })
}
