//! Every key, and all that is done with one. `docs/reference/format.md` lists the derivations.

mod cipher;
mod code;
mod host;
mod invitation;
mod keyring;
mod passphrase;
mod piece;
mod pushed;
mod ticket;

pub use cipher::{FrameKey, PackKey, Secret, TAG_BYTES};
pub use host::{DedupKeys, HostKeys};
pub use invitation::Invitation;
pub use keyring::{Keyring, RecoveryKey};
pub(crate) use piece::PieceKey;
pub(crate) use ticket::FrameKeys;
pub use ticket::Ticket;
