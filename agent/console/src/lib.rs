//! The web console: a page for a browser on this machine, and the calls that the page makes.
//!
//! The keys stay in this process. `page/` is served as it is written, and its `.d.ts` files describe the replies.

mod access;
mod actions;
mod assets;
mod console;
mod downloads;
mod failure;
mod fleet;
mod folders;
mod guards;
mod history;
mod link_requests;
mod names;
mod notes;
mod reopening;
mod routes;
mod search;
mod session_thread;
mod setup;
mod tickets;
mod vault;

pub use access::{Access, request_link};
pub use console::Console;
