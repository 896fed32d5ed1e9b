//! The rows of tokens and invitations.

use holdfast_protocol::api::{Host, InvitationInfo, InvitationState, Role};
use holdfast_protocol::{Bytes, Digest, GroupId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::storage::table::{Table, tables};

tables! {
    /// A token, filed under its digest.
    TokenRow[b't', Digest] {
        pub name: String,
        pub role: Role,
        pub host: Option<Host>,
        /// The time of the log entry that added it, and its actor.
        pub created: Timestamp,
        pub by: String,
        /// The proof of the invitation that it was given for.
        pub invitation: Option<Digest>,
        /// When it was revoked. A host's tokens do not use this, since the host's own row says when they ended.
        pub revoked: Option<Timestamp>,
    }

    /// An invitation, filed under its proof, which is the digest of what the invited machine presents.
    InvitationRow[b'i', Digest] {
        /// What the invited machine is given when it enrols, sealed by the administrator.
        pub parcel: Bytes,
        pub expires: Timestamp,
        pub name: Option<String>,
        pub created: Timestamp,
        pub by: String,
        pub uses: u32,
        pub used: u32,
        pub revoked: bool,
        #[serde(default)]
        pub group: Option<GroupId>,
    }

    /// Exists while a recovery is part of the way through log entries that the catalog lacked.
    ReplayRow[b'R', ()] {}
}

impl TokenRow {
    pub fn new(name: &str, role: Role, created: Timestamp, by: &str) -> Self {
        let name = name.to_owned();
        let by = by.to_owned();
        Self { name, role, host: None, created, by, invitation: None, revoked: None }
    }
}

impl InvitationRow {
    pub fn state(&self, now: Timestamp) -> InvitationState {
        match self {
            Self { revoked: true, .. } => InvitationState::Revoked,
            Self { used, uses, .. } if used >= uses => InvitationState::Used,
            Self { expires, .. } if now >= *expires => InvitationState::Expired,
            _ => InvitationState::Open,
        }
    }

    pub fn info(self, proof: Digest, now: Timestamp) -> InvitationInfo {
        let state = self.state(now);
        let Self { name, created, by, expires, uses, used, group, .. } = self;
        InvitationInfo { proof, name, state, created, by, expires, uses, used, group }
    }
}
