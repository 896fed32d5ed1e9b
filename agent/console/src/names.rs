//! Names between the vault and the page. A name is any bytes, so the page gets it twice: as text to show, and
//! percent-encoded to send back.

use holdfast_engine::pattern;
use holdfast_engine::tree::{Escaped, Head, Kind, TreePath};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn encode(bytes: &[u8]) -> String {
    percent_encode(bytes, ENCODED).to_string()
}

pub fn decode(path: &str) -> TreePath {
    TreePath::from_slashes(&percent_decode_str(path).collect::<Vec<_>>())
}

/// Reads a request's field as an encoded path.
pub fn deserialize_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TreePath, D::Error> {
    let path = decode(&String::deserialize(deserializer)?);
    if path.is_safe() { Ok(path) } else { Err(Error::custom("a path cannot have `..` in it")) }
}

pub fn describe(path: &TreePath, Head { kind, meta }: &Head, size: u64) -> Value {
    let mut json = json!({
        "path": encode(&path.to_slashes()), "name": Escaped(path.name()).to_string(), "kind": kind.name(),
        "size": size, "mtime": meta.mtime.to_timestamp(), "mode": meta.mode,
        "owner": meta.user.as_deref().map_or_else(|| meta.uid.to_string(), str::to_owned),
    });
    if let Kind::Symlink(target) = kind {
        json["target"] = Escaped(target).to_string().into();
    }
    json
}

/// A form of a name that is the same for either letter case, and with or without accents.
pub fn fold(name: &[u8]) -> String {
    String::from_utf8_lossy(&pattern::folded(&pattern::unaccented(name))).into_owned()
}
