//! The rows of a host: its enrolment, its check-ins, its quota and its retention policy.

use std::ops::Range;

use holdfast_protocol::api::{HostInfo, HostState, Machine, Quota};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::{Digest, GroupId, HostId, Seconds, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::table::{Table, tables};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostRow {
    pub name: String,
    /// When it got its first token.
    pub enrolled: Timestamp,
    /// When it got its latest token.
    pub admitted: Timestamp,
    /// Its latest revocation or retirement, which stays here even if the host has been admitted again.
    pub ended: Option<Deactivation>,
    /// The latest revocation before `ended`.
    #[serde(default)]
    pub revoked_earlier: Option<Timestamp>,
    /// When it last got a token that ended all its earlier ones.
    #[serde(default)]
    pub replaced: Option<Timestamp>,
    /// When its earlier snapshots were last given back to retention.
    #[serde(default)]
    pub unfrozen: Option<Timestamp>,
    #[serde(default)]
    pub cloned: Option<Cloned>,
    #[serde(default)]
    pub membership: Membership,
    /// It is known only from imported snapshots. Its two times are then when it was added.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_enrolled: bool,
}

impl Table for HostRow {
    const TAG: u8 = b'h';
    type Key = HostId;

    /// A release that knows no groups would thin the host's snapshots by the vault's policy, so it must refuse the row.
    fn version(&self) -> u8 {
        if self.membership == Membership::default() { 1 } else { 3 }
    }
}

/// A host's last move. It is part of the host's row, so that nobody can see the new group without the kept policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub group: Option<GroupId>,
    /// It counts as the host's own policy, until that is set or reset.
    pub kept_policy: Option<Policy>,
    /// The time of the log entry.
    pub changed: Timestamp,
}

tables! {
    HostNameRow[b'n', String] {
        pub host: HostId,
    }

    /// Which machine has each of a host's tokens. The log does not have this, so it starts anew with a lost catalog.
    #[derive(Default)]
    CheckInsRow[b'M', HostId] {
        /// One for each token. The most recent comes last.
        #[serde(rename = "holders")]
        pub check_ins: Vec<LastCheckIn>,
    }

    /// What a host has uploaded in all, and what counts against its quota on the last day on which it backed up.
    #[derive(Default)]
    UsageRow[b'u', HostId] {
        pub packs: u64,
        pub bytes: u64,
        /// In days since 1970, in UTC.
        pub day: i64,
        pub day_bytes: u64,
        pub day_snapshots: u64,
    }

    /// A host's quota. The vault's default is filed under the host whose id is all zeros.
    QuotaRow[b'Q', HostId] {
        /// `None` once it inherits again.
        pub quota: Option<Quota>,
        /// The time of the log entry that set it.
        pub changed: Timestamp,
    }

    /// A host's retention policy. The vault's default is filed under the host whose id is all zeros.
    PolicyRow[b'y', HostId] {
        /// `None` once it inherits again.
        pub policy: Option<Policy>,
        /// The time of the log entry that set it.
        pub changed: Timestamp,
    }
}

impl HostRow {
    pub fn new(name: String, enrolled: Timestamp) -> Self {
        Self {
            name,
            enrolled,
            admitted: enrolled,
            ended: None,
            revoked_earlier: None,
            replaced: None,
            unfrozen: None,
            cloned: None,
            membership: Membership::default(),
            never_enrolled: false,
        }
    }

    pub fn group(&self) -> Option<GroupId> {
        self.membership.group
    }

    /// The policy that a move has left it with, unless its own has been `set` or reset since.
    pub fn kept_policy(&self, set: Option<&PolicyRow>) -> Option<Policy> {
        self.membership.kept_policy.clone().filter(|_| set.is_none_or(|set| set.changed < self.membership.changed))
    }

    pub fn state(&self) -> HostState {
        match self.ended.filter(|ended| ended.at >= self.admitted) {
            None => HostState::Active,
            Some(ended @ Deactivation { until: None, .. }) => HostState::Revoked { at: ended.date() },
            Some(ended @ Deactivation { until: Some(until), .. }) => HostState::Retired { at: ended.date(), until },
        }
    }

    fn last_revoked(&self) -> Option<Timestamp> {
        self.revoked_earlier.max(self.ended.and_then(Deactivation::revocation))
    }

    pub fn info(&self, id: HostId) -> HostInfo {
        HostInfo {
            id,
            name: self.name.clone(),
            enrolled: self.enrolled,
            state: self.state(),
            last_revoked: self.last_revoked(),
            frozen: self.frozen(),
            clone_of: self.clone_of(),
            group: self.group(),
            never_enrolled: self.never_enrolled,
        }
    }

    /// Whether a token or an invitation from `made` still counts. One from before a revocation or a retirement, or from
    /// before the host was given to another machine, never does again.
    pub fn accepts_token_from(&self, made: Timestamp) -> bool {
        self.ended.is_none_or(|ended| ended.at < made) && self.replaced <= Some(made)
    }

    /// The host that this one is a clone of. A clone that enrols by an invitation of its own is no longer one.
    pub fn clone_of(&self) -> Option<HostId> {
        self.cloned.filter(|cloned| self.replaced < Some(cloned.at)).map(|cloned| cloned.of)
    }

    /// The last revocation or retirement, unless its snapshots have been given back to retention.
    pub fn deactivation_in_force(&self) -> Option<Deactivation> {
        self.ended.filter(|ended| self.unfrozen < Some(ended.at))
    }

    /// The time of the revocation, while its freeze lasts.
    pub fn frozen(&self) -> Option<Timestamp> {
        self.deactivation_in_force().filter(|ended| ended.until.is_none()).map(Deactivation::date)
    }
}

impl UsageRow {
    /// The row as of `now`: if its daily counts are from an earlier day, they start again from zero.
    pub fn on(self, now: Timestamp) -> Self {
        let day = now.0 / Seconds::days(1).millis();
        if day <= self.day { self } else { Self { day, day_bytes: 0, day_snapshots: 0, ..self } }
    }
}

/// A host's revocation or retirement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Deactivation {
    /// The time of its log entry, which orders it among the host's tokens.
    pub at: Timestamp,
    /// For a retirement: how long the snapshots stay.
    pub until: Option<Timestamp>,
    /// The date of its log entry, if the clock had gone back and that differs from `at`.
    #[serde(default)]
    pub date: Option<Timestamp>,
}

impl Deactivation {
    /// When it happened, to compare with the times of snapshots.
    pub fn date(self) -> Timestamp {
        self.date.unwrap_or(self.at)
    }

    /// Its time, if it is a revocation.
    pub fn revocation(self) -> Option<Timestamp> {
        self.until.is_none().then_some(self.date())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cloned {
    /// The host that was enrolled, even for a clone of a clone.
    pub of: HostId,
    pub at: Timestamp,
}

/// The machine that last checked in with one token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastCheckIn {
    /// When the token was made, which no other token shares.
    pub token_created: Timestamp,
    pub machine: Machine,
    /// Its name or id has changed before, so another change is no sign of another machine.
    pub changeable: bool,
    /// The counts that the token got at its first check-in, and at its last.
    pub first: u64,
    pub count: u64,
    /// Identifies the request of the last check-in, so that a repeat of it is recognised.
    pub request: Digest,
    /// The counts that were given out after the one that a restored machine came back with.
    pub skipped: Range<u64>,
}
