//! Recording drills and reads, and listing what a report needs beside the history of jobs.

use holdfast_protocol::api::{
    Done, DrillOutcome, JobSeries, ListJobSeries, LogPage, ReadTicketLog, RecordRead, RecordSeriesDrill, SeriesDrill,
    SnapshotRead, SnapshotRef,
};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::{Entry, Event};
use holdfast_protocol::records::Snapshot;
use holdfast_protocol::{Bytes, Timestamp, paths};

use crate::api::paging::page;
use crate::base::error::{About, Result, bad_request, not_found};
use crate::nouns::{clock, hosts, job_history, reach};
use crate::rules::alerts;
use crate::storage::rows::{HostRow, RecordRow, SnapshotRow, TokenRow};
use crate::storage::{Vault, transact};

/// To a limited key, a snapshot that it does not open is not there.
fn readable(vault: &Vault, who: &TokenRow, at: SnapshotRef) -> Result<Snapshot> {
    let found = vault.get::<SnapshotRow>(&at)?.map(|row| row.snapshot);
    found.filter(|snapshot| reach::may_open(who, &snapshot.contents.root)).ok_or_else(|| not_found("snapshot"))
}

pub fn record_drill(vault: &Vault, who: &TokenRow, call: RecordSeriesDrill) -> Result<Done> {
    let RecordSeriesDrill { snapshot, result } = call;
    if result.outcome == DrillOutcome::Passed && result.bytes == 0 {
        return Err(bad_request("a drill that restored nothing has not passed"));
    }
    let source = readable(vault, who, snapshot)?.contents.source;
    let drill = SeriesDrill { time: clock::date(vault)?, by: who.name.clone(), source, snapshot: snapshot.id, result };
    alerts::take_drill(vault, snapshot.host, &drill)?;
    Ok(Done {})
}

pub fn job_series(vault: &Vault, who: &TokenRow, ListJobSeries { host }: ListJobSeries) -> Result<Vec<JobSeries>> {
    let row = hosts::known(vault.get::<HostRow>(&host)?, host)?;
    let is_in_reach = reach::may_watch_host(who, host, &row);
    let jobs = if is_in_reach { alerts::status_row(vault, host)?.jobs } else { Vec::new() };
    Ok(jobs.into_iter().map(|job| JobSeries { job: job.name, source: job.source }).collect())
}

pub fn record_read(vault: &Vault, who: &TokenRow, RecordRead { snapshot, kind }: RecordRead) -> Result<Done> {
    readable(vault, who, snapshot)?;
    let read = SnapshotRead { time: clock::date(vault)?, by: who.name.clone(), snapshot: snapshot.id, kind };
    transact(vault, |tx| job_history::record_read(tx, snapshot.host, &read))?;
    Ok(Done {})
}

pub fn ticket_log(vault: &Vault, _: &TokenRow, ReadTicketLog { from, after }: ReadTicketLog) -> Result<LogPage> {
    // No entry is filed before the time at which it happened.
    let start = Bytes(paths::log_from(from.max(Timestamp(0))).into_bytes());
    let page = page::<RecordRow>(vault, paths::LOG.as_bytes(), after.or(Some(start)))?;
    let entries = page.items.iter().map(|(path, copy)| Entry::from_bytes(&copy.bytes.0).about(path));
    let mut entries = entries.collect::<Result<Vec<_>>>()?;
    entries.retain(|entry| {
        let is_of_ticket =
            matches!(entry.event, Event::TicketIssued { .. } | Event::TicketUsed { .. } | Event::TicketRevoked { .. });
        is_of_ticket && entry.date() >= from
    });
    Ok(LogPage { entries, next: page.next.map(Bytes) })
}
