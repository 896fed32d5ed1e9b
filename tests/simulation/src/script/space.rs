//! The opening of a story in which a backup leaves a frame that is nearly dead, and stores the rest of it again.

use fastrand::Rng;

use super::action::{Action, COLLECT, FORGET, OUTLAST_TRASH, RESUME_OLDEST};
use super::stops::{AFTER_LOOKUP, BACKUP_STOPS};
use crate::files::Files;
use crate::operations::Operation;
use crate::setup::HOSTS;

/// The two files that share a frame, and the one that is an eighth of it.
const BOTH: Files = Files(0b1100_0000);
const SMALL_FILE: u8 = 7;

/// The second backup finds the frame nearly dead, so the next one leaves it.
pub fn add_leaving(rng: &mut Rng, actions: &mut Vec<Action>) {
    let host = rng.usize(..HOSTS);
    let small = Operation::Backup { host, files: Files(1 << SMALL_FILE) };
    let back_up = Action::Start(small, None);
    let stopped_backup = Action::Start(small, rng.choice(&BACKUP_STOPS[..4]).copied());
    let other_host = Action::Start(Operation::Backup { host: (host + 1) % HOSTS, files: BOTH }, Some(AFTER_LOOKUP));
    let purge = Action::Start(Operation::Purge { file: SMALL_FILE, interrupt: false }, None);
    let free = Action::Start(Operation::FreeDeadChunks { interrupt: false }, None);
    let opening = [Action::Start(Operation::Backup { host, files: BOTH }, None), back_up, FORGET];
    let race: &[Action] = match rng.u8(..6) {
        0 => &[stopped_backup, OUTLAST_TRASH, COLLECT, COLLECT, RESUME_OLDEST],
        1 => &[stopped_backup, Action::Kill, back_up, OUTLAST_TRASH, COLLECT, COLLECT],
        2 => &[other_host, back_up, OUTLAST_TRASH, COLLECT, COLLECT, RESUME_OLDEST],
        3 => &[back_up, purge, back_up],
        4 => &[back_up, OUTLAST_TRASH, COLLECT, free, COLLECT],
        _ => &[back_up, OUTLAST_TRASH, COLLECT, COLLECT, Action::LoseCache { host }, back_up],
    };
    actions.splice(..0, [&opening, race].concat());
}
