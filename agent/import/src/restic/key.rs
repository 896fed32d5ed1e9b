//! restic's encryption, and the key files that a password opens.

use aws_lc_rs::cipher::{
    AES_128, AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use holdfast_protocol::Bytes;
use poly1305::Poly1305;
use poly1305::universal_hash::KeyInit;
use serde::Deserialize;
use zeroize::Zeroizing;

/// The nonce before a ciphertext, and the tag after it.
pub const OVERHEAD_BYTES: u32 = 32;
/// Key files are not authenticated, so their costs are limited. restic aims at 60 MiB and half a second.
const MAX_SCRYPT_BYTES: u128 = 1 << 30;
const MAX_SCRYPT_WORK: u128 = 1 << 27;

/// AES-256 in counter mode, and Poly1305-AES over the ciphertext.
pub struct Key {
    cipher: DecryptingKey,
    /// Turns a nonce into the second half of its one-time key for Poly1305.
    nonce_cipher: EncryptingKey,
    /// The first half.
    multiplier: Zeroizing<[u8; 16]>,
}

impl Key {
    /// `None` if a part has the wrong length.
    fn new(encrypt: &[u8], k: &[u8], r: &[u8]) -> Option<Self> {
        Some(Self {
            cipher: DecryptingKey::ctr(UnboundCipherKey::new(&AES_256, encrypt).ok()?).ok()?,
            nonce_cipher: EncryptingKey::ecb(UnboundCipherKey::new(&AES_128, k).ok()?).ok()?,
            multiplier: Zeroizing::new(r.try_into().ok()?),
        })
    }

    /// Decrypts in place. `None` if the bytes are not what this key sealed.
    pub fn open<'a>(&self, sealed: &'a mut [u8]) -> Option<&'a [u8]> {
        let (nonce, rest) = sealed.split_first_chunk_mut::<16>()?;
        let (text, tag) = rest.split_last_chunk_mut::<16>()?;
        let mut one_time_key = Zeroizing::new([*self.multiplier, *nonce].concat());
        self.nonce_cipher.less_safe_encrypt(&mut one_time_key[16..], EncryptionContext::None).ok()?;
        let expected = Poly1305::new_from_slice(&one_time_key).ok()?.compute_unpadded(text);
        verify_slices_are_equal(&expected, tag).ok()?;
        Some(self.cipher.decrypt(text, DecryptionContext::Iv128((*nonce).into())).ok()?)
    }
}

/// The master key, sealed under one password.
#[derive(Deserialize)]
pub struct KeyFile {
    kdf: String,
    #[serde(rename = "N")]
    n: u32,
    r: u32,
    p: u32,
    salt: Bytes,
    data: Bytes,
}

#[derive(Deserialize)]
struct MasterKey {
    encrypt: Bytes,
    mac: MacKey,
}

#[derive(Deserialize)]
struct MacKey {
    k: Bytes,
    r: Bytes,
}

impl KeyFile {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let file: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let [n, r, p] = [file.n, file.r, file.p].map(u128::from);
        if file.kdf != "scrypt" || !file.n.is_power_of_two() || n < 2 || r == 0 || p == 0 {
            return Err("it does not use scrypt, or has impossible costs".to_owned());
        }
        if 128 * r * (n + p) > MAX_SCRYPT_BYTES || n * r * p > MAX_SCRYPT_WORK {
            return Err("its costs are excessive; add another key with `restic key add`".to_owned());
        }
        Ok(file)
    }

    /// `None` if this is not its password.
    pub fn unlock(&self, password: &[u8]) -> Option<Key> {
        let costs = scrypt::Params::new(self.n.ilog2() as u8, self.r, self.p).ok()?;
        let mut stretched = Zeroizing::new([0; 64]);
        scrypt::scrypt(password, &self.salt.0, &costs, &mut stretched[..]).ok()?;
        let outer = Key::new(&stretched[..32], &stretched[32..48], &stretched[48..])?;
        let mut sealed = Zeroizing::new(self.data.0.clone());
        let MasterKey { encrypt, mac } = serde_json::from_slice(outer.open(&mut sealed)?).ok()?;
        let [encrypt, k, r] = [encrypt, mac.k, mac.r].map(|part| Zeroizing::new(part.0));
        Key::new(&encrypt, &k, &r)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_are_refused_before_they_are_paid() {
        let is_taken = |n: u64, r: u32, p: u32| {
            let json = format!(r#"{{"kdf":"scrypt","N":{n},"r":{r},"p":{p},"salt":"","data":""}}"#);
            KeyFile::parse(json.as_bytes()).is_ok()
        };
        assert!(is_taken(32_768, 8, 12) && is_taken(1 << 19, 8, 1));
        for (n, r, p) in [(1 << 24, 8, 1), (32_768, 8, 1000), (2, 1, 1 << 25), (1000, 8, 1), (0, 8, 1), (16, 0, 1)] {
            assert!(!is_taken(n, r, p), "{n} {r} {p}");
        }
    }
}
