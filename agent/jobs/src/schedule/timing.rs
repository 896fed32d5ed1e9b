//! When a schedule is to run, as its user says it.

use holdfast_control::ports::{Clock, SystemClock};
use holdfast_protocol::Seconds;
use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

use super::calendar::Calendar;
use crate::job::Job;

/// The default is daily, from now.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub every: Option<Seconds>,
    /// The local time of day.
    pub at: Option<Time>,
    pub on: Option<Weekday>,
    /// The longest random delay of a run.
    pub jitter: Option<Seconds>,
}

impl Timing {
    /// What a job's own keys say.
    pub fn of(job: &Job) -> Self {
        Self {
            every: job.every.as_ref().map(|every| every.0),
            at: job.at.as_ref().map(|time| time.0),
            on: job.on.as_ref().map(|day| day.0),
            jitter: job.jitter.as_ref().map(|delay| delay.0),
        }
    }

    /// This timing if it says when to run, and otherwise the `usual` one. The two are not mixed, but for the jitter.
    pub fn or(self, usual: Self) -> Self {
        if self.every.is_some() || self.at.is_some() {
            self
        } else {
            Self { jitter: self.jitter.or(usual.jitter), ..usual }
        }
    }

    pub(crate) fn calendar(&self) -> Result<Calendar, &'static str> {
        if self.on.is_some() && self.at.is_none() {
            return Err("--on needs --at");
        }
        let every = self.every.unwrap_or(Seconds::days(if self.on.is_some() { 7 } else { 1 }));
        let calendar = Calendar::new(every, self.jitter, SystemClock.now())?;
        self.at.map_or(Ok(calendar), |time| calendar.at(time, self.on, &TimeZone::system()))
    }
}
