//! Keeping the token of a limited key to what that key opens.
//!
//! It goes by the scope that each sealed key and root names, so the API and the cryptography always agree, also in a
//! catalog that has been rebuilt.

use holdfast_protocol::api::{ApiError, ErrorCode};
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{HostId, PackId, Reach};

use crate::base::error::Result;
use crate::storage::rows::{HostRow, PackRow, TokenRow};

pub fn may_open(who: &TokenRow, sealed: &Sealed) -> bool {
    who.role.reach().is_none_or(|reach| reach.covers(sealed.scope))
}

/// A pack that is missing, or has no sealed frames, is in no scope.
pub fn check_pack(who: &TokenRow, id: PackId, row: Option<&PackRow>) -> Result<()> {
    let is_covered = |row: &PackRow| !row.keys.is_empty() && row.keys.iter().all(|key| may_open(who, key));
    if who.role.reach().is_none() || row.is_some_and(is_covered) {
        return Ok(());
    }
    Err(ApiError::new(ErrorCode::Forbidden, format!("this key does not read pack {id}")))
}

/// A restore asks whether a snapshot's host was ever revoked, so a group's key also sees those that have left it.
pub fn may_see_host(who: &TokenRow, id: HostId, row: &HostRow) -> bool {
    match who.role.reach() {
        None => true,
        Some(Reach::Host(own)) => own == id,
        Some(Reach::Group(group)) => {
            let info = row.info(id);
            info.group == Some(group) || info.last_revoked.is_some()
        }
    }
}

/// A group's key still reads the earlier snapshots of a host that has left it, but learns nothing more of that host.
pub fn may_watch_host(who: &TokenRow, id: HostId, row: &HostRow) -> bool {
    match who.role.reach() {
        None => true,
        Some(Reach::Host(own)) => own == id,
        Some(Reach::Group(group)) => row.group() == Some(group),
    }
}
