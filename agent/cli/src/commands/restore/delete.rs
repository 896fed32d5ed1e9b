//! The options of `restore --delete`, and what it prints.

use anyhow::Result;
use holdfast_engine::Error;
use holdfast_engine::restore::{Decision, DeleteOptions};
use holdfast_engine::tree::TreePath;
use holdfast_plumbing::format::count;
use holdfast_protocol::records::Snapshot;
use holdfast_session::vault::Vault;

use crate::context::Context;
use crate::terminal::path_json;

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// Make the folder as it was: replace what has changed, and delete what the snapshot lacks. What the backup left
    /// out or could not read is spared
    #[arg(long)]
    pub delete: bool,
    /// With --delete: also delete what the backup left out, or may have, although no snapshot need have it
    #[arg(long, requires = "delete")]
    delete_excluded: bool,
    /// With --delete: go on even in the home folder or /, or in a folder that has little in common with the snapshot
    #[arg(long, requires = "delete")]
    force: bool,
}

impl DeleteArgs {
    pub fn options(&self, context: &Context, vault: &Vault, snapshot: &Snapshot) -> Result<Option<DeleteOptions>> {
        if !self.delete {
            return Ok(None);
        }
        let settings = &context.session.settings;
        let files = [&settings.password_file, &settings.token_file, &settings.log.file].into_iter().flatten().cloned();
        let folders = context.session.home.folders().into_iter().chain([vault.location.clone()]);
        Ok(Some(DeleteOptions {
            backup_missed: snapshot.contents.stats.missed,
            is_own_snapshot: vault.this_host()? == Some(snapshot.host),
            own_paths: folders.chain(files).chain(std::env::current_exe()).collect(),
            home: std::env::home_dir(),
            excluded_too: self.delete_excluded,
            force: self.force,
        }))
    }
}

#[derive(Default)]
pub struct Deleted {
    pub deleted: u64,
    pub spared: u64,
}

impl Deleted {
    /// Counts and prints a path.
    pub fn add(
        &mut self,
        context: &Context,
        path: &TreePath,
        is_folder: bool,
        decision: Decision,
    ) -> holdfast_engine::Result<()> {
        let (counter, action, cause) = match decision {
            Decision::Deleted => (&mut self.deleted, "delete", None),
            Decision::Spared(why) => (&mut self.spared, "spare", Some(why.to_string())),
        };
        *counter += 1;
        print_change(context, action, path, is_folder, cause)
    }

    pub fn line(&self, [delete, spare]: [&str; 2]) -> String {
        format!("{delete} {} that the snapshot lacks, and {spare} {}", count(self.deleted, "path"), self.spared)
    }
}

pub fn print_change(
    context: &Context,
    action: &str,
    path: &TreePath,
    is_folder: bool,
    cause: Option<String>,
) -> holdfast_engine::Result<()> {
    let mut json = path_json(&path.to_slashes());
    json["type"] = "change".into();
    json["action"] = action.into();
    let mut line = format!("{action:7} {path}{}", if is_folder && !path.is_root() { "/" } else { "" });
    if let Some(cause) = cause {
        line += &format!(": {cause}");
        json["cause"] = cause.into();
    }
    context.terminal.summary(json, vec![line]).map_err(|cause| Error::Refused(format!("cannot print: {cause}")))
}
