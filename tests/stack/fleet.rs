//! A fleet on the deployed stack.

use crate::deployed::EMULATOR;
use crate::estate::with_aws;
use crate::support::{Machine, fleet};

#[test]
fn ten_hosts_back_up_at_once_during_maintenance_and_every_snapshot_restores() {
    let mut admin = Machine::new();
    let init = format!("init --stack {} --host admin --lock 10s --json", EMULATOR.name);
    let created = with_aws(&admin, &init).exits(0).json();
    fleet::equip(&mut admin, &EMULATOR.stack.token, &created);
    fleet::back_up_during_maintenance(&admin, 10);
}
