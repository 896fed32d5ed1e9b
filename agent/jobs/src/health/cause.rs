//! Which of the vault's fixed causes a backup's error has.

use holdfast_protocol::api::{ErrorCode, FailureCause};
use holdfast_session::{is_interrupted, is_no_vault};

use crate::job::Job;
use crate::source::input_name;

/// The cause when a job's stream or archive cannot be read.
pub fn input_failure(job: &Job) -> FailureCause {
    if job.command.is_empty() { FailureCause::Source } else { FailureCause::Command }
}

pub fn cause_of(error: &anyhow::Error, job: &Job) -> FailureCause {
    let of_engine = error.downcast_ref::<holdfast_engine::Error>();
    match of_engine.and_then(holdfast_engine::Error::code) {
        _ if is_interrupted(error) => FailureCause::Interrupted,
        _ if is_no_vault(error) => FailureCause::Unreachable,
        Some(ErrorCode::Unavailable) => FailureCause::Unreachable,
        Some(ErrorCode::Unauthorized | ErrorCode::Forbidden) => FailureCause::Denied,
        Some(ErrorCode::OverQuota) => FailureCause::OverQuota,
        Some(ErrorCode::DiskFull) => FailureCause::DiskFull,
        // The engine names the input in each error that is about it.
        None if of_engine.is_some_and(|error| error.to_string().contains(&input_name(job))) => input_failure(job),
        _ => FailureCause::Other,
    }
}
