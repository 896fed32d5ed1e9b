//! A policy as it is typed and shown.

use holdfast_plumbing::format::count;
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::policy::Policy;

use crate::exit::Exit;
use crate::terminal::table;

/// A rule that is not given stays as it is.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Rules (a PERIOD is an age such as 30d, or `off`)")]
pub struct Rules {
    /// Keep every snapshot for this long
    #[arg(long, visible_alias = "keep-within", value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds(1), "d"))]
    keep_all: Option<Seconds>,
    /// Keep the first of each hour for this long
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds::hours(1), "h"))]
    keep_hourly: Option<Seconds>,
    /// Keep the first of each day for this long
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds::days(1), "d"))]
    keep_daily: Option<Seconds>,
    /// Keep the first of each week for this long
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds::days(7), "w"))]
    keep_weekly: Option<Seconds>,
    /// Keep the first of each month for this long
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds::days(30), "mo"))]
    keep_monthly: Option<Seconds>,
    /// Keep the first of each year for this long
    #[arg(long, value_name = "PERIOD", value_parser = |text: &str| age(text, Seconds::days(365), "y"))]
    keep_yearly: Option<Seconds>,
    /// Also keep this many of the newest
    #[arg(long, value_name = "N")]
    keep_last: Option<u32>,
    /// Also keep snapshots with this tag; may be repeated
    #[arg(long, value_name = "TAG")]
    keep_tag: Vec<String>,
    /// No longer keep snapshots for this tag; may be repeated
    #[arg(long, value_name = "TAG")]
    drop_tag: Vec<String>,
    /// The time zone in which days begin, such as Europe/Oslo
    #[arg(long, value_name = "ZONE")]
    zone: Option<String>,
}

/// Other tools take a count here. Read as seconds, it would expire snapshots.
fn age(text: &str, span: Seconds, unit: &str) -> Result<Seconds, String> {
    match text.trim().to_lowercase().as_str() {
        "0" | "off" => Ok(Seconds(0)),
        number if number.parse::<u64>().is_ok() => {
            Err(format!("this is an age, not a count: add a unit, as in {number}{unit}"))
        }
        _ => match parse::period(text)? {
            age if age.0 > 0 && age < span => {
                Err(format!("that is {}, and the least is {}", period(age), period(span)))
            }
            age => Ok(age),
        },
    }
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn applied_to(&self, old: &Policy) -> anyhow::Result<Policy> {
        if let Some(tag) = self.drop_tag.iter().find(|tag| !old.tags.contains(tag)) {
            return Err(Exit::Usage.with(format!("the policy does not keep the tag {tag}")));
        }
        let tags = old.tags.iter().filter(|tag| !self.drop_tag.contains(tag)).chain(&self.keep_tag).cloned();
        let policy = Policy {
            all: self.keep_all.unwrap_or(old.all),
            hourly: self.keep_hourly.unwrap_or(old.hourly),
            daily: self.keep_daily.unwrap_or(old.daily),
            weekly: self.keep_weekly.unwrap_or(old.weekly),
            monthly: self.keep_monthly.unwrap_or(old.monthly),
            yearly: self.keep_yearly.unwrap_or(old.yearly),
            last: self.keep_last.unwrap_or(old.last),
            tags: Vec::from_iter(std::collections::BTreeSet::from_iter(tags)),
            zone: self.zone.as_deref().map_or(&*old.zone, str::trim).to_owned(),
        };
        policy.check().map_err(|rule| Exit::Usage.with(rule))?;
        Ok(policy)
    }
}

/// In the largest unit that is exact.
pub fn period(Seconds(seconds): Seconds) -> String {
    let units = [(365 * 86_400, "year"), (7 * 86_400, "week"), (86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|&(length, _)| seconds.is_multiple_of(length)).unwrap_or((1, "second"));
    count(seconds / length, unit)
}

pub fn describe(policy: &Policy) -> Vec<String> {
    let ages = [
        ("every snapshot", policy.all),
        ("the first of each hour", policy.hourly),
        ("the first of each day", policy.daily),
        ("the first of each week", policy.weekly),
        ("the first of each month", policy.monthly),
        ("the first of each year", policy.yearly),
    ];
    let ages = ages.into_iter().filter(|(_, age)| age.0 > 0);
    let mut rows: Vec<_> = ages.map(|(what, age)| vec![format!("  {what}"), format!("for {}", period(age))]).collect();
    rows.push(vec![format!("  the newest {}", policy.last.max(1)), "always".to_owned()]);
    rows.extend(policy.tags.iter().map(|tag| vec![format!("  those tagged {tag}"), "always".to_owned()]));
    table(&rows).into_iter().chain([format!("Days begin in {}", policy.zone)]).collect()
}
