//! From a job's patterns and exclude files to the engine's rules, with a warning for each that will not do as it seems to.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use holdfast_engine::Report;
use holdfast_engine::backup::{Expressions, Rules, SourcePath};
use holdfast_engine::pattern::{self, MAX_PATTERNS, Patterns};
use holdfast_engine::tree::{Escaped, TreePath};

use crate::foreign_patterns::{self, Advice};
use crate::job::Job;
use crate::lists;
use crate::paths::resolve;
use crate::values::Pattern;

/// For all the exclude files of a backup together.
const MAX_PATTERN_BYTES: usize = 16 << 20;
const MAX_WARNINGS: usize = 10;
/// How many names of each kind are looked at for the sake of a warning.
const MAX_NAMES_CHECKED: usize = 1000;
const HOME: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];

/// The patterns so far.
struct PatternCollector<'a> {
    job: &'a Job,
    origins: &'a [SourcePath],
    report: &'a Report,
    patterns: Vec<String>,
    /// Whether those that are being added match letters in either case.
    ignores_case: bool,
    bytes: usize,
    warnings: usize,
    /// Where each start such as `~/` or `../` leads, as a pattern.
    starts: HashMap<String, String>,
    /// Whether a pattern's first name is found at the top of a source rather than at the root.
    first_names: HashMap<String, bool>,
    top_names: Option<[Vec<TreePath>; 2]>,
}

/// Patterns that are given directly come last, and so overrule those in files. An archive has no `origins`.
pub fn rules(job: &Job, origins: &[SourcePath], report: &Report) -> Result<Rules> {
    let mut collector = PatternCollector {
        job,
        origins,
        report,
        patterns: Vec::new(),
        ignores_case: false,
        bytes: 0,
        warnings: 0,
        starts: HashMap::new(),
        first_names: HashMap::new(),
        top_names: None,
    };
    job.exclude_file.iter().try_for_each(|file| collector.add_file(file))?;
    job.exclude.iter().try_for_each(|given| collector.add_given(given))?;
    let exact = collector.patterns.len();
    collector.ignores_case = true;
    job.iexclude_file.iter().try_for_each(|file| collector.add_file(file))?;
    job.iexclude.iter().try_for_each(|given| collector.add_given(given))?;
    Ok(Rules {
        patterns: Patterns::new(&collector.patterns[..exact])?,
        caseless_patterns: Patterns::ignoring_case(&collector.patterns[exact..])?,
        expressions: Expressions::new(&job.exclude_regex.iter().map(|given| &given.0).collect::<Vec<_>>())?,
        larger_than: job.exclude_larger_than.as_ref().map(|size| size.0),
        caches: job.exclude_caches,
        markers: job.exclude_if_present.iter().map(|given| given.0.clone()).collect(),
        one_file_system: job.one_file_system,
        ignore_files: job.ignore_file.iter().map(|name| name.0.clone()).collect(),
    })
}

