//! Times as people type them, and as other programs print them. One that could mean two things is refused.

use std::time::SystemTime;

use holdfast_protocol::Timestamp;
use jiff::ZonedDateTime;
use jiff::civil::{Date, Time, Weekday};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};

use super::{period, short_period};

const EXPECTED: &str = "expected a time such as 2026-03-14, '2026-03-14 9:30 +0100', 'yesterday 5pm' or '3d ago'";

/// A date, a time of day or both, in the local zone unless it names another; or a period ago.
pub fn time(text: &str) -> Result<Timestamp, String> {
    time_at(text.trim(), &now()?)
}

/// The start of a local day, and that of the next. It is the day of a [`time`], or the last one that had this weekday,
/// which may be today.
pub fn day(text: &str) -> Result<(Timestamp, Timestamp), String> {
    day_at(text.trim(), &now()?)
}

fn now() -> Result<ZonedDateTime, String> {
    let now = jiff::Timestamp::try_from(SystemTime::now()).map_err(|_| "this machine's clock is out of range")?;
    Ok(now.to_zoned_datetime(TimeZone::system()))
}

fn day_at(text: &str, now: &ZonedDateTime) -> Result<(Timestamp, Timestamp), String> {
    let zone = now.time_zone();
    let date = match weekday(text) {
        Some(day) => now.date().tomorrow().and_then(|tomorrow| tomorrow.nth_weekday(-1, day)).map_err(|_| EXPECTED)?,
        None => zone.to_datetime(crate::format::instant(time_at(text, now)?)).date(),
    };
    let start = |date: Date| zone.to_timestamp(date.to_datetime(Time::midnight())).ok();
    let bounds = start(date).zip(date.tomorrow().ok().and_then(start)).ok_or(EXPECTED)?;
    Ok((Timestamp(bounds.0.as_millisecond()), Timestamp(bounds.1.as_millisecond())))
}

fn weekday(word: &str) -> Option<Weekday> {
    ["%A", "%a"].iter().find_map(|format| strtime::parse(format, word).ok()?.weekday())
}

/// `02:30`, `9:30:15.5`, `9.30` or `9 pm`.
pub fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    let text = if text.contains(':') { text } else { text.replace('.', ":") };
    let twelve_hours = text.ends_with(['m', 'M']);
    let formats: &[&str] = if twelve_hours { &["%I:%M%p", "%I%p", "%I:%M:%S%p"] } else { &["%H:%M", "%H:%M:%S%.f"] };
    formats.iter().find_map(|format| Time::strptime(format, &text).ok())
}

fn time_at(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let ours = |time: jiff::Timestamp| Timestamp(time.as_millisecond());
    let lower = text.to_lowercase();
    let ago = lower.trim_end_matches("ago").trim_end();
    let ago = ago.strip_prefix("a ").or(ago.strip_prefix("an ")).map_or(ago.to_owned(), |unit| format!("1 {unit}"));
    if lower == "now" {
        return Ok(ours(now.timestamp()));
    }
    if short_period(&ago).is_ok() {
        return Ok(ours(now.timestamp()) - period(&ago)?);
    }
    let since_1970 = || jiff::Timestamp::from_second(text.strip_prefix('@')?.parse().ok()?).ok();
    let standard = text.parse::<ZonedDateTime>().map(|time| time.timestamp()).or_else(|_| text.parse()).ok();
    let local = || now.time_zone().to_timestamp(text.parse().ok().filter(|_| !text.contains('['))?).ok();
    standard.or_else(since_1970).or_else(local).map_or_else(|| from_words(text, now), Ok).map(ours)
}

