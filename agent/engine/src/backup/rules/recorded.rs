//! Between the rules that a walk applies and the form in which a snapshot records them.
//!
//! Both directions name every field, so that a new kind of rule cannot be forgotten here. `restore --delete` would
//! erase what such a rule had left out.

use holdfast_protocol::envelope::to_cbor;

use super::{Expressions, Rules};
use crate::Result;
use crate::pattern::Patterns;
use crate::tree::RecordedRules;

impl Rules {
    /// `None` if they are too long to be recorded.
    pub(crate) fn record(&self, placeholders: bool) -> Option<RecordedRules> {
        let Self { patterns, expressions, larger_than, caches, one_file_system, ignore_files } = self;
        let (patterns, ignore_case) = patterns.given()?;
        let recorded = RecordedRules {
            patterns: patterns.to_vec(),
            ignore_case,
            expressions: expressions.given(),
            larger_than: *larger_than,
            caches: *caches,
            one_file_system: *one_file_system,
            ignore_files: ignore_files.clone(),
            placeholders,
        };
        (to_cbor(&recorded).len() <= RecordedRules::MAX_BYTES).then_some(recorded)
    }

    pub fn from_record(recorded: &RecordedRules) -> Result<Self> {
        let RecordedRules {
            patterns,
            ignore_case,
            expressions,
            larger_than,
            caches,
            one_file_system,
            ignore_files,
            placeholders: _,
        } = recorded;
        Ok(Self {
            patterns: Patterns::from_arguments(patterns, *ignore_case)?,
            expressions: Expressions::new(expressions)?,
            larger_than: *larger_than,
            caches: *caches,
            one_file_system: *one_file_system,
            ignore_files: ignore_files.clone(),
        })
    }
}
