//! Which vaults a job goes to.

use std::path::PathBuf;

use holdfast_session::Session;

use crate::job::Job;

/// `--vault` overrules a job's vaults, but a `HOLDFAST_VAULT` that happens to be set does not.
pub fn overrules_vaults(session: &Session) -> bool {
    let given = session.settings.vault.as_ref();
    given.is_some_and(|given| std::env::var_os("HOLDFAST_VAULT").is_none_or(|set| *given != set))
}

/// The job's vaults, unless they are overruled.
pub fn vaults_of<'a>(session: &Session, job: &'a Job) -> &'a [PathBuf] {
    if overrules_vaults(session) { &[] } else { &job.vaults }
}
