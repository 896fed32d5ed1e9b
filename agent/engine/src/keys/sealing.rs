//! A keyring as it is stored: sealed for each person and for the recovery key, with a signed notice.

use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::notice::{Addendum, KeyNotice, Successor};
use holdfast_protocol::records::{PassphraseSealed, Sealed, SealedKeyring};
use holdfast_protocol::{Array, Digest, KeyringId, Reach};
use zeroize::Zeroizing;

use super::cipher::{self, Secret};
use super::host::ScopeKey;
use super::keyring::{Keyring, RecoveryKey};
use super::passphrase::{Unlocker, seal_with_passphrase};
use super::person::{FIRST_KEY, GRANT_INFO, Grant, KeyedScope, Member, People};
use super::scopes::{Branch, Generation, dedup_in};
use crate::{Error, Result};

fn keyring_info(id: KeyringId) -> Vec<u8> {
    [&b"holdfast 1 keyring"[..], &id.0].concat()
}

fn full_key_info(id: KeyringId) -> Vec<u8> {
    [&b"holdfast 2 full key"[..], &id.0].concat()
}

impl Keyring {
    /// `passphrase` is used only if the keyring is not shared. A shared one is sealed to its people's public keys.
    pub fn seal(&self, serial: u32, passphrase: &str) -> Result<SealedKeyring> {
        let plain = Zeroizing::new(to_cbor(self));
        let info = keyring_info(self.id);
        let (by_passphrase, people) = match &self.people {
            None => (seal_with_passphrase(passphrase, &info, &plain)?, Vec::new()),
            Some(people) => {
                let key = Secret::random();
                let entries = people.members.iter().map(|member| self.seal_for(people, member, &key));
                let entries = entries.collect::<Result<_>>()?;
                (PassphraseSealed { stretch: people.stretch, ciphertext: key.seal_once(&info, &plain) }, entries)
            }
        };
        let by_recovery_key = cipher::seal(0, &self.recovery, None, &info, &plain)?;
        let sealed = SealedKeyring { id: self.id, serial, by_passphrase, by_recovery_key, people, notice: None };
        Ok(SealedKeyring { notice: Some(self.notice(sealed.digest())), ..sealed })
    }

    /// A full key gets the key that the whole keyring is under, and a limited one only its own part.
    fn seal_for(&self, people: &People, Member { person, public }: &Member, key: &Secret) -> Result<Sealed> {
        let Some(limit) = &person.limit else { return cipher::seal(0, public, None, &full_key_info(self.id), &key.0) };
        let grant = Grant { keyring: self.id, person: person.clone(), branches: self.branches(people, limit.reach) };
        let sealed = cipher::seal(0, public, None, GRANT_INFO, &Zeroizing::new(to_cbor(&grant)))?;
        Ok(Sealed { scope: limit.reach.scope(), ..sealed })
    }

    fn branches(&self, people: &People, reach: Reach) -> Vec<Branch> {
        let covered = people.scopes.iter().filter(|keyed| reach.covers(keyed.of.scope()));
        let branch = |scope, first: u32| Branch {
            scope,
            dedup: dedup_in(&self.dedup, scope),
            first,
            seeds: self.keys.iter().skip(first as usize).map(|key| key.in_scope(scope).seed).collect(),
        };
        match reach {
            // The keys of a group's machines derive from the group's, and may be older than its own.
            Reach::Group(_) => vec![branch(reach.scope(), covered.map(|keyed| keyed.since).min().unwrap_or(0))],
            Reach::Host(_) => covered.map(|keyed| branch(keyed.of.scope(), keyed.since)).collect(),
        }
    }

    /// The signed notice for the sealed keyring with this digest.
    pub(super) fn notice(&self, keyring: Digest) -> KeyNotice {
        let fingerprint = |key: &Generation| {
            let hash = key.seed.derive("holdfast 1 key fingerprint");
            Array(std::array::from_fn(|i| hash.0[i]))
        };
        let mut notice = KeyNotice {
            keyring,
            signer: self.signing.signer(),
            keys: self.keys.iter().map(fingerprint).collect(),
            parcel: self.host_keys().parcel(keyring),
            signature: Array([0; 64]),
            addendum: None,
        };
        let message = notice.message(self.id);
        notice.signature = self.signing.sign(&message);
        notice.addendum = self.people.as_ref().map(|people| self.addendum(people, keyring, &message));
        notice
    }

    fn addendum(&self, people: &People, keyring: Digest, notice: &[u8]) -> Addendum {
        let hand_over = |(before, next): (&Secret, &Secret)| {
            let signer = next.signer();
            Successor { signer, signature: before.sign(&Successor::message(self.id, signer)) }
        };
        let scope_key = |keyed: &KeyedScope| {
            let keys = self.host_keys_in(keyed.of.scope());
            ScopeKey { of: keyed.of.clone(), public: keys.public, psk: keys.psk }
        };
        let addendum = Addendum {
            successors: self.signing_keys().zip(&self.successors).map(hand_over).collect(),
            scopes: self.host_keys().scope_parcel(keyring, &Vec::from_iter(people.scopes.iter().map(scope_key))),
            signature: Array([0; 64]),
        };
        Addendum { signature: self.sign(&addendum.message(notice)).1, ..addendum }
    }

    /// `passphrase` may also be the recovery key, as it was printed.
    pub fn open(sealed: &SealedKeyring, passphrase: &str) -> Result<Self> {
        Ok(Self::unlock(sealed, &Unlocker::new(passphrase))?.0)
    }

    /// Also returns the name of the key that opened it, or `None` for the recovery key.
    pub fn unlock(sealed: &SealedKeyring, unlocker: &Unlocker) -> Result<(Self, Option<String>)> {
        let info = keyring_info(sealed.id);
        let recovery_key = RecoveryKey::parse(unlocker.text);
        if let Some(plain) = recovery_key.and_then(|key| key.0.unseal(None, &info, &sealed.by_recovery_key)) {
            return Ok((Self::parse(sealed.id, &plain)?, None));
        }
        let PassphraseSealed { stretch, ciphertext } = &sealed.by_passphrase;
        if sealed.people.is_empty() {
            let plain = unlocker.key(stretch)?.open_once(&info, ciphertext).ok_or(Error::WrongPassphrase)?;
            return Ok((Self::parse(sealed.id, &plain)?, Some(FIRST_KEY.to_owned())));
        }
        let seed = unlocker.person_key(stretch)?;
        let mut full_keys = sealed.people.iter().filter(|entry| entry.scope.is_vault());
        let key = full_keys.find_map(|entry| seed.unseal(None, &full_key_info(sealed.id), entry));
        let key = key.ok_or(Error::WrongPassphrase)?[..].try_into().ok().map(Secret);
        let damaged = || Error::damaged("the keyring", "it does not match its list of people");
        let keyring =
            Self::parse(sealed.id, &key.and_then(|key| key.open_once(&info, ciphertext)).ok_or_else(damaged)?)?;
        let public = seed.public_key();
        let holder = keyring.people.iter().flat_map(|people| &people.members).find(|member| member.public == public);
        let name = holder.ok_or_else(damaged)?.person.name.clone();
        Ok((keyring, Some(name)))
    }

    fn parse(id: KeyringId, plain: &[u8]) -> Result<Self> {
        let keyring: Self = from_cbor(plain).map_err(|cause| Error::format("the keyring", cause))?;
        if keyring.id != id || keyring.keys.is_empty() {
            return Err(Error::damaged("the keyring", "it has another id, or no keys"));
        }
        Ok(keyring)
    }
}
