//! The options that every command takes.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use holdfast_plumbing::parse;
use holdfast_protocol::Seconds;
use holdfast_session::ssh::SshSettings;
use holdfast_session::{Limits, LogSettings, SessionSettings};

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Globals {
    /// A folder, ssh://user@host/path, a vault's URL or s3://bucket/prefix [default: what `holdfast default` shows]
    #[arg(long, global = true, env = "HOLDFAST_VAULT")]
    vault: Option<PathBuf>,
    /// Act as the owner of this deployed stack, using your AWS credentials
    #[arg(long, global = true, value_name = "NAME")]
    stack: Option<String>,
    /// Read the passphrase from this file's first line, instead of HOLDFAST_PASSWORD or a prompt
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "password_command")]
    password_file: Option<PathBuf>,
    /// Read the passphrase from the first line that this shell command prints
    #[arg(long, global = true, value_name = "COMMAND")]
    password_command: Option<String>,
    /// Let a replaced passphrase open the keyring from before the change, while the vault still has it
    #[arg(long, global = true, hide_short_help = true)]
    old_keyring: bool,
    /// Read a token for the vault's URL from this file, instead of HOLDFAST_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Run this instead of `ssh` to reach an ssh:// vault, such as 'ssh -i ~/.ssh/backup'
    #[arg(long, global = true, value_name = "COMMAND", alias = "rsh", hide_short_help = true)]
    #[arg(env = "HOLDFAST_SSH_COMMAND", hide_env_values = true)]
    ssh_command: Option<String>,
    /// Where Holdfast is on the machine of an ssh:// vault [default: holdfast, on that account's PATH]
    #[arg(long, global = true, value_name = "PATH", alias = "remote-path", hide_short_help = true)]
    #[arg(env = "HOLDFAST_REMOTE_PROGRAM", hide_env_values = true)]
    remote_program: Option<String>,
    /// How long to retry a request that keeps failing
    #[arg(long, global = true, value_name = "PERIOD", default_value = "5m", value_parser = parse::short_period)]
    retry_for: Seconds,
    /// Try a request again when nothing has moved for this long
    #[arg(long, global = true, value_name = "PERIOD", default_value = "45s", value_parser = parse::short_period)]
    stall_timeout: Seconds,
    #[command(flatten)]
    limits: LimitArgs,
    /// How many threads hash, compress and encrypt [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print JSON, one value to a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress bar and no summary
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Log phases, timings and retries to standard error; -vv logs every request too
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Add the log to the end of this file instead, with the warnings and errors
    #[arg(long, global = true, value_name = "FILE")]
    log_file: Option<PathBuf>,
}

#[derive(clap::Args)]
struct LimitArgs {
    /// Send at most this many bytes a second, such as 500K or 2M; 0 for no limit
    #[arg(long, global = true, value_name = "RATE", value_parser = parse::rate)]
    limit_upload: Option<u64>,
    /// Fetch at most this many bytes a second
    #[arg(long, global = true, value_name = "RATE", value_parser = parse::rate)]
    limit_download: Option<u64>,
    /// Run at the lowest CPU and I/O priority
    #[arg(long, global = true)]
    background: bool,
}

impl Globals {
    pub fn into_settings(self) -> SessionSettings {
        let LimitArgs { limit_upload, limit_download, background } = self.limits;
        SessionSettings {
            vault: self.vault,
            stack: self.stack,
            password_file: self.password_file,
            password_command: self.password_command,
            old_keyring: self.old_keyring,
            token_file: self.token_file,
            ssh: SshSettings { command: self.ssh_command, remote_program: self.remote_program },
            retry_for: self.retry_for,
            stall_timeout: self.stall_timeout,
            limits: Limits { upload: limit_upload, download: limit_download, background },
            threads: self.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
            log: LogSettings { verbosity: self.verbose, file: self.log_file },
        }
    }
}
