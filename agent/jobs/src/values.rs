//! Values that are checked as they are parsed, so that a mistake is reported with its option or its line.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::str::FromStr;

use holdfast_engine::backup::{Expressions, Marker};
use holdfast_engine::pattern::{Patterns, with_forward_slashes};
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::records::{Settings, check_name};
use jiff::civil::{Time, Weekday};
use jiff::fmt::strtime;
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Reads a string or a number as if it had been typed on the command line.
struct TextVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! values {
    ($($name:ident($inner:ty) = $parse:expr;)*) => {$(
        #[derive(Clone)]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(Self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(TextVisitor(PhantomData))
            }
        }
    )*};
}

values! {
    Day(Weekday) = weekday;
    Every(Seconds) = every;
    Expression(String) = expression;
    FileName(String) = file_name;
    Jitter(Seconds) = parse::short_period;
    Level(Option<i32>) = level;
    MarkerFile(Marker) = marker;
    PackSize(u32) = pack_size;
    Pattern(String) = pattern;
    Period(Seconds) = period;
    SavedPath(TreePath) = saved_path;
    Rate(u64) = parse::rate;
    Size(u64) = parse::size;
    Tag(String) = tag;
    Threads(NonZeroUsize) = threads;
    TimeOfDay(Time) = time_of_day;
}

fn weekday(text: &str) -> Result<Weekday, String> {
    let day = ["%A", "%a"].iter().find_map(|format| strtime::parse(format, text.trim()).ok()?.weekday());
    day.ok_or_else(|| "expected a day such as sunday or sun".to_owned())
}

fn every(text: &str) -> Result<Seconds, String> {
    parse::short_period(match text.trim().to_lowercase().as_str() {
        "hour" | "hourly" => "1h",
        "day" | "daily" => "1d",
        "week" | "weekly" => "1w",
        _ => text,
    })
}

fn time_of_day(text: &str) -> Result<Time, String> {
    parse::time_of_day(text).ok_or_else(|| "expected a time of day such as 02:30 or 9pm".to_owned())
}

fn expression(text: &str) -> Result<String, String> {
    Expressions::new(&[text]).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

fn file_name(text: &str) -> Result<String, String> {
    let plain = !matches!(text, "" | "." | "..") && !text.contains('/');
    plain.then(|| text.to_owned()).ok_or_else(|| "expected a name without a slash, such as .gitignore".to_owned())
}

/// `NAME` or `NAME:HEADER`, as restic has it.
fn marker(text: &str) -> Result<Marker, String> {
    let (name, header) = text.split_once(':').unwrap_or((text, ""));
    let name = file_name(name).map_err(|_| "expected a name without a slash, such as .nobackup")?;
    Ok(Marker { name, header: header.to_owned() })
}

/// `None` leaves the level to the backup.
fn level(text: &str) -> Result<Option<i32>, String> {
    let level = match text.trim().to_ascii_lowercase().as_str() {
        "fast" => Some(1),
        "default" => return Ok(None),
        "better" => Some(9),
        "best" => Some(19),
        number => number.parse().ok().filter(|level| (1..=19).contains(level)),
    };
    level.map(Some).ok_or_else(|| "expected fast, default, better, best, or a level from 1 to 19".to_owned())
}

fn pack_size(text: &str) -> Result<u32, String> {
    let pack_bytes = parse::size(text)?;
    Settings { pack_bytes, ..Settings::default() }.check().map(|()| pack_bytes)
}

fn pattern(text: &str) -> Result<String, String> {
    let text = &with_forward_slashes(text);
    // Steps up at the start are resolved before the pattern is used.
    let rest = text.strip_prefix('!').unwrap_or(text).strip_prefix("../").map(|rest| rest.trim_start_matches("../"));
    Patterns::check(rest.unwrap_or(text)).map(|()| text.to_owned()).map_err(|error| error.to_string())
}

fn period(text: &str) -> Result<Seconds, String> {
    Some(parse::short_period(text)?).filter(|period| period.0 > 0).ok_or_else(|| "expected a second or more".to_owned())
}

fn saved_path(text: &str) -> Result<TreePath, String> {
    let path = TreePath::from_windows(text.as_bytes()).unwrap_or_else(|| TreePath::from_slashes(text.as_bytes()));
    let plain = !text.is_empty() && !text.contains('\0') && path.is_safe();
    plain.then_some(path).ok_or_else(|| "expected a path that has no .. in it".to_owned())
}

fn tag(text: &str) -> Result<String, String> {
    check_name("tag", text).map(|()| text.to_owned())
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.trim().parse().ok().filter(|threads: &NonZeroUsize| threads.get() <= 1024);
    threads.ok_or_else(|| "expected a number from 1 to 1024".to_owned())
}
