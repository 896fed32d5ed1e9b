//! The audit log: one locked record for each change that the other objects do not show. Recovery replays it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{AlertRules, Collapse, DrillKind, Group, GroupSetting, Host, Quota, Rewrite, Role, SnapshotRef};
use crate::envelope::{Record, to_cbor};
use crate::policy::Policy;
use crate::pushed::{JobSet, Placement};
use crate::records::{check_name, check_tags};
use crate::{Array, Bytes, Digest, FrameSet, GroupId, HostId, PackId, SnapshotId, TicketId, Timestamp};

/// The most snapshots that one entry may name.
pub const MAX_ENTRY_SNAPSHOTS: usize = 48;
/// The most packs that one entry may name.
pub const MAX_ENTRY_PACKS: usize = 32;
/// The most tokens that one entry may name.
pub const MAX_ENTRY_TOKENS: usize = 64;

/// The names of the actors that have no token.
pub mod actor {
    pub const OWNER: &str = "owner";
    pub const MAINTAIN: &str = "maintain";
    pub const INGEST: &str = "ingest";
    pub const COPY: &str = "copy";
    /// A ticket's name is this, and then the first digits of its id.
    pub const TICKET: &str = "ticket ";
}

/// Checks the name of a token or a host, which must not pass for another actor's.
pub fn check_actor_name(what: &str, name: &str) -> Result<(), String> {
    check_name(what, name)?;
    let plain = name.trim().to_lowercase();
    let is_ticket =
        plain.strip_prefix(actor::TICKET).is_some_and(|id| id.len() == 8 && u32::from_str_radix(id, 16).is_ok());
    if is_ticket || [actor::OWNER, actor::MAINTAIN, actor::INGEST, actor::COPY].contains(&&*plain) {
        return Err(format!("the log uses \"{plain}\" for another actor; choose another {what}"));
    }
    Ok(())
}

/// One entry of the audit log: who changed what, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Later than that of the entry before, whatever the clocks say.
    pub time: Timestamp,
    /// When it happened, if `time` lies ahead of that because an earlier entry was made under a wrong clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Timestamp>,
    /// Keeps entries apart even if a rolled-back catalog repeats a time. It is a hash of the other fields, but for the
    /// entries of the first release, in which it is random.
    pub nonce: u64,
    /// The name of the token or workflow that made the change.
    pub actor: String,
    pub event: Event,
}

impl Entry {
    pub fn new(time: Timestamp, date: Option<Timestamp>, actor: &str, event: Event) -> Self {
        let entry = Self { time, date, nonce: 0, actor: actor.to_owned(), event };
        let [a, b, c, d, e, f, g, h, ..] = Digest::of(&to_cbor(&entry)).0;
        Self { nonce: u64::from_be_bytes([a, b, c, d, e, f, g, h]), ..entry }
    }

    /// Whether its path, which has the nonce, vouches for its contents. Only then can a copy stand in for it.
    pub fn matches_its_nonce(&self) -> bool {
        Self::new(self.time, self.date, &self.actor, self.event.clone()).nonce == self.nonce
    }

    pub fn date(&self) -> Timestamp {
        self.date.unwrap_or(self.time)
    }
}

impl Record for Entry {
    const KIND: [u8; 2] = *b"lg";

    fn check(&self) -> Result<(), String> {
        let packs = match &self.event {
            Event::Judged { frames, .. } | Event::Suspected { frames, .. } => frames.packs().len(),
            Event::Restocked { packs } => packs.len(),
            _ => 0,
        };
        if matches!(&self.event, Event::TokensRevoked { tokens, .. } if tokens.len() > MAX_ENTRY_TOKENS) {
            return Err("a log entry names too many tokens".to_owned());
        }
        if let Event::Tagged { tags, in_source, .. } = &self.event {
            check_tags(tags)?;
            check_tags(in_source.as_deref().unwrap_or_default())?;
        }
        if self.event.snapshots().len() > MAX_ENTRY_SNAPSHOTS || packs > MAX_ENTRY_PACKS {
            return Err("a log entry names too many snapshots or packs".to_owned());
        }
        Ok(())
    }
}

/// Copies of a stretch of the log's entries, which a recovery reads in one request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogCheckpoint {
    pub entries: Vec<Entry>,
}

impl Record for LogCheckpoint {
    const KIND: [u8; 2] = *b"lc";

    fn check(&self) -> Result<(), String> {
        self.entries.iter().try_for_each(Entry::check)
    }
}

