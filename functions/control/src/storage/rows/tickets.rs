//! The rows of a ticket.

use holdfast_protocol::api::{Grant, SnapshotRef};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Digest, Seconds, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::keys::GrantKey;
use crate::storage::table::{Table, tables};

tables! {
    TicketRow[b'T', TicketId] {
        pub token: Digest,
        pub name: Option<String>,
        pub snapshot: SnapshotRef,
        /// The name of the token that made it.
        pub by: String,
        pub incarnation: u64,
        pub lifetime: Seconds,
        pub created: Timestamp,
        /// When it expires. Until it is issued, this is the latest that it could.
        pub expires: Timestamp,
        /// `None` until it is issued.
        pub root: Option<Sealed>,
        /// It names paths, so it goes once the snapshot has gone.
        #[serde(default)]
        pub subject: Option<Sealed>,
        /// Its last use in the log.
        pub used: Option<Timestamp>,
        pub revoked: bool,
        /// It has ended, and its grants are gone.
        pub cleared: bool,
    }

    /// One pack that a ticket may read.
    GrantRow[b'G', GrantKey] {
        pub grant: Grant,
    }
}
