//! The period of a report, as it is typed.

use std::ops::Range;
use std::time::SystemTime;

use anyhow::Result;
use holdfast_plumbing::parse;
use holdfast_protocol::{Seconds, Timestamp};
use jiff::Span;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::exit::Exit;

const DEFAULT_LENGTH: Seconds = Seconds::days(30);
const EXPECTED: &str =
    "expected a month, a quarter or a year, such as 2026-03, 'March 2026', 2026-Q1, 2026 or 'last month'";

#[derive(clap::Args)]
pub struct PeriodArgs {
    /// A month, a quarter or a year, such as 2026-03, 2026-Q1, 2026 or 'last month'
    #[arg(long, conflicts_with_all = ["from", "to"], value_parser = period)]
    period: Option<Range<Timestamp>>,
    /// The start, such as 2026-03-01 or '90d ago' [default: 30 days before the end]
    #[arg(long, value_name = "TIME", visible_alias = "since", value_parser = parse::time)]
    from: Option<Timestamp>,
    /// The end. A date with no time takes in all of that day [default: now]
    #[arg(long, value_name = "TIME", visible_alias = "until", value_parser = end)]
    to: Option<Timestamp>,
}

impl PeriodArgs {
    pub fn to_range(&self) -> Result<Range<Timestamp>> {
        let start = || self.to.unwrap_or_else(|| SystemTime::now().into()) - DEFAULT_LENGTH;
        // The vault's clock says when now is.
        let given = self.from.unwrap_or_else(start)..self.to.unwrap_or(Timestamp(i64::MAX));
        let period = Some(self.period.clone().unwrap_or(given)).filter(|period| !period.is_empty());
        period.ok_or_else(|| Exit::Usage.with("--from must be before --to"))
    }
}

/// Only a text that has no time of day can take one.
fn end(text: &str) -> Result<Timestamp, String> {
    let time = parse::time(text)?;
    Ok(parse::time(&format!("{text} 23:59:59.999")).map_or(time, |last| Timestamp(last.0 + 1)))
}

fn period(text: &str) -> Result<Range<Timestamp>, String> {
    let zone = TimeZone::system();
    let now = jiff::Timestamp::try_from(SystemTime::now()).map_err(|_| "this machine's clock is out of range")?;
    let days = calendar_period(text, zone.to_datetime(now).date()).ok_or(EXPECTED)?;
    let start_of =
        |day: Date| zone.to_timestamp(day.into()).map(|time| Timestamp(time.as_millisecond())).map_err(|_| EXPECTED);
    Ok(start_of(days.start)?..start_of(days.end)?)
}

fn calendar_period(text: &str, today: Date) -> Option<Range<Date>> {
    let text = text.to_lowercase();
    let words = Vec::from_iter(text.split([' ', '-', '/', ',']).filter(|word| !word.is_empty()));
    let year = |word: &str| word.parse::<i16>().ok().filter(|_| word.len() == 4);
    let (first, months) = match words[..] {
        [which @ ("this" | "last"), unit] => {
            let (_, months) =
                [("month", 1), ("quarter", 3), ("year", 12)].into_iter().find(|(name, _)| *name == unit)?;
            let this = Date::new(today.year(), (today.month() - 1) / months * months + 1, 1).ok()?;
            (this.checked_sub(Span::new().months(if which == "last" { months } else { 0 })).ok()?, months)
        }
        [only] => (Date::new(year(only)?, 1, 1).ok()?, 12),
        [one, other] => {
            let (year, part) = year(one).map(|year| (year, other)).or(year(other).map(|year| (year, one)))?;
            let (month, months) = part_of_year(part)?;
            (Date::new(year, month, 1).ok()?, months)
        }
        _ => return None,
    };
    Some(first..first.checked_add(Span::new().months(months)).ok()?)
}

/// The first month of `q2`, `03` or `march`, and how many it has.
fn part_of_year(word: &str) -> Option<(i8, i8)> {
    if let Some(quarter) = word.strip_prefix('q') {
        return quarter
            .parse::<i8>()
            .ok()
            .filter(|quarter| (1..=4).contains(quarter))
            .map(|quarter| (3 * quarter - 2, 3));
    }
    let by_name = || ["%B", "%b"].iter().find_map(|format| jiff::fmt::strtime::parse(format, word).ok()?.month());
    Some((word.parse().ok().or_else(by_name)?, 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_a_month_a_quarter_or_a_year() {
        let days = |text| {
            calendar_period(text, Date::new(2027, 2, 10).unwrap()).map(|days| format!("{} {}", days.start, days.end))
        };
        for (texts, expected) in [
            (&["2026-03", "3/2026", "March 2026", "mar, 2026"][..], "2026-03-01 2026-04-01"),
            (&["2026-Q4", "q4 2026", "last quarter"], "2026-10-01 2027-01-01"),
            (&["2026", "Last year"], "2026-01-01 2027-01-01"),
            (&["last month"], "2027-01-01 2027-02-01"),
            (&["this quarter"], "2027-01-01 2027-04-01"),
        ] {
            texts.iter().for_each(|text| assert_eq!(days(text).as_deref(), Some(expected), "{text}"));
        }
        for text in ["", "march", "03-04", "2026-13", "2026-Q5", "2026-03-14", "2025-2026", "30d", "9999"] {
            assert_eq!(days(text), None, "{text}");
        }
    }

    #[test]
    fn an_end_with_no_time_of_day_takes_in_that_day() {
        for (text, same) in [
            ("2026-03-31", "2026-04-01"),
            ("31 March 2026", "2026-04-01"),
            ("2026-03-31 00:00", "2026-03-31"),
            ("2026-03-31 5pm", "2026-03-31 17:00"),
            ("2026-03-31T10:00:00Z", "2026-03-31T10:00:00Z"),
            ("@1000", "@1000"),
        ] {
            assert_eq!(end(text).unwrap(), parse::time(same).unwrap(), "{text}");
        }
    }
}
