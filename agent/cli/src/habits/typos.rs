//! Keeping the parser from suggesting, for a word that it does not know, one that destroys something.

use clap::error::{ContextKind, ContextValue};

/// The commands that may be suggested, at any level. So a new one is not, until someone has thought about it.
const HARMLESS_COMMANDS: &str = "add alerts backup cat completions console copy cost create default diff doctor \
    download drill du enrol enroll export fetch find group help hold host import init install invitations invite job key \
    list log login ls man mount openapi policy preview report request restore rules schedule send serve share show \
    snapshots status tag test thaw ticket token undelete verify restic borg tar";

/// The options that erase or overwrite something, end a protection, or skip a question.
const HARMFUL_OPTIONS: &str = "--allow-commands --allow-empty --allow-privileged --delete --delete-excluded --drop-tag \
    --force --free-unclaimed --interrupt-backups --new-recovery-key --now --overwrite --release --release-holds --remove \
    --replace --reset --set --thin --trust-clock --yes";

fn is_harmful(word: &str) -> bool {
    let is_among = |words: &str| words.split(' ').any(|known| known == word);
    if word.starts_with('-') { is_among(HARMFUL_OPTIONS) } else { !is_among(HARMLESS_COMMANDS) }
}

pub fn without_harmful_tips(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
        names.retain(|name| !is_harmful(name));
        if !names.is_empty() {
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
        }
    }
    let names_harm = |error: &clap::Error, kind| {
        error.get(kind).is_some_and(|named| named.to_string().split(' ').next().is_some_and(is_harmful))
    };
    if names_harm(&error, ContextKind::SuggestedArg) {
        // The line of usage would show the option too.
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::Usage);
    }
    if names_harm(&error, ContextKind::InvalidArg) {
        error.remove(ContextKind::SuggestedValue);
    }
    // Such a tip names, in quotes, a command or a command's option that "exists".
    if let Some(ContextValue::StyledStrs(mut tips)) = error.remove(ContextKind::Suggested) {
        tips.retain(|tip| {
            let tip = tip.to_string();
            !tip.contains("' exists") || !tip.split('\'').nth(1).is_some_and(|named| named.split(' ').any(is_harmful))
        });
        if !tips.is_empty() {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
        }
    }
    error
}
