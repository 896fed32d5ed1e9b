//! What becomes of another tool's option, and the options that restic and borg take with every command.

use self::Handling::{Converted, Lacking, Needless, Renamed};

#[derive(Clone, Copy)]
pub enum Handling {
    /// It means what this option means here.
    Renamed(&'static str),
    /// Its value may need another form. The function gives the option and the value, if there is such a form.
    Converted(fn(&str) -> Option<(&'static str, String)>),
    /// It asks for what happens anyway, or only changes how the output looks.
    Needless,
    /// Nothing here does the same. The text says why, or what comes nearest.
    Lacking(&'static str),
    /// The command's translation takes it, by its last spelling.
    Taken,
}

/// Options that are handled alike, with spaces between. One is written as `-e/--exclude=`, with `=` if it takes a value.
pub type Table = &'static [(&'static str, Handling)];

pub struct Known {
    pub name: String,
    pub takes_value: bool,
    pub handling: Handling,
}

pub fn find(table: Table, typed: &str) -> Option<Known> {
    let mut options =
        table.iter().flat_map(|&(options, handling)| options.split(' ').map(move |option| (option, handling)));
    let (option, handling) =
        options.find(|(option, _)| option.trim_end_matches('=').split('/').any(|it| it == typed))?;
    let name = option.trim_end_matches('=').rsplit('/').next()?.to_owned();
    Some(Known { name, takes_value: option.ends_with('='), handling })
}

pub fn is_count(text: &str) -> bool {
    text.parse::<u64>().is_ok_and(|count| count > 0)
}

/// The other tools count in a unit that they leave unsaid.
pub fn in_unit(option: &'static str, value: &str, unit: &str) -> Option<(&'static str, String)> {
    Some((option, if is_count(value) { format!("{value}{unit}") } else { value.to_owned() }))
}

/// These come before Holdfast's own options of the same names.
pub const RATES: Table = &[
    ("--remote-ratelimit/--upload-ratelimit/--limit-upload=", Converted(|rate| in_unit("--limit-upload", rate, "K"))),
    ("--limit-download=", Converted(|rate| in_unit("--limit-download", rate, "K"))),
];

/// These count only where the command has no option of that name here.
pub const SHARED: Table = &[
    ("-r/--repo=", Renamed("--vault")),
    ("-p=", Renamed("--password-file")),
    ("-H=", Renamed("--host")),
    ("-t=", Renamed("--target")),
    ("--stuck-request-timeout=", Renamed("--stall-timeout")),
    ("--rsh=", Renamed("--ssh-command")),
    ("--remote-path=", Renamed("--remote-program")),
    ("--info --debug", Renamed("--verbose")),
    ("--json-lines --log-json", Lacking("--json prints JSON, with Holdfast's own fields")),
    ("--no-lock --retry-lock= --lock-wait= --bypass-lock --cleanup-cache --no-extra-verify --key-hint=", Needless),
    ("--progress --stats --quick-stats --list --show-rc --show-version --iec --human-readable", Needless),
    ("--critical --error --warning --save-space --remote-buffer= --upload-buffer= --http-user-agent=", Needless),
    ("--compression= --pack-size= --consider-checkpoints --consider-part-files", Needless),
    ("--repository-file=", Lacking("name the vault with --vault, or once with `holdfast default`")),
    ("--cache-dir= --no-cache", Lacking("the cache is in the usual folder, or below HOLDFAST_HOME")),
    ("--cacert= --insecure-tls --tls-client-cert=", Lacking("see docs/reference/networks.md for certificates")),
    ("--insecure-no-password", Lacking("a vault always has a passphrase")),
    ("-o/--option= --umask= --debug-topic= --debug-profile=", Lacking("Holdfast has no such setting")),
];

/// borg's ways to choose several archives.
pub const ARCHIVES: Table = &[
    ("-P/--prefix= -a/--glob-archives= --first= --last=", Lacking("choose by --host, --tag, --before or --after")),
    ("--sort-by=", Needless),
];

/// borg's patterns, where a command here takes none.
pub const PATTERNS: Table =
    &[("-e/--exclude= --exclude-from= --pattern= --patterns-from=", Lacking("this command takes no patterns"))];

pub const STRIPPING: Table = &[("--strip-components=", Lacking("name the folder, as in latest:/home/me"))];

/// restic chooses snapshots by their sources.
pub const BY_PATH: Table = &[("--path=", Lacking("`holdfast snapshots --path PATH` lists the ids to give"))];
