//! The runs that a host's jobs have had, and the drills and reads of its snapshots.
//!
//! Each day has one small row, which takes the place of the one from [`JOB_HISTORY_DAYS`] earlier. So the history is
//! bounded whatever a host reports, and nothing has to clear it away.

use std::collections::BTreeMap;

use holdfast_protocol::api::{JOB_HISTORY_DAYS, JobRun, JobRunPage, ListJobRuns, PastRun, SeriesDrill, SnapshotRead};
use holdfast_protocol::{HostId, Seconds, Timestamp};

use crate::base::error::Result;
use crate::storage::rows::JobDayRow;
use crate::storage::{JobDayKey, Store, Tx};

const MAX_DAILY_RUNS: usize = 200;
const MAX_DAILY_DRILLS: usize = 200;
const MAX_DAILY_READS: usize = 100;
const READ_RECORDED_EVERY: Seconds = Seconds::hours(1);
/// A drill or a read counts as two, for its token's name. With the longest names, a page still stays under 3.5 MiB.
const PAGE_RUNS: usize = 6000;

fn day_of(time: Timestamp) -> i64 {
    time.0.div_euclid(Seconds::days(1).millis())
}

fn key(host: HostId, day: i64) -> JobDayKey {
    JobDayKey { host, slot: day.rem_euclid(JOB_HISTORY_DAYS.into()) as u16 }
}

fn day_row(tx: &mut Tx, host: HostId, day: i64) -> Result<JobDayRow> {
    let found = tx.get::<JobDayRow>(&key(host, day))?.filter(|row| row.day == day);
    Ok(found.unwrap_or(JobDayRow { day, ..JobDayRow::default() }))
}

/// What has been recorded of this run, if anything.
pub fn find(tx: &mut Tx, host: HostId, run: &JobRun) -> Result<Option<JobRun>> {
    Ok(day_row(tx, host, day_of(run.started))?.runs.iter().map(|past| past.run).find(|past| past.id == run.id))
}

/// Records a run that has ended, in place of what was known of it.
pub fn record(tx: &mut Tx, host: HostId, job: &str, run: JobRun) -> Result<()> {
    let mut row = day_row(tx, host, day_of(run.started))?;
    row.runs.retain(|past| past.run.id != run.id);
    row.runs.push(PastRun { job: job.to_owned(), run });
    if row.runs.len() > MAX_DAILY_RUNS {
        drop_one(&mut row);
    }
    tx.put(&key(host, row.day), &row);
    Ok(())
}

/// The job with the most runs loses its oldest, so that a busy job cannot crowd out a daily one.
fn drop_one(row: &mut JobDayRow) {
    let mut counts = BTreeMap::<&str, usize>::new();
    for past in &row.runs {
        *counts.entry(&past.job).or_default() += 1;
    }
    let most = counts.values().max();
    if let Some(oldest) = row.runs.iter().position(|past| counts.get(past.job.as_str()) == most) {
        row.runs.remove(oldest);
        row.dropped += 1;
    }
}

/// Records a drill, in place of that day's last one of the same series with the same outcome.
pub fn record_drill(tx: &mut Tx, host: HostId, drill: &SeriesDrill) -> Result<()> {
    let mut row = day_row(tx, host, day_of(drill.time))?;
    row.drills.retain(|old| (old.source, old.result.outcome) != (drill.source, drill.result.outcome));
    row.drills.push(drill.clone());
    if row.drills.len() > MAX_DAILY_DRILLS {
        let first_without_failure = row.drills.iter().position(|old| old.result.outcome.failure().is_none());
        row.drills.remove(first_without_failure.unwrap_or(0));
    }
    tx.put(&key(host, row.day), &row);
    Ok(())
}

pub fn record_read(tx: &mut Tx, host: HostId, read: &SnapshotRead) -> Result<()> {
    let mut row = day_row(tx, host, day_of(read.time))?;
    let is_repeated = |old: &SnapshotRead| {
        (&old.by, old.snapshot, old.kind) == (&read.by, read.snapshot, read.kind)
            && read.time < old.time + READ_RECORDED_EVERY
    };
    if row.reads.iter().any(is_repeated) {
        return Ok(());
    }
    row.reads.push(read.clone());
    if row.reads.len() > MAX_DAILY_READS {
        drop_one_read(&mut row);
    }
    tx.put(&key(host, row.day), &row);
    Ok(())
}

/// The token with the most reads loses its newest, so that it can push out neither another's nor its own earlier ones.
fn drop_one_read(row: &mut JobDayRow) {
    let count = |read: &SnapshotRead| row.reads.iter().filter(|other| other.by == read.by).count();
    if let Some((newest, _)) = row.reads.iter().enumerate().max_by_key(|(position, read)| (count(read), *position)) {
        row.reads.remove(newest);
        row.dropped_reads += 1;
    }
}

/// A page has whole days.
pub fn list(store: &Store, ListJobRuns { host, from, until }: ListJobRuns) -> Result<JobRunPage> {
    let mut days = Vec::new();
    store.scan::<JobDayRow>(&host.0, &[], |_, row| {
        if (day_of(from)..=day_of(until)).contains(&row.day) {
            days.push(row);
        }
    })?;
    days.sort_by_key(|row| row.day);
    let mut page = JobRunPage::default();
    for row in days {
        if page.runs.len() + 2 * (page.drills.len() + page.reads.len()) >= PAGE_RUNS {
            page.next = Some(Timestamp(row.day * Seconds::days(1).millis()));
            break;
        }
        page.drills.extend(row.drills.into_iter().filter(|drill| (from..until).contains(&drill.time)));
        page.reads.extend(row.reads.into_iter().filter(|read| (from..until).contains(&read.time)));
        page.dropped_reads += row.dropped_reads;
        page.dropped += row.dropped;
        page.runs.extend(row.runs.into_iter().filter(|past| (from..until).contains(&past.run.started)));
    }
    page.runs.sort_by_key(|past| past.run.started);
    Ok(page)
}
