//! Tokens, and the one-time codes that carry a host's keys past a cloud that cannot read or swap them.

use data_encoding::{BASE32_NOPAD, HEXLOWER};
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::{Bytes, Digest};
use serde::{Deserialize, Serialize};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use super::{HostKeys, Secret};
use crate::{Error, Result};

const CODE_PREFIX: &str = "hfinvite";
const CHECK_BYTES: usize = 4;
const PARCEL_KEY: &str = "holdfast 1 invitation parcel";

/// A bearer token. The control plane keeps only its digest.
#[derive(Clone, ZeroizeOnDrop, Serialize, Deserialize)]
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self::of(&Secret::random())
    }

    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    fn of(secret: &Secret) -> Self {
        Self(format!("hf_{}", HEXLOWER.encode(&secret.0)))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.0.as_bytes())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

pub struct Invitation {
    /// The vault's URL or folder.
    pub location: String,
    secret: Secret,
}

impl Invitation {
    /// Also returns the parcel to leave with the control plane.
    pub fn new(location: String, keys: &HostKeys) -> (Self, Bytes) {
        let (secret, mut parcel) = (Secret::random(), to_cbor(keys));
        secret.derive(PARCEL_KEY).encrypt_once(&[], &mut parcel);
        (Self { location, secret }, Bytes(parcel))
    }

    /// What shows the control plane that one has the code.
    pub fn proof(&self) -> Token {
        Token::of(&self.secret.derive("holdfast 1 invitation proof"))
    }

    pub fn open(&self, parcel: Bytes) -> Result<HostKeys> {
        let mut data = Zeroizing::new(parcel.0);
        let plain = self.secret.derive(PARCEL_KEY).decrypt(&[], &mut data);
        let plain = plain.ok_or_else(|| Error::damaged("the invitation's keys", "they do not decrypt"))?;
        from_cbor(plain).map_err(|cause| Error::format("the invitation's keys", cause))
    }

    /// One word of letters and digits, which a double click selects and no shell alters.
    pub fn code(&self) -> Zeroizing<String> {
        let mut bytes = Zeroizing::new([&self.secret.0, self.location.as_bytes()].concat());
        let check = Digest::of(&bytes);
        bytes.extend(&check.0[..CHECK_BYTES]);
        Zeroizing::new(format!("{CODE_PREFIX}{}", BASE32_NOPAD.encode(&bytes).to_ascii_lowercase()))
    }

    /// Takes either letter case, and a code that mail has wrapped or quoted.
    pub fn parse(code: &str) -> Result<Self> {
        let letters = code.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_uppercase());
        let letters = Zeroizing::new(letters.collect::<Vec<_>>());
        let decoded = || {
            let bytes = Zeroizing::new(BASE32_NOPAD.decode(letters.get(CODE_PREFIX.len()..)?).ok()?);
            let (body, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
            let (secret, location) = body.split_first_chunk().filter(|_| Digest::of(body).0.starts_with(check))?;
            Some(Self { location: String::from_utf8(location.to_vec()).ok()?, secret: Secret(*secret) })
        };
        decoded()
            .ok_or_else(|| Error::Refused("the invitation code is mistyped or cut short; copy all of it".to_owned()))
    }
}
