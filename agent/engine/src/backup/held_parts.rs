//! A file's finished parts, while it could still be taken back.

use crate::tree::{Entry, append};

/// The parts are kept encoded, since slices take ten times the memory otherwise.
#[derive(Default)]
pub(super) struct HeldParts {
    encoded: Vec<Vec<u8>>,
    /// Where the last part ends in the file.
    pub end: u64,
}

impl HeldParts {
    pub fn push(&mut self, part: &Entry) {
        let mut bytes = Vec::new();
        append(&mut bytes, part);
        bytes.shrink_to_fit();
        self.encoded.push(bytes);
        self.end = part.end();
    }

    pub fn is_empty(&self) -> bool {
        self.encoded.is_empty()
    }

    pub fn into_parts(self) -> impl Iterator<Item = Entry> {
        self.encoded.into_iter().map(|bytes| minicbor::decode(&bytes).expect("what was encoded decodes"))
    }
}
