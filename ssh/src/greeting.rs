//! The far end's first line, such as `holdfast-ssh 1 0.1.0`. A login script may print anything before it.

use std::io::{self, BufRead, Read};

/// The version of the messages and frames.
pub const VERSION: u32 = 1;
const START: &str = "holdfast-ssh";
const MAX_NOISE_BYTES: u64 = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct Greeting {
    /// All that the far end speaks, so that a later release can go on serving earlier hosts.
    pub versions: Vec<u32>,
    pub release: String,
}

/// It starts with a line break, since a login script's last line may lack one.
pub fn text() -> String {
    format!("\n{START} {VERSION} {}\n", env!("CARGO_PKG_VERSION"))
}

fn parse(line: &[u8]) -> Option<Greeting> {
    let mut words = std::str::from_utf8(line).ok()?.strip_suffix('\n')?.split_whitespace();
    words.next().filter(|word| *word == START)?;
    let versions = words.next()?.split(',').map(|version| version.parse().ok()).collect::<Option<_>>()?;
    Some(Greeting { versions, release: words.next()?.chars().take(32).collect() })
}

/// Shows `on_noise` each line before the greeting. `None` means that the input ended without one.
pub fn read(input: &mut dyn BufRead, on_noise: &mut dyn FnMut(&[u8])) -> io::Result<Option<Greeting>> {
    let mut input = input.take(MAX_NOISE_BYTES);
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(greeting) = parse(&line) {
            return Ok(Some(greeting));
        }
        on_noise(&line);
        line.clear();
    }
    if input.limit() == 0 {
        return Err(io::Error::other("it printed too much before Holdfast started; check its login scripts"));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greeting_is_found_after_noise_but_not_after_a_flood() {
        let sent = [b"Welcome\r\nholdfast-ssh is\n\xff\x1b[0m".as_slice(), text().as_bytes(), b"frames"].concat();
        let (mut input, mut noise) = (sent.as_slice(), Vec::new());
        let greeting = read(&mut input, &mut |line| noise.extend_from_slice(line)).unwrap().unwrap();
        assert_eq!(greeting.versions, [VERSION]);
        assert_eq!(noise, b"Welcome\r\nholdfast-ssh is\n\xff\x1b[0m\n");
        assert_eq!(input, b"frames");
        assert_eq!(parse(b"holdfast-ssh 1,2 9.0.0 more\n").unwrap().versions, [1, 2]);
        assert_eq!(read(&mut b"bye".as_slice(), &mut |_| {}).unwrap(), None);
        assert!(read(&mut io::BufReader::new(io::repeat(b'y')), &mut |_| {}).is_err());
    }
}
