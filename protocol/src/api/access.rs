//! Creating a vault, and letting people and machines in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, call};
use crate::notice::KeyNotice;
use crate::policy::Policy;
use crate::records::{Sealed, SealedKeyring, Settings};
use crate::{Bytes, Digest, GroupId, HostId, Reach, Seconds, Timestamp};

/// The most machines that may enrol with one invitation.
pub const MAX_INVITATION_USES: u32 = 100_000;
/// The most keyrings that [`ListKeyrings`] returns. Of large ones it returns fewer.
pub const MAX_LISTED_KEYRINGS: usize = 16;

/// What the holder of a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Manages the vault, and may do all that `Restore` may.
    Admin,
    /// Adds snapshots as one host, and lists that host's.
    Backup,
    /// Lists snapshots, and fetches the sealed keyring and packs.
    Restore,
    /// Lists snapshots and reads the vault's state.
    Monitor,
    /// Does what `Monitor` may, and fetches the sealed keyring, under which an administrator's machine keeps its token.
    Unlock,
    /// Brings in another vault's snapshots, and lists snapshots.
    Copy,
    /// Belongs to a limited key. Lists and fetches only what that key opens, and makes tickets for it.
    Read(Reach),
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Backup => "backup",
            Self::Restore => "restore",
            Self::Monitor => "monitor",
            Self::Unlock => "unlock",
            Self::Copy => "copy",
            Self::Read(_) => "read",
        }
    }

    /// How far it reads, if it is limited to a group or a host.
    pub fn reach(self) -> Option<Reach> {
        if let Self::Read(reach) = self { Some(reach) } else { None }
    }
}

/// Creates the vault. Only the owner of the stack, the server or the folder may call it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CreateVault {
    pub settings: Settings,
    pub keyring: SealedKeyring,
    /// The vault's first retention policy, or null for the default.
    #[serde(default)]
    pub policy: Option<Policy>,
}
call!(CreateVault, "create", Done);

/// Adds a token with any role but `Backup`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddToken {
    pub name: String,
    pub role: Role,
    /// The BLAKE3 hash of the token's text. The caller chooses the token, and never sends it.
    pub token: Digest,
}
call!(AddToken, "add-token", Done);

/// Returns one page of the tokens that are not hosts', revoked ones included.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListTokens {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListTokens, "tokens", TokenPage);

/// One page of tokens.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenPage {
    pub tokens: Vec<TokenInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// What the vault knows of a token. It never knows the token itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub digest: Digest,
    pub name: String,
    pub role: Role,
    pub created: Timestamp,
    /// The name of the token that made it.
    pub by: String,
    pub revoked: Option<Timestamp>,
}

/// Revokes every token of this name that is not a host's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeTokens {
    pub name: String,
}
call!(RevokeTokens, "revoke-tokens", Done);

/// A machine that is enrolled in the vault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub id: HostId,
    pub name: String,
}

/// A group of hosts. Its name never changes, and a later group of the same name has another id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub id: GroupId,
    pub name: String,
}

/// Adds a backup token for the host of this name, and creates the host if there is none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddHost {
    pub name: String,
    /// The BLAKE3 hash of the token's text.
    pub token: Digest,
}
call!(AddHost, "add-host", Host);

/// Creates an invitation, with which machines can enrol themselves as hosts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    /// The BLAKE3 hash of the bearer token that `enroll` must be called with.
    pub proof: Digest,
    /// The host's keys, sealed under a key that only the invitation's code yields.
    pub parcel: Bytes,
    pub lifetime: Seconds,
    /// The host to enrol as, new or not, whose earlier tokens then end. Without it the machine proposes a name, and is
    /// always a new host.
    pub name: Option<String>,
    /// How many machines may enrol with it. It must be 1 if `name` is set.
    pub uses: u32,
    /// The group that they join. If null, a host that exists stays in the group that it is in.
    #[serde(default)]
    pub group: Option<GroupId>,
}
call!(Invite, "invite", Invited);

/// The reply to `invite`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invited {
    pub expires: Timestamp,
}

/// Returns one page of invitations. `maintain` removes each a day after it expires.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListInvitations {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListInvitations, "invitations", InvitationPage);

/// One page of invitations.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InvitationPage {
    pub invitations: Vec<InvitationInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// An invitation, and how often it has been used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InvitationInfo {
    pub proof: Digest,
    pub name: Option<String>,
    pub state: InvitationState,
    pub created: Timestamp,
    /// The name of the token that made it.
    pub by: String,
    pub expires: Timestamp,
    pub uses: u32,
    pub used: u32,
    #[serde(default)]
    pub group: Option<GroupId>,
}

/// Whether an invitation can still be used, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InvitationState {
    Open,
    Used,
    Expired,
    Revoked,
}

/// Revokes an invitation. The hosts that have enrolled with it stay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeInvitation {
    pub proof: Digest,
}
call!(RevokeInvitation, "revoke-invitation", InvitationInfo);

/// Enrols a machine as a host, with an invitation as the bearer token. It takes one of the invitation's uses, unless it
/// is a repeat with the same `token`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enroll {
    /// If a host has this name already, the new one gets a number after it.
    pub name: String,
    /// The BLAKE3 hash of the token that the host will use from now on.
    pub token: Digest,
}
call!(Enroll, "enroll", Enrolled);

/// The host that the machine has become, and its keys, sealed as they were in the invitation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enrolled {
    pub host: Host,
    pub parcel: Bytes,
}

/// Stores a new version of the keyring, which must have the next serial. The one before is deleted once its lock ends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetKeyring {
    pub keyring: SealedKeyring,
}
call!(SetKeyring, "set-keyring", Done);

/// Returns the oldest keyrings that are still stored, oldest first. Use it when the newest does not open.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListKeyrings {}
call!(ListKeyrings, "keyrings", Vec<SealedKeyring>);

/// Returns the notice of the newest keyring that is safely stored. A host takes the current key from it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetKeyNotice {}
call!(GetKeyNotice, "key-notice", Option<KeyNotice>);

/// Returns the newest keyring's entries for limited keys. A limited key's token gets only those for its own group or
/// host, and so nothing against which to guess a passphrase.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetGrants {}
call!(GetGrants, "grants", Vec<Sealed>);
