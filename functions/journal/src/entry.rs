//! What an entry of the journal holds.

use holdfast_protocol::envelope::Record;
use holdfast_protocol::{Bytes, Format, VaultId};
use serde::{Deserialize, Serialize};

/// A row's partition and sort key, and its new stamp and body, or `None` if it is deleted.
pub type RowChange = (Bytes, Bytes, Option<(u64, Bytes)>);

/// One transaction or, in a *base*, all the rows.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub vault: VaultId,
    /// The vault's address.
    pub place: String,
    /// Drawn when the journal was begun, by `init` or by a recovery.
    pub origin: u64,
    /// The name of the entry before this one. A base has none.
    pub parent: Option<String>,
    pub rows: Vec<RowChange>,
}

impl Record for Entry {
    const KIND: [u8; 2] = *b"cj";

    fn format(&self) -> Format {
        Format::SECOND
    }
}
