//! What takes the space, why the vault grew, and what forgetting frees.

use std::fs::{self, File};

use holdfast_test_support::{Machine, files_in, noise, prose, write};
use serde_json::Value;

const MIB: u64 = 1 << 20;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn row<'a>(usage: &'a Value, end: &str) -> &'a Value {
    let mut rows = usage["rows"].as_array().unwrap().iter();
    rows.find(|row| row["path"].as_str().unwrap().ends_with(end)).unwrap_or_else(|| panic!("no {end} in {usage}"))
}

fn stored_bytes(machine: &Machine) -> u64 {
    files_in(&machine.path("vault/packs")).iter().map(|pack| pack.metadata().unwrap().len()).sum()
}

#[test]
fn du_tells_sizes_from_data_and_from_stored_bytes() {
    let machine = Machine::new();
    machine.run("init --vault vault --host first --pack-size 1M").exits(0);
    let mut disk = prose(1, 2 << 20);
    write(machine.path("source/a/disk"), &disk);
    write(machine.path("source/a/photo"), noise(2, 1 << 20));
    write(machine.path("source/b/copy"), noise(2, 1 << 20));
    fs::hard_link(machine.path("source/a/photo"), machine.path("source/b/link")).unwrap();
    File::create(machine.path("source/b/holes")).unwrap().set_len(100 * MIB).unwrap();
    write(machine.path("source/text/book"), prose(3, 1 << 20));
    let first = machine.backup()["snapshot"].as_str().unwrap().to_owned();

    let usage = machine.run_on_source("du latest:@ --depth 1 --json").exits(0).json();
    let figures = |end| ["added_files", "added_bytes", "data_bytes"].map(|name| number(&row(&usage, end)[name]));
    assert_eq!(
        [figures("/a"), figures("/b"), figures("/text")],
        [[2, 3 * MIB, 3 * MIB], [3, 102 * MIB, 0], [1, MIB, MIB]]
    );
    assert!(number(&row(&usage, "/text")["stored_bytes"]) < MIB * 2 / 3);
    let [shared_out, needed] = [&usage["total"]["stored_bytes"], &usage["vault_bytes"]].map(number);
    assert!(shared_out <= needed && needed <= stored_bytes(&machine) && stored_bytes(&machine) < shared_out + MIB / 8);

    disk[1 << 20] ^= 1;
    write(machine.path("source/a/disk"), &disk);
    fs::rename(machine.path("source/text"), machine.path("source/moved")).unwrap();
    write(machine.path("source/b/deep/down/video"), noise(4, 1 << 19));
    machine.backup();
    let grown = machine.run(&format!("du {first} latest --json")).exits(0).json();
    assert_eq!(number(&row(&grown, "/b/deep/down/video")["data_bytes"]), MIB / 2);
    assert!((1..32 << 10).contains(&number(&row(&grown, "/a/disk")["data_bytes"])), "{grown}");
    assert_eq!(["added_bytes", "data_bytes"].map(|name| number(&row(&grown, "/moved/book")[name])), [MIB, 0]);
    assert_eq!(number(&row(&grown, "/text/book")["removed_bytes"]), MIB);
}

#[test]
fn one_command_finds_what_each_host_added_in_a_period() {
    let machine = Machine::with_vault();
    write(machine.path("source/old"), noise(1, 300_000));
    machine.backup();
    let since = jiff::Timestamp::now();
    let before = stored_bytes(&machine);
    write(machine.path("source/tmp/dump"), noise(2, 400_000));
    machine.backup();
    fs::remove_file(machine.path("source/tmp/dump")).unwrap();
    machine.backup();
    // The other host has nothing new but its mailbox.
    write(machine.path("other/same"), noise(1, 300_000));
    write(machine.path("other/mail/inbox"), noise(3, 100_000));
    machine.sh("HOLDFAST_HOME=$PWD/second holdfast backup other --vault vault --host second -q").exits(0);

    let grown = machine.run(&format!("du --since {since} --json")).exits(0).json();
    let [first, second] = &grown["sources"].as_array().unwrap()[..] else { panic!("{grown}") };
    assert_eq!((&first["host"], first["snapshots"].as_array().unwrap().len()), (&"first".into(), 2));
    assert_eq!(["data_bytes", "added_bytes"].map(|name| number(&row(first, "/tmp/dump")[name])), [400_000, 0]);
    assert_eq!(["/mail/inbox", "/same"].map(|end| number(&row(second, end)["data_bytes"])), [100_000, 0]);
    let (said, actual) = (number(&grown["added_bytes"]), stored_bytes(&machine) - before);
    assert!(said <= actual && actual < said + said / 10, "{said} {actual}");
    machine.run(&format!("du --on {since} --host first")).exits(0).says("from first (").says("source/tmp/dump");
}

#[test]
fn du_reads_only_the_nodes_that_changed() {
    let machine = Machine::with_vault();
    let file = |number: usize| machine.path(format!("source/{number:0250}"));
    (0..3000).for_each(|number| write(file(number), ""));
    let first = machine.backup()["snapshot"].as_str().unwrap().to_owned();
    write(file(1500), "changed");
    machine.backup();
    let whole = machine.run("du --json").exits(0).total("tree_nodes");
    let changed = machine.run(&format!("du {first} latest --json")).exits(0).total("tree_nodes");
    assert!(changed * 2 < whole, "{changed} {whole}");
}

#[test]
fn maintain_frees_what_snapshots_said_with_no_key() {
    let mut machine = Machine::new();
    machine.run("init --vault vault --host first --pack-size 1M --lock 1s").exits(0);
    let save = |machine: &Machine| machine.backup()["snapshot"].as_str().unwrap().to_owned();
    // The first has a third of a pack to itself, and whole packs too. The others share a file.
    write(machine.path("source/a-lasting"), noise(1, 600_000));
    write(machine.path("source/b-first"), noise(2, 2_500_000));
    let first = save(&machine);
    fs::remove_file(machine.path("source/b-first")).unwrap();
    write(machine.path("source/shared"), noise(3, 1_000_000));
    let [second, third] = [save(&machine), save(&machine)];
    fs::remove_file(machine.path("source/shared")).unwrap();
    save(&machine);

    machine.set("HOLDFAST_PASSWORD", "wrong");
    let frees = |id: &str| {
        let listed = machine.run("snapshots --frees --json").exits(0).json();
        let own = listed.as_array().unwrap().iter().find(|listed| listed["id"] == id).unwrap();
        [number(&own["frees_bytes"]), number(&own["frees_bytes_after_trash"])]
    };
    let [said, _] = frees(&first);
    let before = stored_bytes(&machine);
    machine.run(&format!("forget --now {first}")).exits(0);
    // A rewritten pack's old generation stays for a lock period.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    machine.run("maintain").exits(0);
    let freed = before - stored_bytes(&machine);
    assert!(said > 2_000_000 && said <= freed && freed < said + 30_000, "{said} {freed}");

    assert!(frees(&third)[1] < 30_000);
    machine.run(&format!("forget {second}")).exits(0);
    let [now, later] = frees(&third);
    assert!(now < 30_000 && later > 1_000_000, "{now} {later}");
    machine.run("snapshots --frees").exits(0).says("after the trash").says("If all of these go, that frees");
}
