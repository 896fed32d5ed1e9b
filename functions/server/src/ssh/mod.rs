//! The far end of an `ssh://` vault: one process, which serves one folder to one connection.

mod folder;
mod requests;
mod serve;
mod workload;

pub use serve::{SshSettings, serve_ssh};
