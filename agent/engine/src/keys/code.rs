//! A secret and a vault's location as one word of letters and digits, which a double click selects and no shell alters.

use data_encoding::BASE32_NOPAD;
use holdfast_protocol::Digest;
use zeroize::Zeroizing;

use super::Secret;

const CHECK_BYTES: usize = 4;

pub(super) fn encode(prefix: &str, secret: &Secret, location: &str) -> Zeroizing<String> {
    let mut bytes = Zeroizing::new([&secret.0, location.as_bytes()].concat());
    let check = Digest::of(&bytes);
    bytes.extend(&check.0[..CHECK_BYTES]);
    Zeroizing::new(format!("{prefix}{}", BASE32_NOPAD.encode(&bytes).to_ascii_lowercase()))
}

/// Takes either letter case, and a code that mail has wrapped or quoted.
pub(super) fn decode(prefix: &str, code: &str) -> Option<(Secret, String)> {
    let letters = code.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_uppercase());
    let letters = Zeroizing::new(letters.collect::<Vec<_>>());
    let digits = letters.strip_prefix(prefix.to_ascii_uppercase().as_bytes())?;
    let bytes = Zeroizing::new(BASE32_NOPAD.decode(digits).ok()?);
    let (body, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
    let (secret, location) = body.split_first_chunk().filter(|_| Digest::of(body).0.starts_with(check))?;
    Some((Secret(*secret), String::from_utf8(location.to_vec()).ok()?))
}
