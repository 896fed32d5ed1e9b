//! What to say when a vault or its passphrase is named in restic's or borg's way.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;
use holdfast_session::vault::check_location;
use holdfast_session::{Session, is_no_vault};

use super::repositories::{Address, convert_address, is_vault, tool_of};
use super::table;
use crate::answer::{Answer, Suggestion};

const GUIDE: &str = "docs/guide/coming-from-restic-or-borg.md";

/// The first of these variables that is set, and its value.
fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    names.iter().find_map(|&name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)))
}

fn repository_variable() -> Option<(&'static str, String)> {
    first_set(&["RESTIC_REPOSITORY", "BORG_REPO"])
}

/// The command that was run, to be suggested again with a change.
fn again(arguments: &[OsString], definition: Command) -> Option<Suggestion> {
    table::read(arguments, definition).map(|(line, _)| line.respelt())
}

/// Makes an answer fit the `vault` that its commands are for, which may be another tool's repository or address.
pub fn adapt(mut answer: Answer, vault: Option<&str>) -> Answer {
    let Some(vault) = vault.filter(|_| !answer.commands.is_empty()) else { return answer };
    if let Some(tool) = tool_of(Path::new(vault)) {
        return moving(tool, vault);
    }
    if check_location(Path::new(vault)).is_ok() {
        return answer;
    }
    match convert_address(vault) {
        Some(Address { vault, assignment }) => {
            for command in &mut answer.commands {
                (command.vault, command.assignment) = (Some(vault.clone()), assignment.clone());
            }
            answer
                .notes
                .push(format!("a repository that is there must first be imported into a new vault; see {GUIDE}"));
        }
        None => {
            answer.commands.clear();
            answer.notes.push(format!("no vault can be at that kind of address; {GUIDE} says where one can"));
        }
    }
    answer
}

fn moving(tool: &str, repository: &str) -> Answer {
    let whole = std::fs::canonicalize(repository).ok().filter(|_| repository.ends_with('.'));
    let beside = whole.as_deref().and_then(Path::to_str).unwrap_or(repository).trim_end_matches(['/', '\\']);
    let vault = format!("{beside}-holdfast");
    let command = |words: &[&str]| Suggestion { vault: Some(vault.clone()), ..Suggestion::default() }.with(words);
    let creating = (!is_vault(Path::new(&vault))).then(|| command(&["init"]));
    Answer {
        message: format!("{repository} is a {tool} repository, and not a vault; import it into a vault of its own"),
        commands: creating.into_iter().chain([command(&["import", tool, repository])]).collect(),
        notes: vec![format!("{GUIDE} has all the steps")],
    }
}

/// A script that was made for another tool may name a vault in that tool's variable. Its backups must not go to the
/// default vault instead, and pass for a success.
pub fn other_vault_meant(session: &Session, arguments: &[OsString], definition: fn() -> Command) -> Option<Answer> {
    let (variable, meant) = repository_variable().filter(|_| session.settings.vault.is_none())?;
    let default = session.home.default_vault().ok()??.vault;
    let is_default = Path::new(&default) == Path::new(&meant)
        || std::fs::canonicalize(&default).is_ok_and(|default| std::fs::canonicalize(&meant).ok() == Some(default));
    if is_default || !is_vault(Path::new(&meant)) && !meant.contains("/v1/vaults/") {
        return None;
    }
    let command = again(arguments, definition())?;
    let uses_default = !["default", "completions", "man", "openapi"].contains(&command.words.first()?.as_str());
    uses_default.then(|| Answer {
        message: format!("{variable} names another vault than the default, but Holdfast reads only HOLDFAST_VAULT"),
        commands: vec![Suggestion { vault: Some(meant), ..command }],
        notes: Vec::new(),
    })
}

/// An answer in place of a command's error, if the `vault` that it named is another tool's repository or address.
pub fn explain_vault(
    error: &anyhow::Error,
    vault: Option<&Path>,
    arguments: &[OsString],
    definition: fn() -> Command,
) -> Option<Answer> {
    let is_foreign = |vault: &&Path| tool_of(vault).is_some() || check_location(vault).is_err();
    let vault = vault.filter(|vault| !vault.as_os_str().is_empty()).filter(is_foreign)?.to_str()?;
    let message = "that is not how Holdfast names a vault".to_owned();
    let answer = Answer { message, commands: vec![again(arguments, definition())?], notes: vec![format!("{error:#}")] };
    Some(adapt(answer, Some(vault)))
}

/// An answer in place of a command's error, if another tool's variable has what the command lacked.
pub fn explain_variables(
    error: &anyhow::Error,
    session: &Session,
    arguments: &[OsString],
    definition: fn() -> Command,
) -> Option<Answer> {
    let message = format!("{error:#}");
    let answer = |message, command| Answer { message, commands: vec![command], notes: Vec::new() };
    if is_no_vault(error) && session.settings.vault.is_none() && matches!(session.home.default_vault(), Ok(None)) {
        let (variable, vault) = repository_variable()?;
        let command = Suggestion { vault: Some(vault.clone()), ..again(arguments, definition())? };
        let message = format!("no vault is given: Holdfast reads HOLDFAST_VAULT, and not {variable}");
        return Some(adapt(answer(message, command), Some(&vault)));
    }
    if !message.contains("this needs the passphrase") {
        return None;
    }
    let ways =
        ["RESTIC_PASSWORD_COMMAND", "RESTIC_PASSWORD_FILE", "RESTIC_PASSWORD", "BORG_PASSPHRASE", "BORG_PASSCOMMAND"];
    let (variable, value) = first_set(&ways)?;
    let command = again(arguments, definition())?;
    let command = match variable {
        "RESTIC_PASSWORD_FILE" => command.with_option("--password-file", &value),
        "RESTIC_PASSWORD_COMMAND" | "BORG_PASSCOMMAND" => command.with_option("--password-command", &value),
        _ => Suggestion { assignment: Some(format!("HOLDFAST_PASSWORD=\"${variable}\"")), ..command },
    };
    Some(answer(
        format!("{message}; {variable} is not read, and will do only if the vault has that passphrase"),
        command,
    ))
}
