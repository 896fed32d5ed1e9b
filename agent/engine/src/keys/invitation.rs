//! Tokens, and the codes that carry a host's keys past a cloud that cannot read or swap them.

use data_encoding::HEXLOWER;
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::{Bytes, Digest};
use serde::{Deserialize, Serialize};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use super::{HostKeys, Secret, code};
use crate::{Error, Result};

const CODE_PREFIX: &str = "hfinvite";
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

    pub(super) fn of(secret: &Secret) -> Self {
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

    pub fn code(&self) -> Zeroizing<String> {
        code::encode(CODE_PREFIX, &self.secret, &self.location)
    }

    pub fn parse(code: &str) -> Result<Self> {
        let (secret, location) = code::decode(CODE_PREFIX, code)
            .ok_or_else(|| Error::Refused("the invitation code is mistyped or cut short; copy all of it".to_owned()))?;
        Ok(Self { location, secret })
    }
}
