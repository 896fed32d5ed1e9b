//! The names of things. All are written as lower-case hexadecimal.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER_PERMISSIVE;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Array, Timestamp};

/// The text is not an id of the expected length.
#[derive(Debug, thiserror::Error)]
#[error("expected {0} hexadecimal digits")]
pub struct ParseIdError(usize);

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl $name {
            pub const LEN: usize = $len;

            /// The first bytes of a hash.
            pub fn from_hash(hash: blake3::Hash) -> Self {
                Self(std::array::from_fn(|i| hash.as_bytes()[i]))
            }

            pub fn from_slice(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&HEXLOWER_PERMISSIVE.encode(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let bytes = HEXLOWER_PERMISSIVE.decode(text.as_bytes()).ok();
                bytes.and_then(|bytes| Self::from_slice(&bytes)).ok_or(ParseIdError(2 * $len))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Array(self.0).serialize(serializer)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                Array::<$len>::json_schema(generator)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Array::deserialize(deserializer).map(|array| Self(array.0))
            }
        }
    };
}

id!(
    /// Names a vault. A replica has an id of its own.
    VaultId, 8
);
id!(
    /// Names the keyring that a vault's data is encrypted under. A replica has the same one as its source.
    KeyringId, 16
);
id!(
    /// Names a machine that is enrolled in a vault.
    HostId, 8
);
id!(
    /// Names a group of hosts.
    GroupId, 8
);
id!(
    /// Names a snapshot. It is derived from the lease that committed the snapshot.
    SnapshotId, 16
);
id!(
    /// One run of a workflow. Whoever starts the run chooses it at random.
    RunId, 16
);
id!(
    /// Keyed BLAKE3 of a chunk or a tree node. 160 bits keep a collision out of reach even of those who hold the key.
    ChunkId, 20
);
id!(
    /// An unkeyed BLAKE3 hash.
    Digest, 32
);
id!(
    /// Names a lease: the millisecond at which it was opened, in 6 big-endian bytes, and then 6 random bytes.
    LeaseId, 12
);
id!(
    /// Names a pack: a lease's id, a kind and a 3-byte big-endian number. A backup can thus name its packs without
    /// asking, and the ids sort by time.
    PackId, 16
);
id!(
    /// The start of the digest of a ticket's token. In the ids of the ticket's own packs it stands for a lease's.
    TicketId, 12
);

impl VaultId {
    /// Long enough that no vault with a random id has it. The stack's IAM policies name it too.
    const SCRATCH_PREFIX: [u8; 5] = [0xd0, 0xc7, 0x0d, 0x0c, 0x70];

    /// The id for a scratch vault, which ends in the low bytes of `random`.
    pub const fn scratch(random: u64) -> Self {
        let [a, b, c, d, e] = Self::SCRATCH_PREFIX;
        let [.., f, g, h] = random.to_be_bytes();
        Self([a, b, c, d, e, f, g, h])
    }

    /// Whether it names one of the short-lived vaults in which `holdfast doctor` tries things out.
    pub fn is_scratch(self) -> bool {
        self.0.starts_with(&Self::SCRATCH_PREFIX)
    }
}

impl TicketId {
    pub fn of(token: Digest) -> Self {
        Self::from_hash(token.0.into())
    }

    pub fn owns(self, pack: PackId) -> bool {
        pack.lease().0 == self.0
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::from_hash(blake3::hash(bytes))
    }
}

impl LeaseId {
    pub fn new(opened: Timestamp, random: [u8; 6]) -> Self {
        let mut id = [0; Self::LEN];
        id[..6].copy_from_slice(&opened.0.to_be_bytes()[2..]);
        id[6..].copy_from_slice(&random);
        Self(id)
    }

    pub fn opened(self) -> Timestamp {
        Timestamp(self.0[..6].iter().fold(0, |ms, &byte| ms << 8 | i64::from(byte)))
    }

    /// The one snapshot that this lease can commit, which makes a repeated commit harmless.
    pub fn snapshot(self) -> SnapshotId {
        SnapshotId::from_hash(blake3::derive_key("holdfast 1 snapshot id", &self.0).into())
    }
}

/// What a pack's frames hold. Every kind is locked, verified and collected alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PackKind {
    /// Sealed file chunks: the only kind that is indexed, or that may go to a cold storage class, alone or in a bundle.
    Data = 0,
    /// Sealed tree nodes.
    Tree = 1,
    /// Plain frame-list segments, one to a frame.
    List = 2,
    /// Plain copies of the footers of one checkpoint's packs, one to a frame. The control plane writes these.
    Manifest = 3,
    /// Whole data packs, one to a frame. A copy into Deep Archive writes these, since that charges for each object.
    Bundle = 4,
}

impl PackId {
    pub const MAX_NUMBER: u32 = (1 << 24) - 1;
    /// A backup's packs of data that it stores again, to give space back, are numbered from here.
    pub const FIRST_STORED_AGAIN: u32 = 1 << 23;

    /// `None` when `number` is past [`Self::MAX_NUMBER`].
    pub fn new(lease: LeaseId, kind: PackKind, number: u32) -> Option<Self> {
        let mut id = [0; Self::LEN];
        id[..12].copy_from_slice(&lease.0);
        id[12..].copy_from_slice(&number.to_be_bytes());
        id[12] = kind as u8;
        (number <= Self::MAX_NUMBER).then_some(Self(id))
    }

    pub fn lease(self) -> LeaseId {
        LeaseId(std::array::from_fn(|i| self.0[i]))
    }

    /// The pack of the same lease and kind whose number is `step` away, if there can be one.
    pub fn sibling(self, step: i32) -> Option<Self> {
        Self::new(self.lease(), self.kind()?, self.number().checked_add_signed(step)?)
    }

    fn number(self) -> u32 {
        u32::from_be_bytes([0, self.0[13], self.0[14], self.0[15]])
    }

    /// Whether its backup says that the vault had all of its data before, in frames that were partly dead.
    pub fn is_stored_again(self) -> bool {
        self.kind() == Some(PackKind::Data) && self.number() >= Self::FIRST_STORED_AGAIN
    }

    /// `None` for a kind that this release does not know.
    pub fn kind(self) -> Option<PackKind> {
        use PackKind::{Bundle, Data, List, Manifest, Tree};
        [Data, Tree, List, Manifest, Bundle].get(usize::from(self.0[12])).copied()
    }

    pub fn is_bundle(self) -> bool {
        self.kind() == Some(PackKind::Bundle)
    }

    /// Whether a snapshot may need this pack's frames. Manifests and bundles are kept only for the sake of such packs.
    pub fn is_for_snapshots(self) -> bool {
        matches!(self.kind(), Some(PackKind::Data | PackKind::Tree | PackKind::List))
    }
}
