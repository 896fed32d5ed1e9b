//! A fleet on the deployed stack.

use holdfast_test_support::stack::{EMULATOR, with_aws};
use holdfast_test_support::{Machine, fleet, organisation};

#[test]
fn ten_hosts_back_up_at_once_during_maintenance_and_every_snapshot_restores() {
    let mut admin = Machine::new();
    let init = format!("init --stack {} --host admin --lock 10s --json", EMULATOR.name);
    let created = with_aws(&admin, &init).exits(0).json();
    fleet::give_credentials(&mut admin, &EMULATOR.stack.token, &created);
    fleet::back_up_during_maintenance(&admin, 10);
}

#[test]
fn three_hosts_in_two_groups_follow_their_jobs_while_people_come_and_go() {
    let mut founder = Machine::new();
    let init = format!("init --stack {} --host admin --json", EMULATOR.name);
    let created = with_aws(&founder, &init).exits(0).json();
    organisation::run(&mut founder, &created, 2, 1);
}
