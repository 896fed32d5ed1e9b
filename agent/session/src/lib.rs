//! Finding and opening a vault with what this machine and its user have: the home folder, tokens and the passphrase.
//!
//! Start with a [`Session`], and then [`vault::Vault::open`]. Nothing here prints. Warnings go to the engine's `Report`,
//! and notes and questions to the caller's [`Frontend`]. A failure that callers act on has an [`Error`] as its cause.

pub mod alerts;
mod bucket;
pub mod create;
pub mod enrolment;
mod error;
pub mod evidence;
mod frontend;
pub mod groups;
pub mod home;
pub mod hosts;
mod in_process;
pub mod invitations;
pub mod keyring;
pub mod login;
pub mod marks;
mod passphrase;
pub mod personal;
pub mod placement;
pub mod programs;
pub mod pushed;
pub mod quarantine;
pub mod reads;
pub mod recovery;
pub mod replica;
pub mod revocation;
pub mod runs;
pub mod select;
mod session;
pub mod ssh;
mod temporary_catalog;
pub mod tickets;
pub mod tokens;
pub mod trash;
pub mod vault;

pub use bucket::{BucketVault, is_own_bucket};
pub use error::{Error, is_interrupted, is_no_vault};
pub use frontend::Frontend;
pub use passphrase::Passphrase;
pub use session::{Limits, LogSettings, Session, SessionSettings};
