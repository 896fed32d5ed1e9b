//! A report for programs.

use holdfast_plumbing::format::json_time;
use holdfast_protocol::api::VaultStatus;
use holdfast_session::evidence::{Access, Evidence, HostEvidence, SeriesEvidence};
use serde_json::{Value, json};

use super::wording;
use crate::commands::status::{drill_json, run_json};

pub fn report(evidence: &Evidence, limits: &[String]) -> Value {
    let Evidence { vault, period, .. } = evidence;
    let settings = vault.config.settings;
    let host = |HostEvidence { host, policy, series }: &HostEvidence| {
        json!({
            "host": host.name, "host_id": host.id, "state": wording::host_state(host.state), "retention": policy,
            "jobs": Value::from_iter(series.iter().map(|series| job(vault, series))),
        })
    };
    json!({
        "vault": vault.config.vault, "made": json_time(vault.now), "from": json_time(period.start),
        "until": json_time(period.end), "locks": vault.locks, "lock_seconds": settings.lock,
        "lock_mode": vault.locks.then_some(settings.lock_mode), "problems": evidence.problems,
        "hosts": Value::from_iter(evidence.hosts.iter().map(host)),
        "access": Value::from_iter(evidence.access.iter().map(access)), "dropped_runs": evidence.dropped_runs,
        "dropped_reads": evidence.dropped_reads, "limits": limits,
    })
}

fn job(vault: &VaultStatus, series: &SeriesEvidence) -> Value {
    let gap = &series.longest_gap;
    json!({
        "job": series.job, "series": wording::series_id(series), "state": wording::series_state(series),
        "every_seconds": series.every, "known_from": json_time(series.known_from),
        "runs": series.job.as_ref().map(|_| Value::from_iter(series.runs.iter().copied().map(run_json))),
        "longest_gap": {"seconds": wording::length(gap), "from": json_time(gap.start), "until": json_time(gap.end)},
        "snapshots_kept": series.kept.len(), "oldest_kept": series.kept.first().copied().map(json_time),
        "newest_kept": series.kept.last().copied().map(json_time), "lock_cover": wording::lock_cover(vault, series),
        "locked_until": series.locked_until.filter(|_| vault.locks).map(json_time),
        "last_drill": series.last_drill.as_ref().map(drill_json),
        "failed_drill": series.failed_drill.as_ref().map(drill_json),
    })
}

fn access(Access { time, by, action, host, snapshot, ticket, ticket_name }: &Access) -> Value {
    json!({
        "time": json_time(*time), "by": by, "action": action, "host": host, "snapshot": snapshot, "ticket": ticket,
        "ticket_name": ticket_name,
    })
}
