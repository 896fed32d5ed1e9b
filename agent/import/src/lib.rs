//! Bringing in the snapshots of other backup programs, under their own times, hosts and tags.
//!
//! Each program is a [`Repository`], and [`import`] drives them all. All that it remembers is in the vault, so any
//! machine can carry an import on. Nothing here prints.

pub mod borg;
mod choose;
mod driver;
mod hosts;
mod names;
mod options;
pub mod release;
mod remembered;
mod repository;
pub mod restic;
pub mod tar;

pub use driver::{Outcome, Summary, import};
pub use hosts::ImportedHost;
pub use options::{Destination, Options, Selection, Series};
pub use repository::{ForeignSnapshot, Listing, Repository, Unreadable};
