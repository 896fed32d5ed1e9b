//! A vault that is written straight to its bucket, with no stack and no server.

use holdfast_control::ports::Objects;
use holdfast_protocol::VaultId;

use crate::bucket::Kind;
use crate::bucket::probe::{PROBES, find_kind, probe};
use crate::{Bucket, BucketAccess, BucketPlace, FindError};

/// Two views of the prefix of one vault. Neither sends a condition with a PUT, since stores differ in what they make of
/// one.
pub struct WritableBucket {
    pub objects: Bucket,
    /// It sets no locks.
    pub journal: Bucket,
    pub place: BucketPlace,
}

impl WritableBucket {
    /// `bucket` must know its kind.
    pub(crate) fn new(bucket: Bucket, place: BucketPlace) -> Self {
        let objects = Bucket { root: Some(place.prefix.clone()), takes_conditions: false, is_direct: true, ..bucket };
        let kind = if objects.locks() { Kind::Versioned } else { objects.kind };
        Self { journal: Bucket { kind, ..objects.clone() }, objects, place }
    }

    /// Makes sure that the place is free for a new vault, and only then tries the store out there.
    pub fn prepare(place: BucketPlace, access: &BucketAccess) -> Result<Self, FindError> {
        let refuse = |cause: &str| Err(FindError::Failed(format!("no vault was made at {place}: {cause}")));
        if place.is_served() {
            return refuse("vaults/ is where a stack or a server keeps its own; choose another prefix");
        }
        let is_odd = |name: &str| matches!(name, "" | "." | "..") || name.contains(char::is_control);
        if place.prefix.split_terminator('/').any(is_odd) {
            return refuse("stores differ in what they make of such a prefix; use plain names with one / between them");
        }
        let bucket = access.bucket(&place.bucket)?;
        let new = Self::new(Bucket { kind: find_kind(&bucket)?, ..bucket }, place.clone());
        if let Some(found) = new.first_object()? {
            return refuse(&format!(
                "it holds {found:?} already, or an old version of it. A vault needs a prefix of its own, so choose an \
                 empty one. To use a vault that is there, run `holdfast login`"
            ));
        }
        probe(Bucket { root: Some(format!("{}{PROBES}", place.prefix)), ..new.objects.clone() })?;
        Ok(new)
    }

    /// An earlier probe's object does not count, nor the empty one with which a console shows a folder.
    fn first_object(&self) -> Result<Option<String>, FindError> {
        let mut after = None;
        loop {
            let page = self.objects.list(VaultId::default(), "", after.as_deref())?;
            let mut paths = page.items.into_iter().filter(|stored| stored.length.is_some()).map(|stored| stored.path);
            let found = paths.find(|path| !path.is_empty() && !path.starts_with(PROBES));
            after = page.next;
            if found.is_some() || after.is_none() {
                return Ok(found);
            }
        }
    }
}
