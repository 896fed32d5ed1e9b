//! What all the forms of a report say in the same words.

use std::ops::Range;

use holdfast_plumbing::format::{count, json_time};
use holdfast_protocol::api::{HostState, JOB_HISTORY_DAYS, JobOutcome, JobRun, VaultStatus};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::{Seconds, Timestamp};
use holdfast_session::evidence::{Evidence, SeriesEvidence};

const ALWAYS: [&str; 6] = [
    "Runs, drills and reads are recorded only in the vault's catalog. Nothing is known of them from before a host ran a \
     release that reports them, or from before the catalog was last lost. Each job says from when it is known, and its \
     longest gap is counted from then.",
    "The vault has no key. It knows for itself which snapshots it took in and when, and which tickets were made and \
     used. For a failed run and for a drill's result, it has the word of the machine that reported it.",
    "A read is recorded by the program that makes it: restore, cat, export, mount, drill and the console's downloads. \
     The record says that a read began, and not which files it took or whether it finished. Not recorded are listings \
     of names, verify, copy, reads by an earlier or altered program, reads straight from the storage, and reads that \
     the vault could not note at the time.",
    "Readers are known by the names of their tokens. Whoever uses the owner's secret or opens the vault's folder is \
     called owner, and a ticket's holder has no name. The same read, or use of a ticket, is listed at most once an hour.",
    "States, retention, kept snapshots, locks and problems are as they were when this report was made, and not as they \
     were during the period.",
    "For a series that is no job, only the snapshots that the vault still has are known. Retention may have removed \
     others, so its real gaps may have been shorter.",
];

/// What the report cannot know.
pub fn limits(evidence: &Evidence, only_host: Option<&str>) -> Vec<String> {
    let Evidence { period, history_starts, dropped_runs, dropped_reads, .. } = evidence;
    let created = evidence.vault.config.created;
    let mut limits = Vec::from_iter(only_host.map(|host| format!("This report is only about the host {host}.")));
    if period.start < created {
        limits.push(format!("The vault was created during or after the period, at {}.", json_time(created)));
    }
    if period.start < *history_starts && created < *history_starts {
        let start = json_time(*history_starts);
        limits.push(format!(
            "Runs, drills and reads are kept for {JOB_HISTORY_DAYS} days, so those before {start} may be gone."
        ));
    }
    for (dropped, what) in [(*dropped_runs, "run"), (*dropped_reads, "read")] {
        if dropped > 0 {
            limits.push(format!(
                "The vault kept no record of {}, on days when a host had too many.",
                count(dropped, what)
            ));
        }
    }
    limits.into_iter().chain(ALWAYS.map(str::to_owned)).collect()
}

pub fn host_state(state: HostState) -> &'static str {
    match state {
        HostState::Active => "active",
        HostState::Revoked { .. } => "revoked",
        HostState::Retired { .. } => "retired",
    }
}

pub fn series_state(series: &SeriesEvidence) -> &'static str {
    match (series.state, &series.job) {
        (Some(state), _) => state.name(),
        (None, Some(_)) => "unwatched",
        (None, None) => "no_job",
    }
}

/// The start of the keyed hash of its source, which tells a host's series apart.
pub fn series_id(series: &SeriesEvidence) -> Option<String> {
    series.source.map(|source| source.0[..4].iter().map(|byte| format!("{byte:02x}")).collect())
}

pub fn outcome(run: &JobRun) -> &'static str {
    match run.outcome {
        JobOutcome::Running => "running",
        JobOutcome::Complete => "complete",
        JobOutcome::Incomplete => "incomplete",
        JobOutcome::Failed(_) => "failed",
    }
}

/// How many runs were complete, were incomplete and failed. `None` for a series that is no job.
pub fn run_counts(series: &SeriesEvidence) -> Option<[usize; 3]> {
    let number = |name| series.runs.iter().filter(|run| outcome(run) == name).count();
    series.job.as_ref().map(|_| ["complete", "incomplete", "failed"].map(number))
}

pub fn length(Range { start, end }: &Range<Timestamp>) -> Seconds {
    Seconds(end.0.abs_diff(start.0) / 1000)
}

/// Whether all that its kept snapshots need is locked for the lock period from now.
pub fn lock_cover(vault: &VaultStatus, series: &SeriesEvidence) -> &'static str {
    match series.locked_until {
        _ if !vault.locks => "no_object_lock",
        None => "nothing_kept",
        Some(until) if until < vault.now + vault.config.settings.lock => "short",
        Some(_) => "covered",
    }
}

pub fn retention(policy: &Policy) -> String {
    let ages = [
        ("all", policy.all),
        ("hourly", policy.hourly),
        ("daily", policy.daily),
        ("weekly", policy.weekly),
        ("monthly", policy.monthly),
        ("yearly", policy.yearly),
    ];
    let ages = ages.into_iter().filter(|(_, age)| age.0 > 0).map(|(which, age)| format!("{which} for {age}"));
    let tags = policy.tags.iter().map(|tag| format!("those tagged {tag}"));
    Vec::from_iter(ages.chain([format!("the newest {}", policy.last.max(1))]).chain(tags)).join(", ")
}
