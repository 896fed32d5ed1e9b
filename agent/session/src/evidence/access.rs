//! Who read or shared which snapshot.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::api::{HostInfo, MAX_TICKET_LIFETIME, ReadTicketLog, SnapshotRead};
use holdfast_protocol::log::Event;
use holdfast_protocol::{SnapshotId, TicketId, Timestamp};

pub struct Access {
    pub time: Timestamp,
    /// The name of a token or a ticket.
    pub by: String,
    /// The command that read, or else `share`, `ticket_used` or `ticket_revoked`.
    pub action: &'static str,
    /// These two are unknown only for a ticket that was revoked long after it had expired.
    pub host: Option<String>,
    pub snapshot: Option<SnapshotId>,
    pub ticket: Option<TicketId>,
    pub ticket_name: Option<String>,
}

impl Access {
    pub(super) fn of_read(host: &HostInfo, SnapshotRead { time, by, snapshot, kind }: SnapshotRead) -> Self {
        let host = Some(host.name.clone());
        Self { time, by, action: kind.name(), host, snapshot: Some(snapshot), ticket: None, ticket_name: None }
    }
}

/// What was done with tickets for the snapshots of `hosts`, or with all tickets if those are `all_hosts`.
pub fn shares(client: &Client, period: &Range<Timestamp>, hosts: &[HostInfo], all_hosts: bool) -> Result<Vec<Access>> {
    // Only a ticket's first entry names its snapshot, and that may lie before the period.
    let from = period.start - MAX_TICKET_LIFETIME;
    let names = BTreeMap::from_iter(hosts.iter().map(|host| (host.id, &host.name)));
    let mut issued = BTreeMap::new();
    let mut found = Vec::new();
    for entry in client.pages(|after| ReadTicketLog { from, after }, |page| (page.entries, page.next))? {
        let time = entry.date();
        let (action, ticket) = match entry.event {
            Event::TicketIssued { ticket, name, snapshot, .. } => {
                issued.insert(ticket, (snapshot, name));
                ("share", ticket)
            }
            Event::TicketUsed { ticket } => ("ticket_used", ticket),
            Event::TicketRevoked { ticket } => ("ticket_revoked", ticket),
            _ => continue,
        };
        let known = issued.get(&ticket);
        let host = known.and_then(|(snapshot, _)| names.get(&snapshot.host)).map(|name| name.to_string());
        if period.contains(&time) && (all_hosts || host.is_some()) {
            let snapshot = known.map(|(snapshot, _)| snapshot.id);
            let ticket_name = known.and_then(|(_, name)| name.clone());
            found.push(Access { time, by: entry.actor, action, host, snapshot, ticket: Some(ticket), ticket_name });
        }
    }
    Ok(found)
}
