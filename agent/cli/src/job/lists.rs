//! Files of patterns and of paths, as editors and other programs really write them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use holdfast_engine::pattern;

use super::values::Pattern;
use super::{file, is_stdin};
use crate::platform;

const MAX_TEXT_MIB: u64 = 16;
const MAX_LIST_MIB: u64 = 1024;
const BOM: &[u8] = "\u{feff}".as_bytes();

fn read(reader: impl Read, most_mib: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take((most_mib << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= most_mib << 20, "it is longer than {most_mib} MiB");
    if bytes.starts_with(BOM) {
        bytes.drain(..BOM.len());
    }
    Ok(bytes)
}

/// With every line ending as `\n`.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = || -> Result<String> {
        let text = String::from_utf8(read(File::open(path)?, MAX_TEXT_MIB)?).ok().filter(|text| !text.contains('\0'));
        Ok(text.context("it is not UTF-8 text")?.replace("\r\n", "\n").replace('\r', "\n"))
    };
    text().with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn read_patterns(path: &Path) -> Result<Vec<Pattern>> {
    let text = read_text(path)?;
    // A space that a backslash protects is part of the pattern.
    let lines = text.lines().map(|line| if line.ends_with("\\ ") { line.trim_start() } else { line.trim() });
    let lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines.map(|(at, line)| line.parse().map_err(|cause| anyhow!("{}, line {at}: {cause}", path.display()))).collect()
}

/// Turns a pattern that starts with `./`, `../` or `~/` into an absolute one.
pub(super) fn anchored(Pattern(given): &Pattern, folder: &Path) -> Result<String> {
    let (negation, body) = given.strip_prefix('!').map_or(("", given.as_str()), |body| ("!", body));
    let rest = body.strip_prefix("~/").or(body.strip_prefix("./")).unwrap_or(body.trim_start_matches("../"));
    let start = &body[..body.len() - rest.len()];
    if start.is_empty() {
        return Ok(given.clone());
    }
    let start = holdfast_engine::backup::Origin::new(&file::resolve(folder, start.as_ref())?)?.path.to_slashes();
    let start =
        String::from_utf8(start).map_err(|_| anyhow!("'{given}' starts in a folder whose name is not UTF-8"))?;
    Ok(format!("{negation}{}/{rest}", pattern::escape(&start)))
}

/// Each line is a path from `folder`. Unless a file has that very name, `#` starts a comment and outer spaces go.
pub(super) fn read_paths(list: &Path, null: bool, folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = || -> Result<Vec<PathBuf>> {
        let reader: Box<dyn Read> = if is_stdin(list) { Box::new(io::stdin()) } else { Box::new(File::open(list)?) };
        let bytes = read(reader, MAX_LIST_MIB)?;
        ensure!(
            null || !bytes.contains(&0),
            "it has NUL bytes; save it as UTF-8, or give --null if they end its paths"
        );
        let lines = bytes.split(|&byte| if null { byte == 0 } else { matches!(byte, b'\r' | b'\n') });
        let path = |line: &[u8]| {
            let (exact, trimmed) = (folder.join(platform::path_of(line)), line.trim_ascii());
            let is_plain = null || trimmed == line && !line.starts_with(b"#");
            match is_plain || exact.symlink_metadata().is_ok() {
                true => (!line.is_empty()).then_some(exact),
                false if trimmed.is_empty() || trimmed.starts_with(b"#") => None,
                false => Some(folder.join(platform::path_of(trimmed))),
            }
        };
        Ok(lines.filter_map(path).collect())
    };
    paths().with_context(|| format!("cannot read {}", list.display()))
}
