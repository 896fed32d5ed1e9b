//! Which of the cache's frames a backup may refer to.
//!
//! Collection is safe only if a backup refers to nothing but its own frames, its pinned parent's, and those that
//! were seen live after its lease was written. Lookups give the last kind, and this module the rest.

use holdfast_protocol::FrameSet;
use holdfast_protocol::api::{Confirm, Intact, MAX_CONFIRM_PACKS};

use super::Run;
use crate::Result;
use crate::cache::Cache;

/// A frame is trusted as a whole, so after each fence the cache must forget the frames that have withheld slots.
pub(super) fn without_withheld(run: &Run, cache: Option<Cache>) -> Result<Option<Cache>> {
    let Some(mut cache) = cache else { return Ok(None) };
    if cache.knows(run.lease.fence) {
        return Ok(Some(cache));
    }
    let (mut known, mut intact) = (cache.parent.frames.clone(), FrameSet::default());
    known.merge(&cache.unfinished.frames);
    for frames in known.split(|_, packs| packs == MAX_CONFIRM_PACKS) {
        intact.merge(&run.client.call(&Intact { lease: run.lease.id, frames })?);
    }
    let warn = |error| run.report().warn(format!("going on without the cache, which cannot be written: {error}"));
    Ok(cache.keep_only(&intact, run.lease.fence).map_err(warn).ok().map(|()| cache))
}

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