/// The parts may come in any order, as in `Fri Apr 3 09:30:00 UTC 2026`.
fn from_words(text: &str, now: &ZonedDateTime) -> Result<jiff::Timestamp, String> {
    let mut date_words = Vec::new();
    let mut times = Vec::new();
    let mut zones = Vec::new();
    let mut weekdays = Vec::new();
    for word in words(text) {
        let is_time = word.contains(':') || word.ends_with('m') && word.starts_with(|c: char| c.is_ascii_digit());
        if let Some(zone) = zone(&word) {
            zones.push(zone);
        } else if is_time {
            let (clock, offset) = word.split_at(word.find(['+', '-', 'z']).unwrap_or(word.len()));
            times.push(time_of_day(clock).ok_or(EXPECTED)?);
            if !offset.is_empty() {
                zones.push(zone(offset).ok_or(EXPECTED)?);
            }
        } else if let Some(day) = weekday(&word) {
            weekdays.push(day);
        } else if word != "at" {
            date_words.push(word);
        }
    }
    if times.len() > 1 || zones.len() > 1 || times.is_empty() && date_words.is_empty() {
        return Err(EXPECTED.to_owned());
    }
    let zone = zones.pop().unwrap_or_else(|| now.time_zone().clone());
    let date = date(&date_words.join(" "), zone.to_datetime(now.timestamp()).date())?;
    if weekdays.iter().any(|&day| day != date.weekday() || date_words.is_empty()) {
        return Err(format!("the day of the week needs a date that falls on it; {EXPECTED}"));
    }
    zone.to_timestamp(date.to_datetime(times.pop().unwrap_or_default())).map_err(|_| EXPECTED.to_owned())
}

/// In lower case, with `am` and `pm` joined to their time, and a date parted from its time at a `T`.
fn words(text: &str) -> Vec<String> {
    let text = Vec::from_iter(text.to_lowercase().split_whitespace().map(str::to_owned)).join(" ");
    let text = text.replace(',', " ").replace(" am ", "am ").replace(" pm", "pm");
    let text = text.strip_suffix(" am").map_or(text.clone(), |start| format!("{start}am"));
    let is_between_digits = |(date, time): &(&str, &str)| {
        date.ends_with(|c: char| c.is_ascii_digit()) && time.starts_with(|c: char| c.is_ascii_digit())
    };
    let parts = |word| str::split_once(word, 't').filter(is_between_digits).map_or(vec![word], |(a, b)| vec![a, b]);
    text.split_whitespace().flat_map(parts).map(str::to_owned).collect()
}

/// `UTC`, an offset or a name such as `Europe/Oslo`. Abbreviations such as `CST` stand for several zones.
fn zone(word: &str) -> Option<TimeZone> {
    if matches!(word, "z" | "utc" | "gmt") {
        return Some(TimeZone::UTC);
    }
    let Some(offset) = word.strip_prefix(['+', '-']) else {
        return TimeZone::get(word).ok().filter(|_| word.contains('/'));
    };
    let (hours, minutes) = match offset.split_once(':') {
        Some(parts) => parts,
        None if offset.len() <= 2 => (offset, "0"),
        None => offset.split_at_checked(offset.len() - 2)?,
    };
    let hours = hours.parse::<u8>().ok()?;
    let minutes = minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?;
    let seconds = (i32::from(hours) * 60 + i32::from(minutes)) * if word.starts_with('-') { -60 } else { 60 };
    Offset::from_seconds(seconds).ok().map(TimeZone::fixed)
}

