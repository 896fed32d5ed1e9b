//! Creating a vault, and letting people and machines in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, call};
use crate::log::Entry;
use crate::records::{SealedKeyring, Settings};
use crate::{Bytes, Digest, HostId, Seconds, Timestamp};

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
}

/// For the stack's or the folder's owner alone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CreateVault {
    pub settings: Settings,
    pub keyring: SealedKeyring,
}
call!(CreateVault, "create", Done);

/// Adds a token with any role but `Backup`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddToken {
    pub name: String,
    pub role: Role,
    /// [`Digest::of`] the token's text.
    pub token: Digest,
}
call!(AddToken, "add-token", Done);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub id: HostId,
    pub name: String,
}

/// An administrator gives a backup token to the host of this name, which is created if need be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddHost {
    pub name: String,
    pub token: Digest,
}
call!(AddHost, "add-host", Host);

/// Leaves a one-time invitation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    /// [`Digest::of`] the bearer token that [`Enroll`] must come with.
    pub proof: Digest,
    /// The host's keys, sealed under a key that only the invitation's code yields.
    pub parcel: Bytes,
    pub lifetime: Seconds,
    /// The host to enrol as, new or not. Without it the machine proposes a name, and is always a new host.
    pub name: Option<String>,
}
call!(Invite, "invite", Invited);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invited {
    pub expires: Timestamp,
}

/// Uses up the invitation whose proof is the bearer token. Only the same `token` can ask again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enroll {
    /// If a host has this name already, the new one gets a number after it.
    pub name: String,
    pub token: Digest,
}
call!(Enroll, "enroll", Enrolled);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Enrolled {
    pub host: Host,
    pub parcel: Bytes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListHosts {
    pub after: Option<Bytes>,
}
call!(ListHosts, "hosts", HostPage);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostPage {
    pub hosts: Vec<Host>,
    pub next: Option<Bytes>,
}

/// Stores the keyring with the next serial. The one before is deleted once its lock ends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetKeyring {
    pub keyring: SealedKeyring,
}
call!(SetKeyring, "set-keyring", Done);

/// Replies with the first keyrings that are still stored, oldest first, for when the newest does not open.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListKeyrings {}
call!(ListKeyrings, "keyrings", Vec<SealedKeyring>);

/// One page of the audit log, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReadLog {
    pub after: Option<Bytes>,
}
call!(ReadLog, "log", LogPage);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub entries: Vec<Entry>,
    pub next: Option<Bytes>,
}
