//! The small objects of a vault. None holds a bucket name or a version id, so all can be copied.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::envelope::{Format, Record, to_cbor};
use crate::list::{MAX_SEGMENTS, SegmentRef};
use crate::notice::KeyNotice;
use crate::tiers::StorageClass;
use crate::{Array, Bytes, Digest, HostId, KeyringId, PackKind, Scope, Seconds, SnapshotId, Timestamp, VaultId};

/// The most bytes in a host name, a token name or a tag.
pub const MAX_NAME_BYTES: usize = 255;
/// The most tags on a snapshot.
pub const MAX_TAGS: usize = 64;
/// The most bytes in a snapshot's sealed root.
pub const MAX_ROOT_BYTES: usize = 64 << 10;
/// The most bytes in a sealed keyring, which must fit one row of the catalog.
pub const MAX_KEYRING_BYTES: usize = 300 << 10;

/// Checks a name that people choose and the cloud sees.
pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.chars().any(char::is_control) {
        return Err(format!("a {what} must have 1 to {MAX_NAME_BYTES} bytes and no control characters"));
    }
    Ok(())
}

pub fn check_tags(tags: &[String]) -> Result<(), String> {
    if tags.len() > MAX_TAGS {
        return Err(format!("a snapshot can have at most {MAX_TAGS} tags"));
    }
    tags.iter().try_for_each(|tag| check_name("tag", tag))
}

/// Bytes that are encrypted with HPKE to one of the keyring's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sealed {
    /// Which of the keyring's numbered keys opens it.
    pub key: u32,
    /// Whose key of that number it is. It is left out for the vault's own.
    #[serde(default, skip_serializing_if = "Scope::is_vault")]
    pub scope: Scope,
    /// HPKE's encapsulated key.
    pub enc: Array<32>,
    pub ciphertext: Bytes,
}

impl Sealed {
    /// Whether it is as long as a sealed 32-byte key.
    pub fn is_a_key(&self) -> bool {
        self.ciphertext.0.len() == 32 + 16
    }
}

/// The mode of S3 Object Lock. Nobody can shorten a compliance lock, while special permissions can lift a governance
/// lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LockMode {
    Compliance,
    Governance,
}

/// A vault's lock period, sizes and storage class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// The lock period. In a folder it is only the time in the trash.
    pub lock: Seconds,
    pub lock_mode: LockMode,
    /// How long a lease may stay open.
    pub lease: Seconds,
    /// The average size of a chunk.
    pub chunk_bytes: u32,
    /// The size at which a pack is closed and, in Deep Archive, a bundle. See also [`Self::metered_pack_bytes`].
    pub pack_bytes: u32,
    /// Where data packs go.
    #[serde(default, skip_serializing_if = "StorageClass::is_standard")]
    pub storage_class: StorageClass,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lock: Seconds::days(30),
            lock_mode: LockMode::Compliance,
            lease: Seconds::days(7),
            chunk_bytes: 128 << 10,
            pack_bytes: Self::SMALL_PACK_BYTES,
            storage_class: StorageClass::Standard,
        }
    }
}

impl Settings {
    /// The size of the packs that an agent can hold in memory, a few at a time.
    pub const SMALL_PACK_BYTES: u32 = 16 << 20;
    pub const LARGE_PACK_BYTES: u32 = 64 << 20;

    /// The pack size where each request is paid for. The default is stored as the small size all the same, because
    /// agents of the first release hold packs of the stored size in memory.
    pub fn metered_pack_bytes(&self) -> u32 {
        if self.pack_bytes == Self::SMALL_PACK_BYTES { Self::LARGE_PACK_BYTES } else { self.pack_bytes }
    }

    /// A data frame is closed once its chunks come to this much.
    pub fn frame_bytes(&self) -> usize {
        (self.pack_bytes as usize / 4).min(4 << 20)
    }

    /// Whether a copy into the vault joins data packs in bundles.
    pub fn takes_bundles(&self) -> bool {
        self.storage_class == StorageClass::DeepArchive
    }

    pub fn check(&self) -> Result<(), String> {
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
        require(
            (Seconds(1)..=Seconds::days(3653)).contains(&self.lock),
            "the lock period must be from 1 second to 10 years",
        )?;
        require((Seconds(1)..=Seconds::days(30)).contains(&self.lease), "a lease must last from 1 second to 30 days")?;
        require(
            self.chunk_bytes.is_power_of_two() && (1 << 10..=1 << 20).contains(&self.chunk_bytes),
            "the chunk size must be a power of two from 1 KiB to 1 MiB",
        )?;
        require((16 << 10..=128 << 20).contains(&self.pack_bytes), "the pack size must be from 16 KiB to 128 MiB")
    }
}

/// The object that makes a folder or a prefix a vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    pub vault: VaultId,
    pub keyring: KeyringId,
    pub created: Timestamp,
    pub settings: Settings,
}

impl Record for Config {
    const KIND: [u8; 2] = *b"cf";

    fn check(&self) -> Result<(), String> {
        self.settings.check()
    }
}

/// The parameters with which Argon2id derives a key from a passphrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Argon2Params {
    pub memory_kib: u32,
    pub passes: u32,
    pub lanes: u32,
    pub salt: Array<16>,
}

/// A secret that is encrypted under a passphrase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PassphraseSealed {
    pub stretch: Argon2Params,
    pub ciphertext: Bytes,
}

