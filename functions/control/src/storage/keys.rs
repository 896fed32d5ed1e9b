//! How ids become row keys.

use holdfast_protocol::api::SnapshotRef;
use holdfast_protocol::{Digest, GroupId, HostId, LeaseId, PackId, RunId, SnapshotId, TicketId, VaultId};
use serde::{Deserialize, Serialize};

/// Rows that are keyed by pack are spread over this many partitions, which are also the units of sharding.
pub const PACK_PARTITIONS: u8 = 64;

pub fn partition_of(pack: PackId) -> u8 {
    // Byte 11 is random for each lease, and byte 15 counts the lease's packs.
    (pack.0[11] ^ pack.0[15]) % PACK_PARTITIONS
}

/// The key of a table's rows.
pub trait Key: Clone + Ord + Send + Sync {
    /// The part of its table that the row is in, which is listed by itself. Most tables have one.
    fn part(&self) -> Vec<u8> {
        Vec::new()
    }

    fn sort(&self) -> Vec<u8>;

    fn parse(sort: &[u8]) -> Option<Self>;
}

macro_rules! id_keys {
    ($($id:ty),*) => {$(
        impl Key for $id {
            fn sort(&self) -> Vec<u8> {
                self.0.to_vec()
            }

            fn parse(sort: &[u8]) -> Option<Self> {
                Self::from_slice(sort)
            }
        }
    )*};
}

id_keys!(Digest, GroupId, HostId, LeaseId, RunId, SnapshotId, TicketId, VaultId);

impl Key for PackId {
    fn part(&self) -> Vec<u8> {
        vec![partition_of(*self)]
    }

    fn sort(&self) -> Vec<u8> {
        self.0.to_vec()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        Self::from_slice(sort)
    }
}

/// The key of a table with one row.
impl Key for () {
    fn sort(&self) -> Vec<u8> {
        vec![0]
    }

    fn parse(_: &[u8]) -> Option<Self> {
        Some(())
    }
}

impl Key for String {
    fn sort(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        Self::from_utf8(sort.to_vec()).ok()
    }
}

/// A key that keeps a table in one part, so that it is listed as a whole.
impl<K: Key> Key for (K,) {
    fn sort(&self) -> Vec<u8> {
        self.0.sort()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        K::parse(sort).map(|key| (key,))
    }
}

impl Key for SnapshotRef {
    fn sort(&self) -> Vec<u8> {
        [&self.host.0[..], &self.id.0].concat()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        let (host, id) = sort.split_first_chunk()?;
        Some(Self { host: HostId(*host), id: SnapshotId::from_slice(id)? })
    }
}

/// Names one checkpoint of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobKey {
    pub lease: LeaseId,
    pub number: u32,
}

impl Key for JobKey {
    fn part(&self) -> Vec<u8> {
        self.lease.0.to_vec()
    }

    fn sort(&self) -> Vec<u8> {
        [&self.lease.0[..], &self.number.to_be_bytes()].concat()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        let (lease, number) = sort.split_last_chunk()?;
        Some(Self { lease: LeaseId::from_slice(lease)?, number: u32::from_be_bytes(*number) })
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

/// Names one of the places in which a host keeps a day's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobDayKey {
    pub host: HostId,
    pub slot: u16,
}

impl Key for JobDayKey {
    fn part(&self) -> Vec<u8> {
        self.host.0.to_vec()
    }

    fn sort(&self) -> Vec<u8> {
        [&self.host.0[..], &self.slot.to_be_bytes()].concat()
    }

    fn parse(sort: &[u8]) -> Option<Self> {
        let (host, slot) = sort.split_last_chunk()?;
        Some(Self { host: HostId::from_slice(host)?, slot: u16::from_be_bytes(*slot) })
    }
}
