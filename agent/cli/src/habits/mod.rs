//! What happens when someone types a command of restic's or borg's. `docs/guide/coming-from-restic-or-borg.md` has
//! the table.
//!
//! A line that Holdfast's own parser accepts is never changed. One that it refuses is read again with the other tools'
//! commands and options. If it means just what a command here means, that command runs. Otherwise nothing runs, and the
//! answer gives the commands to use.

mod line;
mod options;
mod reading;
mod removing;
mod repositories;
mod saving;
mod table;
#[cfg(test)]
mod tests;
mod typos;
mod upkeep;
mod vaults;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgMatches, Command};

use self::line::Meaning;
pub use self::vaults::{explain_variables, explain_vault, other_vault_meant};
use crate::answer::{Answer, Suggestion};
use crate::help;

pub enum Parsed {
    /// The command line in Holdfast's own words, and what the parser made of it.
    Command(Vec<OsString>, ArgMatches),
    Answer(Answer),
    /// A mistake, or a request for help.
    Refused(clap::Error),
}

pub fn parse(arguments: Vec<OsString>, definition: fn() -> Command) -> Parsed {
    let error = match definition().try_get_matches_from(&arguments) {
        Ok(matches) => return Parsed::Command(arguments, matches),
        Err(error) => error,
    };
    let parsed = match error.kind() {
        // The groups take time to lay out, so a command that runs goes without.
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::grouped(definition()).try_get_matches_from(&arguments).err().map(Parsed::Refused)
        }
        _ => translate(&arguments, &error, definition),
    };
    match parsed.unwrap_or(Parsed::Refused(error)) {
        Parsed::Refused(error) => Parsed::Refused(typos::without_harmful_tips(error)),
        other => other,
    }
}

/// `None` if the line has nothing of another tool's in it, so that the parser's own `error` stands.
fn translate(arguments: &[OsString], error: &clap::Error, definition: fn() -> Command) -> Option<Parsed> {
    let (mut line, habit) = table::read(arguments, definition())?;
    let (message, mut commands) = match habit(&mut line)? {
        Meaning::Same(command) if line.is_exact() || !line.unknown.is_empty() => {
            let unknown = Vec::from_iter(line.unknown.iter().map(String::as_str));
            let arguments = Vec::from_iter(command.with(&unknown).arguments().into_iter().map(OsString::from));
            return line.is_foreign.then(|| match definition().try_get_matches_from(&arguments) {
                Ok(matches) => Parsed::Command(arguments, matches),
                Err(error) => Parsed::Refused(error),
            });
        }
        Meaning::Same(command) => (cause_of(error), vec![command]),
        Meaning::Other(message, commands) => (message.to_owned(), commands),
    };
    for option in std::mem::take(&mut line.unknown).iter().filter(|option| *option != "--help") {
        line.leave_out(option, "Holdfast does not know it");
    }
    if line.is_partial {
        commands = commands.into_iter().filter_map(made_harmless).collect();
    }
    let answer = vaults::adapt(Answer { message, commands, notes: line.notes }, line.vault.as_deref());
    // One of the user's own values may be wrong here too.
    let refused = |command: &Suggestion| definition().try_get_matches_from(command.arguments()).err();
    Some(answer.commands.iter().find_map(refused).map_or(Parsed::Answer(answer), Parsed::Refused))
}

fn cause_of(error: &clap::Error) -> String {
    let text = error.to_string();
    let cause = text.lines().next().and_then(|line| line.strip_prefix("error: "));
    cause
        .filter(|_| error.kind() == ErrorKind::ValueValidation)
        .unwrap_or("Holdfast does not take this command as it is")
        .to_owned()
}

/// An option that was left out may have narrowed what the command destroys.
fn made_harmless(command: Suggestion) -> Option<Suggestion> {
    match Vec::from_iter(command.words.iter().map(String::as_str))[..] {
        ref words if words.contains(&"--dry-run") => Some(command),
        ["restore", ..] => {
            let words = command.words.iter().filter(|word| *word != "--verify").cloned().collect();
            Some(Suggestion { words, ..command }.with(&["--dry-run"]))
        }
        ["forget" | "maintain" | "purge" | "tag", ..] | ["policy", "set", ..] => None,
        _ => Some(command),
    }
}
