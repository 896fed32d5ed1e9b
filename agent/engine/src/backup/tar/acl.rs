//! POSIX ACLs, from the text in an archive to the extended attribute that Linux keeps them in.

use crate::platform::Owners;
use crate::tree::Meta;

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const ENTRY_BYTES: usize = 8;
const NO_ID: u32 = u32::MAX;
/// As many as fit in one attribute.
const MAX_ENTRIES: usize = 8191;

/// One of the two ACLs that a path may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PosixAcl {
    Access,
    Default,
}

impl PosixAcl {
    pub fn xattr_name(self) -> &'static [u8] {
        match self {
            Self::Access => b"system.posix_acl_access",
            Self::Default => b"system.posix_acl_default",
        }
    }

    /// The attribute's value for an ACL in text. `None` if Linux would keep no attribute for it.
    pub fn value_of(self, text: &[u8], owners: &Owners) -> Result<Option<Vec<u8>>, String> {
        let value = to_xattr(text, owners)?;
        // The three entries that every access ACL has only repeat the mode.
        let implied_entries = if self == Self::Access { 3 } else { 0 };
        Ok(Some(value).filter(|value| value.len() > VERSION.len() + implied_entries * ENTRY_BYTES))
    }
}

/// Entries such as `user:www:rw-`, between commas or on lines. A fourth field, if any, has the number for the name.
fn to_xattr(text: &[u8], owners: &Owners) -> Result<Vec<u8>, String> {
    let text = String::from_utf8_lossy(text);
    let lines = text.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(','));
    let entries = lines.map(str::trim).filter(|line| !line.is_empty()).map(|line| entry(line, owners));
    let mut entries = entries.take(MAX_ENTRIES + 1).collect::<Result<Vec<_>, _>>()?;
    if entries.len() > MAX_ENTRIES {
        return Err(format!("it has more than {MAX_ENTRIES} entries"));
    }
    entries.sort_unstable();
    let mut value = VERSION.to_vec();
    for (tag, id, permissions) in entries {
        value.extend([&tag.to_le_bytes()[..], &permissions.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    Ok(value)
}

/// The kernel's tag, id and permissions.
fn entry(line: &str, owners: &Owners) -> Result<(u16, u32, u16), String> {
    let malformed = || format!("'{line}' is malformed");
    let (kind, name, letters, number) = match line.split(':').collect::<Vec<_>>()[..] {
        [kind, letters] => (kind, "", letters, ""),
        [kind, name, letters] => (kind, name, letters, name),
        [kind, name, letters, number] => (kind, name, letters, number),
        _ => return Err(malformed()),
    };
    let local = || {
        owners.ids(&Meta {
            uid: NO_ID,
            gid: NO_ID,
            user: Some(name.into()),
            group: Some(name.into()),
            ..Meta::default()
        })
    };
    let (tag, id) = match (kind, name) {
        ("user" | "u", "") => (0x01, NO_ID),
        ("user" | "u", _) => (0x02, number.parse().unwrap_or_else(|_| local().0)),
        ("group" | "g", "") => (0x04, NO_ID),
        ("group" | "g", _) => (0x08, number.parse().unwrap_or_else(|_| local().1)),
        ("mask" | "m", "") => (0x10, NO_ID),
        ("other" | "o", "") => (0x20, NO_ID),
        _ => return Err(malformed()),
    };
    if id == NO_ID && !name.is_empty() {
        return Err(format!("this machine has no {kind} {name}; make the archive with --xattrs too"));
    }
    let bits = [('r', 4), ('w', 2), ('x', 1)].into_iter().filter(|(letter, _)| letters.contains(*letter));
    Ok((tag, id, bits.map(|(_, bit)| bit).sum()))
}
