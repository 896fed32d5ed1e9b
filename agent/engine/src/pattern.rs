//! Patterns in the style of gitignore, over paths in a snapshot.
//!
//! | Pattern | Matches |
//! |---|---|
//! | `*.o`, `build/out` | that name, or run of names, at any depth |
//! | `/var/tmp` | that absolute path |
//! | `cache/` | folders only |
//! | `!keep.o` | takes back what an earlier pattern matched |

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::tree::TreePath;
use crate::{Error, Result, platform};

const MAX_PATTERN_BYTES: usize = 4096;

/// An ordered list, of which the last pattern to match decides.
#[derive(Clone, Debug)]
pub struct Patterns(Gitignore);

impl Default for Patterns {
    fn default() -> Self {
        Self(Gitignore::empty())
    }
}

impl Patterns {
    /// Patterns as a user gives them to a command. On Windows they ignore case, as its paths do.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::given(patterns, cfg!(windows))
    }

    /// Like [`Self::new`], for ASCII letters in either case.
    pub fn ignoring_case(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::given(patterns, true)
    }

    /// The lines of an ignore file in `folder`. As in git, a slash ties a pattern to that folder.
    pub fn in_folder<'a>(folder: &TreePath, lines: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(platform::slashed_path(folder));
        lines.into_iter().try_for_each(|line| add(&mut builder, line, line))?;
        build(&builder)
    }

    /// Says what is wrong with one pattern, for less than it costs to compile it.
    pub fn check(pattern: &str) -> Result<()> {
        add(&mut GitignoreBuilder::new("/"), pattern, &as_line(pattern)?)
    }

    fn given(patterns: impl IntoIterator<Item = impl AsRef<str>>, ignore_case: bool) -> Result<Self> {
        let mut builder = GitignoreBuilder::new("/");
        builder.case_insensitive(ignore_case).map_err(|cause| Error::Refused(cause.to_string()))?;
        for pattern in patterns {
            add(&mut builder, pattern.as_ref(), &as_line(pattern.as_ref())?)?;
        }
        build(&builder)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if no pattern speaks of the path, and `Some(false)` if a `!` took it back.
    pub fn verdict(&self, path: &TreePath, is_folder: bool) -> Option<bool> {
        if self.is_empty() || path.is_root() {
            return None;
        }
        let found = self.0.matched(platform::slashed_path(path), is_folder);
        (!found.is_none()).then(|| found.is_ignore())
    }

    /// Whether the path itself matches. This is enough for a walk that does not enter folders that match.
    pub fn matches(&self, path: &TreePath, is_folder: bool) -> bool {
        self.verdict(path, is_folder) == Some(true)
    }

    /// Whether the path or a folder above it matches.
    pub fn covers(&self, path: &TreePath, is_folder: bool) -> bool {
        let mut above = std::iter::successors(Some(path.parent()), |path| (!path.is_root()).then(|| path.parent()));
        !self.is_empty() && (self.matches(path, is_folder) || above.any(|folder| self.matches(&folder, true)))
    }
}

/// A pattern as it was typed on this platform, with slashes. On Windows a backslash is one, and escapes nothing.
pub fn as_typed(pattern: &str) -> String {
    if !cfg!(windows) {
        return pattern.to_owned();
    }
    let (negation, body) = pattern.split_at(pattern.starts_with('!').into());
    let end = if body.ends_with(['/', '\\']) { "/" } else { "" };
    match TreePath::from_windows(body.as_bytes()) {
        Some(path) => format!("{negation}{}{end}", String::from_utf8_lossy(&path.to_slashes())),
        None => pattern.replace('\\', "/"),
    }
}

