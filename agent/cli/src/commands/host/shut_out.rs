//! `host revoke` and `host retire`, which both shut a machine out, and `host unfreeze`, which ends what they keep.

use anyhow::Result;
use holdfast_engine::Client;
use holdfast_plumbing::format::{count, local_time, size};
use holdfast_plumbing::parse;
use holdfast_protocol::api::{GetVault, RetireHost, UnfreezeHost};
use holdfast_protocol::{Seconds, Timestamp};
use holdfast_session::revocation::{self, Quarantined, Revocation};
use holdfast_session::{hosts, login, tokens};
use serde_json::json;

use super::list::describe;
use crate::context::Context;

/// Shut out a stolen or infected machine and its clones, keep all its snapshots, and stop trusting what it uploaded lately
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast host revoke laptop-7\n  holdfast host revoke laptop-7 --since '3d ago'")]
pub struct Revoke {
    /// The host's name or id
    host: String,
    /// Quarantine its uploads from this time on, until `verify --deep` has checked them
    #[arg(long, value_name = "TIME", default_value = "30d ago", value_parser = parse::time)]
    since: Timestamp,
}

impl Revoke {
    pub fn run(self, context: &Context, admin: &Client) -> Result<()> {
        let Revocation { host, relatives, quarantined, closed_invitations, open_invitations, logins } =
            revocation::revoke(admin, hosts::find(admin, &self.host)?.id, self.since)?;
        let mut lines = vec![format!("Revoked {}. Its snapshots all stay, those in the trash too", host.name)];
        let names = Vec::from_iter(relatives.iter().map(|relative| relative.name.as_str()));
        if !names.is_empty() {
            lines.push(format!("Revoked with it, since they are clones of one enrolment: {}", names.join(", ")));
        }
        let Quarantined { frames, bytes } = quarantined;
        if frames > 0 {
            let (frames, bytes) = (count(frames, "frame"), size(bytes));
            lines.push(format!("Quarantined {frames} ({bytes}) that it uploaded. Next: holdfast verify --deep"));
        }
        for id in closed_invitations {
            lines.push(format!("Invitation {id:.8} is closed now, since the machine may have its code"));
        }
        for id in open_invitations {
            let advice = format!("if the machine had its code, run `holdfast host uninvite {id:.8}`");
            context.report.warn(format!("invitation {id:.8} is still open; {advice}"));
        }
        lines.extend(logins.iter().map(|name| format!("Revoked its login, {name}")));
        let mut json = describe(&host);
        json["quarantined_frames"] = frames.into();
        json["quarantined_bytes"] = bytes.into();
        json["revoked_login"] = json!(logins.last());
        json["revoked_with"] = json!(names);
        context.terminal.summary(json, lines)
    }
}

/// Shut out a machine that is no longer in use, and let its snapshots go after a while
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast host retire old-mail --keep 1y")]
pub struct Retire {
    /// The host's name or id
    host: String,
    /// How long all its snapshots stay. Then they go to the trash, unless a hold or a tag keeps them
    #[arg(long, value_name = "PERIOD", value_parser = parse::period)]
    keep: Seconds,
}

impl Retire {
    pub fn run(self, context: &Context, admin: &Client) -> Result<()> {
        let host = hosts::find(admin, &self.host)?.id;
        let until = admin.call(&GetVault {})?.now + self.keep;
        let host = admin.call(&RetireHost { host, until })?;
        let name = login::name_on(&host.name);
        if tokens::is_live(admin, &name)? {
            context.report.warn(format!("its login still works; `holdfast token revoke {name}` ends that"));
        }
        let line =
            format!("Retired {}. Its snapshots stay until {}, and then go to the trash", host.name, local_time(until));
        context.terminal.summary(describe(&host), vec![line])
    }
}

/// Let retention judge again the snapshots that a host had before it was shut out and enrolled anew
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast host unfreeze laptop-7\n  holdfast policy preview")]
pub struct Unfreeze {
    /// The host's name or id
    host: String,
}

impl Unfreeze {
    pub fn run(self, context: &Context, admin: &Client) -> Result<()> {
        let host = admin.call(&UnfreezeHost { host: hosts::find(admin, &self.host)?.id })?;
        let line = format!(
            "The policy applies to all snapshots of {}. `holdfast policy preview` shows what the next `maintain` does",
            host.name
        );
        context.terminal.summary(describe(&host), vec![line])
    }
}
