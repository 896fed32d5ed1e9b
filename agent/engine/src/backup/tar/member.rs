//! What a header and its extensions say of one member.

use std::collections::BTreeMap;
use std::io;

use tar::Header;

use super::pax::Records;
use super::sparse::Layout;
use super::{acl, damaged};
use crate::platform::Owners;
use crate::tree::{Kind, Meta, Time, Xattr};

const MAX_NAME_BYTES: usize = 16 << 10;
const MAX_OWNER_BYTES: usize = 1024;
const MAX_XATTRS_BYTES: usize = 1 << 20;
const ACLS: [(&str, &[u8]); 2] =
    [("SCHILY.acl.access", b"system.posix_acl_access"), ("SCHILY.acl.default", b"system.posix_acl_default")];

pub(super) struct Member {
    pub name: Vec<u8>,
    pub meta: Meta,
    pub body: Body,
    /// Why some of its metadata is lost.
    pub flaws: Vec<String>,
}

pub(super) enum Body {
    File(Layout),
    HardLink(Vec<u8>),
    Plain(Kind),
    Unknown(u8),
}

impl Member {
    /// A file's layout is left empty.
    pub fn new(header: &Header, records: &Records, owners: &Owners) -> io::Result<Self> {
        let long_name = records.get("GNU.sparse.name").or(records.get("path"));
        let name = long_name.map_or_else(|| header.path_bytes().into_owned(), <[u8]>::to_vec);
        let short_target = || header.link_name_bytes().unwrap_or_default().into_owned();
        let target = records.get("linkpath").map_or_else(short_target, <[u8]>::to_vec);
        if name.len().max(target.len()) > MAX_NAME_BYTES {
            return Err(damaged("a member's name is longer than 16 KiB"));
        }
        let device = || io::Result::Ok((header.device_major()?.unwrap_or(0), header.device_minor()?.unwrap_or(0)));
        let body = match header.as_old().linkflag[0] {
            0 | b'0' if name.ends_with(b"/") => Body::Plain(Kind::Folder),
            0 | b'0' | b'7' | b'S' => Body::File(Layout::default()),
            b'1' => Body::HardLink(target),
            b'2' => Body::Plain(Kind::Symlink(target)),
            b'3' => Body::Plain(device().map(|(major, minor)| Kind::CharDevice(major, minor))?),
            b'4' => Body::Plain(device().map(|(major, minor)| Kind::BlockDevice(major, minor))?),
            b'5' | b'D' => Body::Plain(Kind::Folder),
            b'6' => Body::Plain(Kind::Fifo),
            other => Body::Unknown(other),
        };
        let mut flaws = Vec::new();
        let meta = Meta { xattrs: xattrs(records, owners, &mut flaws), ..meta(header, records)? };
        Ok(Self { name, meta, body, flaws })
    }
}

fn meta(header: &Header, records: &Records) -> io::Result<Meta> {
    let id = |key, short: io::Result<u64>| {
        u32::try_from(records.number(key)?.map_or(short, Ok)?).map_err(|_| damaged("an owner's number is too large"))
    };
    let name = |key, short| {
        let name = records.get(key).or(short).filter(|name| (1..=MAX_OWNER_BYTES).contains(&name.len()))?;
        std::str::from_utf8(name).ok().map(Into::into)
    };
    // A time before 1970 is in two's complement.
    let whole_seconds = || header.mtime().map(|seconds| Time { seconds: seconds as i64, nanos: 0 });
    Ok(Meta {
        mode: header.mode()? & 0o7777,
        uid: id("uid", header.uid())?,
        gid: id("gid", header.gid())?,
        user: name("uname", header.username_bytes()),
        group: name("gname", header.groupname_bytes()),
        mtime: records.time("mtime")?.map_or_else(whole_seconds, Ok)?,
        ..Meta::default()
    })
}

fn xattrs(records: &Records, owners: &Owners, flaws: &mut Vec<String>) -> Vec<Xattr> {
    let mut found = BTreeMap::new();
    for (key, value) in records.iter() {
        if let Some(name) = key.strip_prefix(b"SCHILY.xattr.") {
            found.insert(percent_encoding::percent_decode(name).collect::<Vec<u8>>(), value.to_vec());
        } else if key == b"RHT.security.selinux" {
            found.entry(b"security.selinux".to_vec()).or_insert_with(|| [value, &[0]].concat());
        }
    }
    for (key, name) in ACLS {
        // The attribute itself is exact, while the text may name users that this machine lacks.
        let Some(text) = records.get(key).filter(|_| !found.contains_key(name)) else { continue };
        match acl::to_xattr(text, owners) {
            Ok(value) if name == ACLS[0].1 && acl::only_repeats_the_mode(&value) => {}
            Ok(value) => drop(found.insert(name.to_vec(), value)),
            Err(cause) => flaws.push(format!("its ACL is not stored: {cause}")),
        }
    }
    if records.get("SCHILY.acl.ace").is_some() {
        flaws.push("its NFSv4 ACL is not stored".to_owned());
    }
    if found.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_XATTRS_BYTES {
        flaws.push("its extended attributes are not stored: they take more than 1 MiB".to_owned());
        found.clear();
    }
    found.into_iter().map(|(name, value)| Xattr { name, value }).collect()
}
