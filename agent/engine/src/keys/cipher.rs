//! Secrets, and what is done with one: AES-256-GCM under keys used once, HPKE and Ed25519.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Array, Bytes, FrameRef, KeyringId, Scope};
use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, Kem as _, OpModeR, OpModeS, PskBundle, Serializable};
use serde::{Deserialize, Serialize};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::{Error, Result};

pub const TAG_BYTES: usize = 16;
const PSK_ID: &[u8] = b"holdfast";

/// 32 bytes that are wiped when dropped, and cannot be printed.
#[derive(Clone, ZeroizeOnDrop, Serialize, Deserialize)]
#[serde(from = "Array<32>", into = "Array<32>")]
pub struct Secret(pub(super) [u8; 32]);

impl Secret {
    pub fn random() -> Self {
        let mut secret = Self([0; 32]);
        aws_lc_rs::rand::fill(&mut secret.0).expect("the system has a source of randomness");
        secret
    }

    pub(super) fn derive(&self, context: &str) -> Self {
        Self(blake3::derive_key(context, &self.0))
    }

    pub(super) fn keyed(&self, data: &[u8]) -> Self {
        Self(blake3::keyed_hash(&self.0, data).into())
    }

    fn aes(&self) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, &self.0).expect("a secret is as long as an AES-256 key");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }

    /// The nonce is fixed, so a key must encrypt only once.
    pub(super) fn encrypt_once(self, associated_data: &[u8], data: &mut Vec<u8>) {
        let (key, nonce) = self.aes();
        key.seal_in_place_append_tag(nonce, Aad::from(associated_data), data)
            .expect("the data is within the cipher's limit");
    }

    pub(super) fn decrypt<'a>(&self, associated_data: &[u8], data: &'a mut [u8]) -> Option<&'a [u8]> {
        let (key, nonce) = self.aes();
        key.open_in_place(nonce, Aad::from(associated_data), data).ok().map(|plain| &*plain)
    }

    /// Like [`Self::encrypt_once`], and it leaves no plain copy behind.
    pub(super) fn seal_once(self, associated_data: &[u8], plain: &[u8]) -> Bytes {
        let mut data = Vec::with_capacity(plain.len() + TAG_BYTES);
        data.extend(plain);
        self.encrypt_once(associated_data, &mut data);
        Bytes(data)
    }

    pub(super) fn open_once(&self, associated_data: &[u8], ciphertext: &Bytes) -> Option<Zeroizing<Vec<u8>>> {
        let mut data = Zeroizing::new(ciphertext.0.clone());
        let length = self.decrypt(associated_data, &mut data)?.len();
        data.truncate(length);
        Some(data)
    }

    fn signing_pair(&self) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&self.0).expect("any 32 bytes are a seed")
    }

    /// The public half of the Ed25519 key that has this seed.
    pub(super) fn signer(&self) -> Array<32> {
        let pair = self.signing_pair();
        Array(std::array::from_fn(|i| pair.public_key().as_ref()[i]))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Array<64> {
        let signature = self.signing_pair().sign(message);
        Array(std::array::from_fn(|i| signature.as_ref()[i]))
    }

    /// The public half of the X25519 pair that RFC 9180's `DeriveKeyPair` makes of this secret.
    pub(super) fn public_key(&self) -> Array<32> {
        Array(Kem::derive_keypair(&self.0).1.to_bytes().into())
    }

    /// Opens what [`seal`] sealed to [`Self::public_key`].
    pub(super) fn unseal(&self, psk: Option<&Secret>, info: &[u8], sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        let mode = psk.map_or(OpModeR::Base, |psk| OpModeR::Psk(psk.bundle()));
        let private = Kem::derive_keypair(&self.0).0;
        let enc = Deserializable::from_bytes(&sealed.enc.0).ok()?;
        let plain = hpke::single_shot_open::<AesGcm256, HkdfSha256, Kem>(
            &mode,
            &private,
            &enc,
            info,
            &sealed.ciphertext.0,
            &[],
        );
        plain.ok().map(Zeroizing::new)
    }

    fn bundle(&self) -> PskBundle<'_> {
        PskBundle::new(&self.0, PSK_ID).expect("neither the key nor its id is empty")
    }
}

impl From<Array<32>> for Secret {
    fn from(bytes: Array<32>) -> Self {
        Self(bytes.0)
    }
}

impl From<Secret> for Array<32> {
    fn from(secret: Secret) -> Self {
        Self(secret.0)
    }
}

pub(super) fn verify(signer: Array<32>, message: &[u8], signature: Array<64>) -> bool {
    UnparsedPublicKey::new(&ED25519, signer.0).verify(message, &signature.0).is_ok()
}

pub(super) fn seal(key: u32, public: &Array<32>, psk: Option<&Secret>, info: &[u8], plain: &[u8]) -> Result<Sealed> {
    let mode = psk.map_or(OpModeS::Base, |psk| OpModeS::Psk(psk.bundle()));
    let (enc, ciphertext) = Deserializable::from_bytes(&public.0)
        .and_then(|public| hpke::single_shot_seal::<AesGcm256, HkdfSha256, Kem>(&mode, &public, info, plain, &[]))
        .map_err(|cause| Error::damaged("the public key", cause))?;
    Ok(Sealed { key, scope: Scope::VAULT, enc: Array(enc.to_bytes().into()), ciphertext: Bytes(ciphertext) })
}

/// The secret from which the keys of one pack's frames derive.
pub struct PackKey {
    pub(super) keyring: KeyringId,
    pub(super) secret: Secret,
}

/// Opens one frame, and no other.
pub struct FrameKey {
    pub(super) secret: Secret,
    pub(super) keyring: KeyringId,
    pub(super) at: FrameRef,
}

fn associated_data(keyring: KeyringId, at: FrameRef) -> Vec<u8> {
    [&keyring.0[..], &at.pack.0, &at.frame.to_be_bytes()].concat()
}

impl PackKey {
    pub fn frame(&self, at: FrameRef) -> FrameKey {
        let secret = Secret(blake3::keyed_hash(&self.secret.0, &associated_data(self.keyring, at)).into());
        FrameKey { secret, keyring: self.keyring, at }
    }
}

impl FrameKey {
    /// A key seals once, which is why this uses it up.
    pub fn seal(self, data: &mut Vec<u8>) {
        self.secret.encrypt_once(&associated_data(self.keyring, self.at), data);
    }

    pub(crate) fn open<'a>(&self, data: &'a mut [u8]) -> Option<&'a [u8]> {
        self.secret.decrypt(&associated_data(self.keyring, self.at), data)
    }
}
