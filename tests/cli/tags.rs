//! Changing tags after a backup.

use std::fs;

use holdfast_test_support::{Machine, write};
use serde_json::{Value, json};

fn tags(machine: &Machine, options: &str) -> Value {
    let listed = machine.run(&format!("snapshots --json {options}")).exits(0).json();
    listed.as_array().unwrap().iter().map(|snapshot| snapshot["tags"].clone()).collect()
}

fn back_up(machine: &Machine, tag: &str) -> String {
    write(machine.path("source/file"), tag);
    let saved = machine.run(&format!("backup source --json --tag {tag}")).exits(0).json_lines().pop().unwrap();
    saved["snapshot"].as_str().unwrap().to_owned()
}

#[test]
fn changed_tags_choose_snapshots_and_outlast_a_recovery_and_a_copy() {
    let machine = Machine::with_vault();
    let [first, second] = ["one", "two"].map(|tag| back_up(&machine, tag));
    machine.run(&format!("tag --add gold,old --remove one {first}")).exits(0).says("is tagged gold,old");
    machine.run("tag --set= --tag two").exits(0).says("has no tags");
    assert_eq!(tags(&machine, ""), json!([["gold", "old"], []]));
    assert_eq!((tags(&machine, "--tag one"), tags(&machine, "--tag old,gold")), (json!([]), json!([["gold", "old"]])));
    assert_eq!(machine.run_on_source("cat latest:@/file --tag gold").exits(0).stdout, "one");
    machine.run("log").exits(0).says("to gold,old").says("removed all tags from");

    machine.run("tag --add everything").exits(2).says("name the snapshots");
    machine.run("tag --add a --tag nothing").exits(1).says("no such snapshot");
    machine.run("tag --add a --remove a latest").exits(2);
    machine.run("copy --init --to replica").exits(0);
    machine.run(&format!("forget {second}")).exits(0);
    machine.run(&format!("tag --add late {first} {second}")).exits(1).says("undelete it first");

    for vault in ["vault", "replica"] {
        fs::remove_file(machine.path(vault).join("catalog.sqlite")).unwrap();
        machine.run(&format!("recover --vault {vault}")).exits(0);
    }
    assert_eq!(tags(&machine, ""), json!([["gold", "old"]]));
    assert_eq!(tags(&machine, "--vault replica"), json!([["gold", "old"], []]));
}

#[test]
fn removing_a_tag_that_keeps_a_snapshot_says_so_and_does_not_reach_a_replica() {
    let machine = Machine::with_vault();
    let [_, second, third] = ["a", "gold", "gold"].map(|tag| back_up(&machine, tag));
    machine.run("policy set --keep-all off --keep-tag gold").exits(0);
    machine.run("copy --init --to replica").exits(0);
    machine.run(&format!("tag -q --set b {third}")).exits(0).says("the tag gold kept").says("as long as another rule");
    machine.run(&format!("tag -q --remove gold {second}")).exits(0).says("the tag gold kept snapshot");
    machine.run("copy --to replica").exits(0).says("has lost the tag gold in the source");
    assert_eq!(tags(&machine, "--vault replica"), json!([["a"], ["gold"], ["gold", "b"]]));
}

#[test]
fn a_purge_keeps_the_tags_and_names_the_tickets_that_it_ends() {
    let machine = Machine::with_vault();
    write(machine.path("source/secret"), "secret");
    back_up(&machine, "one");
    machine.run("tag --set two latest").exits(0);
    machine.run_on_source("share latest:@/file --name for-bob").exits(0);
    machine.run("purge --dry-run secret").exits(0).says("Would end ticket").says("(for-bob)");
    machine.run("purge --yes secret").exits_any_of(&[0, 3]).says("(for-bob)").says("has ended");
    assert_eq!(tags(&machine, ""), json!([["two"]]));
}
