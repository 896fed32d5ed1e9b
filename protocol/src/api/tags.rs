//! The calls that change a snapshot's tags after its backup.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, SnapshotRef, call};

/// Changes the tags of a snapshot outside the trash.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeTags {
    pub snapshot: SnapshotRef,
    pub change: TagChange,
}
call!(ChangeTags, "change-tags", Done);

/// Which tags a snapshot loses, and which it then gets.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TagChange {
    /// Whether it loses all of them.
    pub clear: bool,
    pub remove: Vec<String>,
    pub add: Vec<String>,
}

impl TagChange {
    /// The tags that stay keep their order, and the new ones follow.
    pub fn applied_to(&self, old: &[String]) -> Vec<String> {
        let mut tags = Vec::from_iter(old.iter().filter(|tag| !self.clear && !self.remove.contains(tag)).cloned());
        for tag in &self.add {
            if !tags.contains(tag) {
                tags.push(tag.clone());
            }
        }
        tags
    }
}

/// Tells a replica which tags a snapshot has in the source. The replica repeats what has changed there since the last
/// copy, but does not remove a tag that its own policy keeps by.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CopyTags {
    pub snapshot: SnapshotRef,
    pub in_source: Vec<String>,
}
call!(CopyTags, "copy-tags", TagsCopied);

/// The reply to `copy-tags`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TagsCopied {
    /// The tags that the source has removed and the replica has not.
    pub kept: Vec<String>,
}
