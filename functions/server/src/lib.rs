//! `holdfast serve`: the control plane behind HTTP, with its own signed URLs and its own scheduler.
//!
//! Start with [`Server`]. It has no key or code that decrypts, and keeps nothing that matters only in memory, so it may
//! be killed at any moment. Its own troubles go to the log, and runs and alerts to the caller's [`Observer`].
//!
//! [`serve_ssh`] is the far end of an `ssh://` vault: the same control plane for one connection, with no scheduler.

mod calls;
mod control_plane;
mod error;
mod notifier;
mod proxied_objects;
mod routes;
mod run_queue;
mod runner;
mod schedule;
mod scratch_folders;
mod server;
mod shared_runs;
mod signed_urls;
mod ssh;
mod state;
mod store;
mod tls;
mod transfers;

pub use error::InvalidSetting;
pub use notifier::{FinishedRun, Observer};
pub use schedule::Periods;
pub use server::{Overview, Server, Settings};
pub use ssh::{SshSettings, serve_ssh};
pub use tls::CertificateFiles;
