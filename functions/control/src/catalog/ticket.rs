//! The rows of a ticket.

use holdfast_protocol::api::{Grant, SnapshotRef};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Digest, PackId, Seconds, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::rows::tables;
use super::{Key, Table};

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
        /// Until it is issued, the latest that this can be.
        pub expires: Timestamp,
        /// `None` until it is issued.
        pub root: Option<Sealed>,
        /// Its last use in the log.
        pub used: Option<Timestamp>,
        pub revoked: bool,
        /// It has ended, and its grants are gone.
        pub cleared: bool,
    }

    GrantRow[b'G', GrantKey] {
        pub grant: Grant,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GrantKey {
    pub ticket: TicketId,
    pub pack: PackId,
}

impl Key for GrantKey {
    fn part(&self) -> Vec<u8> {
        self.ticket.0.to_vec()
    }

    fn sort(&self) -> Vec<u8> {
        [&self.ticket.0[..], &self.pack.0].concat()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        let (ticket, pack) = sort.split_first_chunk()?;
        Some(Self { ticket: TicketId(*ticket), pack: PackId::from_slice(pack)? })
    }
}
