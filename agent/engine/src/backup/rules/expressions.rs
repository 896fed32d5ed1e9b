//! Regular expressions that leave paths out.

use regex::bytes::Regex;

use crate::pattern::composed;
use crate::tree::TreePath;
use crate::{Error, Result};

/// Any of them may match anywhere in an absolute path.
#[derive(Clone, Debug, Default)]
pub struct Expressions(Vec<Regex>);

impl Expressions {
    pub fn new(expressions: &[impl AsRef<str>]) -> Result<Self> {
        expressions.iter().map(|text| compile(text.as_ref())).collect::<Result<_>>().map(Self)
    }

    pub(super) fn given(&self) -> Vec<String> {
        self.0.iter().map(|expression| expression.as_str().to_owned()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An expression that finds a match in the source's own path would find it again in all below. So it is tried only
    /// on the part below the source.
    pub(super) fn matches(&self, source: &TreePath, path: &TreePath) -> bool {
        if self.is_empty() {
            return false;
        }
        let path = composed(&path.to_slashes()).into_owned();
        self.0.iter().filter(|expression| expression.is_match(&path)).any(|expression| {
            let slash = if source.is_root() { 0 } else { composed(&source.to_slashes()).len() };
            // `^/var/log/` gives the whole path of a source `/var/log`, and so means what that holds.
            let own_path = &path[..slash + usize::from(!expression.as_str().starts_with('^'))];
            !expression.is_match(own_path) || expression.is_match_at(&path, slash)
        })
    }
}

fn compile(text: &str) -> Result<Regex> {
    let expression = Regex::new(&String::from_utf8_lossy(&composed(text.as_bytes()))).map_err(|error| {
        // The lines before the last draw the expression.
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::Refused(format!("the regular expression is not valid: {cause}"))
    })?;
    if expression.is_match(b"") {
        return Err(Error::Refused("the regular expression matches empty text, and so every path".to_owned()));
    }
    Ok(expression)
}
