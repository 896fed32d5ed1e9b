//! Giving space back with no key. `docs/internals/space.md` has the rule and its reasons.
//!
//! One live byte keeps a whole frame, and the control plane cannot cut a frame. So a backup *leaves* frames that are
//! partly dead: it stores again what it needs of them, and names them no more. `maintain` then frees them as usual.
//!
//! `tally` counts what a snapshot needs of each frame, `choice` picks from the last count the frames to leave, and
//! `old_data` stores their bytes.

mod choice;
mod old_data;
mod tally;

use holdfast_protocol::api::{FindUnshared, GetSpaceTerms, Lease, MAX_UNSHARED_PACKS, SpaceTerms};
use holdfast_protocol::{Array, FrameRef, FrameSet, Seconds};
use tracing::info;

use self::choice::Choice;
pub(super) use self::old_data::OldData;
pub(super) use self::tally::Tally;
use crate::cache::Usage;
use crate::tree::Extent;
use crate::{Client, Result};

/// After this long, the vault is asked again about the frames that others needed.
const SHARED_FOR: Seconds = Seconds::days(30);

/// The frames that a backup leaves. Its snapshot names none of them.
#[derive(Default)]
pub(super) struct Leaving {
    frames: FrameSet,
    /// What the last snapshot's data and tree would take if nothing in their frames were dead.
    pub live_bytes: u64,
}

impl Leaving {
    /// Chooses the frames, and notes in `usage` what later backups must know of that. If the vault does not answer, the
    /// backup goes on and leaves none.
    pub fn choose(client: &Client, lease: &Lease, source: Array<16>, usage: &mut Usage) -> Self {
        let now = lease.id.opened();
        if !(usage.shared_since..usage.shared_since + SHARED_FOR).contains(&now) {
            usage.shared = FrameSet::default();
            usage.shared_since = now;
        }
        let choice = Choice::new(usage, now, lease.settings.frame_bytes());
        let (earned, live_bytes) = (choice.earned_bytes(), choice.live_bytes());
        let (frames, shared) = ask_vault(client, lease, source, &choice).unwrap_or_else(|error| {
            info!(code = ?error.code(), "storing nothing again, since the vault did not say whether that pays");
            Default::default()
        });
        let bytes: u64 = frames.iter().map(|at| u64::from(usage.get(at).used)).sum();
        usage.owed_bytes = usage.owed_bytes.saturating_add(bytes).saturating_sub(earned);
        usage.shared.merge(&shared);
        if bytes > 0 {
            info!(frames = frames.iter().count(), bytes, "storing data again, to give space back");
        }
        Self { frames, live_bytes }
    }

    pub fn contains(&self, frame: FrameRef) -> bool {
        self.frames.contains(frame)
    }

    /// Whether any of the extent's bytes are in these frames.
    pub fn touches(&self, extent: &Extent) -> bool {
        !self.frames.is_empty() && extent.slices().any(|slice| self.contains(slice.chunk.place.frame_ref()))
    }
}

/// Returns the frames that are worth leaving, and those that would be if others did not need them.
fn ask_vault(client: &Client, lease: &Lease, source: Array<16>, choice: &Choice) -> Result<(FrameSet, FrameSet)> {
    // No vault has better terms than these, so most backups need not ask.
    if choice.frames(SpaceTerms { kept_for: lease.settings.lock, spare_bytes: None }).is_empty() {
        return Ok(Default::default());
    }
    let chosen = choice.frames(client.call(&GetSpaceTerms { source })?);
    let mut shared = FrameSet::default();
    for frames in chosen.split(|_, packs| packs == MAX_UNSHARED_PACKS) {
        let unshared = client.call(&FindUnshared { source, frames: frames.clone() })?;
        shared.merge(&frames.without(&unshared));
    }
    Ok((chosen.without(&shared), shared))
}
