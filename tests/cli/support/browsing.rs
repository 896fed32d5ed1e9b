//! For the commands that read without restoring.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::{Machine, Ran, assert_same, files_in, noise, write};

const XATTRS: [(&str, &str); 3] =
    [("long", "user.a=b%c"), ("long", "system.posix_acl_access"), ("folder", "system.posix_acl_default")];

/// The owner, user 1234, the group, the mask and others.
fn acl() -> Vec<u8> {
    let entries = [(1u8, 7u8, u32::MAX), (2, 4, 1234), (4, 4, u32::MAX), (0x10, 5, u32::MAX), (0x20, 0, u32::MAX)];
    let entries = entries.into_iter().flat_map(|(tag, rights, id)| [[tag, 0, rights, 0], id.to_le_bytes()]);
    [2, 0, 0, 0].into_iter().chain(entries.flatten()).collect()
}

impl Machine {
    /// A command line in which `@` stands for the absolute path of `source`.
    pub fn browser(&self, line: &str) -> Command {
        self.command(line.split_whitespace().map(|word| word.replace('@', self.path("source").to_str().unwrap())))
    }

    pub fn browse(&self, line: &str) -> Ran {
        Ran::of(&mut self.browser(line))
    }

    /// Another program, run in this machine's folder.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    /// Changes a byte of the largest pack, which holds contents if there are many of those.
    pub fn damage_contents(&self) {
        let packs = files_in(&self.path("vault/packs"));
        let largest = packs.iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
        let mut bytes = fs::read(largest).unwrap();
        bytes[30_000] ^= 1;
        fs::remove_file(largest).and_then(|()| fs::write(largest, bytes)).unwrap();
    }

    /// Puts in `source` what plain archives and file systems get wrong.
    pub fn fill_awkwardly(&self) {
        let (path, long_name) = (|name: &str| self.path("source").join(name), "näme".repeat(40));
        write(path("long"), noise(1, 3 << 20));
        write(path(&format!("folder/{long_name}")), "needle");
        write(path("").join(OsStr::from_bytes(&[b"raw\xff\n", long_name.as_bytes()].concat())), "raw");
        fs::hard_link(path(&format!("folder/{long_name}")), path("hard")).unwrap();
        symlink(&long_name, path("folder/link")).unwrap();
        Ran::of(self.tool("mkfifo").arg("source/fifo")).exits(0);
        let sparse = File::create(path("sparse")).unwrap();
        [1 << 20, 9 << 20].into_iter().for_each(|offset| sparse.write_all_at(&noise(offset, 5000), offset).unwrap());
        sparse.set_len((16 << 20) + 1).unwrap();
        sparse.set_modified(UNIX_EPOCH - Duration::new(86_400, 250)).unwrap();
        File::create(path("hole")).unwrap().set_len(1 << 20).unwrap();
        if rustix::process::geteuid().is_root() {
            lchown(path("hard"), Some(3_000_000), Some(3_000_001)).unwrap();
        }
        fs::set_permissions(path("hard"), Permissions::from_mode(0o4755)).unwrap();
        XATTRS.iter().for_each(|(file, name)| setxattr(path(file), *name, &acl(), XattrFlags::empty()).unwrap());
    }

    /// [`assert_same`], and the holes, hard links and attributes of [`Self::fill_awkwardly`].
    pub fn assert_awkward_copy(&self, copy: &Path) {
        assert_same(&self.path("source"), copy);
        let stat = |name: &str| copy.join(name).metadata().unwrap();
        assert!(stat("sparse").blocks() < 1024 && stat("hole").blocks() < 16);
        assert_eq!(stat("hard").ino(), stat(&format!("folder/{}", "näme".repeat(40))).ino());
        for (file, name) in XATTRS {
            let mut value = [0; 256];
            let length = getxattr(copy.join(file), name, &mut value[..]).unwrap();
            assert_eq!(value[..length], acl(), "{name}");
        }
    }
}

impl Ran {
    /// A number from the summary that ends standard error.
    #[track_caller]
    pub fn total(&self, name: &str) -> u64 {
        let summary: serde_json::Value = serde_json::from_str(self.stderr.lines().last().unwrap()).unwrap();
        summary[name].as_u64().unwrap()
    }
}
