//! Periods, sizes and times as people type them.

use holdfast_protocol::{Seconds, Timestamp};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Unit};

/// `90s`, `12h`, `30d`, `2 weeks`, `6mo` or `1y`. A month is 30 days and a year 365.
pub fn period(text: &str) -> Result<Seconds, String> {
    let text = text.trim();
    if text.strip_suffix('M').is_some_and(|number| number.ends_with(|c: char| c.is_ascii_digit() || c == ' ')) {
        return Err("M could mean minutes or months: write m or mo".to_owned());
    }
    let seconds = || {
        let span: Span = text.to_lowercase().parse().ok().filter(|span: &Span| !span.is_negative())?;
        let days = 365 * i64::from(span.get_years()) + 30 * i64::from(span.get_months());
        let rest = span.years(0).months(0).total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()?;
        Some(Seconds(Seconds::days(days as u64).0 + rest as u64))
    };
    seconds().ok_or_else(|| "expected a period such as 90s, 12h, 30d, 6mo or 1y".to_owned())
}

/// `4096`, `128K` or `1.5GiB`. Without an `i`, a `B` means powers of 1000.
pub fn size<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    let config = parse_size::Config::new();
    let config = if text.ends_with(['b', 'B']) { config } else { config.with_binary() };
    let bytes = config.parse_size(text).map_err(|_| "expected a size such as 4096, 128KiB or 2GB")?;
    bytes.try_into().map_err(|_| "that is too large".to_owned())
}

/// `5%`, `0.5 %` or `2,5%`. A bare `0.5` could be a half or a half per cent.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().replace(',', ".").parse::<f64>().ok());
    let percent = percent.filter(|&percent| percent > 0.0 && percent <= 100.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage above 0 and up to 100, with its sign: 5%")
}

/// How much parity to keep: `5%`, or just `5`.
pub fn parity(text: &str) -> Result<u8, String> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent
        .filter(|percent| (1..=100).contains(percent))
        .ok_or_else(|| "expected a whole percentage from 1% to 100%".to_owned())
}

/// A year-first date, with or without a time, in the local zone unless it has an offset; or a period ago.
pub fn time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim().replace('/', "-");
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || {
        period(text.trim_end_matches("ago")).ok().map(|period| Timestamp::from(std::time::SystemTime::now()) - period)
    };
    let exact = text.parse::<jiff::Timestamp>().ok().or_else(local).map(|time| Timestamp(time.as_millisecond()));
    exact
        .or_else(ago)
        .ok_or_else(|| "expected the year first, as in 2026-03-14 or '2026-03-14 09:30', or '3d ago'".to_owned())
}
