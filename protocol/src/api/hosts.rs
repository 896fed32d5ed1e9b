//! What becomes of a host after it has enrolled, and how much it may store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Host, call};
use crate::{Bytes, HostId, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    Active,
    /// It is shut out, and retention leaves its snapshots alone.
    Revoked {
        at: Timestamp,
    },
    /// It is shut out. Its snapshots all stay until `until`, and then go to the trash.
    Retired {
        at: Timestamp,
        until: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostInfo {
    pub id: HostId,
    pub name: String,
    /// When it first enrolled.
    pub enrolled: Timestamp,
    pub state: HostState,
}

impl HostInfo {
    pub fn host(&self) -> Host {
        Host { id: self.id, name: self.name.clone() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListHosts {
    pub after: Option<Bytes>,
}
call!(ListHosts, "hosts", HostPage);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostPage {
    pub hosts: Vec<HostInfo>,
    pub next: Option<Bytes>,
}

/// Ends a host's tokens and leases, and freezes its retention. A new token makes it active again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeHost {
    pub host: HostId,
}
call!(RevokeHost, "revoke-host", HostInfo);

/// Ends a host's tokens and leases, and sets the day on which its snapshots go.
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
    pub after: Option<Bytes>,
}
call!(QuarantineUploads, "quarantine-uploads", Quarantined);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Quarantined {
    pub frames: u64,
    pub bytes: u64,
    pub next: Option<Bytes>,
}

/// What one host may add in a day, which begins at midnight UTC. Null is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    pub upload_bytes: Option<u64>,
    pub snapshots: Option<u64>,
}

/// The quota of a host, or the one that the vault gives each host.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GetQuota {
    pub host: Option<HostId>,
}
call!(GetQuota, "quota", QuotaInForce);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaInForce {
    pub quota: Quota,
    /// The host follows the vault, or the vault has set none.
    pub inherited: bool,
    /// What the host has used today. Both are 0 for the vault.
    pub used_upload_bytes: u64,
    pub used_snapshots: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetQuota {
    pub host: Option<HostId>,
    /// Null goes back to inheriting.
    pub quota: Option<Quota>,
}
call!(SetQuota, "set-quota", Done);
