//! The opening of a story whose files are edited: slices outlive the snapshot that had their chunks whole.

use fastrand::Rng;

use super::action::{Action, COLLECT, FORGET, OUTLAST_TRASH, RESUME_OLDEST};
use super::stops::{AFTER_LOOKUP, BACKUP_STOPS, REVISION_STOPS};
use crate::editions::{QUOTED, QUOTING};
use crate::files::Files;
use crate::operations::Operation;
use crate::setup::HOSTS;

/// The first backup has a quote from the file that is purged, and the later ones slice the bytes around it.
pub fn add_slicing(rng: &mut Rng, actions: &mut Vec<Action>, is_replica: bool) {
    let host = rng.usize(..HOSTS);
    let files = Files(1 << QUOTING | rng.u8(..) & rng.u8(..) & (1 << QUOTED | 1));
    let operation = if is_replica { Operation::Copy { host, files } } else { Operation::Backup { host, files } };
    let back_up = Action::Start(operation, None);
    let stopped_backup = Action::Start(operation, rng.choice(&BACKUP_STOPS[..4]).copied());
    let purging = Operation::Purge { file: QUOTED, interrupt: rng.u8(..4) == 0 };
    let purge = Action::Start(purging, None);
    let stopped_purge = Action::Start(purging, rng.choice(REVISION_STOPS).copied());
    let free = Action::Start(Operation::FreeDeadChunks { interrupt: false }, None);
    let mend = Action::Start(Operation::Mend { report_damage: true }, None);
    let opening = [back_up, FORGET, back_up, OUTLAST_TRASH, COLLECT];
    let race: &[Action] = match rng.u8(..10) {
        0 => &[back_up, purge, back_up],
        1 => &[stopped_backup, purge, RESUME_OLDEST, purge],
        2 => &[stopped_purge, back_up, RESUME_OLDEST],
        3 => &[stopped_purge, Action::Start(operation, Some(AFTER_LOOKUP)), RESUME_OLDEST, free, RESUME_OLDEST],
        4 => &[stopped_purge, Action::Kill, free, back_up],
        5 | 7 => &[mend, back_up, mend, mend],
        6 => &[FORGET, OUTLAST_TRASH, stopped_backup, COLLECT, COLLECT, RESUME_OLDEST],
        _ => &[],
    };
    // The opening is as long as most stories, so only the start of the drawn one follows it.
    actions.truncate(6);
    actions.splice(..0, [&opening, race].concat());
}
