//! What a backup leaves out, and why.

use std::fmt;
use std::io::{self, Read};

use regex::bytes::RegexSet;

use crate::pattern::Patterns;
use crate::platform::{self, Dir};
use crate::tree::{Kind, TreePath};
use crate::{Error, Report, Result};

pub(super) const CACHE_TAG: &[u8] = b"CACHEDIR.TAG";
/// What the Cache Directory Tagging Specification says that the file starts with.
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// Patterns and expressions speak of paths as the snapshot has them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub patterns: Patterns,
    pub expressions: Expressions,
    pub larger_than: Option<u64>,
    /// Leaves out what shares a folder with a cache tag.
    pub caches: bool,
    pub one_file_system: bool,
    /// The names of the per-folder ignore files that count.
    pub ignore_files: Vec<String>,
}

/// Regular expressions, any of which may match anywhere in an absolute path.
#[derive(Clone, Debug, Default)]
pub struct Expressions(Option<RegexSet>);

impl Expressions {
    pub fn new(expressions: &[impl AsRef<str>]) -> Result<Self> {
        let set = (!expressions.is_empty()).then(|| RegexSet::new(expressions)).transpose().map_err(|error| {
            // The lines before the last draw the expression.
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::Refused(format!("the regular expression is not valid: {cause}"))
        })?;
        if set.as_ref().is_some_and(|set| set.is_match(b"")) {
            return Err(Error::Refused("the regular expression matches empty text, and so every path".to_owned()));
        }
        Ok(Self(set))
    }

    fn matches(&self, path: &TreePath) -> bool {
        self.0.as_ref().is_some_and(|set| set.is_match(&path.to_slashes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Pattern,
    Expression,
    Size,
    IgnoreFile,
    CacheTag,
    OtherFileSystem,
    KernelFileSystem,
    Own,
    Placeholder,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Pattern => "pattern",
            Self::Expression => "regular expression",
            Self::Size => "size",
            Self::IgnoreFile => "ignore file",
            Self::CacheTag => "cache tag",
            Self::OtherFileSystem => "other file system",
            Self::KernelFileSystem => "kernel file system",
            Self::Own => "vault or cache",
            Self::Placeholder => "cloud placeholder",
        })
    }
}

impl Reason {
    /// Counts a file of this size, or without one a folder, which is not entered.
    pub(super) fn count(self, report: &Report, bytes: Option<u64>) {
        let tally = &report.tally;
        tally.excluded.add(1);
        tally.excluded_folders.add(bytes.is_none().into());
        tally.excluded_bytes.add(bytes.unwrap_or(0));
        tally.placeholders.add((self == Self::Placeholder).into());
        tally.excluded_by_markers.add(matches!(self, Self::IgnoreFile | Self::CacheTag).into());
    }
}

impl Rules {
    pub(super) fn go_by_name(&self) -> bool {
        !self.patterns.is_empty() || self.expressions.0.is_some()
    }

    /// `ignored` has the ignore files of the folders above, outermost first. The user's own patterns overrule them.
    pub(super) fn by_name(&self, path: &TreePath, is_folder: bool, ignored: &[Patterns]) -> Option<Reason> {
        match self.patterns.verdict(path, is_folder) {
            Some(true) => Some(Reason::Pattern),
            _ if self.expressions.matches(path) => Some(Reason::Expression),
            Some(false) => None,
            None if self.ignore_files.iter().any(|name| name.as_bytes() == path.name()) => None,
            None => ignored.iter().rev().find_map(|file| file.verdict(path, is_folder))?.then_some(Reason::IgnoreFile),
        }
    }

    pub(super) fn by_size(&self, kind: &Kind, size: u64) -> Option<Reason> {
        (*kind == Kind::File && self.larger_than.is_some_and(|most| size > most)).then_some(Reason::Size)
    }

    pub(super) fn is_cache(&self, dir: &Dir) -> bool {
        self.caches && start_of(dir, CACHE_TAG, CACHE_SIGNATURE.len() as u64).is_ok_and(|tag| tag == CACHE_SIGNATURE)
    }

    /// A folder's ignore files. One that cannot be understood leaves nothing out.
    pub(super) fn ignored_in(&self, folder: &TreePath, dir: &Dir, report: &Report) -> Vec<Patterns> {
        let read = |name: &String| match ignore_file(folder, dir, name.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                report.warn(format!("not obeying {}: {error}", folder.join(name.as_bytes())));
                None
            }
            read => read.ok(),
        };
        self.ignore_files.iter().filter_map(read).collect()
    }
}

fn ignore_file(folder: &TreePath, dir: &Dir, name: &[u8]) -> io::Result<Patterns> {
    let bytes = start_of(dir, name, MAX_IGNORE_FILE_BYTES + 1)?;
    if bytes.len() as u64 > MAX_IGNORE_FILE_BYTES {
        return Err(io::Error::other("it is longer than 1 MiB"));
    }
    let text = std::str::from_utf8(&bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Patterns::in_folder(folder, text.trim_start_matches('\u{feff}').split(['\r', '\n'])).map_err(io::Error::other)
}

/// Opens nothing but a plain file.
fn start_of(dir: &Dir, name: &[u8], bytes: u64) -> io::Result<Vec<u8>> {
    let plain = |stat: platform::Stat| stat.is_local_file().then_some(());
    plain(dir.stat(name)?).ok_or_else(|| io::Error::other("it is not a plain file"))?;
    let mut start = Vec::new();
    dir.open_file(name)?.take(bytes).read_to_end(&mut start)?;
    Ok(start)
}
