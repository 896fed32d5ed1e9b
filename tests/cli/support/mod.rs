//! A scratch machine to run the binary on, and an independent comparison of trees.

mod machine;
mod tree;

pub use machine::{Machine, Ran};
pub use tree::{assert_same, files_in, noise, write};
