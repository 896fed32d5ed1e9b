//! Bytes as one word of letters and digits, which a double click selects and no shell alters.

use data_encoding::BASE32_NOPAD;
use holdfast_protocol::Digest;
use zeroize::Zeroizing;

use super::Secret;

const CHECK_BYTES: usize = 4;

pub(super) fn encode_bytes(prefix: &str, body: &[u8]) -> Zeroizing<String> {
    let bytes = Zeroizing::new([body, &Digest::of(body).0[..CHECK_BYTES]].concat());
    Zeroizing::new(format!("{prefix}{}", BASE32_NOPAD.encode(&bytes).to_ascii_lowercase()))
}

/// Takes either letter case, and a code that mail has wrapped or quoted.
pub(super) fn decode_bytes(prefix: &str, code: &str) -> Option<Zeroizing<Vec<u8>>> {
    let letters = code.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_uppercase());
    let letters = Zeroizing::new(letters.collect::<Vec<_>>());
    let digits = letters.strip_prefix(prefix.to_ascii_uppercase().as_bytes())?;
    let bytes = Zeroizing::new(BASE32_NOPAD.decode(digits).ok()?);
    let (body, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
    Digest::of(body).0.starts_with(check).then(|| Zeroizing::new(body.to_vec()))
}

/// The code of a secret and a vault's location.
pub(super) fn encode(prefix: &str, secret: &Secret, location: &str) -> Zeroizing<String> {
    encode_bytes(prefix, &Zeroizing::new([&secret.0, location.as_bytes()].concat()))
}

pub(super) fn decode(prefix: &str, code: &str) -> Option<(Secret, String)> {
    let body = decode_bytes(prefix, code)?;
    let (secret, location) = body.split_first_chunk()?;
    Some((Secret(*secret), String::from_utf8(location.to_vec()).ok()?))
}
