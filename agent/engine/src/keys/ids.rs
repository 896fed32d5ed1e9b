//! Checking ids, where each scope has its own keys for them.

use std::sync::{Arc, Mutex};

use holdfast_plumbing::lock;
use holdfast_protocol::Scope;

use super::host::DedupKeys;
use super::scopes::ReadKeys;

/// The id keys of the scopes in which a reader has opened something, with the latest first.
///
/// A tree does not say which scope an id is from. But it is a keyed hash, so bytes that match it under any of these
/// keys are the right bytes, and the first key nearly always matches.
#[derive(Default)]
pub(crate) struct IdKeys(Mutex<Arc<Vec<(Scope, DedupKeys)>>>);

impl IdKeys {
    /// For a ticket, which has one key for all its ids.
    pub fn only(keys: DedupKeys) -> Self {
        Self(Mutex::new(Arc::new(vec![(Scope::VAULT, keys)])))
    }

    /// Notes that something has decrypted in this scope.
    pub fn note(&self, keys: &ReadKeys, scope: Scope) {
        let mut known = lock(&self.0);
        match known.iter().position(|(other, _)| *other == scope) {
            Some(0) => {}
            Some(at) => Arc::make_mut(&mut known)[..=at].rotate_right(1),
            None => {
                if let Some(dedup) = keys.dedup(scope) {
                    Arc::make_mut(&mut known).insert(0, (scope, DedupKeys::new(&dedup)));
                }
            }
        }
    }

    /// The keys of a scope that has been noted.
    pub fn of(&self, scope: Scope) -> Option<DedupKeys> {
        lock(&self.0).iter().find(|(other, _)| *other == scope).map(|(_, keys)| keys.clone())
    }

    pub fn any(&self, matches: impl Fn(&DedupKeys) -> bool) -> bool {
        // The hashing must not hold up other threads.
        let known = Arc::clone(&lock(&self.0));
        known.iter().any(|(_, keys)| matches(keys))
    }
}
