//! What the agent and the control plane both parse: ids, stored records, pack footers, frame lists and API calls.
//!
//! Nothing here does I/O or holds a key that decrypts. `docs/reference/format.md` describes the same bytes in prose.

pub mod api;
mod bytes;
pub mod envelope;
pub mod fleet;
mod frames;
mod ids;
pub mod list;
pub mod log;
pub mod notice;
pub mod pack;
pub mod paths;
pub mod policy;
pub mod pushed;
pub mod records;
mod scope;
mod slots;
pub mod tiers;
mod time;
mod token;

pub use bytes::{Array, Bytes};
pub use envelope::{Format, FormatError};
pub use frames::{FrameRef, FrameSet, Place};
pub use ids::{
    ChunkId, Digest, GroupId, HostId, KeyringId, LeaseId, PackId, PackKind, ParseIdError, RunId, SnapshotId, TicketId,
    VaultId,
};
pub use scope::{Reach, Scope};
pub use slots::SlotSet;
pub use time::{Seconds, Timestamp};
pub use token::Token;
