//! Text that users write for us, as editors really save it.

use std::env::{self, VarError};
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use zeroize::Zeroizing;

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Result<Option<Zeroizing<String>>> {
    match env::var(name) {
        Ok(value) => Ok(Some(Zeroizing::new(value)).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8 text"),
    }
}

/// The first line that is not blank, without its line ending or a byte order mark.
pub fn first_line(reader: impl Read) -> Result<Zeroizing<String>> {
    let mut text = Zeroizing::new(String::new());
    if reader.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_SECRET_BYTES {
        bail!("it is longer than 64 KiB");
    }
    if text.contains('\0') {
        bail!("it is not UTF-8 text");
    }
    let line = text.trim_start_matches('\u{feff}').split(['\r', '\n']).find(|line| !line.trim().is_empty());
    Ok(Zeroizing::new(line.context("it is empty")?.to_owned()))
}

pub fn read_secret(path: &Path) -> Result<Zeroizing<String>> {
    File::open(path).map_err(Into::into).and_then(first_line).with_context(|| format!("cannot read {}", path.display()))
}

/// A code from the command line, or else, or for `-`, from a prompt or standard input.
pub fn code(given: Option<String>, prompt: &str) -> io::Result<Zeroizing<String>> {
    let code = match given.filter(|code| code != "-") {
        Some(code) => code,
        None if io::stdin().is_terminal() => rpassword::prompt_password(prompt)?,
        None => io::read_to_string(io::stdin().take(MAX_SECRET_BYTES))?,
    };
    Ok(Zeroizing::new(code))
}

/// A code that has a file to itself. Only its letters and digits count, so it may be wrapped.
pub fn read_code(path: &Path) -> Result<Zeroizing<String>> {
    let code = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_SECRET_BYTES)));
    code.map(Zeroizing::new).with_context(|| format!("cannot read {}", path.display()))
}
