//! The names of a repository's files and blobs.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use holdfast_protocol::Array;

/// The SHA-256 of a file as it is stored, or of a blob's plain bytes.
pub type Id = Array<32>;

pub fn id_of(bytes: &[u8]) -> Id {
    Array(digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

pub fn hex(id: Id) -> String {
    HEXLOWER.encode(&id.0)
}

/// As restic shows it.
pub fn short(id: Id) -> String {
    HEXLOWER.encode(&id.0[..4])
}

/// `None` for any other name, such as that of a file that is still being written.
pub fn parse(name: &str) -> Option<Id> {
    HEXLOWER.decode(name.as_bytes()).ok()?.try_into().ok().map(Array)
}
