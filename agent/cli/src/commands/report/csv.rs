//! A report for spreadsheets.

use std::fmt::Display;

use holdfast_plumbing::format::json_time;
use holdfast_protocol::Timestamp;
use holdfast_protocol::api::VaultStatus;
use holdfast_session::evidence::{Access, Evidence, HostEvidence, SeriesEvidence};

use super::wording;
use crate::terminal::escaped;

/// Without it, Excel does not read the file as UTF-8.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A spreadsheet takes these for values, and those of the months for dates if a number follows.
const VALUE_WORDS: &str =
    "true false january february march april may june july august september october november december";

/// A field as it is written.
#[derive(Clone, Default)]
pub struct Field(String);

/// An apostrophe keeps a spreadsheet from taking it for a formula, a number or a date.
fn name(name: impl Display) -> Field {
    let name = escaped(name);
    let word = name.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let is_value = word.is_empty() || word.len() >= 3 && VALUE_WORDS.split(' ').any(|value| value.starts_with(&word));
    // Where the separator is a semicolon, what follows one may start a cell of its own.
    let name = name.replace(';', ";'").replace('"', "\"\"");
    Field(format!("\"{}{name}\"", if is_value { "'" } else { "" }))
}

/// A number, or a word of our own.
fn plain(value: impl Display) -> Field {
    Field(value.to_string())
}

fn time(time: Timestamp) -> Field {
    Field(json_time(time))
}

fn optional<T>(value: Option<T>, field: impl FnOnce(T) -> Field) -> Field {
    value.map(field).unwrap_or_default()
}

fn heading(names: &str) -> Vec<Field> {
    names.split_whitespace().map(plain).collect()
}

pub fn text(rows: &[Vec<Field>]) -> String {
    let line = |row: &Vec<Field>| Vec::from_iter(row.iter().map(|field| field.0.as_str())).join(",") + "\r\n";
    std::iter::once(BYTE_ORDER_MARK.to_string()).chain(rows.iter().map(line)).collect()
}

pub fn jobs(evidence: &Evidence) -> Vec<Vec<Field>> {
    let mut rows = vec![heading(
        "host host_state retention job state series every_seconds known_from until complete_runs incomplete_runs \
         failed_runs longest_gap_hours gap_from gap_until snapshots_kept oldest_kept newest_kept lock_cover locked_until \
         last_drill drill_outcome drill_cause drill_by drill_files drill_bytes drill_checked last_failed_drill",
    )];
    let columns = rows[0].len();
    for HostEvidence { host, policy, series } in &evidence.hosts {
        let start = vec![name(&host.name), plain(wording::host_state(host.state)), name(wording::retention(policy))];
        if series.is_empty() {
            let mut row = [start.clone(), vec![Field::default(), plain("no_backup")]].concat();
            row.resize(columns, Field::default());
            rows.push(row);
        }
        rows.extend(
            series.iter().map(|series| [start.clone(), job(&evidence.vault, evidence.period.end, series)].concat()),
        );
    }
    rows
}

fn job(vault: &VaultStatus, until: Timestamp, series: &SeriesEvidence) -> Vec<Field> {
    let runs = |position: usize| optional(wording::run_counts(series), |counts| plain(counts[position]));
    let drill = series.last_drill.as_ref();
    vec![
        optional(series.job.as_ref(), name),
        plain(wording::series_state(series)),
        optional(wording::series_id(series), name),
        optional(series.every, |every| plain(every.0)),
        time(series.known_from),
        time(until),
        runs(0),
        runs(1),
        runs(2),
        plain(format!("{:.2}", wording::length(&series.longest_gap).0 as f64 / 3600.0)),
        time(series.longest_gap.start),
        time(series.longest_gap.end),
        plain(series.kept.len()),
        optional(series.kept.first().copied(), time),
        optional(series.kept.last().copied(), time),
        plain(wording::lock_cover(vault, series)),
        optional(series.locked_until.filter(|_| vault.locks), time),
        optional(drill, |drill| time(drill.time)),
        optional(drill, |drill| plain(drill.result.outcome.name())),
        optional(drill.and_then(|drill| drill.result.outcome.failure()), name),
        optional(drill, |drill| name(&drill.by)),
        optional(drill, |drill| plain(drill.result.files)),
        optional(drill, |drill| plain(drill.result.bytes)),
        optional(drill, |drill| plain(drill.result.checked)),
        optional(series.failed_drill.as_ref(), |drill| time(drill.time)),
    ]
}

pub fn runs(evidence: &Evidence) -> Vec<Vec<Field>> {
    let mut rows = vec![heading("host job started ended outcome cause snapshot")];
    for HostEvidence { host, series, .. } in &evidence.hosts {
        for (series, run) in series.iter().flat_map(|series| series.runs.iter().map(move |run| (series, run))) {
            rows.push(vec![
                name(&host.name),
                optional(series.job.as_ref(), name),
                time(run.started),
                optional(run.ended, time),
                plain(wording::outcome(run)),
                optional(run.failure(), name),
                optional(run.snapshot, name),
            ]);
        }
    }
    rows
}

pub fn access(evidence: &Evidence) -> Vec<Vec<Field>> {
    let row = |access: &Access| {
        vec![
            time(access.time),
            name(&access.by),
            plain(access.action),
            optional(access.host.as_ref(), name),
            optional(access.snapshot, name),
            optional(access.ticket, name),
            optional(access.ticket_name.as_ref(), name),
        ]
    };
    std::iter::once(heading("time by action host snapshot ticket ticket_name"))
        .chain(evidence.access.iter().map(row))
        .collect()
}

pub fn limits(limits: &[String]) -> Vec<Vec<Field>> {
    std::iter::once(heading("limit")).chain(limits.iter().map(|limit| vec![name(limit)])).collect()
}

#[cfg(test)]
mod tests {
    use super::name;

    #[test]
    fn a_name_is_never_a_formula_a_number_or_a_date() {
        for given in
            ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\u{ff1d}1", "007", "1e5", "3-4", "TRUE", "Mar-1", "sept2", "'a"]
        {
            assert_eq!(name(given).0, format!("\"'{given}\""));
        }
        for given in ["db-1", "mail", "marketing", "bærbar", "a, b"] {
            assert_eq!(name(given).0, format!("\"{given}\""));
        }
        assert_eq!(name("a\";=1\n").0, r#""a"";'=1\n""#);
    }
}
