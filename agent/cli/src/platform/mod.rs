//! What the command line does differently on each operating system.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::process::Command;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// A program that the user named. It does not inherit our secrets.
pub fn program(name: &OsStr) -> Command {
    let mut command = Command::new(name);
    for secret in ["PASSWORD", "NEW_PASSWORD", "TOKEN", "FROM_TOKEN", "TO_TOKEN", "INVITATION", "WEBHOOK"] {
        command.env_remove(format!("HOLDFAST_{secret}"));
    }
    command
}

pub enum Ending {
    Ask,
    Force,
}
