//! Processes that add their own numbers to a list in one row, and then each store an object of that name.
//!
//! In the end there is one list. It must have every number whose transaction succeeded and none whose transaction met a
//! conflict. Every list that was read must be the start of it, and have the number of each object that was listed first.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use holdfast_control::ports::{
    self, Catalog, Change, Condition, Lock, ObjectKey, Objects, PortError, Row, RowKey, Write,
};
use holdfast_protocol::records::LockMode;
use holdfast_protocol::{Seconds, Timestamp};

use super::process::{Machine, Process};
use super::store::new_bucket;
use crate::actors::run_function;
use crate::scheduler::{Chances, Scheduler, Stop};
use crate::setup::VAULT;
use crate::{CheckResult, Counts};

const PROCESSES: u8 = 8;
const ADDITIONS: u8 = 3;
const OBJECTS: &str = "numbers/";

#[derive(Default)]
struct Seen {
    added: Vec<u8>,
    refused: Vec<u8>,
    /// Each list that was read, with the objects that had been listed before.
    read: Vec<(Vec<u8>, Vec<u8>)>,
}

fn key() -> RowKey {
    RowKey { partition: b"list".to_vec(), sort: b"list".to_vec() }
}

fn add(process: &Process, number: u8, seen: &RefCell<Seen>) -> ports::Result<()> {
    let listed = process.objects.list(VAULT, OBJECTS, None)?.items;
    let listed = listed.iter().filter_map(|stored| stored.path.strip_prefix(OBJECTS)?.parse().ok()).collect();
    let row = process.catalog.get(&key())?;
    let condition = row.as_ref().map_or(Condition::Absent, |row| Condition::Stamp(row.stamp));
    let mut body = row.map(|row| row.body).unwrap_or_default();
    // One that must not write may read what is not agreed.
    if process.catalog.refusal().is_none() {
        seen.borrow_mut().read.push((body.clone(), listed));
    }
    body.push(number);
    let change = Change::Put(Row { stamp: number.into(), body });
    match process.catalog.transact(&[Write { key: key(), condition, change }]) {
        Err(PortError::Conflict) => seen.borrow_mut().refused.push(number),
        made => {
            made?;
            seen.borrow_mut().added.push(number);
            let object = ObjectKey { vault: VAULT, path: format!("{OBJECTS}{number}") };
            process.objects.put(&object, b"", Lock { mode: LockMode::Governance, until: Timestamp(0) })?;
        }
    }
    Ok(())
}

pub fn play(seed: u64) -> CheckResult<Counts> {
    let mut rng = Rng::with_seed(seed);
    let world = new_bucket(seed, false);
    let machine = Machine::new(&world);
    let first = machine.start(false);
    first.catalog.begin_anew();
    first.catalog.get(&key()).map_err(|error| error.to_string())?;

    let chances = Chances { switch: rng.f32(), fault: rng.f32() * 0.1, stall: rng.f32() * 0.2, duplicate: 0.0 };
    let mut scheduler = Scheduler::new(rng.fork(), chances);
    let seen = Rc::new(RefCell::new(Seen::default()));
    for first in (0..PROCESSES).map(|process| process * ADDITIONS) {
        let process =
            Machine { clock_error: rng.i64(-40..=40) * Seconds::days(1).millis(), ..machine.clone() }.start(true);
        let seen = seen.clone();
        let work = move || (first..first + ADDITIONS).for_each(|number| drop(add(&process, number, &seen)));
        let stop = rng.bool().then(|| Stop { skip: rng.u32(..20), ..Stop::at("") });
        scheduler.start(Box::new(move || run_function(work).unwrap_or_default()), stop);
        for _ in 0..3 {
            (0..rng.u32(..16)).map_while(|_| scheduler.step()).for_each(drop);
            match rng.u8(..12) {
                0 => scheduler.kill(),
                1 => world.environment.advance(Seconds::days(7)),
                2..6 => scheduler.resume(rng.bool()),
                _ => scheduler.end_some_stalls(),
            }
        }
    }
    scheduler.stop_faults();
    while scheduler.step().is_some() {}

    let list = machine.start(false).catalog.get(&key()).map_err(|error| error.to_string())?;
    check(&list.map(|row| row.body).unwrap_or_default(), &seen.borrow())
}

fn check(list: &[u8], Seen { added, refused, read }: &Seen) -> CheckResult<Counts> {
    if let Some(lost) = added.iter().find(|number| !list.contains(number)) {
        return Err(format!("transaction {lost} succeeded, and is not in {list:?}"));
    }
    if let Some(made) = refused.iter().find(|number| list.contains(number)) {
        return Err(format!("transaction {made} met a conflict, and is in {list:?}"));
    }
    for (read, listed) in read {
        if !list.starts_with(read) {
            return Err(format!("a process read {read:?}, which is not the start of {list:?}"));
        }
        if let Some(unknown) = listed.iter().find(|number| !read.contains(number)) {
            return Err(format!("a process listed object {unknown}, and then read {read:?} without it"));
        }
    }
    let mut counts = Counts::default();
    counts.add("shared transactions", added.len() as u64);
    counts.add("shared transactions that met a conflict", refused.len() as u64);
    counts.add("shared transactions that failed and were made", (list.len() - added.len()) as u64);
    Ok(counts)
}
