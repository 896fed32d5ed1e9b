//! Which of the cache's frames a backup may refer to.
//!
//! Collection is safe only if a backup refers to nothing but its own frames, its pinned parent's, and those that
//! were seen live after its lease was written. Lookups give the last kind, and this module the rest.

use holdfast_protocol::FrameSet;
use holdfast_protocol::api::{Confirm, MAX_CONFIRM_PACKS};

use super::Run;
use crate::Result;
use crate::cache::Cache;

pub(super) fn trusted_frames(run: &Run, cache: &Cache) -> Result<FrameSet> {
    let (mut trusted, mut doubted) = (FrameSet::default(), cache.unfinished.frames.clone());
    if run.lease.parent_pinned {
        trusted = cache.parent.frames.without(&run.lease.quarantined);
    } else {
        doubted.extend(cache.parent.frames.iter());
    }
    for frames in doubted.without(&trusted).split(|_, packs| packs == MAX_CONFIRM_PACKS) {
        trusted.extend(run.client.call(&Confirm { lease: run.lease.id, frames })?.iter());
    }
    Ok(trusted)
}
