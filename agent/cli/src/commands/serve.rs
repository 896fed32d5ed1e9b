use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use holdfast_control::{Notice, alert_json};
use holdfast_plumbing::{parse, run_reports, text};
use holdfast_protocol::Seconds;
use holdfast_server::{
    CertificateFiles, FinishedRun, Observer, Overview, Periods, Server, Settings, SshSettings, serve_ssh,
};
use holdfast_session::ssh::Access;
use holdfast_session::vault;
use serde_json::json;

use super::alerts;
use crate::context::Context;
use crate::exit::Exit;
use crate::platform;
use crate::terminal::Terminal;

/// Serve a folder or a bucket to hosts, and look after it, as the stack does on AWS
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast serve /srv/vault\n  \
                        holdfast serve /srv/vault --listen 0.0.0.0:8443 --name backup.example.com\n  \
                        holdfast serve s3://backups --state /var/lib/holdfast")]
pub struct Serve {
    /// A folder that holds a vault or is to get one, or s3://BUCKET
    #[arg(required_unless_present = "ssh", required_if_eq_any = [("ssh", "write-only"), ("ssh", "tokens")])]
    store: Option<PathBuf>,
    /// Be the far end of one connection to an ssh:// vault, and allow it this much; see `holdfast host ssh-key`
    #[arg(long, value_name = "ACCESS", conflicts_with_all = NOT_OVER_SSH)]
    ssh: Option<AccessArg>,
    /// The address and port. Beyond loopback it always speaks TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// A name or address by which hosts reach it. It turns on TLS. May be repeated [default: the host name]
    #[arg(long)]
    name: Vec<String>,
    /// A certificate chain in PEM, instead of one that it makes itself and pins in its URL
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Where it keeps the owner's secret, its key and a bucket's catalog [default: `server` in the config folder]
    #[arg(long, value_name = "FOLDER")]
    state: Option<PathBuf>,
    /// How often it applies the policy and gives space back
    #[arg(long, value_name = "PERIOD", default_value = "1d", value_parser = interval)]
    maintain_every: Seconds,
    /// How often it checks that all is there, and reads a share of it
    #[arg(long, value_name = "PERIOD", default_value = "1d", value_parser = interval)]
    verify_every: Seconds,
    /// How often it raises and sends alerts
    #[arg(long, value_name = "PERIOD", default_value = "5m", value_parser = interval)]
    watch_every: Seconds,
    /// Says where alerts go: mail, a webhook and a heartbeat [default: alerts.toml in the config folder]
    #[arg(long, value_name = "FILE")]
    alerts_file: Option<PathBuf>,
    /// Read a URL to post alerts to from this file, instead of HOLDFAST_WEBHOOK or the alerts file
    #[arg(long, value_name = "FILE")]
    webhook_file: Option<PathBuf>,
}

const NOT_OVER_SSH: [&str; 10] = [
    "listen",
    "name",
    "tls_cert",
    "tls_key",
    "state",
    "maintain_every",
    "verify_every",
    "watch_every",
    "alerts_file",
    "webhook_file",
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum AccessArg {
    /// Only adding backups or copies
    WriteOnly,
    /// Whatever each call's token allows
    Tokens,
    /// Everything, with no token, and in any folder unless one is named
    Full,
}

fn interval(text: &str) -> Result<Seconds, String> {
    let period = Some(parse::short_period(text)?).filter(|period| (Seconds(1)..=Seconds::days(7)).contains(period));
    period.ok_or_else(|| "expected a period from 1s to 7d".to_owned())
}

impl Serve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.store.as_deref().map(vault::check_location).transpose()?;
        if let Some(access) = self.ssh {
            return serve_connection(context, access, self.store);
        }
        context.stop_gently()?;
        let server = Server::open(self.into_settings(context)?, context.terminal.clone())?;
        announce(&context.terminal, server.overview()?)?;
        server.run(|| context.report.check_interrupt().is_err())?;
        Ok(Exit::Done)
    }

    fn into_settings(self, context: &Context) -> Result<Settings> {
        let webhook_url = match &self.webhook_file {
            Some(path) => Some(text::read_secret(path)?),
            None => text::variable("HOLDFAST_WEBHOOK")?,
        };
        let mut names = self.name;
        if names.is_empty() && !self.listen.ip().is_loopback() {
            names.push(vault::host_name(None)?);
        }
        Ok(Settings {
            store: self.store.unwrap_or_default(),
            listen: self.listen,
            names,
            certificate: self.tls_cert.zip(self.tls_key).map(|(chain, key)| CertificateFiles { chain, key }),
            state_folder: self.state.unwrap_or_else(|| context.session.home.server_state()),
            periods: Periods { maintain: self.maintain_every, verify: self.verify_every, alerts: self.watch_every },
            alerts_file: self.alerts_file.or(Some(context.session.home.alerts_file()).filter(|file| file.exists())),
            webhook_url,
        })
    }
}

fn serve_connection(context: &Context, access: AccessArg, folder: Option<PathBuf>) -> Result<Exit> {
    if io::stdin().is_terminal() {
        return Err(
            Exit::Usage.with("this is for sshd to start; on the other machine, give --vault ssh://USER@HOST/PATH")
        );
    }
    let access = match access {
        AccessArg::WriteOnly => Access::WriteOnly,
        AccessArg::Tokens => Access::Tokens,
        AccessArg::Full => Access::Full,
    };
    let home = &context.session.home;
    let check_mounted = &|folder: &Path| vault::disk::check_mounted(home, folder, "init");
    let settings = SshSettings { access, folder, channels: alerts::channels(context), check_mounted };
    if let Some(changed) = serve_ssh(settings, &mut io::stdin().lock(), &mut platform::raw_output()?)? {
        vault::disk::remember(home, &changed);
        alerts::send_after_command(context, &changed);
    }
    Ok(Exit::Done)
}

fn announce(terminal: &Terminal, Overview { url, vault_urls, locks, owner_secret_file }: Overview) -> Result<()> {
    let secret_file = owner_secret_file.to_string_lossy();
    let mut lines = vec![format!("Serving at {url}")];
    lines.extend(vault_urls.iter().map(|vault| format!("Vault: {vault}")));
    lines.push(if locks {
        "The bucket has Object Lock, and has just refused to delete a locked object".to_owned()
    } else {
        "Nothing is locked: hosts cannot delete backups, but whoever can write to the store can".to_owned()
    });
    lines.push(format!("The owner's secret is in {secret_file}"));
    if vault_urls.is_empty() {
        lines.push(format!("With a copy of it, create a vault: holdfast init --vault {url} --token-file FILE"));
    }
    let json =
        json!({"type": "serving", "url": url, "vaults": vault_urls, "locks": locks, "owner_secret_file": secret_file});
    terminal.result(json, lines)
}

impl Observer for Terminal {
    fn run_finished(&self, run: &FinishedRun) {
        tracing::info!("{}", run.headline());
        let mut lines = vec![run.headline()];
        lines.extend(run_reports::damage_lines(run.report));
        // Output that cannot be written is no reason to stop looking after the vault.
        let _ = self.result(run.json(), lines);
    }

    fn alerts_changed(&self, notice: &Notice) -> Result<(), String> {
        tracing::info!(vault = %notice.vault, "{}", notice.text());
        let alerts: Vec<_> = notice.alerts.iter().map(alert_json).collect();
        let json = match &notice.problems[..] {
            [] => json!({"type": "alerts", "vault": notice.vault, "alerts": alerts}),
            problems => json!({"type": "problems", "vault": notice.vault, "problems": problems}),
        };
        self.result(json, notice.text().lines()).map_err(|error| error.to_string())
    }
}
