//! Asking the user for a code, or for consent.

use std::io::{self, BufRead, IsTerminal, Read};

use holdfast_plumbing::text;
use zeroize::Zeroizing;

/// A code from the command line, or else, or for `-`, from a prompt or standard input.
pub fn code(given: Option<String>, prompt: &str) -> io::Result<Zeroizing<String>> {
    match given.filter(|code| code != "-") {
        Some(code) => Ok(Zeroizing::new(code)),
        None if io::stdin().is_terminal() => rpassword::prompt_password(prompt).map(Zeroizing::new),
        None => text::read(io::stdin(), text::MAX_SECRET_BYTES),
    }
}

/// Reads a line from standard input. Anything but yes is no, and so is no answer.
pub fn answers_yes() -> io::Result<bool> {
    let mut answer = Vec::new();
    io::stdin().lock().take(1024).read_until(b'\n', &mut answer)?;
    Ok(matches!(text::trim(&String::from_utf8_lossy(&answer)).to_lowercase().as_str(), "y" | "yes"))
}
