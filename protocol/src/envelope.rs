//! The wrapping of every stored record: an 8-byte header, CBOR, and the BLAKE3 of both.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A version of the stored format. Each record has the lowest under which a reader gets it right, so that earlier
/// releases go on reading all that they can. A release from before a call had such a field knows only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Format(pub u16);

impl Format {
    pub const FIRST: Self = Self(1);
    /// It adds sliced chunks, and keys for people, groups and machines.
    pub const SECOND: Self = Self(2);
    /// The newest that this release reads.
    pub const NEWEST: Self = Self::SECOND;

    pub fn is_first(&self) -> bool {
        *self == Self::FIRST
    }

    pub fn is_known(self) -> bool {
        (Self::FIRST..=Self::NEWEST).contains(&self)
    }
}

impl Default for Format {
    fn default() -> Self {
        Self::FIRST
    }
}

/// The length of a header: 4 magic bytes, 2 of the version, and 2 of the kind.
pub const HEADER_LEN: usize = 8;
const MAGIC: [u8; 4] = *b"HFST";

/// Why stored bytes cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this release reads up to {newest}; upgrade holdfast", newest = Format::NEWEST.0)]
    Newer(u16),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl FormatError {
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// A value that is stored with a header and a checksum.
pub trait Record: Serialize + DeserializeOwned {
    /// The last two bytes of the header, which keep one kind of record from being read as another.
    const KIND: [u8; 2];

    /// Checks the rules that the type itself cannot express. [`Self::from_bytes`] calls it.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// The version in its header. Releases that know only lower ones refuse it.
    fn format(&self) -> Format {
        Format::FIRST
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = header_in(self.format(), Self::KIND).to_vec();
        bytes.extend(to_cbor(self));
        bytes.extend(Digest::of(&bytes).0);
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        // The version comes before the checksum, since a later format may change how that is made.
        check_header(bytes, Self::KIND)?;
        let body = match bytes.split_last_chunk() {
            Some((body, sum)) if Digest::of(body) == Digest(*sum) => body.get(HEADER_LEN..),
            _ => None,
        };
        let record: Self = from_cbor(body.ok_or_else(|| FormatError::damaged("its checksum does not match"))?)?;
        record.check().map_err(FormatError::Damaged)?;
        Ok(record)
    }
}

/// The header of a kind of object that has not changed since the first format.
pub const fn header(kind: [u8; 2]) -> [u8; HEADER_LEN] {
    header_in(Format::FIRST, kind)
}

const fn header_in(format: Format, kind: [u8; 2]) -> [u8; HEADER_LEN] {
    let version = format.0.to_be_bytes();
    [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], version[0], version[1], kind[0], kind[1]]
}

/// Checks that `bytes` begin with the header of this kind, and tells a newer format from damage.
pub fn check_header(bytes: &[u8], kind: [u8; 2]) -> Result<(), FormatError> {
    let wrong = || FormatError::damaged("its header is wrong");
    let found = bytes.first_chunk::<HEADER_LEN>().filter(|found| found.starts_with(&MAGIC)).ok_or_else(wrong)?;
    match Format(u16::from_be_bytes([found[4], found[5]])) {
        format if format > Format::NEWEST => Err(FormatError::Newer(format.0)),
        format if format.is_known() && found.ends_with(&kind) => Ok(()),
        _ => Err(wrong()),
    }
}

pub fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    minicbor_serde::to_vec(value).expect("plain data encodes into memory")
}

/// Reads one value, and ignores any bytes after it.
pub fn from_cbor<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    minicbor_serde::from_slice(bytes).map_err(FormatError::damaged)
}
