//! Listing and reading.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::os::{self, KEEP_ATIME, SEARCH_ONLY, explained};
use crate::platform::{Dir, Stamp, Stat};
use crate::tree::{Kind, Native, Time};

/// A minute in all. The kernel breaks a lease by itself after 45 seconds.
const LEASE_TRIES: u32 = 3000;
const LEASE_PAUSE: Duration = Duration::from_millis(20);

// The fields' types differ between platforms.
#[allow(clippy::unnecessary_cast)]
fn convert(stat: fs::Stat) -> Stat {
    let major = fs::major(stat.st_rdev);
    let minor = fs::minor(stat.st_rdev);
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Symlink(Vec::new()),
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        FileType::CharacterDevice => Kind::CharDevice(major, minor),
        FileType::BlockDevice => Kind::BlockDevice(major, minor),
        FileType::RegularFile | FileType::Unknown => Kind::File,
    };
    let common = Stat {
        kind,
        mode: stat.st_mode as u32 & 0o7777,
        uid: stat.st_uid,
        gid: stat.st_gid,
        links: stat.st_nlink as u64,
        device: stat.st_dev as u64,
        sparse: (stat.st_blocks as u64).saturating_mul(512) < stat.st_size as u64,
        placeholder: false,
        native: Native::default(),
        stamp: Stamp {
            size: stat.st_size as u64,
            mtime: Time { seconds: stat.st_mtime as i64, nanos: stat.st_mtime_nsec as u32 },
            ctime: Time { seconds: stat.st_ctime as i64, nanos: stat.st_ctime_nsec as u32 },
            inode: stat.st_ino as u64,
        },
    };
    os::with_native(common, &stat)
}

pub fn stat(file: &File) -> io::Result<Stat> {
    Ok(convert(fs::fstat(file)?))
}

/// Whether the name has gone.
pub fn is_deleted(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Follows symlinks.
pub fn stat_path(path: &Path) -> io::Result<Stat> {
    Ok(convert(fs::stat(path)?))
}

/// Reads `length` bytes, or fewer if the file ends. Several threads may do so at once.
pub fn read_up_to_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(length);
    while data.len() < length {
        let at = offset + data.len() as u64;
        match rustix::io::pread(file, spare_capacity(&mut data), at) {
            Ok(0) => break,
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    data.truncate(length);
    Ok(data)
}

/// The first stretch of data in `within`, or `None` if all of that is a hole.
pub fn data_after(file: &File, within: Range<u64>) -> Option<Range<u64>> {
    let start = match os::seek_data(file, within.start) {
        Ok(start) => start.max(within.start),
        Err(Errno::NXIO) => return None,
        // A file system that cannot tell has no holes to keep.
        Err(_) => return Some(within),
    };
    let end = fs::seek(file, SeekFrom::Hole(start)).ok().filter(|&end| end > start).unwrap_or(within.end);
    (start < within.end).then(|| start..end.min(within.end))
}

impl Dir {
    /// Opens a folder by path, following symlinks.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_with(path, OFlags::RDONLY)
    }

    /// Like [`Self::open`], for reaching names in a folder that need not be readable itself.
    pub fn open_to_search(path: &Path) -> io::Result<Self> {
        Self::open_with(path, SEARCH_ONLY)
    }

    fn open_with(path: &Path, flags: OFlags) -> io::Result<Self> {
        Ok(Self(fs::open(path, flags | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map_err(explained)?.into()))
    }

    pub fn open_folder(&self, name: &[u8]) -> io::Result<Self> {
        self.open_to_read(name, OFlags::DIRECTORY).map(Self)
    }

    /// Does not block, should the name have become a FIFO since it was listed. That also refuses a file on which a
    /// file server holds a lease, but asks the server to give it up, so the file is tried again.
    pub fn open_file(&self, name: &[u8]) -> io::Result<File> {
        let open = || self.open_to_read(name, OFlags::NONBLOCK | OFlags::NOCTTY);
        for _ in 0..LEASE_TRIES {
            match open() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(LEASE_PAUSE),
                opened => return opened,
            }
        }
        open()
    }

    pub(super) fn open_to_read(&self, name: &[u8], flags: OFlags) -> io::Result<File> {
        let open = |more| fs::openat(&self.0, name, flags | more | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        // Only a file's owner may leave its access time alone.
        Ok(open(KEEP_ATIME)
            .or_else(|error| if error == Errno::PERM { open(OFlags::RDONLY) } else { Err(error) })
            .map_err(explained)?
            .into())
    }

    /// Like [`Self::list`], with whether each is a folder. Some file systems say that none is.
    pub fn list_kinds(&self, mut each: impl FnMut(&[u8], bool)) -> io::Result<()> {
        let each_but_dots = |name: &[u8], kind| {
            if !matches!(name, b"." | b"..") {
                each(name, kind == FileType::Directory);
            }
        };
        os::list(&self.0, each_but_dots).map_err(explained)
    }

    /// Whether a folder in this one [`Self::is_virtual`], even if it may not be read.
    pub fn holds_virtual(&self, name: &[u8]) -> bool {
        let flags = SEARCH_ONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        fs::openat(&self.0, name, flags, Mode::empty()).is_ok_and(|folder| Self(folder.into()).is_virtual())
    }

    /// Describes a symlink itself.
    pub fn stat(&self, name: &[u8]) -> io::Result<Stat> {
        Ok(convert(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).map_err(explained)?))
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }
}
