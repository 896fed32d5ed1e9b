//! What the command line does differently on each operating system.

use std::process::Command;

/// A command line that the user wrote for the shell. It does not inherit our secrets.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line).env_remove("HOLDFAST_PASSWORD").env_remove("HOLDFAST_TOKEN");
    command
}
