use std::ffi::OsString;
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Result, bail};
use holdfast_import::restic::{Location, Store, variables};
use zeroize::Zeroizing;

use super::common::ImportArgs;
use crate::context::Context;
use crate::exit::Exit;

const EXAMPLES: &str =
    "restic's password comes from RESTIC_PASSWORD_COMMAND, RESTIC_PASSWORD_FILE or RESTIC_PASSWORD, or \
                        else from a prompt.

Examples:
  holdfast import restic /srv/restic-repo --dry-run
  holdfast import restic /srv/restic-repo --host laptop
  holdfast import restic s3:s3.amazonaws.com/old-backups --from-aws-profile restic";

/// Import the snapshots of a restic repository, which is only read
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Restic {
    /// A folder or s3:HOST/BUCKET/PREFIX, as restic spells it [default: RESTIC_REPOSITORY or RESTIC_REPOSITORY_FILE]
    #[arg(value_name = "REPO")]
    source: Option<OsString>,
    /// Read the repository's bucket with this AWS profile, if the vault needs other credentials
    #[arg(long, value_name = "NAME")]
    from_aws_profile: Option<String>,
    /// The repository has no password
    #[arg(long)]
    insecure_no_password: bool,
    #[command(flatten)]
    common: ImportArgs,
}

impl Restic {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = self.source.map_or_else(variables::repository, |given| Ok(Some(given)))?;
        let location = location.ok_or_else(|| Exit::Usage.with("name the repository, or set RESTIC_REPOSITORY"))?;
        let store = Store::open(&Location::parse(&location)?, self.from_aws_profile.as_deref())?;
        let password = if self.insecure_no_password { Zeroizing::default() } else { password(context)? };
        let (workers, report) = (context.session.workers(), Arc::clone(&context.report));
        let unlocked = holdfast_import::restic::Restic::unlock(store, &password, workers, report)?;
        drop(password);
        let mut repository = unlocked.ok_or_else(|| Exit::Denied.with("the restic repository's password is wrong"))?;
        self.common.run(context, &mut repository)
    }
}

fn password(context: &Context) -> Result<Zeroizing<Vec<u8>>> {
    if let Some(password) = variables::password()? {
        return Ok(password);
    }
    let frontend = &context.session.frontend;
    match frontend.is_attended().then(|| frontend.ask_secret("restic's password: ")) {
        Some(Ok(typed)) => Ok(typed.as_bytes().to_vec().into()),
        Some(Err(error)) if error.kind() == ErrorKind::Interrupted => Err(Exit::Interrupted.with("interrupted")),
        _ => {
            bail!("this needs restic's password: set RESTIC_PASSWORD, RESTIC_PASSWORD_FILE or RESTIC_PASSWORD_COMMAND")
        }
    }
}
