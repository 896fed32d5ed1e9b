//! What differs between operating systems.

use std::fs::File;
use std::io;
use std::path::Path;

/// Makes a folder's entries durable, where the file system has a way to.
#[cfg(unix)]
pub fn sync_folder(path: &Path) -> io::Result<()> {
    match sync_file(&File::open(path)?) {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

/// Windows flushes a folder only through a handle that is open for writing, with backup semantics.
#[cfg(windows)]
pub fn sync_folder(path: &Path) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    // A folder above the vault may not be ours to write, and servers refuse in ways of their own: invalid function,
    // access denied, not supported, invalid parameter.
    const REFUSALS: [i32; 4] = [1, 5, 50, 87];
    match File::options()
        .write(true)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
        .and_then(|folder| folder.sync_all())
    {
        Err(error) if error.raw_os_error().is_some_and(|code| REFUSALS.contains(&code)) => Ok(()),
        result => result,
    }
}

#[cfg(not(target_os = "macos"))]
pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// A full sync also flushes the drive's cache, which a network share cannot be asked for.
#[cfg(target_os = "macos")]
pub fn sync_file(file: &File) -> io::Result<()> {
    use rustix::io::Errno;

    match rustix::fs::fcntl_fullfsync(file) {
        Err(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => Ok(rustix::fs::fsync(file)?),
        synced => Ok(synced?),
    }
}