/// The vault's keys, encrypted once for the passphrases and once under the recovery key. The version with the highest
/// serial is the current one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SealedKeyring {
    pub id: KeyringId,
    pub serial: u32,
    /// Under the only passphrase or, if there are `people`, under a key that each full key's entry holds.
    pub by_passphrase: PassphraseSealed,
    pub by_recovery_key: Sealed,
    /// An entry for each person. That of a limited key names its group or its host as its scope.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub people: Vec<Sealed>,
    pub notice: Option<KeyNotice>,
}

impl SealedKeyring {
    /// The hash of all its fields but `id` and `notice`.
    pub fn digest(&self) -> Digest {
        let Argon2Params { memory_kib, passes, lanes, salt } = self.by_passphrase.stretch;
        let recovery = &self.by_recovery_key;
        let numbers = [self.serial, memory_kib, passes, lanes, recovery.key].map(u32::to_be_bytes);
        let ciphertexts = [&self.by_passphrase.ciphertext, &recovery.ciphertext].map(|bytes| Digest::of(&bytes.0).0);
        let people = Vec::from_iter(self.people.iter().flat_map(|entry| Digest::of(&to_cbor(entry)).0));
        Digest::of(&[numbers.as_flattened(), &salt.0, &recovery.enc.0, ciphertexts.as_flattened(), &people].concat())
    }

    /// Its notice, if that is whole and is about this keyring. The signatures are still to be checked.
    pub fn own_notice(&self) -> Option<&KeyNotice> {
        let is_own = |notice: &&KeyNotice| {
            notice.keyring == self.digest() && notice.addendum.is_none() == self.people.is_empty()
        };
        self.notice.as_ref().filter(is_own)
    }
}

impl Record for SealedKeyring {
    const KIND: [u8; 2] = *b"ky";

    fn check(&self) -> Result<(), String> {
        if to_cbor(self).len() > MAX_KEYRING_BYTES { Err("the keyring is too large".to_owned()) } else { Ok(()) }
    }

    fn format(&self) -> Format {
        if self.people.is_empty() { Format::FIRST } else { Format::SECOND }
    }
}

/// The counts that a host reports for one backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stats {
    pub files: u64,
    pub folders: u64,
    /// Symlinks, devices, FIFOs and sockets.
    pub others: u64,
    /// The size of all the files.
    pub bytes: u64,
    pub read_files: u64,
    pub read_bytes: u64,
    /// What the vault lacked, before compression.
    pub new_bytes: u64,
    /// What was uploaded, tree included.
    pub stored_bytes: u64,
    /// Paths that could not be read, or not consistently. The snapshot is complete when this is 0.
    pub missed: u64,
}

impl Stats {
    /// Whether the backup saved nothing but folders.
    pub fn is_empty(&self) -> bool {
        self.files == 0 && self.others == 0
    }
}

/// The part of a snapshot that its host writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    /// A keyed hash of what was backed up, so that retention can tell a host's sources apart without knowing them.
    pub source: Array<16>,
    pub tags: Vec<String>,
    pub stats: Stats,
    /// The parts of the list of frames that the snapshot needs.
    pub segments: Vec<SegmentRef>,
    /// The root of the file tree, encrypted.
    pub root: Sealed,
    /// The format that a reader must know to read the snapshot.
    #[serde(default, skip_serializing_if = "Format::is_first")]
    pub format: Format,
}

impl Contents {
    pub fn check(&self) -> Result<(), String> {
        check_tags(&self.tags)?;
        if !self.format.is_known() {
            return Err(format!("a snapshot's format version must be from 1 to {}", Format::NEWEST.0));
        }
        if !(1..=MAX_SEGMENTS).contains(&self.segments.len()) {
            return Err(format!("a frame list must have 1 to {MAX_SEGMENTS} segments"));
        }
        if self.segments.iter().any(|segment| segment.at.pack.kind() != Some(PackKind::List)) {
            return Err("a frame list must be in list packs".to_owned());
        }
        if self.root.ciphertext.0.len() > MAX_ROOT_BYTES {
            return Err(format!("a sealed root can have at most {MAX_ROOT_BYTES} bytes"));
        }
        Ok(())
    }
}

/// The stored record of one backup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub id: SnapshotId,
    /// The host whose token committed it.
    pub host: HostId,
    pub host_name: String,
    /// The control plane's time at the commit.
    pub time: Timestamp,
    /// Stands for `time` in the order of the host's snapshots, if a wrong clock would put it before an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Timestamp>,
    /// When this vault took it in, if it was copied from another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied: Option<Timestamp>,
    /// Set if it was made by another backup program. Its `time` and its host are then what a key holder gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    pub contents: Contents,
}

/// What a snapshot's record says of its import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// When its import began, by the control plane's clock.
    pub at: Timestamp,
    /// A keyed hash of its id in the other program.
    pub mark: Array<16>,
}

impl Snapshot {
    /// Rises with each of a host's commits, whatever the clock said.
    pub fn order(&self) -> Timestamp {
        self.order.unwrap_or(self.time)
    }

    /// When this vault got it.
    pub fn arrived(&self) -> Timestamp {
        self.copied.or(self.imported.map(|imported| imported.at)).unwrap_or(self.order())
    }
}

impl Record for Snapshot {
    const KIND: [u8; 2] = *b"sn";

    fn format(&self) -> Format {
        self.contents.format
    }

    fn check(&self) -> Result<(), String> {
        check_name("host name", &self.host_name)?;
        self.contents.check()
    }
}
