//! The line of `authorized_keys` that keeps an SSH key to one vault.

use anyhow::{Result, ensure};
use holdfast_plumbing::text;

use crate::error::Error;

/// The one key in the text of a `.pub` file, with its comment.
fn public_key(file: &str) -> Option<&str> {
    let line = text::trim(file);
    let mut words = line.split(' ');
    let is_type = |word: &str| ["ssh-", "ecdsa-sha2-", "sk-"].iter().any(|start| word.starts_with(start));
    let is_base64 = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let is_key =
        words.next().is_some_and(is_type) && words.next().is_some_and(|it| it.starts_with("AAAA") && is_base64(it));
    // A second line would be a key of its own, with no limits.
    (is_key && !line.contains(char::is_control)).then_some(line)
}

/// `command` is the program and its arguments, which the account's shell is to get as they are.
pub fn line(key_file: &str, command: &[&str]) -> Result<String> {
    let rule = "give a file with one public SSH key, such as id_ed25519.pub, and never the private one";
    let key = public_key(key_file).ok_or_else(|| Error::InvalidSetting(rule.to_owned()))?;
    let command = shlex::try_join(command.iter().copied())?;
    ensure!(!command.contains(char::is_control), "authorized_keys cannot hold a path with control characters");
    Ok(format!("restrict,command=\"{}\" {key}", command.replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_bare_public_key_gets_a_line() {
        let key = "ssh-ed25519 AAAAC3Nz+/= me@laptop";
        let made = line(&format!("\u{feff}{key}\r\n"), &["/bin/holdfast", "a b"]).unwrap();
        assert_eq!(made, format!("restrict,command=\"/bin/holdfast 'a b'\" {key}"));
        for file in ["", "-----BEGIN OPENSSH PRIVATE KEY-----", &format!("{key}\n{key}"), &format!("pty {key}")] {
            assert!(line(file, &["holdfast"]).is_err(), "{file}");
        }
        assert!(line(key, &["holdfast", &format!("x\n{key}")]).is_err());
    }
}