/// The year must have four digits. Without a day, it is the first of the month.
fn date(text: &str, today: Date) -> Result<Date, String> {
    let parts = Vec::from_iter(text.split([' ', '-', '/', '.']).filter(|part| !part.is_empty()));
    let is_year = |part: &str| part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let read = |year: &str, month: &str, day: &str| {
        let month = ["%m", "%B", "%b"].iter().find_map(|format| strtime::parse(format, month).ok()?.month())?;
        let day = ["st", "nd", "rd", "th"].iter().find_map(|end| day.strip_suffix(end)).unwrap_or(day);
        Date::new(year.parse().ok()?, month, day.parse().ok()?).ok()
    };
    let date = match parts[..] {
        [] | ["today"] => Some(today),
        ["yesterday"] => today.yesterday().ok(),
        ["tomorrow"] => today.tomorrow().ok(),
        [year, month, day] if is_year(year) => read(year, month, day),
        [year, month] | [month, year] if is_year(year) => read(year, month, "1"),
        [first, second, year] if is_year(year) => match (read(year, first, second), read(year, second, first)) {
            (Some(one), Some(other)) if one != other => {
                return Err(format!("that could be {one} or {other}; write the year first"));
            }
            (one, other) => one.or(other),
        },
        _ => None,
    };
    date.ok_or_else(|| EXPECTED.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_utc(text: &str) -> Result<String, String> {
        let now = "2026-04-10T00:30:00+02:00[Europe/Oslo]".parse().unwrap();
        time_at(text, &now).map(|time| jiff::Timestamp::from_millisecond(time.0).unwrap().strftime("%F %R").to_string())
    }

    #[test]
    fn times_with_one_meaning_are_read() {
        let midnight = "2026-04-03|2026-4-3|2026/04/03|2026.4.3|20260403|3 April 2026|Apr 3rd, 2026|03-APR-2026";
        let morning = "2026-04-03 9:30|2026-04-03T09:30|2026-4-3t9:30:15.5|2026-04-03  9:30 AM|2026-04-03 07:30Z|\
                       2026-04-03 09:30 +0200|2026-04-03 9:30+02:00|2026-04-03 2:00 -5:30|2026-04-03 7:30 utc|\
                       2026-04-03 3:30 am America/New_York|2026-04-03T08:30[Europe/London]|@1775201400|\
                       Fri Apr  3 07:30:00 UTC 2026|Fri, 03 Apr 2026 07:30:00 GMT|Friday, April 3, 2026 at 9:30am";
        for (texts, expected) in [
            (midnight, "2026-04-02 22:00"),
            (morning, "2026-04-03 07:30"),
            ("2026-04|April 2026|1 apr 2026", "2026-03-31 22:00"),
            ("25/03/2026|3/25/2026|25.3.2026", "2026-03-24 23:00"),
            ("now|0:30|today 12:30am", "2026-04-09 22:30"),
            ("Yesterday", "2026-04-08 22:00"),
            ("yesterday 5 pm|15:00 UTC", "2026-04-09 15:00"),
            ("7d|7 Days Ago|a week ago", "2026-04-02 22:30"),
        ] {
            texts.split('|').for_each(|text| assert_eq!(in_utc(text).as_deref(), Ok(expected), "{text}"));
        }
    }

    #[test]
    fn a_day_is_a_date_or_a_weekday_and_lasts_until_the_next_begins() {
        let friday = "2026-04-03T00:30:00+02:00[Europe/Oslo]".parse().unwrap();
        let day = |text| day_at(text, &friday).unwrap();
        for (text, date) in
            [("Tuesday", "2026-03-31"), ("fri", "today"), ("sat", "2026-03-28"), ("1h ago", "yesterday")]
        {
            assert_eq!(day(text).0, time_at(date, &friday).unwrap(), "{text}");
        }
        // The clocks went forward that Sunday.
        let (start, end) = day("sunday");
        assert_eq!(end.0 - start.0, 23 * 3_600_000);
    }

    #[test]
    fn others_are_refused_with_the_cause() {
        for (texts, cause) in [
            ("03/04/2026|3.4.2026 9:30", "2026-03-04 or 2026-04-03"),
            ("6m ago|6M", "6min or 6mo"),
            ("Monday 2026-04-03|friday 9:30", "day of the week"),
            (
                "|ago|UTC|2026|26-04-03|2026-02-30|2026-04-03 25:00|2026-04-03 9:30 CST|9:30 10:30|+é5",
                "expected a time",
            ),
            ("2026-04-03T08:30[Nowhere/Town]", "expected a time"),
        ] {
            texts.split('|').for_each(|text| assert!(in_utc(text).is_err_and(|error| error.contains(cause)), "{text}"));
        }
    }
}