/// A change that the audit log records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Created,
    KeyringSet {
        serial: u32,
        digest: Digest,
        /// The number of the key that hosts encrypt to.
        key: Option<u32>,
    },
    TokenAdded {
        name: String,
        role: Role,
        token: Digest,
    },
    TokensRevoked {
        name: String,
        tokens: Vec<Digest>,
    },
    /// A host, new or not, got a backup token: from an administrator, for the invitation with this proof, or as a clone.
    HostAdded {
        host: Host,
        token: Digest,
        invitation: Option<Digest>,
        /// The host's earlier tokens end.
        #[serde(default)]
        replaces: bool,
        /// The host whose enrolment the machine had.
        #[serde(default)]
        clone_of: Option<HostId>,
    },
    /// A host was added for imported snapshots. It has no token.
    HostImported {
        host: Host,
    },
    HostRevoked {
        host: Host,
    },
    /// Retention applies again to the snapshots that the host had when it was revoked.
    HostUnfrozen {
        host: Host,
    },
    HostRetired {
        host: Host,
        until: Timestamp,
    },
    /// These frames, which the host uploaded, are not offered until a key holder has judged them.
    Suspected {
        host: Host,
        frames: FrameSet,
    },
    QuotaSet {
        host: Option<HostId>,
        quota: Option<Quota>,
    },
    Invited {
        proof: Digest,
        parcel: Bytes,
        expires: Timestamp,
        name: Option<String>,
        uses: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        group: Option<GroupId>,
    },
    InvitationRevoked {
        proof: Digest,
    },
    PolicySet {
        host: Option<HostId>,
        policy: Option<Policy>,
    },
    GroupCreated {
        group: Group,
    },
    GroupRemoved {
        group: Group,
    },
    GroupSet {
        group: Group,
        setting: GroupSetting,
    },
    HostMoved {
        host: Host,
        group: Option<Group>,
        /// The host's own policy from now on, since the one that it would follow keeps less than it has been keeping.
        kept_policy: Option<Policy>,
        /// It is null if the host joined by an invitation, or follows the host that it is a clone of.
        placement: Option<Placement>,
    },
    /// A host's last placement got the signature of a new signing key, which moves nothing.
    PlacementSigned {
        placement: Placement,
    },
    JobsPushed {
        jobs: JobSet,
    },
    /// A key holder's import is about to list it, with this mark in its record. If that commit never finishes, the
    /// snapshot is expunged without having been released.
    Imported {
        snapshot: SnapshotRef,
        time: Timestamp,
        mark: Array<16>,
    },
    /// Someone moved them to the trash.
    Forgotten {
        snapshots: Vec<SnapshotRef>,
    },
    /// Retention moved them to the trash.
    Expired {
        snapshots: Vec<SnapshotRef>,
    },
    Undeleted {
        snapshot: SnapshotRef,
    },
    Held {
        snapshots: Vec<SnapshotRef>,
        held: bool,
        /// A copy passed on its source's hold.
        #[serde(default)]
        by_copy: bool,
    },
    /// These tags stand in for those in the snapshot's record.
    Tagged {
        snapshot: SnapshotRef,
        tags: Vec<String>,
        /// In a replica: the tags that the source had at the last copy, unless they were still the record's.
        in_source: Option<Vec<String>>,
    },
    /// They are gone for good: their time in the trash is over, or their commits never finished.
    Expunged {
        snapshots: Vec<SnapshotRef>,
    },
    /// A rewrite alert was raised. The host's earlier snapshots are held until a `released` event.
    Rewrote {
        host: Host,
        rewrite: Rewrite,
    },
    /// A collapse alert was raised. It holds snapshots as a rewrite alert does.
    Collapsed {
        host: Host,
        collapse: Collapse,
    },
    Released {
        host: HostId,
    },
    AlertRulesSet {
        host: Option<HostId>,
        rules: Option<AlertRules>,
    },
    /// An administrator stopped the watch on one of a host's jobs.
    JobUnwatched {
        host: HostId,
        job: String,
    },
    /// A restore drill passed. It is logged at most once an hour.
    Drilled {
        kind: DrillKind,
        snapshots: u64,
    },
    /// A copy made these generations of packs, which may have frames that the other generations lack.
    Restocked {
        packs: Vec<(PackId, u32)>,
    },
    TicketIssued {
        ticket: TicketId,
        name: Option<String>,
        snapshot: SnapshotRef,
        expires: Timestamp,
    },
    /// Logged at most once an hour for each ticket.
    TicketUsed {
        ticket: TicketId,
    },
    TicketRevoked {
        ticket: TicketId,
    },
    /// A key holder found these frames damaged, or sound again.
    Judged {
        frames: FrameSet,
        damaged: bool,
    },
    /// A key holder's revisions of these packs, by generation, took the place of all earlier ones.
    Revised {
        packs: Vec<(PackId, u32)>,
    },
    /// A purge listed `by` in this snapshot's place. The next entry expunges the snapshot.
    Replaced {
        snapshot: SnapshotRef,
        by: SnapshotId,
        trashed: Option<Timestamp>,
        undeleted: Option<Timestamp>,
    },
    /// The mark is a keyed hash of the purge's patterns.
    PurgeBegun {
        mark: Digest,
    },
    /// The last copy has been deleted.
    PurgeCompleted {
        mark: Digest,
    },
}

impl Event {
    /// The snapshots that it is about.
    pub fn snapshots(&self) -> &[SnapshotRef] {
        match self {
            Self::Forgotten { snapshots }
            | Self::Expired { snapshots }
            | Self::Held { snapshots, .. }
            | Self::Expunged { snapshots } => snapshots,
            Self::Undeleted { snapshot } | Self::Tagged { snapshot, .. } => std::slice::from_ref(snapshot),
            _ => &[],
        }
    }
}
