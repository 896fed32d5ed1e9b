//! What a table of the catalog is, and how its rows are encoded.

use holdfast_protocol::Format;
use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys::Key;
use crate::base::error::{Result, failed};
use crate::base::ports::{Page, Row};

/// A row's first byte is its version, and this is the highest that can be read.
const VERSION: u8 = 3;

pub trait Table: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync {
    /// The first byte of the partition.
    const TAG: u8;
    type Key: Key;

    /// The version to store the row with. Releases that know only lower ones refuse it.
    fn version(&self) -> u8 {
        1
    }
}

/// The version of a row that holds a snapshot's contents. A release that knows only the first format would drop their
/// `format` when it wrote the row or the record, so it must not read them at all.
pub fn version_for(format: Format) -> u8 {
    if format.is_first() { 1 } else { 3 }
}

/// Rows in key order, and the cursor to go on from.
pub type Rows<T> = Page<(<T as Table>::Key, T), Vec<u8>>;

pub fn encode<T: Table>(row: &T) -> Vec<u8> {
    [&[row.version()][..], &to_cbor(row)].concat()
}

pub fn decode<T: Table>(row: &Row) -> Result<T> {
    match row.body.split_first() {
        Some((&(1..=VERSION), body)) => from_cbor(body).map_err(|_| unreadable_row()),
        Some((&version, _)) if version > VERSION => Err(ApiError::new(
            ErrorCode::NewerFormat,
            format!("the catalog has version {version}, and this release reads up to {VERSION}; upgrade holdfast"),
        )),
        _ => Err(unreadable_row()),
    }
}

/// Its code is not `Damaged`, which would put the blame on a stored object.
pub fn unreadable_row() -> ApiError {
    failed("a row of the catalog is damaged; move the catalog aside and run `holdfast recover`")
}

/// Declares tables. `Name[tag, Key] { fields }` is a row type with its [`Table::TAG`] and its [`Table::Key`].
macro_rules! tables {
    ($($(#[$doc:meta])* $name:ident[$tag:literal, $key:ty] $fields:tt)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name $fields

        impl Table for $name {
            const TAG: u8 = $tag;
            type Key = $key;
        }
    )*};
}
pub(super) use tables;
