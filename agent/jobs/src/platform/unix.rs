//! Linux and macOS.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use super::stop::Stop;

/// A path from a list that another program wrote.
pub fn path_of(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// A child, with all that it starts if it leads a group of its own.
pub struct Group {
    own: bool,
}

impl Group {
    pub fn start(command: &mut Command, own: bool) -> io::Result<(Child, Self)> {
        if own {
            command.process_group(0);
        }
        Ok((command.spawn()?, Self { own }))
    }

    /// The child must not have been waited for.
    pub fn stop(&self, child: &Child, how: Stop) {
        let signal = if matches!(how, Stop::Ask) { Signal::TERM } else { Signal::KILL };
        // It may have gone already.
        let _ = if self.own { kill_process_group } else { kill_process }(Pid::from_child(child), signal);
    }
}

/// Unlike waiting, this keeps the child's id from being given to another process.
pub fn has_ended(child: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn belongs_to_root(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::uid(&metadata) == 0)
}

pub fn is_open_to_others(file: &std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o077 != 0
}
