use anyhow::{Context as _, Result};
use holdfast_local::Folder;
use holdfast_plumbing::format::{count, size};
use holdfast_plumbing::run_reports;
use holdfast_protocol::api::Task;
use holdfast_session::{recovery, runs, vault};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;

/// Rebuild the vault's catalog from its stored objects. It needs no passphrase
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast recover --vault /mnt/usb/vault\n  holdfast recover --stack Holdfast\n  \
                        holdfast recover --vault s3://BUCKET/PREFIX\n  \
                        holdfast recover --stack Holdfast --vault s3://BUCKET/vaults/ID")]
pub struct Recover {}

impl Recover {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (vault, mended) = recovery::open(&context.session)?;
        if mended.new_config {
            vault::default::follow_new_id(&context.session.home, vault.id, &vault.location)?;
        }
        let _turn = vault.folder().and_then(Folder::lock_for_recovery);
        let run = runs::run(&vault.writer()?, Task::Recover { read_only: false }).and_then(runs::completed);
        let report = run.context("the recovery did not finish; it is safe to run again")?;
        if mended.new_config {
            context.report.warn(
                "the config was lost too, so the vault has a new id and the default settings; \
                 each host's next backup needs the passphrase, to enrol again",
            );
        }
        let totals = report.totals;
        let location = vault.location.to_string_lossy();
        let mut lines: Vec<_> = mended.records.iter().map(|path| format!("Mended {path} from the catalog")).collect();
        lines.extend(run_reports::damage_lines(&report));
        if totals.versions_ignored > 0 {
            lines.push(format!(
                "Passed over {} that did not check out",
                count(totals.versions_ignored, "stored version")
            ));
        }
        let (snapshots, packs) = (count(totals.snapshots, "snapshot"), count(totals.packs, "pack"));
        lines.push(format!("Recovered {snapshots} and {packs} ({}) at {location}", size(totals.pack_bytes)));
        if report.found_damage() {
            lines.push("Found DAMAGE; run `holdfast verify --deep`".to_owned());
        }
        let mut json = run_reports::summary(&report);
        json["vault"] = json!(location);
        json["mended"] = json!(mended.records);
        json["new_config"] = mended.new_config.into();
        context.terminal.result(json, lines)?;
        Ok(if report.found_damage() { Exit::Damaged } else { Exit::Done })
    }
}
