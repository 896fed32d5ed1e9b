//! Reading the audit log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call;
use crate::log::Entry;
use crate::{Bytes, Timestamp};

/// Returns one page of the audit log, oldest entry first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReadLog {
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ReadLog, "log", LogPage);

/// One page of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub entries: Vec<Entry>,
    /// Pass this as `after` for the next page. It is null on the last page.
    pub next: Option<Bytes>,
}

/// Returns one page of the audit log's entries about tickets, oldest first. A page may be empty.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadTicketLog {
    pub from: Timestamp,
    /// The `next` of the page before, or null for the first page.
    pub after: Option<Bytes>,
}
call!(ReadTicketLog, "ticket-log", LogPage);
