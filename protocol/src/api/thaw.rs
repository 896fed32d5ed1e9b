//! Making archived packs readable.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call;
use crate::PackId;
use crate::tiers::{ThawSpeed, Warmth};

/// Replies with the state of each of up to [`super::MAX_SIGNED_PACKS`] packs, or null for one that the vault lacks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Thaw {
    pub packs: Vec<PackId>,
    /// Has those that are frozen thawed, which costs money. Null only looks.
    pub speed: Option<ThawSpeed>,
}
call!(Thaw, "thaw", Vec<Option<PackWarmth>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PackWarmth {
    pub warmth: Warmth,
    /// Of the object, which is thawed whole.
    pub length: u64,
    /// That object, if it is not the pack itself.
    pub bundle: Option<PackId>,
}
