//! How a host learns which group it is in. It takes that only from its invitation and from a key holder's signature.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ErrorCode, FetchPlacement, JobsProblem};
use holdfast_protocol::pushed::Placement;

use crate::home::Enrolment;
use crate::vault::Vault;

/// Puts a placement in the enrolment, if it is signed, is for this host, and is later than the last.
pub fn take(vault: VaultId, enrolment: &mut Enrolment, placement: Placement) -> Result<(), JobsProblem> {
    if !enrolment.keys.trusts_placement(vault, &placement) {
        return Err(JobsProblem::NotSigned);
    }
    if placement.host != *enrolment.original() {
        return Err(JobsProblem::ForAnother);
    }
    let terms = &mut enrolment.keys.terms;
    if Some(placement.issued) <= terms.moved {
        return Err(JobsProblem::Older);
    }
    terms.group = placement.group;
    terms.moved = Some(placement.issued);
    terms.group_jobs = placement.group_jobs;
    Ok(())
}

/// Brings the enrolment's group up to date before a backup. Call it once the enrolment has the vault's current keys.
pub fn follow(vault: &Vault, client: &Client, enrolment: &mut Enrolment) -> Result<()> {
    let placement = match client.call(&FetchPlacement {}) {
        // A stack or a server from before there were groups has no such call.
        Err(error) if error.code() == Some(ErrorCode::NotFound) => None,
        placement => placement?,
    };
    let Some(placement) = placement.filter(|placement| Some(placement.issued) != enrolment.keys.terms.moved) else {
        return Ok(());
    };
    let report = &vault.session.report;
    if let Err(problem) = take(vault.id, enrolment, placement) {
        report.warn(format!("this host stays in its group, since the move that the vault offers {problem}"));
    } else if let Err(error) = vault.session.home.save_enrolment(vault.id, enrolment) {
        report.warn(format!("this host's move to another group was not saved: {error:#}"));
    }
    Ok(())
}