impl PatternCollector<'_> {
    fn add_file(&mut self, path: &Path) -> Result<()> {
        let text = lists::read_text(path)?;
        // A space that a backslash protects is part of the pattern.
        let lines = text.lines().map(|line| if line.ends_with("\\ ") { line.trim_start() } else { line.trim() });
        for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let place = || format!("{}, line {number}: ", path.display());
            let given = line.parse().map_err(|cause| anyhow!("{}{cause}", place()))?;
            let pattern = self.add(&given, place)?;
            // Files of patterns are often shared between backups, so theirs may well lie outside the sources.
            if self.is_meant_from_source(&pattern) {
                let advice = "starts at the root, not at the source; write the whole path, or leave out the first /";
                self.warn(format!("{}the pattern '{}' {advice}", place(), Escaped(line.as_bytes())));
            }
        }
        Ok(())
    }

    fn add_given(&mut self, given: &Pattern) -> Result<()> {
        let pattern = self.add(given, String::new)?;
        let plain = pattern.split('/').take_while(|name| !name.contains(['*', '?', '[', '\\']));
        let normal = if self.ignores_case { pattern::folded } else { pattern::composed };
        let as_path = |path: &[u8]| TreePath::from_slashes(&normal(path));
        let start = as_path(plain.collect::<Vec<_>>().join("/").as_bytes());
        let mut sources = self.origins.iter().map(|origin| as_path(&origin.path.to_slashes()));
        let is_related = |source: TreePath| start.starts_with(&source) || source.starts_with(&start);
        if pattern.starts_with('/') && !self.origins.is_empty() && !sources.any(is_related) {
            self.warn(format!("the pattern '{}' leaves nothing out: {start} is in none of the sources", given.0));
        } else if self.is_meant_from_source(&pattern) {
            self.warn(format!("the pattern '{}' starts at the root, not at the source", given.0));
        }
        Ok(())
    }

    /// Returns the pattern as the engine gets it. `place` goes before a message.
    fn add(&mut self, Pattern(given): &Pattern, place: impl Fn() -> String) -> Result<String> {
        let pattern = self.anchored(given)?;
        let said = |advice| format!("{}the pattern '{}' {advice}", place(), Escaped(given.as_bytes()));
        match foreign_patterns::recognise(
            HOME.iter().find_map(|home| given.trim_start_matches('!').strip_prefix(home)).unwrap_or(given),
        ) {
            Some(Advice::Refusal(advice)) => bail!(said(advice)),
            Some(Advice::Warning(advice)) => self.warn(said(advice)),
            None => {}
        }
        self.patterns.push(pattern.clone());
        self.bytes += pattern.len();
        ensure!(
            self.patterns.len() <= MAX_PATTERNS && self.bytes <= MAX_PATTERN_BYTES,
            "{}there are more than a million patterns, or they take more than 16 MiB",
            place()
        );
        Ok(pattern)
    }

    fn warn(&mut self, message: String) {
        self.warnings += 1;
        if self.warnings <= MAX_WARNINGS {
            self.report.warn(message);
        } else if self.warnings == MAX_WARNINGS + 1 {
            self.report.warn("more patterns have faults like these");
        }
    }

    /// Turns a pattern that starts with `./`, `../`, `~/` or `$HOME/` into an absolute one.
    fn anchored(&mut self, given: &str) -> Result<String> {
        let (negation, body) = given.split_at(given.starts_with('!').into());
        let (start, rest) = match HOME.iter().find_map(|home| body.strip_prefix(home)) {
            Some(rest) => ("~/", rest),
            None => body.split_at(body.len() - body.strip_prefix("./").unwrap_or(body.trim_start_matches("../")).len()),
        };
        if start.is_empty() {
            return Ok(given.to_owned());
        }
        if !self.starts.contains_key(start) {
            let path = SourcePath::new(&resolve(self.job.folder(), start.as_ref())?)?.path.to_slashes();
            let path =
                String::from_utf8(path).map_err(|_| anyhow!("'{given}' starts in a folder whose name is not UTF-8"))?;
            self.starts.insert(start.to_owned(), pattern::escape(&path));
        }
        Ok(format!("{negation}{}/{rest}", self.starts[start]))
    }

    /// Those who know rsync write `/build` for a folder at the top of the source. That is likely if the source has such a
    /// name, and the root has none.
    fn is_meant_from_source(&mut self, pattern: &str) -> bool {
        let absolute = pattern.trim_start_matches('!').strip_prefix('/');
        let Some(first) = absolute.and_then(|path| path.split('/').find(|name| !name.is_empty())) else { return false };
        if !self.first_names.contains_key(first) && self.first_names.len() < MAX_NAMES_CHECKED {
            let [in_root, in_sources] = self.top_names.get_or_insert_with(|| top_names(self.job, self.origins));
            let is_among = |names: &[TreePath]| {
                Patterns::new([first]).is_ok_and(|first| names.iter().any(|name| first.matches(name, true)))
            };
            self.first_names.insert(first.to_owned(), !is_among(in_root) && is_among(in_sources));
        }
        self.first_names.get(first) == Some(&true)
    }
}

/// The names at the root, of this machine and of the snapshot, and those at the top of the sources.
fn top_names(job: &Job, origins: &[SourcePath]) -> [Vec<TreePath>; 2] {
    let names_in = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| TreePath::from_slashes(entry.file_name().as_encoded_bytes()))
    };
    let in_snapshot =
        origins.iter().take(MAX_NAMES_CHECKED).map(|origin| TreePath::from_names(origin.path.names().take(1)));
    let is_root = origins.iter().any(|origin| origin.path.is_root());
    let in_sources = job.sources.iter().filter(|_| !is_root).flat_map(|source| names_in(source));
    [
        names_in(Path::new("/")).chain(in_snapshot).take(2 * MAX_NAMES_CHECKED).collect(),
        in_sources.take(MAX_NAMES_CHECKED).collect(),
    ]
}
