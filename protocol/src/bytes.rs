//! Byte strings that are text in JSON and raw in CBOR.

use std::borrow::Cow;
use std::fmt;

use data_encoding::{BASE64, Encoding, HEXLOWER_PERMISSIVE};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Bytes of any length: base64 in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

/// Exactly `N` bytes: hexadecimal in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Array<const N: usize>(pub [u8; N]);

fn serialize<S: Serializer>(bytes: &[u8], text: &Encoding, serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_str(&text.encode(bytes))
    } else {
        serializer.serialize_bytes(bytes)
    }
}

struct Visitor(Encoding);

impl Visitor {
    fn read<'de, D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<u8>, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(self)
        } else {
            deserializer.deserialize_bytes(self)
        }
    }
}

impl de::Visitor<'_> for Visitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a byte string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<u8>, E> {
        self.0.decode(text.as_bytes()).map_err(E::custom)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, &BASE64, serializer)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Visitor(BASE64).read(deserializer).map(Self)
    }
}

impl<const N: usize> Serialize for Array<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, &HEXLOWER_PERMISSIVE, serializer)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Array<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Visitor(HEXLOWER_PERMISSIVE).read(deserializer)?;
        let found = bytes.len();
        bytes.try_into().map(Self).map_err(|_| de::Error::custom(format!("expected {N} bytes, found {found}")))
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "byte"})
    }
}

impl<const N: usize> JsonSchema for Array<N> {
    fn schema_name() -> Cow<'static, str> {
        format!("Hex{N}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": format!("^[0-9a-fA-F]{{{}}}$", 2 * N)})
    }
}

/// For `#[serde(with)]`: chunk ids joined into one byte string.
pub(crate) mod joined {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::Bytes;
    use crate::ChunkId;

    pub fn serialize<S: Serializer>(ids: &[ChunkId], serializer: S) -> Result<S::Ok, S::Error> {
        Bytes(ids.iter().flat_map(|id| id.0).collect()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ChunkId>, D::Error> {
        match Bytes::deserialize(deserializer)?.0.as_chunks() {
            (ids, []) => Ok(ids.iter().copied().map(ChunkId).collect()),
            _ => Err(de::Error::custom("the chunk ids end in part of one")),
        }
    }
}
