//! A copy from a folder to the stack and back, in a storage class.

use std::collections::BTreeSet;

use crate::deployed::EMULATOR;
use crate::estate::{assert_restores, save, with_aws};
use crate::support::Machine;

#[test]
fn a_replica_on_the_stack_keeps_only_its_data_cold_and_can_be_copied_back() {
    let (machine, stack) = (Machine::new(), &EMULATOR.name);
    machine.run("init --vault vault --host first --lock 1m").exits(0);
    let id = save(&machine, 1);
    let line = format!("copy --init --to-stack {stack} --storage-class standard-ia --json");
    let replica = with_aws(&machine, &line).exits(0).json();

    let request = EMULATOR.aws.s3().list_objects_v2().bucket(&EMULATOR.bucket);
    let listing = EMULATOR.aws.block_on(request.prefix(format!("vaults/{}/", replica["id"].as_str().unwrap())).send());
    let objects = listing.unwrap().contents.unwrap();
    let classes =
        objects.iter().map(|object| (object.size > Some(128 << 10), object.storage_class().unwrap().as_str()));
    assert_eq!(BTreeSet::from_iter(classes), BTreeSet::from([(false, "STANDARD"), (true, "STANDARD_IA")]));

    let url = replica["vault"].as_str().unwrap();
    with_aws(&machine, &format!("verify --stack {stack} --vault {url}")).exits(0);
    with_aws(&machine, &format!("copy --stack {stack} --vault {url} --init --to back")).exits(0);
    assert_restores(&machine, &id, 1, |line| machine.run(&format!("{line} --vault back")));
}
