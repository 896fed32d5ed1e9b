//! Tells the first name of a hard-linked file from the others, whose contents are listed again but seldom needed.

use std::collections::HashSet;

use crate::tree::Entry;

#[derive(Default)]
pub(crate) struct FurtherNames {
    seen: HashSet<(u64, u64)>,
    is_in_one: bool,
}

impl FurtherNames {
    /// Whether the entry is a part of a further name. It must be shown every entry, in order.
    pub fn include(&mut self, entry: &Entry) -> bool {
        if let Some(head) = &entry.head {
            self.is_in_one = head.meta.link.is_some_and(|link| !self.seen.insert(link));
        }
        self.is_in_one
    }
}
