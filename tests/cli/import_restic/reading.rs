//! What is read of a repository, and what happens when it changes meanwhile. The vault is in memory.

use std::fs::{self, File};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use holdfast_engine::backup::Saved;
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Reader, Workers, restore};
use holdfast_import::restic::{Location, Restic, Store};
use holdfast_import::{Destination, Options, Outcome, import};
use holdfast_memory::Memory;
use holdfast_protocol::api::ListSnapshots;
use holdfast_protocol::records::Settings;
use holdfast_simulation::setup::{self, Connection, KEYRING};
use holdfast_test_support::{Machine, assert_same, files_in, noise, write};

use super::{PASSWORD, back_up, back_up_into_pack, init, restic};

/// A machine with an empty repository, and a vault whose chunks are so small that a short file has several parts.
fn machine_and_vault() -> (Machine, Destination) {
    let mut machine = Machine::new();
    init(&mut machine, "repo", 2);
    let connection = Connection::owner(&Memory::new(1), Default::default());
    connection.create_vault(Settings { chunk_bytes: 1 << 10, ..Settings::default() }, 0).unwrap();
    let (admin, cache) = (setup::client(connection), Some(machine.path("cache")));
    (machine, Destination { admin, keyring: KEYRING.clone(), workers: Workers::new(None), cache })
}

/// Calls `after_each` between the snapshots, and returns the outcomes of those that were not there already.
fn import_all(machine: &Machine, to: &Destination, mut after_each: impl FnMut()) -> Vec<Outcome> {
    let store = Store::open(&Location::Folder(machine.path("repo")), None).unwrap();
    let unlocked = Restic::unlock(store, PASSWORD.as_bytes(), to.workers.clone(), Arc::clone(&to.admin.report));
    let mut outcomes = Vec::new();
    import(to, &mut unlocked.unwrap().unwrap(), &Options { again: true, ..Options::default() }, &mut |_, outcome| {
        outcomes.extend(Some(outcome).filter(|outcome| !matches!(outcome, Outcome::Present)));
        after_each();
    })
    .unwrap();
    outcomes
}

#[track_caller]
fn saved(outcome: &Outcome) -> &Saved {
    let Outcome::Imported { saved, .. } = outcome else { panic!("{outcome:?}") };
    saved
}

fn assert_restores(machine: &Machine, to: &Destination, saved: &Saved) {
    let reader = Reader::new(to.admin.clone(), KEYRING.clone());
    let all = to.admin.call(&ListSnapshots::default()).unwrap().snapshots;
    let listed = all.iter().find(|listed| listed.snapshot.id == saved.snapshot).unwrap();
    let from = TreePath::from_slashes(machine.path("source").as_os_str().as_encoded_bytes());
    let (root, options) = (reader.root(&listed.snapshot).unwrap(), restore::Options { from, ..Default::default() });
    restore::restore(&reader, &to.workers, &root, &machine.path("target"), &options).unwrap();
    assert_same(&machine.path("source"), &machine.path("target"));
}

#[test]
fn unchanged_files_are_not_read_and_a_file_that_broke_off_goes_on_where_it_stopped() {
    let (machine, to) = machine_and_vault();
    // restic cuts in each run of zeros, so another ending changes only the last blob.
    let start = [noise(1, 400_000), vec![0; 1_100_000], vec![1], vec![0; 1_100_000]].concat();
    write(machine.path("source/a"), noise(2, 1000));
    write(machine.path("source/long"), &start);
    write(machine.path("source/z"), noise(3, 1000));
    back_up(&machine, 1);
    File::options().write(true).open(machine.path("source/a")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    write(machine.path("source/long"), [start, noise(4, 20_000)].concat());
    let pack = back_up_into_pack(&machine, 2);
    fs::rename(&pack, machine.path("lost")).unwrap();

    let outcomes = import_all(&machine, &to, || ());
    let stats = saved(&outcomes[1]).stats;
    assert_eq!((stats.files, stats.read_files, stats.missed), (2, 1, 1));

    fs::rename(machine.path("lost"), &pack).unwrap();
    let outcomes = import_all(&machine, &to, || ());
    let whole = saved(&outcomes[0]);
    assert_eq!((whole.stats.files, whole.stats.read_files, whole.stats.missed), (3, 0, 0));
    assert!((20_000..400_000).contains(&whole.stats.read_bytes), "{whole:?}");
    assert_restores(&machine, &to, whole);
}

#[test]
fn a_prune_meanwhile_costs_only_the_snapshots_that_it_removes() {
    let (machine, to) = machine_and_vault();
    write(machine.path("source/a"), noise(1, 10_000));
    back_up(&machine, 1);
    write(machine.path("source/stays"), noise(2, 10_000));
    write(machine.path("source/goes"), noise(3, 10_000));
    back_up(&machine, 2);
    fs::remove_file(machine.path("source/goes")).unwrap();
    let kept = back_up(&machine, 3);
    let mut forgotten = files_in(&machine.path("repo/snapshots"));
    forgotten.retain(|file| !file.ends_with(&kept));

    // The index is loaded by then, and `stays` moves to another pack.
    let outcomes = import_all(&machine, &to, || {
        if !forgotten.is_empty() {
            forgotten.drain(..).for_each(|file| fs::remove_file(file).unwrap());
            restic(&machine, "prune --max-unused 0");
        }
    });
    assert!(matches!(&outcomes[1], Outcome::Failed(cause) if cause.contains("was removed")), "{outcomes:?}");
    assert_eq!(saved(&outcomes[2]).stats.missed, 0);
    assert_restores(&machine, &to, saved(&outcomes[2]));
}
