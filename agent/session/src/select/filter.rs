//! Narrowing a list of snapshots by host, tag and time.

use holdfast_protocol::Timestamp;
use holdfast_protocol::api::ListedSnapshot;

#[derive(Default)]
pub struct Filter {
    pub host: Option<String>,
    /// A snapshot must have all of these. As in restic, one may be a list with commas.
    pub tags: Vec<String>,
    pub before: Option<Timestamp>,
    /// A snapshot from this very time is admitted too.
    pub after: Option<Timestamp>,
}

impl Filter {
    pub(super) fn admits_at_any_time(&self, listed: &ListedSnapshot) -> bool {
        let has = |tag: &str| listed.tags().iter().any(|own| own == tag);
        self.host.as_ref().is_none_or(|host| *host == listed.snapshot.host_name)
            && self.tags.iter().all(|tag| has(tag) || tag.split(',').all(has))
    }

    pub fn admits(&self, listed @ ListedSnapshot { snapshot, .. }: &ListedSnapshot) -> bool {
        self.admits_at_any_time(listed)
            && self.before.is_none_or(|before| snapshot.time < before)
            && self.after.is_none_or(|after| snapshot.time >= after)
    }
}
