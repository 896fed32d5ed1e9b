mod rules;
mod sending;

use anyhow::{Result, bail};
use holdfast_control::alert_json;
use holdfast_engine::Client;
use holdfast_plumbing::format::local_time;
use holdfast_protocol::api::{Alert, ReleaseAlert, UnwatchJob};
use holdfast_protocol::fleet::Fleet;
use holdfast_session::vault::Vault;
use holdfast_session::{alerts, hosts};
use serde_json::{Value, json};

use self::rules::{Scope, Thresholds};
pub use self::sending::{channels, send_after_command};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

/// List, send and release alerts, and say what raises them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast alerts\n  holdfast alerts release laptop-7\n  \
                        holdfast alerts set --host mail --overdue 6h")]
pub struct Alerts {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the open alerts
    #[command(after_help = "Example:\n  holdfast alerts list --all")]
    List {
        /// Also each host's last of each kind that has ended
        #[arg(long)]
        all: bool,
    },
    /// End a host's rewrite or collapse alert. Retention applies again, but keeps the last good snapshots
    #[command(after_help = "Example:\n  holdfast alerts release laptop-7")]
    Release { host: String },
    /// Stop expecting a job that its host no longer runs, and end its alerts. It comes back if the host reports it
    #[command(after_help = "Example:\n  holdfast alerts unwatch db-1 old-dump")]
    Unwatch { host: String, job: String },
    /// Send a test message through each channel, and ping the heartbeat
    #[command(after_help = "Examples:\n  holdfast alerts test\n  holdfast alerts test --stack Holdfast")]
    Test,
    /// Send a folder vault's alerts now, as `backup`, `maintain` and `verify` do when they end
    #[command(after_help = "Example:\n  holdfast alerts send --vault /mnt/usb/vault")]
    Send,
    /// Print the thresholds in force
    #[command(after_help = "Example:\n  holdfast alerts rules --host mail")]
    Rules(Scope),
    /// Change the thresholds that are given, and keep the others
    #[command(after_help = "Examples:\n  holdfast alerts set --overdue 7d\n  \
                            holdfast alerts set --host db --rewrite off")]
    Set {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        thresholds: Thresholds,
    },
    /// Make a host or a group inherit its thresholds again, or the vault follow the default
    #[command(after_help = "Example:\n  holdfast alerts reset --host db")]
    Reset(Scope),
}

impl Alerts {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let vault = || Vault::open(&context.session);
        match self.action.unwrap_or(Action::List { all: false }) {
            Action::List { all } => print(context, &alerts::list(&vault()?.lister()?, all)?),
            Action::Test => return sending::test(context),
            Action::Send => return sending::send(context),
            Action::Release { host } => release(context, &vault()?.writer()?, &host),
            Action::Unwatch { host, job } => unwatch(context, &vault()?.writer()?, &host, job),
            Action::Rules(scope) => scope.show(context, &vault()?.lister()?),
            Action::Set { scope, thresholds } => scope.change(context, &vault()?, Some(thresholds)),
            Action::Reset(scope) => scope.change(context, &vault()?, None),
        }
        .map(|()| Exit::Done)
    }
}

fn print(context: &Context, alerts: &[Alert]) -> Result<()> {
    let row = |alert @ Alert { cause, raised, ended, delivered, .. }: &Alert| {
        let state = match (ended, cause.holds_before()) {
            (Some(ended), _) => format!("ended {}", local_time(*ended)),
            (None, Some(_)) => "holding".to_owned(),
            (None, None) => "open".to_owned(),
        };
        let sent = if delivered.is_some() { "yes" } else { "no" };
        vec![local_time(*raised), state, sent.to_owned(), alert.message()]
    };
    let heading = ["Raised", "State", "Sent", "Alert"].map(str::to_owned).to_vec();
    let lines = match alerts {
        [] => vec!["There are no alerts".to_owned()],
        _ => table(&Vec::from_iter([heading].into_iter().chain(alerts.iter().map(row)))),
    };
    context.terminal.result(Value::from_iter(alerts.iter().map(alert_json)), lines)
}

fn release(context: &Context, admin: &Client, name: &str) -> Result<()> {
    let host = hosts::find(admin, name)?.id;
    if alerts::holding(admin, host, false)?.is_empty() {
        bail!(
            "{name} has no rewrite or collapse alert; the other alerts end by themselves, or by `holdfast alerts set`"
        );
    }
    admin.call(&ReleaseAlert { host })?;
    let line =
        format!("Released {name}; the policy applies again, but keeps the last good snapshots from before the alert");
    context.terminal.summary(alerts::holding(admin, host, true)?.last().map(alert_json).into(), vec![line])
}

fn unwatch(context: &Context, admin: &Client, name: &str, job: String) -> Result<()> {
    let host = hosts::find(admin, name)?.id;
    let statuses = Fleet::gather(|call| admin.call(&call))?.hosts.into_iter().filter(|status| status.host.id == host);
    let jobs = Vec::from_iter(statuses.flat_map(|status| status.jobs).map(|status| status.job.name));
    if !jobs.contains(&job) {
        let choices = if jobs.is_empty() { "none".to_owned() } else { jobs.join(", ") };
        bail!("the vault watches no job {job} of {name}; it watches {choices}");
    }
    admin.call(&UnwatchJob { host, job: job.clone() })?;
    let line = format!("The job {job} of {name} does not count until the host runs or schedules it again");
    context.terminal.summary(json!({"type": "unwatched", "host": name, "job": job}), vec![line])
}
