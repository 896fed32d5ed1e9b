//! A fleet on `holdfast serve`.

use holdfast_test_support::{Machine, ServeProcess, fleet, organisation};

#[test]
fn fifty_hosts_back_up_at_once_during_maintenance_and_every_snapshot_restores() {
    let (server, mut admin) = (Machine::new(), Machine::new());
    let served = ServeProcess::with(&server, "vault --listen 127.0.0.1:0 --name 127.0.0.1");
    let created = served.init(&admin, "--lock 1s").exits(0).json();
    fleet::give_credentials(&mut admin, &served.secret, &created);
    fleet::back_up_during_maintenance(&admin, 50);
    admin.run("verify --deep").exits(0);
    let is_bad = |line: &serde_json::Value| line["level"] == "ERROR" || line["status"] == "failed";
    assert!(!served.lines().iter().any(is_bad), "{}", served.log());
}

#[test]
fn twenty_hosts_in_two_groups_follow_their_jobs_while_people_come_and_go() {
    let (server, mut founder) = (Machine::new(), Machine::new());
    let served = ServeProcess::start(&server);
    let created = served.init(&founder, "").exits(0).json();
    organisation::run(&mut founder, &created, 15, 5);
}
