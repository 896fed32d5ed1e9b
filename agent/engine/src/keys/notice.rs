//! The signed part of a stored keyring. It tells a true keyring from a planted one, and gives hosts the current key.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use holdfast_protocol::records::{KeyNotice, SealedKeyring};
use holdfast_protocol::{Array, Bytes, Digest};
use zeroize::Zeroizing;

use super::{HostKeys, Secret, TAG_BYTES};
use crate::{Error, Result};

impl HostKeys {
    /// Which of the keyring's keys this host encrypts to.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The current key, for the other hosts.
    pub(super) fn parcel(&self, keyring: Digest) -> Bytes {
        let mut parcel = Vec::with_capacity(64 + TAG_BYTES);
        parcel.extend(self.public.0.iter().chain(&self.psk.0));
        self.parcel_key(keyring).encrypt_once(&[], &mut parcel);
        Bytes(parcel)
    }

    /// Each sealing of a keyring has a fresh salt, so no two notices share a key.
    fn parcel_key(&self, keyring: Digest) -> Secret {
        Secret(blake3::keyed_hash(&self.dedup.derive("holdfast 1 key notice").0, &keyring.0).into())
    }

    /// By the key that this host pinned, whichever the notice names.
    fn is_signed(&self, notice: &KeyNotice) -> bool {
        let pinned = UnparsedPublicKey::new(&ED25519, &self.verifying_key.0);
        pinned.verify(&notice.message(self.keyring), &notice.signature.0).is_ok()
    }

    /// Whether a holder of this vault's keys stored the keyring, as it is and under this serial.
    pub fn vouch_for(&self, sealed: &SealedKeyring) -> bool {
        let notice = sealed.notice.as_ref().filter(|notice| notice.keyring == sealed.digest());
        sealed.id == self.keyring && notice.is_some_and(|notice| self.is_signed(notice))
    }

    /// The later keys that a notice brings, if any. A forged notice is damage, which leaves these keys as good as they
    /// were. A true one that lacks them is a refusal, since what they encrypt might never be read.
    pub fn follow(&self, notice: &KeyNotice) -> Result<Option<Self>> {
        let mut parcel = Zeroizing::new(notice.parcel.0.clone());
        let plain = self.parcel_key(notice.keyring).decrypt(&[], &mut parcel).filter(|_| self.is_signed(notice));
        let Some(([public, psk], [])) = plain.map(<[u8]>::as_chunks::<32>) else {
            return Err(Error::damaged("the vault's newest keyring", "it is not signed with the vault's key"));
        };
        if notice.key() > self.number {
            return Ok(Some(Self { number: notice.key(), public: Array(*public), psk: Secret(*psk), ..self.clone() }));
        }
        if (notice.key(), Array(*public)) == (self.number, self.public) {
            return Ok(None);
        }
        Err(Error::Refused(format!(
            "the vault's newest keyring lacks key {}, which this host encrypts to, so a later keyring was lost or is \
             hidden; an administrator must put it back in keys/ and run `holdfast recover`, or invite this host again",
            self.number
        )))
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::PackId;

    use super::*;
    use crate::keys::Keyring;

    #[test]
    fn a_host_takes_only_signed_and_later_keys() {
        let (first, _) = Keyring::generate(Secret([1; 32]));
        let (second, fork) = (first.rotated(), first.rotated());
        let sealed = second.seal(2, "a passphrase").unwrap();
        let notice_of = |keyring: &Keyring| keyring.notice(sealed.digest());
        let (host, notice) = (first.host_keys(), notice_of(&second));

        let later = host.follow(&notice).unwrap().unwrap();
        let (pack, key) = (PackId::default(), later.new_pack_key(PackId::default()).unwrap().1);
        assert!(second.open_pack_key(pack, &key).is_some() && first.open_pack_key(pack, &key).is_none());
        assert!(later.follow(&notice).unwrap().is_none());
        for lacking in [&first, &fork] {
            assert!(matches!(later.follow(&notice_of(lacking)), Err(Error::Refused(_))));
        }

        // Another host has the secret that a parcel is under, but not the signing key.
        let (unsigned, stranger) = (notice_of(&fork), Keyring::generate(Secret([2; 32])).0);
        let unsigned = KeyNotice { signer: stranger.host_keys().verifying_key, ..unsigned };
        let forgeries = [
            KeyNotice { signature: stranger.sign(&unsigned.message(first.id)).1, ..unsigned.clone() },
            KeyNotice { signer: unsigned.signer, ..notice.clone() },
            KeyNotice { keys: notice.keys.repeat(2), ..notice.clone() },
            KeyNotice { parcel: unsigned.parcel, ..notice.clone() },
            KeyNotice { parcel: Bytes(vec![]), ..notice },
        ];
        for forged in forgeries {
            assert!(host.follow(&forged).is_err_and(|error| error.is_damage()));
        }
        assert!(host.vouch_for(&sealed) && !host.vouch_for(&SealedKeyring { serial: 3, ..sealed.clone() }));
    }
}
