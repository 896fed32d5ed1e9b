//! What takes the space in a snapshot, and what each folder has added since another. No file's contents are read.
//!
//! The frame lists say which frames are new, and the tree says which files need them. So a file that was moved, or that
//! the vault had from elsewhere, adds nothing, and the nodes that both snapshots hold are never read.

mod frames;
mod growth;
mod measure;
mod rows;

pub use self::growth::{SourceGrowth, growth};
pub use self::measure::{Usage, usage};
pub use self::rows::{Figures, UsageQuery, UsageRow};
