//! Windows.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::ptr::null;

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::JobObjects::{AssignProcessToJobObject, CreateJobObjectW, TerminateJobObject};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, TerminateProcess, WaitForSingleObject};

use super::stop::Stop;

/// A path from a list that another program wrote in UTF-8. Any other is not found, and so is reported.
pub fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// A child, with all that it starts.
pub struct Group {
    own: bool,
    job: OwnedHandle,
}

impl Group {
    pub fn start(command: &mut Command, own: bool) -> io::Result<(Child, Self)> {
        // SAFETY: the call takes no memory, and the new handle is ours alone.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let child = command.creation_flags(if own { CREATE_NEW_PROCESS_GROUP } else { 0 }).spawn()?;
        // SAFETY: both handles are open. The call fails if the child has ended already.
        unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) };
        Ok((child, Self { own, job }))
    }

    /// Only a group of its own can be asked without asking this process too.
    pub fn stop(&self, child: &Child, how: Stop) {
        // SAFETY: the calls take integers and open handles. They fail if the child has gone already.
        unsafe {
            if matches!(how, Stop::Force) || !self.own || GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.id()) == 0 {
                TerminateJobObject(self.job.as_raw_handle(), 1);
                TerminateProcess(child.as_raw_handle(), 1);
            }
        }
    }
}

pub fn has_ended(child: &Child) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(child.as_raw_handle(), 0) != WAIT_TIMEOUT }
}

/// There is no such user: an administrator's schedules are that user's own.
pub fn is_root() -> bool {
    false
}

pub fn belongs_to_root(_: &std::path::Path) -> bool {
    false
}

/// A file's access list is not looked at.
pub fn is_open_to_others(_: &std::fs::Metadata) -> bool {
    false
}
