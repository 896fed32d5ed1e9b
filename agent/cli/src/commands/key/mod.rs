mod add;
mod people;
mod request;
mod secrets;
mod unlocked;

use anyhow::Result;
use holdfast_session::vault::Vault;

use self::unlocked::InReplica;
use crate::context::Context;
use crate::exit::Exit;

/// Give people keys of their own, change passphrases, and rotate the encryption key
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  holdfast key test\n  holdfast key add bob\n  holdfast key list\n  \
                        holdfast key remove bob\n  holdfast key passwd")]
pub enum Key {
    /// Check that a passphrase or the recovery key opens the vault
    #[command(after_help = "It exits 12 if it does not.\n\n\
                            Examples:\n  holdfast key test\n  holdfast key test --password-file recovery-key.txt")]
    Test,
    Add(add::Add),
    /// List the people who have keys, and what each reads
    #[command(after_help = "Example:\n  holdfast key list")]
    List,
    Remove(people::Remove),
    Request(request::Request),
    #[command(visible_alias = "reset")]
    Passwd(secrets::Passwd),
    /// Add a key for hosts to encrypt to from their next backup. Earlier snapshots stay readable
    #[command(after_help = "Example:\n  holdfast key rotate")]
    Rotate {
        #[command(flatten)]
        replica: InReplica,
    },
}

impl Key {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = Vault::open(&context.session)?;
        match self {
            Self::Test => secrets::test(context, &vault),
            Self::Add(add) => add.run(context, &vault),
            Self::List => people::list(context, &vault),
            Self::Remove(remove) => remove.run(context, &vault),
            Self::Request(request) => request.run(context, &vault),
            Self::Passwd(passwd) => passwd.run(context, &vault),
            Self::Rotate { replica } => secrets::rotate(context, &vault, &replica),
        }?;
        Ok(Exit::Done)
    }
}
