//! `status`, and the thresholds of alerts.

use std::time::Duration;

use holdfast_test_support::{Machine, files_in, noise, write};
use serde_json::{Value, json};

fn status(machine: &Machine) -> Value {
    machine.run("status --json").exits(0).json()
}

#[test]
fn status_shows_backups_space_runs_and_drills() {
    let machine = Machine::with_vault();
    machine.run("status").exits(0).says("no backup yet").says("No active host has a backup yet");
    ["a", "b"].iter().for_each(|name| write(machine.path("source").join(name), noise(1, 100_000)));
    let good = (machine.backup(), machine.backup()).1;
    let found = status(&machine);
    assert_eq!((&found["logical_bytes"], &found["hosts"][0]["last_good"]["id"]), (&json!(400_000), &good["snapshot"]));
    assert!((100_000..150_000).contains(&found["stored_bytes"].as_u64().unwrap()), "{found}");
    let strict = "status --check --maintained-within 1d --verified-within 1d --drilled-within 1d";
    machine.run(strict).exits(5).says("no maintenance for 1 day").says("no verification").says("no restore drill");

    machine.run("maintain").exits(0);
    let packs = files_in(&machine.path("vault/packs"));
    assert_eq!(status(&machine)["stored_bytes"], packs.iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>());
    for no_drill in
        ["verify", "verify --deep --sample 50%", "restore latest --target x", "restore latest --target x --verify"]
    {
        machine.run(no_drill).exits(0);
    }
    assert_eq!(status(&machine)["drill"], Value::Null);
    for (line, kind) in [("restore latest --target y --verify", "restore"), ("verify --deep", "deep_verify")] {
        machine.run(line).exits(0);
        assert_eq!(status(&machine)["drill"]["kind"], kind);
    }
    machine.run(strict).exits(0).says("All is well");
    machine
        .run("status --prometheus")
        .exits(0)
        .says("# TYPE holdfast_problems gauge\n")
        .says("host=\"first\"} 200000\n");

    packs.iter().for_each(|pack| write(pack, "damaged"));
    machine.run("verify").exits(4);
    machine.run("status --check").exits(5).says("damaged");
}

#[test]
fn thresholds_are_set_for_the_vault_or_a_host_and_mistakes_are_refused() {
    let machine = Machine::with_vault();
    machine.run("alerts rules").exits(0).says("default").says("3 days").says("25%");
    machine.run("alerts set --incomplete 2 --rewrite 40").exits(0).says("2 backups").says("40%");
    for (flags, advice) in
        [("--overdue 3", "period"), ("--rewrite 0.5", "whole"), ("--rewrite 0%", "off"), ("", "give a")]
    {
        machine.run(&format!("alerts set {flags}")).exits(2).says(advice);
    }
    machine.run("alerts set --host frist --overdue 1d").exits(1).says("frist");

    machine.run("backup source absent").exits(3);
    machine.run("status --check").exits(0);
    machine.run("backup source absent").exits(3);
    machine.run("status --check").exits(5).says("first finished 2 backups in a row incomplete");
    machine.run("alerts set --host first --incomplete OFF --overdue 1s").exits(0).says("own").says("40%");
    std::thread::sleep(Duration::from_millis(1100));
    let found = machine.run("status --check --json").exits(5).json();
    assert_eq!(found["problems"], json!([{"host": "first", "kind": "overdue", "message": "first is overdue"}]));
    machine.run("alerts reset --host first").exits(0).says("follows the vault");
    machine.run("alerts").exits(0).says("incomplete");
    machine.run("log").exits(0).says("reset the thresholds of first");
}
