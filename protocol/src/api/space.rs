//! What a backup asks before it stores again what it needs from frames that are partly dead.
//!
//! The answers only steer that choice. No snapshot is wrong if they are.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call;
use crate::{Array, FrameSet, Seconds};

/// The most packs whose frames one [`FindUnshared`] may name.
pub const MAX_UNSHARED_PACKS: usize = 2048;

/// Returns what it costs one of this host's sources to store data again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetSpaceTerms {
    pub source: Array<16>,
}
call!(GetSpaceTerms, "space-terms", SpaceTerms);

/// What it costs a source to store data again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SpaceTerms {
    /// About how long a frame is still paid for once the source's newest snapshot has ceased to need it.
    pub kept_for: Seconds,
    /// How much of today's upload quota may go on data that is stored again. It is null if there is no quota.
    pub spare_bytes: Option<u64>,
}

/// Returns those of `frames` that would be freed if this source gave them up, as far as the vault can cheaply tell: no
/// other host uploaded them, and no other source is seen to need them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindUnshared {
    pub source: Array<16>,
    pub frames: FrameSet,
}
call!(FindUnshared, "unshared", FrameSet);
