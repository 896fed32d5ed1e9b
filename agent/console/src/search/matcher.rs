//! What a search's text matches. Letter case and accents never matter.

use holdfast_engine::pattern::SearchPatterns;
use holdfast_engine::tree::TreePath;

use crate::failure::{Failure, Result};
use crate::names;

/// The text is always looked for as it was typed, since a name may have `*` or `?` in it.
pub struct Matcher {
    part: String,
    pattern: Option<SearchPatterns>,
    /// Why text that looks like a pattern is not one.
    pub pattern_error: Option<String>,
}

impl Matcher {
    pub fn parse(text: &str) -> Result<Self> {
        let part = names::fold(text.as_bytes());
        if part.is_empty() {
            return Err(Failure::bad_request("there is nothing to search for"));
        }
        let pattern = text.contains(['*', '?']).then(|| SearchPatterns::loose(&[text.to_owned()])).transpose();
        let pattern_error = pattern.as_ref().err().map(ToString::to_string);
        Ok(Self { part, pattern: pattern.unwrap_or_default(), pattern_error })
    }

    pub fn matches(&self, path: &TreePath, is_folder: bool) -> bool {
        let text = if self.part.contains('/') { names::fold(&path.to_slashes()) } else { names::fold(path.name()) };
        text.contains(&self.part) || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(path, is_folder))
    }
}
