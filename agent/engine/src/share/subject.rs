//! What a ticket shares, in a few words for the list of tickets. It is sealed, since the vault must learn no path.

use holdfast_protocol::api::TicketInfo;
use holdfast_protocol::envelope::{from_cbor, to_cbor};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{Bytes, TicketId};
use serde::{Deserialize, Serialize};

use crate::tree::{Picked, TreePath};
use crate::{Reader, Result};

const NAMED_PATHS: usize = 3;
/// Its length then says little of a path's.
const PADDING_BYTES: usize = 256;
const MAX_PLAIN_BYTES: usize = 4 << 10;

#[derive(Serialize, Deserialize)]
pub struct Subject {
    /// The first few of the paths that were chosen.
    paths: Vec<Bytes>,
    /// How many were chosen.
    pub count: u64,
    pub files: u64,
    pub bytes: u64,
}

impl Subject {
    /// For a share that has been read to its end. `None` if the paths are too long to keep.
    pub(super) fn seal(reader: &Reader, ticket: TicketId, path: &TreePath, only: &Picked) -> Result<Option<Sealed>> {
        let counters = &reader.client.report.counters;
        let mut plain = to_cbor(&Self {
            paths: only.paths_or(path).take(NAMED_PATHS).map(|path| Bytes(path.to_slashes())).collect(),
            count: only.paths_or(path).count() as u64,
            files: counters.files.get(),
            bytes: counters.bytes.get(),
        });
        plain.resize(plain.len().next_multiple_of(PADDING_BYTES), 0);
        let keys = reader.keys().filter(|_| plain.len() <= MAX_PLAIN_BYTES);
        keys.map(|keys| keys.seal_ticket_subject(ticket, &plain)).transpose()
    }

    /// `None` if the ticket has none, or this reader's key does not open it.
    pub fn open(reader: &Reader, ticket: &TicketInfo) -> Option<Self> {
        from_cbor(&reader.keys()?.open_ticket_subject(ticket.id, ticket.subject.as_ref()?)?).ok()
    }

    pub fn paths(&self) -> impl Iterator<Item = TreePath> {
        self.paths.iter().map(|path| TreePath::from_slashes(&path.0))
    }
}