/// A pattern that matches `text` and nothing else.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|letter| r"\*?[]!".contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// The line of an ignore file at the root that means the same as a given pattern.
fn as_line(pattern: &str) -> Result<String> {
    let (negation, body) = pattern.strip_prefix('!').map_or(("", pattern), |body| ("!", body));
    let names: Vec<_> = body.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if body.trim().is_empty() || names.is_empty() || names.contains(&"..") {
        return Err(Error::Refused(format!("the pattern '{pattern}' can match nothing; name a file or folder")));
    }
    let start = if body.starts_with('/') || body.starts_with("./") { "/" } else { "**/" };
    let end = if body.ends_with('/') { "/" } else { "" };
    Ok(format!("{negation}{start}{}{end}", names.join("/")))
}

fn add(builder: &mut GitignoreBuilder, pattern: &str, line: &str) -> Result<()> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::Refused(format!("a pattern is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    builder.add_line(None, &with_plain_braces(line)).map(drop).map_err(|error| {
        let cause = if let ignore::Error::Glob { err, .. } = error { err } else { error.to_string() };
        Error::Refused(format!("the pattern '{pattern}' is not valid: {cause}"))
    })
}

/// The library reads `{a,b}` as a choice. Git does not, and many real names have braces.
fn with_plain_braces(line: &str) -> String {
    let (mut plain, mut escaped) = (String::new(), false);
    for letter in line.chars() {
        if matches!(letter, '{' | '}') && !escaped {
            plain.push('\\');
        }
        escaped = letter == '\\' && !escaped;
        plain.push(letter);
    }
    plain
}

fn build(builder: &GitignoreBuilder) -> Result<Patterns> {
    builder.build().map(Patterns).map_err(|_| Error::Refused("there are too many patterns with wildcards".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> TreePath {
        TreePath::from_slashes(text.as_bytes())
    }

    #[test]
    fn patterns_mean_what_the_table_says() {
        for (pattern, file, expected) in [
            ("*.o", "/a/b/x.o", true),
            ("*.o", "/a/x.old", false),
            ("build/out", "/src/build/out", true),
            ("build/out", "/src/rebuild/out", false),
            ("/var/tmp", "/var/tmp", true),
            ("/var//tmp", "/var/tmp", true),
            ("/var/tmp", "/srv/var/tmp", false),
            ("/home/*/x", "/home/a/b/x", false),
            ("/home/**/x", "/home/a/b/x", true),
            ("cache/", "/a/cache", false),
            ("#*#", "/a/#draft#", true),
            ("{1234}", "/a/{1234}", true),
            ("{1234}", "/a/1234", false),
            ("name.", "/a/name.", true),
            ("*.o", "/a/new\nline.o", true),
            (&escape("![a]*"), "/![a]*", true),
            (&escape("![a]*"), "/!ab", false),
        ] {
            assert_eq!(Patterns::new([pattern]).unwrap().matches(&path(file), false), expected, "{pattern} {file}");
        }
        assert!(Patterns::new(["*.o"]).unwrap().matches(&TreePath::from_slashes(b"/\xff/\xfe.o"), false));
        assert!(Patterns::ignoring_case(["*.jpg"]).unwrap().matches(&path("/A.JPG"), false));
    }

    #[test]
    fn the_last_match_decides_but_a_folder_covers_all_below_it() {
        let patterns = Patterns::new(["*.o", "cache/", "!keep.o"]).unwrap();
        assert_eq!(patterns.verdict(&path("/keep.o"), false), Some(false));
        assert!(patterns.covers(&path("/a/cache/b/keep.o"), false));
        assert!(!patterns.covers(&path("/a/b/keep.o"), false));
    }

    #[test]
    fn an_ignore_file_is_tied_to_its_folder() {
        let patterns = Patterns::in_folder(&path("/src"), ["# note", "", "/target", "doc/out"]).unwrap();
        let matches = |file| patterns.matches(&path(file), true);
        assert_eq!(
            ["/src/target", "/src/doc/out", "/src/a/target", "/src/a/doc/out"].map(matches),
            [true, true, false, false]
        );
    }

    #[test]
    fn patterns_that_can_match_nothing_are_refused() {
        for pattern in ["", " ", "/", "!", "a/../b", "[z-a]", "a\\"] {
            assert!(Patterns::check(pattern).is_err(), "{pattern}");
        }
    }
}
