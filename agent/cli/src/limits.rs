//! Being a good neighbour to the other users of the machine and of its network.

use holdfast_engine::platform;

use crate::context::Context;
use crate::parse;

/// What `--limit-upload` and `--limit-download` go down to. Slower than this, storage would hang up.
const LEAST_RATE: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Limits {
    /// Send at most this many bytes a second, such as 500K or 2M; 0 for no limit
    #[arg(long, global = true, value_name = "RATE", value_parser = rate)]
    pub limit_upload: Option<u64>,
    /// Fetch at most this many bytes a second
    #[arg(long, global = true, value_name = "RATE", value_parser = rate)]
    pub limit_download: Option<u64>,
    /// Run at the lowest CPU and I/O priority
    #[arg(long, global = true)]
    pub background: bool,
}

impl Limits {
    /// Puts these limits in force, where the command line gives none. Call it before any worker is started.
    pub fn apply(self, context: &Context) {
        let given = context.globals.limits;
        context.link.upload.set(given.limit_upload.or(self.limit_upload).unwrap_or(0));
        context.link.download.set(given.limit_download.or(self.limit_download).unwrap_or(0));
        if self.background
            && let Err(error) = platform::lower_priority()
        {
            context.report.warn(format!("cannot lower the priority: {error}"));
        }
    }
}

/// `500K`, `2MiB/s` or `0`, as bytes a second. Other tools read a bare number as KiB, and `Mb` as bits, so those are
/// refused.
pub fn rate(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    if lower.contains("bit") || lower.ends_with("bps") || ["Kb", "Mb", "Gb"].iter().any(|unit| text.contains(unit)) {
        return Err("give bytes a second, not bits: 8 Mbit/s is 1MB".to_owned());
    }
    let amount = lower.trim_end_matches("/s");
    match parse::size(amount)? {
        0 => Ok(0),
        _ if amount.ends_with(|last: char| last.is_ascii_digit()) => Err("add a unit, as in 500K or 2M".to_owned()),
        1..LEAST_RATE => Err("the lowest limit is 1KB".to_owned()),
        rate => Ok(rate),
    }
}

#[cfg(test)]
mod tests {
    use super::rate;

    #[test]
    fn rates_are_read_as_typed_unless_they_could_mean_two_things() {
        assert_eq!(["2M", " 2 MiB/s", "2m", "2048k"].map(rate), [const { Ok(2 << 20) }; 4]);
        assert_eq!(["1MB", "1mb/s", "0"].map(rate), [Ok(1_000_000), Ok(1_000_000), Ok(0)]);
        for (text, advice) in [("5000", "unit"), ("8Mb", "bits"), ("8mbit", "bits"), ("8Mbps", "bits"), ("9B", "1KB")] {
            assert!(rate(text).unwrap_err().contains(advice), "{text}");
        }
    }
}
