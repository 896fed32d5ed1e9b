//! The keyed hash by which a host remembers the pieces of its files.

use aws_lc_rs::aead::{AES_128_GCM_SIV, Aad, LessSafeKey, Nonce, Tag, UnboundKey};

use super::cipher::Secret;

/// AES-GCM-SIV (RFC 8452) with nothing to encrypt. Its tag is then a pseudorandom function of the associated data, so a
/// fixed nonce is safe and the tag may be cut short. On a kilobyte it is several times as fast as BLAKE3, which needs
/// longer inputs to use the vector units.
pub struct PieceKey(LessSafeKey);

impl PieceKey {
    pub(super) fn new(secret: &Secret) -> Self {
        let key = UnboundKey::new(&AES_128_GCM_SIV, &secret.0[..AES_128_GCM_SIV.key_len()]);
        Self(LessSafeKey::new(key.expect("the key has the cipher's length")))
    }

    pub fn hash(&self, piece: &[u8]) -> Tag {
        self.0
            .seal_in_place_separate_tag(Nonce::assume_unique_for_key([0; 12]), Aad::from(piece), &mut [])
            .expect("a piece is within the cipher's limit")
    }
}
