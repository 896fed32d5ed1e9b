//! Giving a host that is new to a replica the longer retention that it has in the source.

use holdfast_protocol::api::{ErrorCode, GetPolicy, SetPolicy};
use holdfast_protocol::records::Snapshot;

use crate::{Client, Result};

/// Call it with the host's first snapshot in the replica. Only an administrator of the replica may set a policy there.
pub fn apply_to_replica(source: &Client, replica: &Client, first: &Snapshot) -> Result<()> {
    let host = Some(first.host);
    let theirs = source.call(&GetPolicy { host })?;
    if theirs.inherited {
        return Ok(());
    }
    let ours = match replica.call(&GetPolicy { host }) {
        Err(error) if error.code() == Some(ErrorCode::Forbidden) => {
            replica.report.warn(format!(
                "{0} has a policy of its own or of its group, which a copy token cannot set in the replica; have an \
                 administrator run `holdfast policy set --host {0}` there",
                first.host_name
            ));
            return Ok(());
        }
        ours => ours?,
    };
    // No source can make the replica keep less.
    let policy = ours.policy.keeping_both(&theirs.policy);
    if ours.inherited && policy != ours.policy {
        replica.call(&SetPolicy { host, policy: Some(policy) })?;
    }
    Ok(())
}
