//! One item of an archive, as `borg debug dump-archive` prints it.

use std::collections::BTreeMap;

use holdfast_engine::backup::PosixAcl;
use holdfast_engine::platform::{Owners, Stamp};
use holdfast_engine::tree::{Head, Kind, Meta, Native, Time, TreePath, Xattr};
use serde::{Deserialize, Serialize};

const NANOS: i128 = 1_000_000_000;
const MAX_XATTRS_BYTES: usize = 1 << 20;
/// The attributes of other systems have no such prefix, and get the first.
const LINUX_NAMESPACES: [&str; 4] = ["user.", "security.", "system.", "trusted."];
/// Those of macOS's flags that the format has.
const STORED_FLAGS: u32 = 0x6800f;

/// Any bytes. They are printed as text if they are UTF-8, and otherwise as DEL and their hexadecimal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Printed(String);

impl Printed {
    pub fn to_bytes(&self) -> Vec<u8> {
        let decoded = self.0.strip_prefix('\x7f').and_then(|hex| data_encoding::HEXLOWER.decode(hex.as_bytes()).ok());
        decoded.unwrap_or_else(|| self.0.clone().into_bytes())
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.to_bytes()).into_owned()
    }

    pub fn to_path(&self) -> TreePath {
        TreePath::from_slashes(&self.to_bytes())
    }
}

/// Nanoseconds since 1970.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Nanos {
    Number(i64),
    /// One that needs more than 64 bits, in little-endian two's complement.
    Wide(Printed),
}

impl Nanos {
    fn to_time(&self) -> Time {
        let nanos = match self {
            Self::Number(nanos) => i128::from(*nanos),
            Self::Wide(bytes) => {
                let bytes = bytes.to_bytes();
                let sign = if bytes.last().is_some_and(|last| *last >= 0x80) { -1 } else { 0 };
                bytes.iter().rev().fold(sign, |number: i128, &byte| number << 8 | i128::from(byte))
            }
        };
        Time { seconds: nanos.div_euclid(NANOS) as i64, nanos: nanos.rem_euclid(NANOS) as u32 }
    }
}

/// What a file's list of chunks comes to.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contents {
    pub size: u64,
    /// The same for two files only if they have the same chunks.
    hash: [u8; 16],
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub path: Printed,
    mode: u32,
    #[serde(default)]
    uid: i64,
    #[serde(default)]
    gid: i64,
    user: Option<Printed>,
    group: Option<Printed>,
    mtime: Nanos,
    birthtime: Option<Nanos>,
    #[serde(default)]
    bsdflags: u32,
    #[serde(default)]
    rdev: u64,
    /// A symlink's target, or the earlier path that a hard link is another name for.
    source: Option<Printed>,
    #[serde(default)]
    xattrs: BTreeMap<String, Option<Printed>>,
    acl_access: Option<Printed>,
    acl_default: Option<Printed>,
    acl_extended: Option<Printed>,
    acl_nfs4: Option<Printed>,
    size: Option<u64>,
    /// Each chunk's id, its size, and its size when compressed. [`Self::condense`] turns them into `contents`.
    #[serde(skip_serializing)]
    chunks: Option<Vec<(Printed, u64, u64)>>,
    pub contents: Option<Contents>,
    /// It is there if `borg check --repair` has put zeros in the place of lost chunks.
    chunks_healthy: Option<Vec<(Printed, u64, u64)>>,
    /// It is there for the pieces that a checkpoint made of a large file, which a whole item follows.
    pub part: Option<u64>,
}

impl Item {
    /// Replaces the list of chunks, which may be very long.
    pub fn condense(&mut self) {
        if let Some(healthy) = &mut self.chunks_healthy {
            healthy.clear();
        }
        let Some(chunks) = self.chunks.take() else { return };
        let mut hasher = blake3::Hasher::new();
        let mut size = 0u64;
        for (id, length, _) in chunks {
            hasher.update(&id.to_bytes());
            size = size.saturating_add(length);
        }
        let mut hash = [0; 16];
        hasher.finalize_xof().fill(&mut hash);
        self.contents = Some(Contents { size, hash });
    }

    /// The earlier path that it is another name for.
    pub fn link_target(&self) -> Option<TreePath> {
        self.source.as_ref().filter(|_| !matches!(self.kind(), Some(Kind::Symlink(_)))).map(Printed::to_path)
    }

    /// `None` for a kind that no file system has.
    fn kind(&self) -> Option<Kind> {
        // Linux's layout of a device's numbers.
        let major = (self.rdev >> 8 & 0xfff | self.rdev >> 32 & !0xfff) as u32;
        let minor = (self.rdev & 0xff | self.rdev >> 12 & 0xffff_ff00) as u32;
        match self.mode & 0o170_000 {
            0o100_000 => Some(Kind::File),
            0o040_000 => Some(Kind::Folder),
            0o120_000 => self.source.as_ref().map(|target| Kind::Symlink(target.to_bytes())),
            0o010_000 => Some(Kind::Fifo),
            0o020_000 => Some(Kind::CharDevice(major, minor)),
            0o060_000 => Some(Kind::BlockDevice(major, minor)),
            _ => None,
        }
    }

    /// Whether it has an ACL of macOS or of NFSv4, which no snapshot keeps.
    pub fn has_foreign_acl(&self) -> bool {
        [&self.acl_extended, &self.acl_nfs4].into_iter().flatten().any(|acl| !acl.0.is_empty())
    }

