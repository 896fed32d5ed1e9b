//! The web console: a page for a browser on this machine, and the calls that the page makes.
//!
//! The keys stay in this process. `page/` is served as it is written, and its `.d.ts` files describe the replies.

mod access;
mod actions;
mod assets;
mod changes;
mod console;
mod downloads;
mod failure;
mod fleet;
mod folders;
mod guards;
mod history;
mod lines;
mod link_requests;
mod names;
mod notes;
mod preview;
mod reopening;
mod restores;
mod routes;
mod search;
mod selection;
mod session_thread;
mod setup;
mod snapshots;
mod tickets;
mod vault;
mod versions;

pub use access::{Access, request_link};
pub use console::Console;
