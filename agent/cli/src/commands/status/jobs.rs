//! The hosts' jobs, as `status` shows them.

use holdfast_plumbing::format::{json_time, local_time};
use holdfast_protocol::Timestamp;
use holdfast_protocol::api::{HostStatus, JobOutcome, JobRun, JobStatus, SeriesDrill};
use holdfast_protocol::fleet::Fleet;
use serde_json::{Value, json};

use crate::terminal::table;

const HEADING: [&str; 7] = ["Host", "Job", "State", "Last good backup", "Last run", "Next due", "Note"];

/// Empty if no host has a job.
pub fn lines(fleet: &Fleet) -> Vec<String> {
    let mut rows = vec![HEADING.map(str::to_owned).to_vec()];
    for host in &fleet.hosts {
        rows.extend(host.active_jobs().iter().map(|status| row(host, status)));
    }
    if rows.len() > 1 { table(&rows) } else { Vec::new() }
}

fn row(host: &HostStatus, JobStatus { job, state, cause }: &JobStatus) -> Vec<String> {
    let has_alert = host.alerts.iter().any(|alert| alert.job.as_ref() == Some(&job.name));
    let state = state.name().replace('_', " ");
    let time = |time: Option<Timestamp>| time.map_or("never".to_owned(), local_time);
    let running = job.running.map(|run| format!("running since {}", local_time(run.started)));
    let drill = host.drill_of(job).and_then(|drill| drill.result.outcome.failure());
    let drill = drill.map(|cause| format!("its drill FAILED: {cause}"));
    vec![
        host.host.name.clone(),
        job.name.clone(),
        if has_alert { state.to_uppercase() } else { state },
        time(job.last_good),
        time(job.last.map(|run| run.time())),
        job.schedule.map_or("no schedule".to_owned(), |schedule| local_time(schedule.due)),
        Vec::from_iter(cause.map(|cause| cause.to_string()).into_iter().chain(running).chain(drill)).join("; "),
    ]
}

pub fn run_json(run: JobRun) -> Value {
    let outcome = match run.outcome {
        JobOutcome::Failed(_) => json!("failed"),
        other => json!(other),
    };
    json!({
        "started": json_time(run.started), "ended": run.ended.map(json_time), "outcome": outcome,
        "cause": run.failure(), "snapshot": run.snapshot,
    })
}

pub fn drill_json(SeriesDrill { time, by, snapshot, result, .. }: &SeriesDrill) -> Value {
    json!({
        "time": json_time(*time), "by": by, "snapshot": snapshot, "outcome": result.outcome.name(),
        "cause": result.outcome.failure(), "files": result.files, "bytes": result.bytes, "checked": result.checked,
    })
}

pub fn to_json(host: &HostStatus, JobStatus { job, state, cause }: &JobStatus) -> Value {
    json!({
        "job": job.name, "state": state, "cause": cause, "failures": job.failures, "incomplete": job.incomplete,
        "last_run": job.last.map(run_json), "last_good": job.last_good.map(json_time),
        "running_since": job.running.map(|run| json_time(run.started)),
        "due": job.schedule.map(|schedule| json_time(schedule.due)),
        "every_seconds": job.schedule.map(|schedule| schedule.every), "drill": host.drill_of(job).map(drill_json),
    })
}
