//! Telling the vault how each job is doing, so that one that fails cannot hide behind another that works.
//!
//! A report is written to an outbox on this machine before it is sent, and waits there until the vault has it. Nothing
//! here can fail a backup.

mod cause;
mod known_jobs;
mod outbox;
mod run_reports;
mod schedules;
mod send;

pub(crate) use cause::{cause_of, input_failure};
pub(crate) use run_reports::RunReports;
pub use run_reports::{report_failure, report_invalid_job};
pub use schedules::schedules_of;
pub(crate) use send::{announce, announce_end_of, announce_removal};
