//! What a schedule runs, checked now, while someone is there to read the error.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use holdfast_plumbing::location::{as_url, is_api};
use holdfast_plumbing::text;
use holdfast_session::Session;
use holdfast_session::select::History;
use holdfast_session::vault::{self, Kind, Vault};

use crate::drill::Drill;
use crate::error::Error;
use crate::vaults::{overrules_vaults, vaults_of};
use crate::{file, platform};

/// A scheduler starts its commands with next to no environment. These say where things are, and how to reach them.
const KEPT_VARIABLES: [&str; 12] = [
    "HOME",
    "PATH",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
];

fn absolute(location: &Path) -> Result<String> {
    let path = as_url(location).map_or_else(|| std::path::absolute(location), |url| Ok(PathBuf::from(url)))?;
    path.to_str().map(str::to_owned).with_context(|| format!("a schedule needs {} to be UTF-8", path.display()))
}

/// Like [`upkeep`], for the session's vault, which must be a folder or a bucket that opens.
pub fn upkeep_of_chosen_vault(session: &Session, command: &str) -> Result<Vec<String>> {
    let location = vault::chosen_location(session)?;
    if is_api(&location) {
        return Err(Error::InvalidSchedule(
            "a stack or a server looks after its own vaults; give a folder or a bucket as --vault".to_owned(),
        )
        .into());
    }
    let vault = Vault::open_at(session, &location)?;
    if matches!(vault.kind, Kind::ReadOnlyBucket) {
        vault.writer()?;
    }
    if vault.takes_tokens() {
        let rule = "this SSH key may not run the vault's upkeep; schedule it on the vault's machine, with its folder";
        return Err(Error::InvalidSchedule(rule.to_owned()).into());
    }
    vault.prepare_for_schedule()?;
    upkeep(command, &location)
}

/// The arguments that run `maintain` or `verify` on a vault.
pub fn upkeep(command: &str, location: &Path) -> Result<Vec<String>> {
    let mut words = vec![command.to_owned(), format!("--vault={}", absolute(location)?)];
    if command == "verify" {
        words.push("--quick".to_owned());
    }
    Ok(words)
}

/// The arguments that run a job from the jobs file.
pub fn backup(session: &Session, name: &str, jobs_file: Option<&Path>) -> Result<Vec<String>> {
    let job = file::load(&session.home, jobs_file, name)?;
    let mut words = vec!["backup".to_owned(), format!("--job={name}")];
    if let Some(file) = jobs_file {
        words.push(format!("--jobs-file={}", absolute(file)?));
    }
    let mut vaults = vaults_of(session, &job).to_vec();
    if vaults.is_empty() {
        vaults.push(vault::chosen_location(session)?);
    }
    if overrules_vaults(session) {
        words.push(format!("--vault={}", absolute(&vaults[0])?));
    }
    for location in &vaults {
        match Vault::open_at(session, location) {
            Ok(vault) if vault.enrolment()?.is_none() => {
                let path = location.display();
                return Err(holdfast_session::Error::NoCredentials(format!(
                    "this user is not enrolled in {path}, and a scheduled run has no passphrase; \
                     run `holdfast enroll`, or the job once by hand"
                ))
                .into());
            }
            Ok(vault) => vault.prepare_for_schedule()?,
            // Its disk may be away, or be mounted by a hook.
            Err(error) => session.report.warn(format!("runs will fail while this lasts: {error:#}")),
        }
    }
    Ok(words)
}

/// The arguments that run `drill` with these `options`. They say where its secrets are, and hold none.
pub fn drill(session: &Session, drill: &Drill, options: Vec<String>) -> Result<Vec<String>> {
    let refuse = |rule: &str| Err(Error::InvalidSchedule(rule.to_owned()).into());
    let settings = &session.settings;
    let location = vault::chosen_location(session)?;
    let mut words = vec!["drill".to_owned(), format!("--vault={}", absolute(&location)?)];
    match (&settings.password_file, &settings.password_command) {
        (Some(file), _) => words.push(format!("--password-file={}", secret_file(file)?)),
        (_, Some(command)) if command.contains(session.passphrase.get()?) => {
            return refuse(
                "--password-command has the passphrase in it, where other users could see it; use --password-file",
            );
        }
        (_, Some(command)) => words.push(format!("--password-command={command}")),
        _ => {
            return refuse(
                "nobody can type the passphrase for a scheduled drill; give --password-file or --password-command",
            );
        }
    }
    match &settings.token_file {
        Some(file) => words.push(format!("--token-file={}", secret_file(file)?)),
        None if as_url(&location).is_some() && session.given_token()?.is_some() => {
            return refuse(
                "a schedule keeps neither HOLDFAST_TOKEN nor --stack; give --token-file, or run `holdfast login`",
            );
        }
        None => {}
    }
    let vault = Vault::open_at(session, &location)?;
    drill.plan(&History::open(&vault)?)?;
    vault.prepare_for_schedule()?;
    Ok([words, options].concat())
}

/// A pipe, such as the shell's `<(...)`, would be gone by the first run.
fn secret_file(file: &Path) -> Result<String> {
    if !file.metadata().is_ok_and(|found| found.is_file() && !platform::is_open_to_others(&found)) {
        let rule = format!("{} must be a file that only its owner can read; `chmod 600` makes it so", file.display());
        return Err(Error::InvalidSchedule(rule).into());
    }
    absolute(file)
}

/// The options for every command that say how to reach a vault, how hard to work, how long to try and what to log.
pub(super) fn options(session: &Session) -> Result<Vec<String>> {
    let settings = &session.settings;
    let limits = settings.limits;
    let options = [
        limits.upload.map(|rate| format!("--limit-upload={rate}B")),
        limits.download.map(|rate| format!("--limit-download={rate}B")),
        settings.ssh.command.as_ref().map(|command| format!("--ssh-command={command}")),
        settings.ssh.remote_program.as_ref().map(|path| format!("--remote-program={path}")),
        limits.background.then(|| "--background".to_owned()),
        settings.threads.map(|threads| format!("--threads={threads}")),
        Some(format!("--retry-for={}s", settings.retry_for.0)),
        Some(format!("--stall-timeout={}s", settings.stall_timeout.0)),
        (settings.log.verbosity > 0).then(|| format!("-{}", "v".repeat(settings.log.verbosity.into()))),
        settings.log.file.as_deref().map(absolute).transpose()?.map(|file| format!("--log-file={file}")),
    ];
    Ok(options.into_iter().flatten().collect())
}

pub(super) fn environment(session: &Session) -> Result<BTreeMap<String, String>> {
    let lower_case = KEPT_VARIABLES.iter().filter(|name| name.ends_with("_PROXY")).map(|name| name.to_lowercase());
    let mut found = BTreeMap::new();
    for name in KEPT_VARIABLES.map(str::to_owned).into_iter().chain(lower_case) {
        found.extend(text::variable(&name)?.map(|value| (name, value.to_string())));
    }
    if let Some(home) = text::variable("HOLDFAST_HOME")? {
        found.insert("HOLDFAST_HOME".to_owned(), absolute(Path::new(home.as_str()))?);
    }
    // A later change of the default vault must not take a job's backups along.
    if let (false, Ok(location)) = (overrules_vaults(session), vault::chosen_location(session)) {
        found.insert("HOLDFAST_VAULT".to_owned(), absolute(&location)?);
    }
    Ok(found)
}
