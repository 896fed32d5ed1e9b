//! Looking up a vault's tickets.

use anyhow::{Result, bail};
use holdfast_engine::{Client, keys};
use holdfast_plumbing::location::as_ssh_url;
use holdfast_protocol::api::{ListTickets, TicketInfo};

use crate::error::Error;

/// Fails for a vault that a ticket cannot name. Its holder has no account on the vault's machine, and must not be made to
/// log in wherever a ticket says.
pub fn check_location(location: &str) -> Result<()> {
    if as_ssh_url(location.as_ref()).is_none() {
        return Ok(());
    }
    let advice = "a ticket needs a URL that anyone can reach, and ssh:// is not one; run `holdfast serve` on the vault's \
                  machine and share from its URL, or send what `holdfast export` makes";
    Err(Error::InvalidSetting(advice.to_owned()).into())
}

/// Oldest first.
pub fn all(client: &Client) -> Result<Vec<TicketInfo>> {
    let mut tickets = client.pages(|after| ListTickets { after }, |page| (page.tickets, page.next))?;
    tickets.sort_by_key(|ticket| (ticket.created, ticket.id));
    Ok(tickets)
}

/// `given` is a ticket or the start of its id. No error repeats `given`, which may be most of a ticket.
pub fn pick<'a>(tickets: &'a [TicketInfo], given: &str) -> Result<&'a TicketInfo> {
    let prefix =
        keys::Ticket::parse(given).map_or_else(|_| given.trim().to_lowercase(), |whole| whole.id().to_string());
    let found = tickets.iter().filter(|ticket| !prefix.is_empty() && ticket.id.to_string().starts_with(&prefix));
    match found.collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => bail!("there is no such ticket; `holdfast ticket list` lists them"),
        ref several => {
            Err(Error::Ambiguous(format!("{} tickets' ids start like that; give more digits", several.len())).into())
        }
    }
}
