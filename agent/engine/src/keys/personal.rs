//! A limited key, which is made on its holder's machine and never leaves it.
//!
//! Its holder sends an administrator a request, which has only what is needed to seal to the key and to admit its token.
//! So no secret travels, and the vault has nothing against which to guess the holder's passphrase.

use holdfast_protocol::envelope::from_cbor;
use holdfast_protocol::records::{PassphraseSealed, Sealed};
use holdfast_protocol::{Array, Digest, HostId, Token, VaultId};

use super::cipher::Secret;
use super::code;
use super::passphrase::{Unlocker, seal_with_passphrase};
use super::person::{GRANT_INFO, Grant, Person};
use super::scopes::{Held, ReadKeys};
use crate::{Error, Result};

const CODE_PREFIX: &str = "hfrequest";
const LOCK_INFO: &[u8] = b"holdfast 2 personal key";

pub struct PersonalKey(Secret);

impl PersonalKey {
    pub fn random() -> Self {
        Self(Secret::random())
    }

    pub fn lock(&self, passphrase: &str) -> Result<PassphraseSealed> {
        seal_with_passphrase(passphrase, LOCK_INFO, &self.0.0)
    }

    pub fn unlock(locked: &PassphraseSealed, passphrase: &str) -> Result<Self> {
        let plain = Unlocker::new(passphrase).key(&locked.stretch)?.open_once(LOCK_INFO, &locked.ciphertext);
        let secret = plain.ok_or(Error::WrongPassphrase)?[..].try_into();
        Ok(Self(Secret(secret.map_err(|_| Error::damaged("this machine's key", "it has the wrong length"))?)))
    }

    pub fn token(&self) -> Token {
        Token::from_secret(&self.0.derive("holdfast 2 personal token").0)
    }

    fn seed(&self) -> Secret {
        self.0.derive("holdfast 2 personal key pair")
    }

    pub fn request(&self, vault: VaultId, host: Option<HostId>) -> KeyRequest {
        KeyRequest { vault, host, token: self.token().digest(), public: self.seed().public_key() }
    }

    /// Whose key this is and what it reads, if one of a keyring's grants is for it.
    pub fn open_grant(&self, grants: &[Sealed]) -> Result<Option<(Person, ReadKeys)>> {
        let seed = self.seed();
        let Some(plain) = grants.iter().find_map(|sealed| seed.unseal(None, GRANT_INFO, sealed)) else {
            return Ok(None);
        };
        let Grant { keyring, person, branches } =
            from_cbor(&plain).map_err(|cause| Error::format("this key's part of the keyring", cause))?;
        Ok(Some((person, ReadKeys { keyring, held: Held::Branches(branches) })))
    }
}

/// What an administrator needs in order to give someone a limited key. It opens nothing.
pub struct KeyRequest {
    pub vault: VaultId,
    /// The host that it was made on, by its own word. That catches a slip, and proves nothing.
    pub host: Option<HostId>,
    /// The digest of the key's token.
    pub token: Digest,
    pub(super) public: Array<32>,
}

impl KeyRequest {
    pub fn code(&self) -> String {
        let host = self.host.unwrap_or_default();
        code::encode_bytes(CODE_PREFIX, &[&self.public.0[..], &self.token.0, &self.vault.0, &host.0].concat())
            .to_string()
    }

    pub fn parse(code: &str) -> Result<Self> {
        let parse = || {
            let bytes = code::decode_bytes(CODE_PREFIX, code)?;
            let (public, rest) = bytes.split_first_chunk()?;
            let (token, rest) = rest.split_first_chunk()?;
            let (vault, host) = rest.split_first_chunk()?;
            let host = Some(HostId::from_slice(host)?).filter(|host| *host != HostId::default());
            Some(Self { vault: VaultId(*vault), host, token: Digest(*token), public: Array(*public) })
        };
        parse().ok_or_else(|| {
            Error::Refused(format!(
                "the request is mistyped or cut short; it is the line from `holdfast key request`, starting {CODE_PREFIX}"
            ))
        })
    }
}
