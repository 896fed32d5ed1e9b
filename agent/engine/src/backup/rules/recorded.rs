//! Between the rules that a walk applies and the form in which a snapshot records them.
//!
//! Both directions name every field, so that a new kind of rule cannot be forgotten here. `restore --delete` would
//! erase what such a rule had left out.

use holdfast_protocol::envelope::to_cbor;

use super::{Expressions, Marker, Rules};
use crate::Result;
use crate::pattern::Patterns;
use crate::tree::RecordedRules;

impl Rules {
    /// `None` if they are too long to be recorded.
    pub(crate) fn record(&self, placeholders: bool) -> Option<RecordedRules> {
        let Self {
            patterns,
            caseless_patterns,
            expressions,
            larger_than,
            caches,
            markers,
            one_file_system,
            ignore_files,
        } = self;
        let (patterns, ignore_case) = patterns.given()?;
        let recorded = RecordedRules {
            patterns: patterns.to_vec(),
            ignore_case,
            caseless_patterns: caseless_patterns.given()?.0.to_vec(),
            markers: markers.iter().map(|Marker { name, header }| (name.clone(), header.clone())).collect(),
            expressions: expressions.given(),
            larger_than: *larger_than,
            caches: *caches,
            one_file_system: *one_file_system,
            ignore_files: ignore_files.clone(),
            placeholders,
        };
        (to_cbor(&recorded).len() <= RecordedRules::MAX_BYTES).then_some(recorded)
    }

    pub(crate) fn from_record(recorded: &RecordedRules) -> Result<Self> {
        let RecordedRules {
            patterns,
            ignore_case,
            caseless_patterns,
            markers,
            expressions,
            larger_than,
            caches,
            one_file_system,
            ignore_files,
            placeholders: _,
        } = recorded;
        Ok(Self {
            patterns: Patterns::from_arguments(patterns, *ignore_case)?,
            caseless_patterns: Patterns::ignoring_case(caseless_patterns)?,
            markers: markers.iter().cloned().map(|(name, header)| Marker { name, header }).collect(),
            expressions: Expressions::new(expressions)?,
            larger_than: *larger_than,
            caches: *caches,
            one_file_system: *one_file_system,
            ignore_files: ignore_files.clone(),
        })
    }
}
