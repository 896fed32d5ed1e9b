//! `host revoke` and `host retire`, which both shut a machine out.

use anyhow::{Context as _, Result};
use holdfast_engine::Client;
use holdfast_protocol::api::{GetVault, InvitationState, QuarantineUploads, RetireHost, RevokeHost, RevokeTokens};
use holdfast_protocol::{HostId, Seconds, Timestamp};
use serde_json::json;

use super::{describe, find, invite};
use crate::commands::{login, token};
use crate::context::Context;
use crate::parse;
use crate::terminal::{count, local_time, size};

/// Shut out a stolen or infected machine, keep all its snapshots, and stop trusting what it uploaded lately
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
        let unfinished = "the revocation did not finish; run it again";
        let host = admin.call(&RevokeHost { host: find(admin, &self.host)?.id }).context(unfinished)?;
        let (frames, bytes) = quarantine(admin, host.id, self.since).context(unfinished)?;
        for open in invite::all(admin)?.iter().filter(|found| found.state == InvitationState::Open && found.uses > 1) {
            let id = format!("{:.8}", open.proof);
            let advice = format!("if the machine had its code, run `holdfast host uninvite {id}`");
            context.report.warn(format!("invitation {id} is still open; {advice}"));
        }
        let mut lines = vec![format!("Revoked {}. Retention leaves its snapshots alone", host.name)];
        if frames > 0 {
            let (frames, bytes) = (count(frames, "frame"), size(bytes));
            lines.push(format!("Quarantined {frames} ({bytes}) that it uploaded. Next: holdfast verify --deep"));
        }
        // This comes last, since it may be the token that is in use here.
        let name = login::name_on(&host.name);
        let logged_in = token::is_live(admin, &name).context(unfinished)?;
        if logged_in {
            admin.call(&RevokeTokens { name: name.clone() }).context(unfinished)?;
            lines.push(format!("Revoked its login, {name}"));
        }
        let mut json = describe(&host);
        (json["quarantined_frames"], json["quarantined_bytes"]) = (frames.into(), bytes.into());
        json["revoked_login"] = json!(logged_in.then_some(name));
        context.terminal.summary(json, lines)
    }
}

/// Returns how many frames and bytes that is.
fn quarantine(admin: &Client, host: HostId, since: Timestamp) -> Result<(u64, u64)> {
    let call = |after| QuarantineUploads { host, since, after };
    let parts = admin.pages(call, |part| (vec![(part.frames, part.bytes)], part.next))?;
    Ok(parts.into_iter().fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1)))
}

/// Shut out a machine that is no longer in use, and let its snapshots go after a while
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast host retire old-mail --keep 1y")]
pub struct Retire {
    /// The host's name or id
    host: String,
    /// How long all its snapshots stay. Then they go to the trash, unless a hold or a tag keeps them
    #[arg(long, value_name = "PERIOD", value_parser = keep)]
    keep: Seconds,
}

/// `6m` is likelier to mean months here, and minutes would lose the snapshots.
fn keep(text: &str) -> Result<Seconds, String> {
    match text.trim().to_lowercase().strip_suffix('m') {
        Some(_) => Err("m could mean minutes or months: write min or mo".to_owned()),
        None => parse::period(text),
    }
}

impl Retire {
    pub fn run(self, context: &Context, admin: &Client) -> Result<()> {
        let (host, until) = (find(admin, &self.host)?.id, admin.call(&GetVault {})?.now + self.keep);
        let host = admin.call(&RetireHost { host, until })?;
        let name = login::name_on(&host.name);
        if token::is_live(admin, &name)? {
            context.report.warn(format!("its login still works; `holdfast token revoke {name}` ends that"));
        }
        let line =
            format!("Retired {}. Its snapshots stay until {}, and then go to the trash", host.name, local_time(until));
        context.terminal.summary(describe(&host), vec![line])
    }
}
