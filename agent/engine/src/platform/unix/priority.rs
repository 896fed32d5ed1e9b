//! Giving way to other programs.

use std::io;

/// Gives the lowest CPU and I/O priority to this thread, and to the threads and programs that it starts from now on.
pub fn lower_priority() -> io::Result<()> {
    rustix::process::setpriority_process(None, 19)?;
    lower_io_priority()
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn lower_io_priority() -> io::Result<()> {
    use nix::libc::{SYS_ioprio_set, c_int, syscall};

    const WHO_PROCESS: c_int = 1;
    const THIS_THREAD: c_int = 0;
    const CLASS_IDLE: c_int = 3 << 13;
    // SAFETY: the call takes three integers, and touches no memory of ours.
    let result = unsafe { syscall(SYS_ioprio_set, WHO_PROCESS, THIS_THREAD, CLASS_IDLE) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn lower_io_priority() -> io::Result<()> {
    Ok(())
}
