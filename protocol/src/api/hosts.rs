//! The calls that list, revoke and retire hosts, detect their clones, and set their quotas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Host, call};
use crate::{Bytes, Digest, GroupId, HostId, Timestamp};

/// How many clones may share one enrolment, not counting those that are retired.
pub const MAX_CLONES: usize = 250;

/// Whether a host may still back up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    Active,
    /// Its tokens no longer work, and retention leaves its snapshots alone.
    Revoked {
        at: Timestamp,
    },
    /// Its tokens no longer work. Its snapshots all stay until `until`, and then go to the trash.
    Retired {
        at: Timestamp,
        until: Timestamp,
    },
}

/// A host, and the state of its enrolment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostInfo {
    pub id: HostId,
    pub name: String,
    /// When it first enrolled.
    pub enrolled: Timestamp,
    pub state: HostState,
    /// When it was last revoked, even if it has enrolled again or been retired since.
    #[serde(default)]
    pub last_revoked: Option<Timestamp>,
    /// If set, the time of a revocation. Retention keeps all its snapshots up to then, even if it has enrolled again,
    /// until `unfreeze-host` is called.
    #[serde(default)]
    pub frozen: Option<Timestamp>,
    /// The host whose enrolment it was cloned from. They share one quota, and are revoked together.
    #[serde(default)]
    pub clone_of: Option<HostId>,
    #[serde(default)]
    pub group: Option<GroupId>,
    /// It is known only from imported snapshots, so no backups are expected of it. `enrolled` is when it was added.
    #[serde(default)]
    pub never_enrolled: bool,
}

impl HostInfo {
    pub fn host(&self) -> Host {
        Host { id: self.id, name: self.name.clone() }
    }
}

/// Returns one page of hosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListHosts {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListHosts, "hosts", HostPage);

/// One page of hosts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostPage {
    pub hosts: Vec<HostInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// Ends a host's tokens and leases and the invitation that it came by, and freezes its retention and its trash. It does
/// the same to every active host that shares its enrolment. A new token makes a host active again, and the freeze lasts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeHost {
    pub host: HostId,
}
call!(RevokeHost, "revoke-host", HostInfo);

/// Applies retention again to the snapshots that a host had when it was revoked. It must have enrolled again since.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnfreezeHost {
    pub host: HostId,
}
call!(UnfreezeHost, "unfreeze-host", HostInfo);

/// Ends a host's tokens and leases, and sets the time at which its snapshots go to the trash.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RetireHost {
    pub host: HostId,
    pub until: Timestamp,
}
call!(RetireHost, "retire-host", HostInfo);

/// Keeps the file data that a host uploaded from being offered to any backup, until a key holder has checked it.
/// Repeat the call with each `next`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QuarantineUploads {
    pub host: HostId,
    /// Backups that were committed before this are left alone.
    pub since: Timestamp,
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(QuarantineUploads, "quarantine-uploads", Quarantined);

/// How much one call of `quarantine-uploads` put in quarantine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Quarantined {
    pub frames: u64,
    pub bytes: u64,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// What a machine reports about itself, to tell it from its clones. Any of it may change on one machine, or be the same
/// on two.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    /// Its host name.
    pub name: String,
    /// A hash of the id that its operating system gave it, if any.
    pub id: Option<Digest>,
    /// A hash of where the enrolment is kept: the folder, and the hardware if that can be told.
    pub place: Digest,
}

/// A host calls this before each backup, so that two machines with one token are noticed. One of them then becomes a
/// new host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckIn {
    pub machine: Machine,
    /// The `count` of the last reply that this machine got, or 0.
    pub count: u64,
    /// The BLAKE3 hash of a new token, which the machine gets if it becomes a new host. A repeat with the same one
    /// changes nothing.
    pub token: Digest,
}
call!(CheckIn, "check-in", CheckedIn);

/// The reply to `check-in`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckedIn {
    /// The number to send with the next check-in.
    pub count: u64,
    /// The host that the machine has become, if it has. It must use the new token from now on.
    pub new_host: Option<Host>,
}

/// Returns whether another machine has checked in with this token since this one did. It changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IsDisplaced {
    pub machine: Machine,
    pub count: u64,
}
call!(IsDisplaced, "is-displaced", bool);

/// What one host may add in a day, which begins at midnight UTC. Null is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    pub upload_bytes: Option<u64>,
    pub snapshots: Option<u64>,
    /// A host is not held to `upload_bytes` until it has uploaded this much in all, which is room for its first backups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_upload_bytes: Option<u64>,
}

impl Quota {
    /// What a new vault gives each host. It is meant to stop only a machine that has gone wrong.
    pub const FOR_NEW_VAULTS: Self =
        Self { upload_bytes: Some(1 << 40), snapshots: Some(1000), first_upload_bytes: Some(10 << 40) };
}

/// Returns the quota of a host or, if `host` is null, the one that the vault gives each host.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetQuota {
    pub host: Option<HostId>,
}
call!(GetQuota, "quota", QuotaInForce);

/// The quota that applies, and how much of it is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaInForce {
    pub quota: Quota,
    /// Whether the host has the vault's quota, or the vault has set none.
    pub inherited: bool,
    /// The name of the host's group, if the quota is that group's.
    #[serde(default)]
    pub group: Option<String>,
    /// What the host has used today. Both are 0 for the vault.
    pub used_upload_bytes: u64,
    pub used_snapshots: u64,
}

/// Sets the quota of a host or, if `host` is null, the one that the vault gives each host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetQuota {
    pub host: Option<HostId>,
    /// If null, a host goes back to its group's setting or the vault's, and the vault to having no quota.
    pub quota: Option<Quota>,
}
call!(SetQuota, "set-quota", Done);
