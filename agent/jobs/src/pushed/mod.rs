//! The jobs that a key holder pushes to this machine. `docs/reference/groups.md` gives the rules.
//!
//! The vault only carries them. What the machine runs changes only by a signed statement that is for this vault and for
//! this host or its group, and that is no older than what the machine knows of. Silence changes nothing.

mod accept;
mod contents;
mod fetch;
mod schedules;
mod subscription;

pub use accept::Refusal;
pub use contents::{PushedJob, parse, read_file};
pub use fetch::{Fetched, fetch, subscribe, unsubscribe};
pub use subscription::{Options, Subscription, Taken, load};