    /// What the tree is to say of it, and why any of its metadata is lost. The error says why it is left out.
    pub fn head(&self, owners: &Owners) -> Result<(Head, Vec<String>), &'static str> {
        let kind = self.kind().ok_or("borg has it with a type that is not known")?;
        if self.chunks_healthy.is_some() {
            return Err("borg has lost some of its contents, and `borg check --repair` has put zeros there");
        }
        if kind == Kind::File && self.contents.is_none_or(|found| self.size.is_some_and(|size| size != found.size)) {
            return Err("its chunks in borg do not add up to its size");
        }
        let name = |name: &Option<Printed>| Some(name.as_ref()?.to_text().into());
        // Only macOS and the BSDs give borg a creation time, and only their flags are the ones that the format has.
        let native = self.birthtime.as_ref().map_or_else(Native::default, |birth| Native {
            birth: Some(birth.to_time()).filter(|birth| birth.seconds > 0),
            flags: self.bsdflags & STORED_FLAGS,
            ..Native::default()
        });
        let mut lost = Vec::new();
        let meta = Meta {
            mode: self.mode & 0o7777,
            uid: self.uid as u32,
            gid: self.gid as u32,
            user: name(&self.user),
            group: name(&self.group),
            mtime: self.mtime.to_time(),
            link: None,
            xattrs: self.all_xattrs(owners, &mut lost),
            native,
        };
        Ok((Head { kind, meta }, lost))
    }

    fn all_xattrs(&self, owners: &Owners, lost: &mut Vec<String>) -> Vec<Xattr> {
        let mut found = BTreeMap::new();
        for (name, value) in &self.xattrs {
            let prefix = if LINUX_NAMESPACES.iter().any(|space| name.starts_with(space)) { "" } else { "user." };
            found.insert(
                format!("{prefix}{name}").into_bytes(),
                value.as_ref().map(Printed::to_bytes).unwrap_or_default(),
            );
        }
        for (acl, text) in [(PosixAcl::Access, &self.acl_access), (PosixAcl::Default, &self.acl_default)] {
            match text.as_ref().map_or(Ok(None), |text| acl.value_of(&text.to_bytes(), owners)) {
                Ok(value) => found.extend(value.map(|value| (acl.xattr_name().to_vec(), value))),
                Err(cause) => lost.push(format!("its ACL is not stored: {cause}")),
            }
        }
        if found.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_XATTRS_BYTES {
            lost.push("its extended attributes are not stored: they take more than 1 MiB".to_owned());
            found.clear();
        }
        found.into_iter().map(|(name, value)| Xattr { name, value }).collect()
    }
}

impl Contents {
    /// A stamp that changes with the contents, and with the attributes, since the cache supplies those too.
    pub fn stamp(&self, xattrs: &[Xattr]) -> Stamp {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.hash);
        for field in xattrs.iter().flat_map(|xattr| [&xattr.name, &xattr.value]) {
            hasher.update(&(field.len() as u64).to_be_bytes()).update(field);
        }
        let (mut first, mut second, mut hash) = ([0; 8], [0; 8], hasher.finalize_xof());
        hash.fill(&mut first);
        hash.fill(&mut second);
        let ctime = Time { seconds: i64::from_be_bytes(first), nanos: 0 };
        Stamp { size: self.size, mtime: Time::default(), ctime, inode: u64::from_be_bytes(second) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head_of(fields: &str) -> Result<Head, &'static str> {
        let mut item: Item = serde_json::from_str(&format!(r#"{{"path": "a", {fields}}}"#)).unwrap();
        item.condense();
        item.head(&Owners::default()).map(|(head, _)| head)
    }

    #[test]
    fn a_time_may_be_negative_or_wider_than_64_bits() {
        let time = |mtime: &str| head_of(&format!(r#""mode": 16384, "mtime": {mtime}"#)).unwrap().meta.mtime;
        assert_eq!(time("-1"), Time { seconds: -1, nanos: 999_999_999 });
        assert_eq!(time(r#""\u007f0100e8890423c78a00""#), Time { seconds: 10_000_000_000, nanos: 1 });
        assert_eq!(time(r#""\u007f00001876fbdc3875ff""#), Time { seconds: -10_000_000_000, nanos: 0 });
    }

    #[test]
    fn what_a_mac_wrote_is_stored_as_a_backup_there_would() {
        let fields = r#""mode": 16384, "mtime": 0, "birthtime": 5000000000, "bsdflags": 32800,
            "xattrs": {"com.apple.quarantine": "\u007fff", "user.empty": null}"#;
        let meta = head_of(fields).unwrap().meta;
        assert_eq!((meta.native.birth.unwrap().seconds, meta.native.flags), (5, 0x8000));
        let xattrs = Vec::from_iter(meta.xattrs.iter().map(|xattr| (&xattr.name[..], &xattr.value[..])));
        assert_eq!(xattrs, [(&b"user.com.apple.quarantine"[..], &b"\xff"[..]), (b"user.empty", b"")]);
    }

    #[test]
    fn a_file_that_borg_cannot_give_whole_is_left_out() {
        let file = |rest: &str| head_of(&format!(r#""mode": 32768, "mtime": 0, "chunks": [["id", 3, 1]], {rest}"#));
        assert!(file(r#""size": 3"#).is_ok());
        assert!(file(r#""size": 4"#).is_err());
        assert!(file(r#""chunks_healthy": [["other", 3, 1]]"#).is_err());
    }
}
