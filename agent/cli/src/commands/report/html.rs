//! A report for people: one page that loads nothing and runs nothing.

use std::fmt::Display;

use holdfast_plumbing::format::{count, instant, size};
use holdfast_protocol::api::{DrillOutcome, JobOutcome, JobState, SeriesDrill, VaultStatus};
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Seconds, Timestamp};
use holdfast_session::evidence::{Access, Evidence, HostEvidence, SeriesEvidence};
use jiff::tz::TimeZone;

use super::wording;
use crate::terminal::escaped;

const STYLE: &str = include_str!("report.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Markup. Words get into it only through [`text`].
#[derive(Clone, Default)]
struct Html(String);

fn text(text: impl Display) -> Html {
    Html(escaped(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"))
}

fn tag(name: &'static str, parts: impl IntoIterator<Item = Html>) -> Html {
    Html(format!("<{name}>{}</{name}>\n", String::from_iter(parts.into_iter().map(|part| part.0))))
}

fn lines(lines: impl IntoIterator<Item = Html>) -> Html {
    Html(Vec::from_iter(lines.into_iter().map(|line| line.0)).join("<br>"))
}

fn stressed_if(is_bad: bool, words: impl Display) -> Html {
    if is_bad { tag("strong", [text(words)]) } else { text(words) }
}

fn table(heading: &[&str], rows: Vec<Vec<Html>>) -> Html {
    if rows.is_empty() {
        return tag("p", [text("None is recorded.")]);
    }
    let heading = tag("tr", heading.iter().map(|name| tag("th", [text(name)])));
    let row = |cells: Vec<Html>| tag("tr", cells.into_iter().map(|cell| tag("td", [cell])));
    tag("table", [tag("thead", [heading]), tag("tbody", rows.into_iter().map(row))])
}

fn list(items: impl IntoIterator<Item = impl Display>) -> Html {
    tag("ul", items.into_iter().map(|item| tag("li", [text(item)])))
}

/// In the zone in which the period was given. Each time names its offset, since that changes during a year.
fn time(time: Timestamp) -> String {
    instant(time).to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M %z").to_string()
}

fn duration(Seconds(seconds): Seconds) -> String {
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, minutes) => format!("{minutes} min"),
        (0, hours, minutes) => format!("{hours} h {minutes} min"),
        (days, hours, _) => format!("{} {hours} h", count(days, "day")),
    }
}

pub fn page(evidence: &Evidence, limits: &[String]) -> String {
    let Evidence { period, problems, .. } = evidence;
    let title = format!("Backup report from {} until {}", time(period.start), time(period.end));
    let section = |name: &str, body: Html| tag("section", [tag("h2", [text(name)]), body]);
    let problems = match &problems[..] {
        [] => tag("p", [text("The vault reports none.")]),
        problems => list(problems.iter().map(|problem| &problem.message)),
    };
    let body = [
        tag("h1", [text(&title)]),
        tag("p", [text(summary(evidence))]),
        section("Problems when the report was made", problems),
        section("Jobs", jobs(evidence)),
        section("Runs that failed or were incomplete", bad_runs(evidence)),
        section("Who read or shared what", access(&evidence.access)),
        section("What this report cannot know", list(limits)),
    ];
    let meta =
        format!("<meta charset=\"utf-8\">\n<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n");
    let head = tag("head", [Html(meta), tag("title", [text(&title)]), tag("style", [Html(STYLE.to_owned())])]);
    format!("<!DOCTYPE html>\n<html lang=\"en\">\n{}{}</html>\n", head.0, tag("body", body).0)
}

fn summary(Evidence { vault, hosts, .. }: &Evidence) -> String {
    let settings = vault.config.settings;
    let locks = match (vault.locks, settings.lock_mode) {
        (false, _) => "Its storage has no Object Lock, so whoever can write to that can delete backups".to_owned(),
        (true, LockMode::Compliance) => {
            format!("It keeps data under Object Lock in compliance mode for {}", settings.lock)
        }
        (true, LockMode::Governance) => {
            format!(
                "It keeps data under Object Lock for {} in governance mode, which special permissions can lift",
                settings.lock
            )
        }
    };
    let hosts = count(hosts.len() as u64, "host");
    format!(
        "This report on {hosts} of the Holdfast vault {} was made at {}. {locks}.",
        vault.config.vault,
        time(vault.now)
    )
}

fn jobs(evidence: &Evidence) -> Html {
    let heading = ["Host", "Job", "Runs", "Longest gap between backups", "Retention", "Lock cover", "Last drill"];
    let mut rows = Vec::new();
    for HostEvidence { host, policy, series } in &evidence.hosts {
        let host = lines([text(&host.name), text(wording::host_state(host.state))]);
        let policy = text(format!("Keeps {}", wording::retention(policy)));
        if series.is_empty() {
            let mut row = vec![host.clone(), stressed_if(true, "No backup is known")];
            row.resize(heading.len(), Html::default());
            rows.push(row);
        }
        for series in series {
            let gap = &series.longest_gap;
            let kept = count(series.kept.len() as u64, "snapshot");
            let oldest = series.kept.first().map(|oldest| format!(", from {}", time(*oldest))).unwrap_or_default();
            rows.push(vec![
                host.clone(),
                job(series),
                runs(series, evidence.period.start),
                lines(
                    [
                        duration(wording::length(gap)),
                        format!("from {}", time(gap.start)),
                        format!("to {}", time(gap.end)),
                    ]
                    .map(text),
                ),
                lines([policy.clone(), stressed_if(series.kept.is_empty(), format!("Has {kept}{oldest}"))]),
                lock_cover(&evidence.vault, series),
                drills(series),
            ]);
        }
    }
    table(&heading, rows)
}

fn job(series: &SeriesEvidence) -> Html {
    let name = series.job.clone().or(wording::series_id(series).map(|id| format!("Series {id}"))).unwrap_or_default();
    let state =
        stressed_if(series.state.is_some_and(JobState::falls_short), wording::series_state(series).replace('_', " "));
    lines([text(name), state].into_iter().chain(series.every.map(|every| text(format!("every {every}")))))
}

fn runs(series: &SeriesEvidence, period_start: Timestamp) -> Html {
    let mut parts = match wording::run_counts(series) {
        None => vec![text("Not recorded")],
        Some([complete, incomplete, failed]) => vec![
            stressed_if(complete == 0, format!("{complete} complete")),
            stressed_if(incomplete > 0, format!("{incomplete} incomplete")),
            stressed_if(failed > 0, format!("{failed} failed")),
        ],
    };
    if series.known_from > period_start {
        parts.push(text(format!("Known only from {}", time(series.known_from))));
    }
    lines(parts)
}

fn lock_cover(vault: &VaultStatus, series: &SeriesEvidence) -> Html {
    let cover = wording::lock_cover(vault, series);
    let until = series.locked_until.filter(|_| vault.locks).map(|until| text(format!("until {}", time(until))));
    lines([stressed_if(cover != "covered", cover.replace('_', " "))].into_iter().chain(until))
}

fn drill(SeriesDrill { time: when, by, result, .. }: &SeriesDrill) -> Html {
    let checked = if result.checked { ", and a check command" } else { "" };
    let what = match result.outcome {
        DrillOutcome::Passed => {
            format!("Passed: {}, {}{checked}", count(result.files, "whole file"), size(result.bytes))
        }
        DrillOutcome::Empty => "Found nothing to restore".to_owned(),
        DrillOutcome::Failed(cause) => format!("Failed: {cause}"),
    };
    lines([stressed_if(result.outcome != DrillOutcome::Passed, what), text(format!("{} by {by}", time(*when)))])
}

fn drills(SeriesEvidence { last_drill, failed_drill, .. }: &SeriesEvidence) -> Html {
    let last = last_drill.as_ref().map_or_else(|| stressed_if(true, "None is recorded"), drill);
    let earlier = failed_drill.as_ref().filter(|_| failed_drill != last_drill);
    lines([last].into_iter().chain(earlier.map(|failed| lines([text("Before that:"), drill(failed)]))))
}

fn bad_runs(evidence: &Evidence) -> Html {
    let mut rows = Vec::new();
    for HostEvidence { host, series, .. } in &evidence.hosts {
        for series in series {
            for run in series.runs.iter().filter(|run| run.outcome != JobOutcome::Complete) {
                let cause = run.failure().map_or("its snapshot lacks some paths".to_owned(), |cause| cause.to_string());
                let job = series.job.clone().unwrap_or_default();
                rows.push(
                    [host.name.clone(), job, time(run.started), wording::outcome(run).to_owned(), cause]
                        .map(text)
                        .to_vec(),
                );
            }
        }
    }
    table(&["Host", "Job", "Started", "Outcome", "Cause"], rows)
}

fn access(all: &[Access]) -> Html {
    let row = |access: &Access| {
        let ticket = access.ticket.map(|id| format!("{id:.8}")).into_iter().chain(access.ticket_name.clone());
        vec![
            text(time(access.time)),
            text(&access.by),
            text(access.action.replace('_', " ")),
            access.host.as_ref().map(text).unwrap_or_default(),
            access.snapshot.map(|id| text(format!("{id:.8}"))).unwrap_or_default(),
            lines(ticket.map(text)),
        ]
    };
    table(&["Time", "Who", "What", "Host", "Snapshot", "Ticket"], all.iter().map(row).collect())
}
