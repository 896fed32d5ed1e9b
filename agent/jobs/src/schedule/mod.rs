//! Commands that run by themselves.
//!
//! The system's scheduler only starts `holdfast schedule run` every few minutes, and that decides whether a run is due.
//! So catching up, retrying and waiting for mains power are the same on every system, and outlast a reboot.

mod calendar;
mod folder;
mod install;
mod registration;
mod run;
mod scheduler;
pub mod task;
mod timing;
mod units;

pub use calendar::LastRun;
pub use folder::{Schedule, ScheduleFolder};
pub use install::{Installation, remove_and_report};
pub use registration::is_enabled;
pub use run::{Attempt, RunOptions, is_running, run_if_due};
pub use scheduler::Scheduler;
pub use timing::Timing;
