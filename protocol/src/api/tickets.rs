//! Tickets, which let someone with no other credential fetch part of one snapshot. `docs/reference/tickets.md` has the
//! design.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Location, Signed, SnapshotRef, Upload, call};
use crate::pack::Frame;
use crate::records::Sealed;
use crate::{Bytes, Digest, PackId, Seconds, TicketId, Timestamp};

/// The longest that a ticket may last, which is how long the scratch bucket keeps its packs.
pub const MAX_TICKET_LIFETIME: Seconds = Seconds::days(14);
/// The most grants in one [`GrantPacks`]. This many always fit one transaction.
pub const MAX_GRANTS: usize = 16;

/// Creates a ticket, whose id is the first 12 bytes of `token`. It opens nothing until it is issued.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BeginTicket {
    /// The BLAKE3 hash of the ticket's bearer token.
    pub token: Digest,
    pub snapshot: SnapshotRef,
    /// Counted from when it is issued.
    pub lifetime: Seconds,
    pub name: Option<String>,
}
call!(BeginTicket, "begin-ticket", Done);

/// Signs the upload of one of the ticket's own packs, whose ids start with the ticket's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignTicketUpload {
    pub ticket: TicketId,
    pub upload: Upload,
}
call!(SignTicketUpload, "sign-ticket-upload", Signed);

/// Lets a ticket that is not yet issued locate up to [`MAX_GRANTS`] more packs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GrantPacks {
    pub ticket: TicketId,
    pub grants: Vec<Grant>,
}
call!(GrantPacks, "grant-packs", Done);

/// Permission for a ticket to read some frames of one pack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub pack: PackId,
    /// The keys of these frames, sealed to the ticket.
    pub keys: Sealed,
    pub frames: Granted,
}

/// The frames that a grant covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Granted {
    /// Frames of one of the vault's packs, by number, since compaction moves them.
    Vault(Vec<u16>),
    /// The frames of one of the ticket's own packs.
    Own(Vec<Frame>),
}

/// Makes the ticket work, and starts its lifetime.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssueTicket {
    pub ticket: TicketId,
    /// The top of its manifest, sealed to the ticket.
    pub root: Sealed,
    /// What it shares, sealed to the key of whoever shares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Sealed>,
}
call!(IssueTicket, "issue-ticket", TicketInfo);

/// Ends a ticket for good.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeTicket {
    pub ticket: TicketId,
}
call!(RevokeTicket, "revoke-ticket", TicketInfo);

/// Returns one page of tickets, in no particular order: all for an administrator, and otherwise the caller's own.
/// Those that ended without being issued are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListTickets {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ListTickets, "tickets", TicketPage);

/// One page of tickets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TicketPage {
    pub tickets: Vec<TicketInfo>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// A ticket, which lets someone with no other credential fetch part of one snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TicketInfo {
    pub id: TicketId,
    pub name: Option<String>,
    pub snapshot: SnapshotRef,
    /// The name of the token that made it.
    pub by: String,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// Its last use in the audit log.
    pub used: Option<Timestamp>,
    pub state: TicketState,
    /// As it was issued with, for as long as the vault keeps its snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Sealed>,
}

/// Whether a ticket works, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TicketState {
    Unfinished,
    Active,
    Expired,
    Revoked,
    /// The vault has been recovered since, or the snapshot is gone.
    Void,
}

/// Returns the root that a ticket was issued with. Only the ticket's own token may call it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenTicket {}
call!(OpenTicket, "open-ticket", Sealed);

/// Like `locate`, but only a ticket's token may call it. A pack that was not granted is refused, and the keys are the
/// grant's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LocateGranted {
    pub packs: Vec<PackId>,
}
call!(LocateGranted, "locate-granted", Vec<Option<Location>>);
