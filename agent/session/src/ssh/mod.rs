//! The near end of an `ssh://` vault.
//!
//! A [`Link`] starts the user's own `ssh` (`process`), which starts Holdfast on the vault's machine. All requests share
//! that one `connection`, and a new one is made when it breaks.

mod address;
pub mod authorized_keys;
mod connection;
mod link;
mod process;
mod transport;

pub use address::Address;
pub use holdfast_ssh::Access;
pub use link::Link;
pub use process::SshSettings;
pub(crate) use process::{Launcher, Login};
pub use transport::SshTransport;
