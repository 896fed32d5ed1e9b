//! What the two ends of an `ssh://` vault say to each other, over the far program's standard input and output.
//!
//! The far end starts with a [`greeting`]. After that, both send only [`frame`]s. Each [`Request`] has an id of the near
//! end's choosing, and gets one [`Reply`] with that id, in any order. Neither end trusts what it reads.

pub mod frame;
pub mod greeting;
mod messages;

pub use messages::{Access, Reply, Request, Welcome};
