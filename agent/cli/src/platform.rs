//! What the command line does differently on each operating system.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

/// A program that the user named. It does not inherit our secrets.
pub fn program(name: &OsStr) -> Command {
    let mut command = Command::new(name);
    command.env_remove("HOLDFAST_PASSWORD").env_remove("HOLDFAST_TOKEN");
    command
}

/// A command line that the user wrote for the shell.
pub fn shell(line: &str) -> Command {
    let mut command = program("/bin/sh".as_ref());
    command.arg("-c").arg(line);
    command
}

/// A path from a list that another program wrote.
pub fn path_of(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Makes a command the first of a new group, which all that it starts will join.
pub fn lead_group(command: &mut Command) {
    command.process_group(0);
}

pub enum Ending {
    Ask,
    Force,
}

/// Signals a child that has not been waited for, or the group that it leads.
pub fn end(child: &Child, group: bool, ending: Ending) {
    let signal = if matches!(ending, Ending::Ask) { Signal::TERM } else { Signal::KILL };
    // It may have gone already.
    let _ = if group { kill_process_group } else { kill_process }(Pid::from_child(child), signal);
}

/// Unlike waiting, this keeps the child's id from being given to another process.
pub fn has_ended(child: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

/// Standard output, without the search for line ends that `std::io::stdout` makes in all that is written.
pub fn raw_output() -> std::io::Result<std::fs::File> {
    Ok(std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned()?.into())
}
