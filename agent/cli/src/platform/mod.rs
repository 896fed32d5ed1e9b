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
    command.env_remove("HOLDFAST_PASSWORD").env_remove("HOLDFAST_TOKEN");
    command
}

pub enum Ending {
    Ask,
    Force,
}
