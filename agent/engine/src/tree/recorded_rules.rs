//! The rules by which a backup left paths out, as its sealed root keeps them.

use serde::{Deserialize, Serialize};

/// A restore decides by these what it may delete, and passes over fields that it does not know. So once these have been
/// released, rules of a further kind must be recorded under another name in the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedRules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<String>,
    /// Whether the patterns match letters in either case.
    #[serde(skip_serializing_if = "is_false")]
    pub ignore_case: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caseless_patterns: Vec<String>,
    /// The name of each, and what it must start with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expressions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub larger_than: Option<u64>,
    #[serde(skip_serializing_if = "is_false")]
    pub caches: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub one_file_system: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_files: Vec<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub placeholders: bool,
}

impl RecordedRules {
    /// Each snapshot's row in the catalog holds its root, so longer rules are not recorded.
    pub const MAX_BYTES: usize = 8 << 10;
}

fn is_false(value: &bool) -> bool {
    !value
}
