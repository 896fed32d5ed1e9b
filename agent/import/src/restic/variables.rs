//! What restic's own environment variables say.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;

use holdfast_engine::{Error, Result};
use holdfast_plumbing::text::{self, MAX_SECRET_BYTES};
use holdfast_session::programs;
use zeroize::Zeroizing;

type Secret = Zeroizing<Vec<u8>>;

/// The repository's location, if one is set.
pub fn repository() -> Result<Option<OsString>> {
    match either("RESTIC_REPOSITORY", "RESTIC_REPOSITORY_FILE")? {
        (_, Some(file)) => {
            let read = read_file(file.as_ref(), "RESTIC_REPOSITORY_FILE")?;
            Ok(Some(String::from_utf8_lossy(&read).into_owned().into()))
        }
        (location, None) => Ok(location),
    }
}

/// The repository's password, if one is set. A file or a command comes before `RESTIC_PASSWORD`, as for restic.
pub fn password() -> Result<Option<Secret>> {
    match either("RESTIC_PASSWORD_COMMAND", "RESTIC_PASSWORD_FILE")? {
        (Some(command), _) => {
            run(&command.to_string_lossy()).map(Some).map_err(|cause| Error::io("run RESTIC_PASSWORD_COMMAND", cause))
        }
        (_, Some(file)) => read_file(file.as_ref(), "RESTIC_PASSWORD_FILE").map(Some),
        (None, None) => Ok(variable("RESTIC_PASSWORD").map(|given| given.into_encoded_bytes().into())),
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn either(one: &str, other: &str) -> Result<(Option<OsString>, Option<OsString>)> {
    match (variable(one), variable(other)) {
        (Some(_), Some(_)) => Err(Error::Refused(format!("both {one} and {other} are set; unset one"))),
        values => Ok(values),
    }
}

fn read_file(path: &Path, variable: &str) -> Result<Secret> {
    let failure = |cause| Error::io(format!("read {}, which {variable} names", path.display()), cause);
    File::open(path).and_then(read_trimmed).map_err(failure)
}

fn run(command: &str) -> io::Result<Secret> {
    let output = programs::shell(command).stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    let printed = Zeroizing::new(output.stdout);
    if !output.status.success() {
        return Err(io::Error::other(format!("it ended with {}", output.status)));
    }
    read_trimmed(&printed[..])
}

/// restic takes all the lines, without the spaces around them. They need not be text, as in a file of random bytes.
fn read_trimmed(reader: impl Read) -> io::Result<Secret> {
    let bytes = Zeroizing::new(text::read_bytes(reader, MAX_SECRET_BYTES)?);
    if text::is_utf16(&bytes) {
        return Ok(text::decode(&bytes)?.trim().as_bytes().to_vec().into());
    }
    let bytes = text::without_utf8_mark(&bytes);
    let start = bytes.utf8_chunks().next().map_or(0, |text| text.valid().len() - text.valid().trim_start().len());
    let last = bytes[start..].utf8_chunks().last().filter(|text| text.invalid().is_empty());
    let spaces_at_end = last.map_or(0, |text| text.valid().len() - text.valid().trim_end().len());
    Ok(bytes[start..bytes.len() - spaces_at_end].to_vec().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_all_of_its_file_but_the_outer_spaces() {
        let cases: [(&[u8], &[u8]); 5] = [
            (b"\xef\xbb\xbf one\ntwo \r\n", b"one\ntwo"),
            (b"\xff\xfea\0\r\0\n\0", b"a"),
            (b"\x0b\x80 \0 \x81\n", b"\x80 \0 \x81"),
            (b"a \x80", b"a \x80"),
            (b" \n", b""),
        ];
        for (file, password) in cases {
            assert_eq!(**read_trimmed(file).unwrap(), *password);
        }
    }
}
