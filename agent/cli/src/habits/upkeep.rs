//! The other tools' commands that check, mend or configure a repository.

use super::line::{Line, Meaning};
use super::options::Handling::{Lacking, Needless, Renamed, Taken};
use super::options::Table;

pub const NO_LOCKS: &str = "nothing locks a vault, not even a command that was killed, so leave this command out";
pub const NO_MIGRATION: &str = "a vault needs no migration: a new release opens it as it is";
pub const NO_CACHE_COMMAND: &str = "no command manages the cache; docs/reference/platforms.md says where it is, and it \
                                    is safe to delete";
pub const NO_SELF_UPDATE: &str = "Holdfast does not update itself; see docs/guide/upgrading.md";
pub const NO_SUCH_COMMAND: &str = "Holdfast has nothing like this command; `holdfast --help` lists all that it has";

pub const CHECK: Table = &[
    ("--read-data --verify-data", Renamed("--deep")),
    ("--read-data-subset= --repair", Taken),
    ("--with-cache --repository-only --archives-only", Needless),
    ("--max-duration=", Lacking("--quick reads only the packs whose turn has come")),
];

pub fn check(line: &mut Line) -> Option<Meaning> {
    line.take_archive()?;
    if line.take_flag("--repair") {
        return Some(Meaning::Other("`repair` mends what can be mended", vec![line.bare(&["repair"])]));
    }
    if let Some(subset) = line.take("--read-data-subset").pop() {
        let parts = subset.split_once('/').and_then(|(_, parts)| parts.parse::<u32>().ok()).filter(|&parts| parts > 0);
        let share = parts.map(|parts| format!("{}%", 100_u32.div_ceil(parts)));
        if !subset.ends_with('%') {
            line.note("a sample is a share of the data, and is chosen anew each time");
        }
        let share = if subset.ends_with('%') { subset } else { share.unwrap_or_else(|| "5%".to_owned()) };
        line.take("--deep");
        line.push("--deep", None);
        line.push("--sample", Some(&share));
    }
    Some(Meaning::Same(line.whole(&["verify"])))
}

pub const REPAIR: Table = &[("-n/--dry-run", Taken), ("--read-all-packs --forget -H/--host= --tag=", Needless)];

pub fn repair(line: &mut Line) -> Option<Meaning> {
    if line.take_flag("--dry-run") {
        return Some(Meaning::Other("`verify` finds damage, and mends nothing", vec![line.bare(&["verify"])]));
    }
    match line.operands.first().map(String::as_str) {
        Some("index") => rebuild_index(line),
        Some("packs" | "snapshots") => {
            Some(Meaning::Other("`repair` finds what is damaged by itself", vec![line.bare(&["repair"])]))
        }
        // What restic's `repair` can do without is a mistake in Holdfast's own.
        _ => line.vault.is_some().then(|| Meaning::Same(line.respelt())),
    }
}

pub fn rebuild_index(line: &mut Line) -> Option<Meaning> {
    Some(Meaning::Other("`recover` rebuilds the catalog, which is the vault's index", vec![line.bare(&["recover"])]))
}

pub fn rename(line: &mut Line) -> Option<Meaning> {
    let (old, new) = (line.take_archive()??, line.take_operand()?);
    let options = [("--tag", &old), ("--add", &new)];
    let command = options.iter().fold(line.bare(&["tag"]), |command, (name, tag)| command.with_option(name, tag));
    line.note("the old tag stays, since the policy may keep snapshots by it");
    Some(Meaning::Other("a snapshot has tags in place of a name", vec![command]))
}

pub const KEY: Table = &[
    ("--paper --qr-html", Needless),
    ("--user=", Taken),
    ("--new-insecure-no-password", Lacking("a key always has a passphrase")),
];

pub fn key(line: &mut Line) -> Option<Meaning> {
    let action = if line.names.len() == 1 { line.take_operand() } else { None };
    match action.as_deref() {
        Some("change-passphrase") => {
            line.take_archive()?;
            Some(Meaning::Other("`key passwd` changes the passphrase", vec![line.bare(&["key", "passwd"])]))
        }
        Some("export" | "import" | "export-related-secrets" | "migrate-to-repokey") => {
            line.take_archive()?;
            let message = "the keys are always in the vault, and the recovery key that `init` printed opens them \
                           without the passphrase; this tries either";
            Some(Meaning::Other(message, vec![line.bare(&["key", "test"])]))
        }
        Some(_) => None,
        None => {
            // A key is known by its person's name. restic's --host is only a label, and here it would limit the key.
            if let Some(name) = line.take("--user").pop() {
                line.operands.extend(line.names.ends_with(&["add".to_owned()]).then_some(name));
                line.take("--host");
                line.is_converted = true;
            }
            Some(Meaning::Same(line.respelt()))
        }
    }
}

pub const SERVE: Table = &[("--restrict-to-path= --restrict-to-repository= --append-only --storage-quota=", Taken)];

pub fn serve(line: &mut Line) -> Option<Meaning> {
    let is_borgs =
        |name: &str| name.starts_with("--restrict-to-") || name == "--append-only" || name == "--storage-quota";
    let message = "`holdfast host ssh-key` prints the line of authorized_keys that makes an SSH key write-only";
    Some(if line.has(is_borgs) { Meaning::Other(message, Vec::new()) } else { Meaning::Same(line.respelt()) })
}

pub const GENERATE: Table =
    &[("--man= --bash-completion= --fish-completion= --zsh-completion= --powershell-completion=", Taken)];

pub fn generate(line: &mut Line) -> Option<Meaning> {
    let folders = line.take("--man");
    let mut commands = Vec::from_iter(folders.iter().map(|folder| line.bare(&["man"]).with_option("--target", folder)));
    for shell in ["bash", "fish", "zsh", "powershell"] {
        if line.take_flag(&format!("--{shell}-completion")) {
            commands.push(line.bare(&["completions", shell]));
        }
    }
    Some(Meaning::Other("`man` writes the manual pages, and `completions` prints a shell's script", commands))
}
