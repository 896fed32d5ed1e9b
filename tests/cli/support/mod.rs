//! A scratch machine to run the binary on, and an independent comparison of trees.

mod browsing;
pub mod fleet;
mod machine;
mod root;
mod running;
mod served;
mod server;
mod shell;
mod tree;

pub use machine::{Machine, PASSPHRASE, Ran};
pub use running::Running;
pub use served::Served;
pub use server::{Cloud, Fault, OWNER, Server};
pub use tree::{assert_same, files_in, noise, prose, write};
