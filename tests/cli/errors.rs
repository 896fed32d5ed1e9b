//! What goes wrong gets a clear message and the right exit code.

use std::fs;

use holdfast_test_support::{Machine, files_in, noise, write};

fn saved() -> Machine {
    let machine = Machine::with_vault();
    write(machine.path("source/file"), noise(1, 200_000));
    machine.backup();
    machine
}

#[test]
fn a_wrong_passphrase_exits_12_and_writes_nothing() {
    let machine = saved();
    let mut restore = machine.command(["restore", "latest", "--target", "out"]);
    restore.env("HOLDFAST_PASSWORD", "a guess").run().exits(12).says("the passphrase is wrong");
    restore.env_remove("HOLDFAST_PASSWORD").run().exits(1).says("HOLDFAST_PASSWORD");
    assert!(!machine.path("out").exists());
}

#[test]
fn a_missing_vault_exits_10_and_is_not_created() {
    let machine = Machine::new();
    for line in ["snapshots", "snapshots --vault absent", "backup source --vault absent", "snapshots --vault source"] {
        machine.run(line).exits(10);
    }
    assert!(!machine.path("absent").exists());
    let failed = machine.run("snapshots --vault absent --json").exits(10);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&failed.stderr).unwrap()["exit"], 10);
}

#[test]
fn wrong_usage_exits_2() {
    let machine = saved();
    for line in [
        "backup",
        "init",
        "init --vault other --lock soon",
        "init --vault other --lock 6M",
        "init --vault other --chunk-size 5000",
        "restore yesterday --target out",
        "restore latest:relative --target out",
        "restore latest --target out --exclude ./config",
        "snapshots --before 03/04/2026",
        "snapshots --vault http://backups.example/v1/vaults/0011223344556677",
    ] {
        machine.run(line).exits(2);
    }
    assert!(!machine.path("other").exists());
}

#[test]
fn init_never_takes_over_a_folder_that_is_in_use() {
    let machine = saved();
    machine.run("init --vault vault").exits(1).says("already");
    machine.run("init --vault source").exits(1);
    assert_eq!(files_in(&machine.path("source")).len(), 1);
    machine.assert_restores("latest");
}

#[test]
fn a_newer_format_is_named() {
    let machine = saved();
    let mut config = fs::read(machine.path("vault/config")).unwrap();
    config[5] = 9;
    fs::remove_file(machine.path("vault/config")).unwrap();
    write(machine.path("vault/config"), config);
    for line in ["snapshots", "backup source", "backup --init source", "restore latest --target out"] {
        machine.run(line).exits(1).says("format version 9").says("upgrade");
    }
}

#[test]
fn a_backup_notices_deleted_packs_and_stores_them_again() {
    let machine = saved();
    fs::remove_dir_all(machine.path("vault/packs")).unwrap();
    machine.run("backup source").exits(0).says("storing it again");
    machine.assert_restores("latest");
}

#[test]
fn a_damaged_pack_gives_no_wrong_bytes() {
    let machine = saved();
    let largest =
        files_in(&machine.path("vault/packs")).into_iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
    let mut pack = fs::read(&largest).unwrap();
    pack[5000] ^= 1;
    fs::remove_file(&largest).unwrap();
    write(&largest, pack);
    machine.restore("latest", "out").exits(3).says("source/file").says("damaged");
    assert!(files_in(&machine.path("out")).is_empty());
}

#[test]
fn a_stray_space_in_the_password_file_is_pointed_out() {
    let script = "echo \"$HOLDFAST_PASSWORD \" >password; holdfast restore latest --target t --password-file password";
    saved().sh(script).exits(12).says("ends with a space");
}
