//! Every command of restic's and borg's, with its options and what translates it.

use std::ffi::OsString;

use clap::Command;

use super::line::{Line, Meaning, may_be_password_file, takes_next_word};
use super::options::{ARCHIVES, BY_PATH, Handling, PATTERNS, STRIPPING, Table};
use super::{reading, removing, saving, upkeep};

/// It is `None` where the operands make no sense, and the parser's own error is the best answer.
pub type Translation = fn(&mut Line) -> Option<Meaning>;

/// In the commands that only borg has, `-p` takes no value.
const BORG: Table = &[("-p", Handling::Needless)];

const HABITS: &[(&str, &[Table], Translation)] = &[
    ("init", &[saving::INIT, saving::FROM], saving::init),
    ("backup", &[saving::BACKUP], saving::backup),
    ("create", &[BORG, saving::CREATE, saving::ARCHIVING], saving::create),
    ("import-tar", &[BORG, saving::IMPORT_TAR, saving::ARCHIVING], saving::import_tar),
    ("copy", &[saving::FROM, BY_PATH], saving::copy),
    ("snapshots", &[reading::SNAPSHOTS], reading::snapshots),
    ("list", &[reading::LIST, ARCHIVES, PATTERNS], reading::list),
    ("ls", &[reading::LS], reading::ls),
    ("find", &[reading::FIND], respell),
    ("diff", &[reading::DIFF, PATTERNS], reading::diff),
    ("stats", &[reading::STATS], reading::stats),
    ("info", &[BORG, ARCHIVES], reading::info),
    ("cat", &[], reading::cat),
    ("dump", &[reading::DUMP], reading::dump),
    ("restore", &[reading::RESTORE], reading::restore),
    ("extract", &[BORG, reading::EXTRACT, STRIPPING], reading::extract),
    ("export-tar", &[BORG, reading::EXPORT_TAR, PATTERNS, STRIPPING], reading::export_tar),
    ("mount", &[reading::MOUNT, ARCHIVES, PATTERNS, STRIPPING, BY_PATH], reading::mount),
    ("umount", &[BORG], reading::umount),
    ("forget", &[removing::KEEPING, removing::FREEING, BY_PATH], removing::forget),
    ("prune", &[removing::KEEPING, removing::FREEING, ARCHIVES], removing::prune),
    ("compact", &[BORG, removing::FREEING], removing::prune),
    ("policy", &[removing::POLICY], respell),
    ("delete", &[BORG, removing::DELETE, ARCHIVES], removing::delete),
    ("rewrite", &[removing::REWRITE, BY_PATH], removing::rewrite),
    ("recreate", &[BORG, removing::REWRITE, saving::ARCHIVING], removing::recreate),
    ("tag", &[BY_PATH], respell),
    ("rename", &[BORG], upkeep::rename),
    ("check", &[upkeep::CHECK, ARCHIVES], upkeep::check),
    ("repair", &[upkeep::REPAIR, BY_PATH], upkeep::repair),
    ("rebuild-index", &[upkeep::REPAIR], upkeep::rebuild_index),
    ("key", &[upkeep::KEY], upkeep::key),
    ("serve", &[upkeep::SERVE], upkeep::serve),
    ("generate", &[upkeep::GENERATE], upkeep::generate),
    ("version", &[], |line| Some(Meaning::Same(line.bare(&["--version"])))),
    ("unlock break-lock with-lock", &[], |line| without_command(line, upkeep::NO_LOCKS)),
    ("migrate upgrade", &[], |line| without_command(line, upkeep::NO_MIGRATION)),
    ("cache", &[], |line| without_command(line, upkeep::NO_CACHE_COMMAND)),
    ("self-update", &[], |line| without_command(line, upkeep::NO_SELF_UPDATE)),
    ("config features options debug benchmark", &[], |line| without_command(line, upkeep::NO_SUCH_COMMAND)),
];

fn respell(line: &mut Line) -> Option<Meaning> {
    Some(Meaning::Same(line.respelt()))
}

fn without_command(line: &mut Line, why: &'static str) -> Option<Meaning> {
    line.unknown.clear();
    line.notes.clear();
    Some(Meaning::Other(why, Vec::new()))
}

fn find(name: &str) -> Option<(&'static [Table], Translation)> {
    let habit = HABITS.iter().find(|(names, ..)| names.split(' ').any(|known| known == name));
    habit.map(|&(_, tables, translation)| (tables, translation))
}

/// Takes a whole command line apart. It is `None` if it names no command of any of the three, or is not UTF-8.
pub fn read(arguments: &[OsString], mut definition: Command) -> Option<(Line, Translation)> {
    definition.build();
    let mut words = arguments.iter().skip(1).map(|word| word.to_str()).collect::<Option<Vec<_>>>()?;
    if words.first() == Some(&"help") {
        words[0] = "--help";
    }
    let is_command = |word: &str| find(word).is_some() || definition.find_subcommand(word).is_some();
    let mut at = 0;
    while words.get(at)?.starts_with('-') {
        let next = words.get(at + 1)?;
        if words[at] == "-p" && (is_command(next) || !may_be_password_file(next)) {
            words.remove(at);
        } else {
            at += 1 + usize::from(takes_next_word(words[at], &definition));
        }
    }
    let name = words.remove(at);
    let (tables, translation) = match find(name) {
        Some(habit) => habit,
        None => definition.find_subcommand(name).map(|_| (&[][..], respell as Translation))?,
    };
    let line = Line::read(name, &words, tables, &definition)?;
    // There, -r and -p could as well be meant for the repository that is imported.
    (name != "import" || !line.is_foreign).then_some((line, translation))
}
