//! restic writes a name as Go would between quotes, so that JSON can hold any bytes.

/// `None` for an escape that Go does not have.
pub fn unquote(quoted: &str) -> Option<Vec<u8>> {
    let mut name = Vec::with_capacity(quoted.len());
    let mut rest = quoted;
    while let Some((plain, escape)) = rest.split_once('\\') {
        name.extend_from_slice(plain.as_bytes());
        let (letter, after) = escape.split_at_checked(1)?;
        rest = after;
        match letter {
            "a" => name.push(0x07),
            "b" => name.push(0x08),
            "t" => name.push(b'\t'),
            "n" => name.push(b'\n'),
            "v" => name.push(0x0b),
            "f" => name.push(0x0c),
            "r" => name.push(b'\r'),
            "\\" | "\"" => name.extend_from_slice(letter.as_bytes()),
            "x" => name.push(take_hex(&mut rest, 2)? as u8),
            "u" | "U" => {
                let character = char::from_u32(take_hex(&mut rest, if letter == "u" { 4 } else { 8 })?)?;
                name.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
            _ => return None,
        }
    }
    name.extend_from_slice(rest.as_bytes());
    Some(name)
}

fn take_hex(text: &mut &str, digits: usize) -> Option<u32> {
    let (number, rest) = text.split_at_checked(digits)?;
    *text = rest;
    number.chars().try_fold(0, |sum, digit| Some(sum << 4 | digit.to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_give_bytes_and_broken_ones_nothing() {
        let name = unquote(r#"q\"\\\n\xffé\u2028\U0001f600\a"#).unwrap();
        assert_eq!(name, [&b"q\"\\\n\xff"[..], "é\u{2028}\u{1f600}\x07".as_bytes()].concat());
        for broken in ["a\\", r"\q", r"\x1", r"\x+1", r"\ud800", r"\é"] {
            assert_eq!(unquote(broken), None, "{broken}");
        }
    }
}
