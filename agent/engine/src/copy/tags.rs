//! Passing on to a replica the changes to tags that were made in its source.

use std::collections::BTreeMap;

use holdfast_protocol::SnapshotId;
use holdfast_protocol::api::{CopyTags, ErrorCode, ListedSnapshot};

use super::identity::SnapshotIdentity;
use crate::{Client, Result};

/// The tags of a snapshot that is about to be copied, unless they are those in its record.
pub(super) fn changed_in_source(source: &[ListedSnapshot]) -> BTreeMap<SnapshotId, Vec<String>> {
    let changed = source.iter().filter(|listed| listed.tags() != listed.snapshot.contents.tags);
    changed.map(|listed| (listed.snapshot.id, listed.tags().to_vec())).collect()
}

/// Repeats the changes in those of the `source`'s snapshots that the replica has `kept`.
pub(super) fn apply_to_replica(source: &[ListedSnapshot], replica: &Client, kept: &[ListedSnapshot]) -> Result<()> {
    let by_id = BTreeMap::from_iter(source.iter().map(|listed| (listed.snapshot.id, listed)));
    let by_identity = BTreeMap::from_iter(source.iter().map(|listed| (SnapshotIdentity::of(&listed.snapshot), listed)));
    for copied in kept {
        let id = copied.snapshot.id;
        let original = by_id.get(&id).or_else(|| by_identity.get(&SnapshotIdentity::of(&copied.snapshot)));
        let Some(in_source) = original.filter(|it| it.retagged.is_some()).map(|it| it.tags().to_vec()) else {
            continue;
        };
        let last_copied = copied.retagged.as_ref().and_then(|changed| changed.in_source.as_ref());
        if *last_copied.unwrap_or(&copied.snapshot.contents.tags) == in_source {
            continue;
        }
        replica.report.check_interrupt()?;
        match replica.call(&CopyTags { snapshot: copied.reference(), in_source }) {
            Ok(reply) => reply.kept.iter().for_each(|tag| {
                replica.report.warn(format!(
                    "snapshot {id:.8} has lost the tag {tag} in the source, but the replica keeps snapshots by that \
                     tag; to remove it there too, run `holdfast tag` with the replica as --vault"
                ));
            }),
            // The snapshot has just gone or has no room for more tags, or the replica is of an earlier release.
            Err(error) if matches!(error.code(), Some(ErrorCode::NotFound | ErrorCode::BadRequest)) => {
                replica.report.warn(format!("the tags of snapshot {id:.8} were not copied: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
