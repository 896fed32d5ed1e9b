//! Reading extended attributes, and setting all metadata.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid, XattrFlags};
use rustix::io::Errno;

use super::Dir;
use crate::platform::{Stat, Unset};
use crate::tree::{Head, Kind, Xattr};

/// Linux's limit on one value, and on the list of names.
const XATTR_BYTES: usize = 64 << 10;
const MAX_XATTRS_BYTES: usize = 1 << 20;
const SET_ID_BITS: u32 = 0o6000;

/// Files and folders are reached by handle. Other kinds cannot safely be opened, so they go by name.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Open(&'a File),
    Named(&'a Dir, &'a [u8]),
}

/// The xattr calls have no form that takes a folder's handle.
fn through_proc(dir: &Dir, name: &[u8]) -> Vec<u8> {
    [format!("/proc/self/fd/{}/", dir.0.as_raw_fd()).as_bytes(), name].concat()
}

/// All that the caller may see, by name.
pub fn xattrs(subject: Subject) -> io::Result<Vec<Xattr>> {
    let list = |buffer: &mut [u8]| match subject {
        Subject::Open(file) => fs::flistxattr(file, buffer),
        Subject::Named(dir, name) => fs::llistxattr(through_proc(dir, name), buffer),
    };
    let listed_bytes = match subject {
        Subject::Open(file) => fs::flistxattr_query(file),
        Subject::Named(dir, name) => fs::llistxattr_query(through_proc(dir, name)),
    };
    match listed_bytes {
        Ok(0) | Err(Errno::NOTSUP | Errno::NOSYS | Errno::NOENT) => return Ok(Vec::new()),
        other => other?,
    };
    let (mut names, mut value) = (vec![0; XATTR_BYTES], vec![0; XATTR_BYTES]);
    let length = list(&mut names)?;
    let (mut found, mut total) = (Vec::new(), 0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let length = match subject {
            Subject::Open(file) => fs::fgetxattr(file, name, &mut value[..]),
            Subject::Named(dir, file) => fs::lgetxattr(through_proc(dir, file), name, &mut value[..]),
        };
        let length = match length {
            Err(Errno::NODATA) => continue,
            other => other?,
        };
        total += name.len() + length;
        if total > MAX_XATTRS_BYTES {
            return Err(io::Error::other("its extended attributes take more than 1 MiB"));
        }
        found.push(Xattr { name: name.to_vec(), value: value[..length].to_vec() });
    }
    found.sort();
    Ok(found)
}

/// Those that the system gives every file by itself, such as an SELinux label, are never removed.
fn is_removable(xattr: &Xattr) -> bool {
    let kinds: [&[u8]; 4] = [b"user.", b"trusted.", b"system.posix_acl_", b"security.capability"];
    kinds.iter().any(|kind| xattr.name.starts_with(kind))
}

/// Whether it has these attributes, and none that [`apply`] would clear.
pub fn has_xattrs(subject: Subject, wanted: &[Xattr]) -> bool {
    xattrs(subject).is_ok_and(|present| {
        wanted.iter().all(|xattr| present.binary_search(xattr).is_ok())
            && present.iter().all(|xattr| !is_removable(xattr) || wanted.binary_search(xattr).is_ok())
    })
}

/// Whether it has the owner that a file restored now would end up with.
pub fn has_owner(stat: &Stat, (uid, _): (u32, u32)) -> bool {
    let own = rustix::process::geteuid();
    stat.uid == if own.is_root() { uid } else { own.as_raw() }
}

/// Removes the attributes that are not wanted, and returns those that stay.
fn clear_xattrs(subject: Subject, wanted: &[Xattr]) -> io::Result<Vec<Xattr>> {
    let unwanted = |xattr: &Xattr| is_removable(xattr) && wanted.binary_search(xattr).is_err();
    let (others, staying): (Vec<_>, _) = xattrs(subject)?.into_iter().partition(unwanted);
    others.iter().try_for_each(|Xattr { name, .. }| match subject {
        Subject::Open(file) => fs::fremovexattr(file, &name[..]),
        Subject::Named(dir, file) => fs::lremovexattr(through_proc(dir, file), &name[..]),
    })?;
    Ok(staying)
}

/// Sets all that can be set. With `clear_others`, it also removes the attributes that the head lacks.
///
/// The owner comes first, since changing it clears set-id bits and capabilities. `user.` attributes need write
/// permission, so they come before the mode, and ACLs after it.
pub fn apply(subject: Subject, Head { kind, meta }: &Head, (uid, gid): (u32, u32), clear_others: bool) -> Unset {
    // To the kernel, -1 means "leave as it is".
    let (uid, gid) = ((uid != u32::MAX).then(|| Uid::from_raw(uid)), (gid != u32::MAX).then(|| Gid::from_raw(gid)));
    let chown = |uid| match subject {
        Subject::Open(file) => fs::fchown(file, uid, gid),
        Subject::Named(dir, name) => fs::chownat(&dir.0, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW),
    };
    let owned = uid.is_some() && gid.is_some() && chown(uid).is_ok();
    if !owned {
        // The group alone may still be allowed.
        let _ = chown(None);
    }

    let staying = if clear_others { clear_xattrs(subject, &meta.xattrs) } else { Ok(Vec::new()) };
    let is_set = |xattr: &Xattr| staying.as_ref().is_ok_and(|staying| staying.binary_search(xattr).is_ok());
    let set_xattrs = |user: bool| {
        let wanted = meta.xattrs.iter().filter(|xattr| xattr.name.starts_with(b"user.") == user && !is_set(xattr));
        let set = |Xattr { name, value }: &Xattr| match subject {
            Subject::Open(file) => fs::fsetxattr(file, &name[..], value, XattrFlags::empty()),
            Subject::Named(dir, file) => fs::lsetxattr(through_proc(dir, file), &name[..], value, XattrFlags::empty()),
        };
        wanted.filter(|xattr| set(xattr).is_err()).count() == 0
    };
    // A set-id program must not come to run as whoever restored it.
    let mode = if owned || *kind == Kind::Folder { meta.mode } else { meta.mode & !SET_ID_BITS };
    let mode = Mode::from_raw_mode((mode & 0o7777) as _);
    let chmod = || match subject {
        _ if matches!(kind, Kind::Symlink(_)) => Ok(()),
        Subject::Open(file) => fs::fchmod(file, mode),
        Subject::Named(dir, name) => fs::chmodat(&dir.0, name, mode, AtFlags::empty()),
    };
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: meta.mtime.seconds, tv_nsec: meta.mtime.nanos.min(999_999_999).into() },
    };
    let touch = || match subject {
        Subject::Open(file) => fs::futimens(file, &times),
        Subject::Named(dir, name) => fs::utimensat(&dir.0, name, &times, AtFlags::SYMLINK_NOFOLLOW),
    };
    let set = [staying.is_ok(), set_xattrs(true), chmod().is_ok(), set_xattrs(false), touch().is_ok()];
    Unset { owner: !owned, other: set.contains(&false) }
}
