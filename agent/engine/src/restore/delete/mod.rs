//! Deleting from the target what the snapshot lacks.
//!
//! The target is walked twice. The first walk is also the dry run: it changes nothing, and makes a plan that may be
//! refused before anything is written. The second comes only after a restore that missed nothing and is on the disk. It
//! judges every path again, and deletes only those that the plan has too, so it never does more than a dry run showed.
//!
//! Both reach every folder by handle from the target's own, and so follow no symlink.

mod aside;
mod claims;
mod decision;
mod deletion;
mod plan;
mod scope;
mod sweep;

pub use self::decision::{Decision, OnDecision, Spared};
pub(super) use self::deletion::PlannedDeletion;
pub use self::deletion::preview_deletion;
pub use self::scope::DeleteOptions;
