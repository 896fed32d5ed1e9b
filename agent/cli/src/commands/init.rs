use anyhow::{Context as _, Result};
use holdfast_engine::keys::{Keyring, Secret};
use holdfast_local::Folder;
use holdfast_plumbing::location::is_folder;
use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_protocol::api::{CreateVault, GetVault};
use holdfast_protocol::records::Settings;
use holdfast_protocol::tiers::StorageClass;
use holdfast_session::vault::{self, Vault};
use holdfast_session::{create, enrolment, login};
use serde_json::json;

use super::schedule::UpkeepArgs;
use crate::args::{ClassArg, LockModeArg};
use crate::context::Context;
use crate::exit::Exit;

/// Create a vault, and enrol this machine in it
#[derive(Default, clap::Args)]
#[command(
    after_help = "Examples:\n  holdfast init --vault /mnt/usb/vault --parity 5%\n  holdfast init --stack Holdfast --lock 14d\n  \
                  holdfast init --vault ssh://backup@nas/srv/vault\n  holdfast init --vault s3://BUCKET/PREFIX --schedule\n  \
                  holdfast init --vault https://backup.example.com:8443 --token-file owner-secret"
)]
pub struct Init {
    /// How long nothing can destroy a backup; without Object Lock, only how long the trash keeps one [default: 30d]
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    lock: Option<Seconds>,
    /// Whether the AWS account's administrators are bound by the lock too [default: compliance]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    lock_mode: Option<LockModeArg>,
    /// This machine's name in the vault [default: its host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The average size of a chunk, a power of two [default: 128KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size::<u32>)]
    chunk_size: Option<u32>,
    /// The size of an uploaded object [default: 16MiB, which on a stack grows to 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size::<u32>)]
    pack_size: Option<u32>,
    /// How long an unfinished backup's uploads are kept for it to resume from [default: 7d]
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    lease: Option<Seconds>,
    /// In a folder, keep this much Reed-Solomon parity against bit rot, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse::parity, conflicts_with = "stack")]
    parity: Option<u8>,
    /// Where a vault on a stack keeps its data [default: standard]
    #[arg(long, value_name = "CLASS", ignore_case = true)]
    storage_class: Option<ClassArg>,
    /// Create it even where a disk seems to be missing, such as in an empty mount point
    #[arg(long)]
    on_this_disk: bool,
    #[command(flatten)]
    upkeep: UpkeepArgs,
}

impl Init {
    pub fn with_defaults(host: Option<String>, upkeep: UpkeepArgs) -> Self {
        Self { host, upkeep, ..Self::default() }
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        self.create(context).map(|_| Exit::Done)
    }

    pub fn create<'a>(&self, context: &'a Context) -> Result<Vault<'a>> {
        let settings = self.settings()?;
        let name = vault::own_host_name(self.host.as_deref())?;
        let in_folder =
            context.session.settings.stack.is_none() && context.session.settings.vault.as_deref().is_none_or(is_folder);
        create::check_class(&context.session, &settings, in_folder)?;
        context.session.home.prepare()?;
        if self.parity.is_some() && !in_folder {
            return Err(
                Exit::Usage.with("--parity needs a folder as --vault; on a server, use `holdfast repair --parity`")
            );
        }
        let vault = create::open_new(&context.session, &settings, self.on_this_disk)?;
        if let (Some(percent), Some(_)) = (self.parity, vault.folder()) {
            Folder::keep_parity(&vault.location, percent)?;
        }
        let (keyring, recovery_key) = Keyring::generate(Secret::random());
        let passphrase = context.session.passphrase.choose()?;
        let owner = vault.admin()?;
        owner.call(&CreateVault { settings, keyring: keyring.seal(1, passphrase)?, policy: None })?;

        // The recovery key can never be shown again, so it comes before anything else can fail.
        let location = vault.location.to_string_lossy();
        let recovery_key = recovery_key.reveal();
        let lines = [
            &format!("Created a vault at {location}"),
            "Nobody can read it without the passphrase, or this recovery key. Print the key and keep it safe:",
            &format!("  {}", *recovery_key),
        ];
        context
            .terminal
            .result(json!({"type": "init", "vault": location, "id": vault.id, "recovery_key": *recovery_key}), lines)?;

        create::finish(&vault)?;
        enrolment::save(&vault, &enrolment::add_this_host(&owner, &keyring, name.clone())?)?;
        if let (Some(_), Some(link)) = (self.parity, vault.ssh()) {
            link.repair(self.parity).context("the vault has no parity yet; run `holdfast repair --parity`")?;
        }
        if vault.takes_tokens() {
            login::as_owner(&vault, &owner, &keyring, &name)?;
        }
        if vault.takes_tokens() && context.session.stack()?.is_none() {
            context.terminal.note("note", protection(owner.call(&GetVault {})?.locks));
        }
        self.upkeep.arrange(context, &vault)?;
        Ok(vault)
    }

    fn settings(&self) -> Result<Settings> {
        let default = Settings::default();
        let settings = Settings {
            lock: self.lock.unwrap_or(default.lock),
            lock_mode: self.lock_mode.map_or(default.lock_mode, Into::into),
            lease: self.lease.unwrap_or(default.lease),
            chunk_bytes: self.chunk_size.unwrap_or(default.chunk_bytes),
            pack_bytes: self.pack_size.unwrap_or(default.pack_bytes),
            storage_class: self.storage_class.map_or(default.storage_class, Into::into),
        };
        if settings.storage_class == StorageClass::DeepArchive {
            return Err(Exit::Usage.with("Deep Archive is for a second copy, which `holdfast copy --init` creates"));
        }
        settings.check().map_err(|rule| Exit::Usage.with(rule))?;
        Ok(settings)
    }
}

/// What a server's store does for the new vault.
fn protection(locks: bool) -> &'static str {
    if locks {
        "the server's bucket locks what is backed up, for up to 2.5 lock periods after it was last needed"
    } else {
        "the server's store has no Object Lock: hosts cannot delete backups, but whoever can write to it can"
    }
}
