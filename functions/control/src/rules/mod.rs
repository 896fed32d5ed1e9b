//! The fourth layer: decisions that involve several nouns, and that calls and workflows share.
//!
//! Each folder is one subject, and re-exports what higher layers may use. Nothing here knows who is calling, or how a
//! workflow is cut into steps.

pub mod alerts;
pub mod generations;
pub mod imports;
pub mod replicas;
pub mod retention;
pub mod revisions;
