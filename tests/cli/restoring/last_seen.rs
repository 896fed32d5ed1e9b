//! Taking a path from the last snapshot that had it.

use std::fs;

use holdfast_test_support::{Machine, noise, prose, write};

fn backup(machine: &Machine) -> String {
    machine.backup()["snapshot"].as_str().unwrap()[..8].to_owned()
}

#[test]
fn the_error_names_the_snapshot_and_the_option_takes_it_unless_it_is_in_doubt() {
    let machine = Machine::new();
    machine.run("init --vault vault --host first").exits(0);
    let fill = |make: fn(u64, usize) -> Vec<u8>| {
        (0..25).for_each(|number| write(machine.path(format!("source/{number}")), make(number, 60_000)));
    };
    fill(prose);
    write(machine.path("source/gone"), "first");
    backup(&machine);
    write(machine.path("source/gone"), "last");
    let last = backup(&machine);
    fs::remove_file(machine.path("source/gone")).unwrap();
    backup(&machine);
    let advice = format!("the last snapshot that had it is {last}");
    machine.run_on_source("restore latest:@/gone -t out").exits(1).says(&advice).says("--last-seen");
    machine.run_on_source("restore latest:@/gone -t out --last-seen").exits(0).says(&last);
    assert_eq!(fs::read(machine.path("out/gone")).unwrap(), b"last");

    fill(noise);
    write(machine.path("source/gone"), "encrypted");
    let doubted = backup(&machine);
    fs::remove_file(machine.path("source/gone")).unwrap();
    backup(&machine);
    let refused = machine.run_on_source("restore latest:@/gone -t none --last-seen").exits(2);
    refused.says(&format!("/gone is {doubted}")).says("is not in doubt is");
    assert!(!machine.path("none").exists());
}
