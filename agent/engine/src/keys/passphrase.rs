//! Keeping a secret under a passphrase, with Argon2id.

use std::cell::RefCell;

use argon2::{Algorithm, Argon2, Block, Params, Version};
use holdfast_plumbing::Stopwatch;
use holdfast_protocol::Array;
use holdfast_protocol::records::{Argon2Params, PassphraseSealed};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::Secret;
use crate::{Error, Result, platform};

/// RFC 9106's second recommended option.
const MEMORY_KIB: u32 = 64 << 10;
const PASSES: u32 = 3;
const LANES: u32 = 4;

/// The parameters come from storage, so they must not be able to exhaust the machine.
const MAX_MEMORY_KIB: u32 = 2 << 20;
const MAX_PASSES: u32 = 32;

fn stretch(passphrase: &str, stretch: &Argon2Params) -> Result<Secret> {
    let unusable = |cause: String| Error::damaged("the passphrase's parameters", cause);
    if stretch.memory_kib > MAX_MEMORY_KIB || stretch.passes > MAX_PASSES {
        return Err(unusable("they ask for over 2 GiB or 32 passes".to_owned()));
    }
    // Keyboards differ in how they compose the same accented letter.
    let passphrase = Zeroizing::new(passphrase.nfc().collect::<String>());
    let clock = Stopwatch::start();
    let mut key = Secret([0; 32]);
    let params = Params::new(stretch.memory_kib, stretch.passes, stretch.lanes, None);
    let params = params.map_err(|cause| unusable(cause.to_string()))?;
    let mut memory = Vec::new();
    memory.try_reserve_exact(params.block_count()).map_err(|cause| unusable(cause.to_string()))?;
    // Faulting in small pages would take a fifth of the time, and is no cost that an attacker would have.
    platform::prefer_huge_pages(memory.spare_capacity_mut());
    memory.resize(params.block_count(), Block::new());
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
        .hash_password_into_with_memory(passphrase.as_bytes(), &stretch.salt.0, &mut key.0, memory)
        .map_err(|cause| unusable(cause.to_string()))?;
    tracing::info!(ms = clock.ms(), "key derived from the passphrase");
    Ok(key)
}

/// Today's costs, with a fresh salt.
pub(super) fn new_stretch() -> Argon2Params {
    let random = Secret::random();
    let salt = Array(std::array::from_fn(|i| random.0[i]));
    Argon2Params { memory_kib: MEMORY_KIB, passes: PASSES, lanes: LANES, salt }
}

/// `associated_data` is not stored, and must be the same to open it again.
pub(super) fn seal_with_passphrase(passphrase: &str, associated_data: &[u8], plain: &[u8]) -> Result<PassphraseSealed> {
    let parameters = new_stretch();
    let ciphertext = stretch(passphrase, &parameters)?.seal_once(associated_data, plain);
    Ok(PassphraseSealed { stretch: parameters, ciphertext })
}

/// A passphrase or a recovery key. It is stretched once for each salt, however many keyrings it is tried on.
pub struct Unlocker<'a> {
    pub(super) text: &'a str,
    stretched: RefCell<Vec<(Argon2Params, Secret)>>,
}

impl<'a> Unlocker<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, stretched: RefCell::default() }
    }

    pub(super) fn key(&self, parameters: &Argon2Params) -> Result<Secret> {
        let mut stretched = self.stretched.borrow_mut();
        if let Some((_, key)) = stretched.iter().find(|(known, _)| known == parameters) {
            return Ok(key.clone());
        }
        let key = stretch(self.text, parameters)?;
        stretched.push((*parameters, key.clone()));
        Ok(key)
    }

    /// The seed of the key pair that a full key with this passphrase has.
    pub(super) fn person_key(&self, parameters: &Argon2Params) -> Result<Secret> {
        Ok(self.key(parameters)?.derive("holdfast 2 person"))
    }
}
