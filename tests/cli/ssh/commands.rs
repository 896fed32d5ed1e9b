//! The commands, with a key that has full access.

use std::fs;
use std::net::TcpListener;

use holdfast_test_support::{Sshd, write};

use super::owner;

#[test]
fn a_vault_is_used_mended_and_recovered_with_one_connection_for_each_command() {
    let sshd = Sshd::start();
    let machine = owner(&sshd, "vault", "--parity 10%");
    machine.run("backup source --limit-upload 20M").exits(0);
    machine.run("verify --deep --limit-download 2M").exits(0);
    machine.run("maintain").exits(0);
    machine.run("status").exits(0).says("go nowhere");
    assert_eq!(sshd.take_connections(), 5);

    sshd.machine.damage_contents();
    machine.run("repair").exits(0).says("Mended: packs/").says("No damage is left");
    write(sshd.machine.path("vault/catalog.sqlite"), "rubbish");
    machine.run("snapshots").exits(1).says("holdfast recover");
    machine.run("recover").exits(0).says("Recovered 1 snapshot");
    machine.assert_restores("latest");

    machine.run("share latest").exits(2).says("holdfast serve");
    machine.run("login").exits(2).says("needs no token");
    machine.run(&format!("init --vault {}", sshd.url("vault"))).exits(1).says("already");
    machine.run("doctor").exits(0).says("0 failed, 0 not run");
}

#[test]
fn copies_go_both_ways_and_another_disk_or_none_is_not_taken_for_the_vault() {
    let sshd = Sshd::start();
    let machine = sshd.client();
    let [vault, replica] = ["vault", "replica"].map(|folder| sshd.url(folder));
    write(machine.path("source/file"), "text");
    machine.run(&format!("backup source --vault {vault}")).exits(10).says("there is no vault at");
    machine.run(&format!("backup source --init --vault {vault}")).exits(0).says("schedule install --maintain");
    machine.run(&format!("copy --to {replica}")).exits(10).says("add --init");
    machine.run("copy --init --to here").exits(0);
    machine.run(&format!("copy --vault here --init --to {replica} --parity 5%")).exits(0);
    assert!(sshd.machine.path("replica/parity/packs").is_dir());

    fs::rename(sshd.machine.path("vault"), sshd.machine.path("away")).unwrap();
    machine.run("backup source").exits(10).says("its disk is mounted");
    assert!(!sshd.machine.path("vault").exists());
    fs::rename(sshd.machine.path("replica"), sshd.machine.path("vault")).unwrap();
    machine.run("backup source").exits(10).says("now holds another vault");
    machine.run(&format!("default {vault}")).exits(0);
    machine.assert_restores("latest");

    let unmounted = vault.replace("/~/", "/mnt/holdfast-test-no-disk/");
    machine.run(&format!("init --vault {unmounted}")).exits(10).says("no disk is mounted there");
}

#[test]
fn a_schedule_keeps_the_ssh_settings_and_the_far_machine_checks_for_alerts() {
    let sshd = Sshd::start();
    let mut machine = owner(&sshd, "vault", "");
    machine.run("alerts test").exits(1).says("sends alerts nowhere");
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    let alerts = format!("webhook = 'http://{}/'", webhook.local_addr().unwrap());
    write(sshd.machine.path("home/config/alerts.toml"), alerts);

    machine.sh("mkdir bin; ln -s /bin/true bin/systemctl").exits(0);
    let [bin, user] = ["bin", "user"].map(|folder| machine.path(folder));
    machine.set("PATH", bin).set("HOME", user);
    let installed = machine.run("schedule install --maintain --jitter 0s").exits(0);
    assert!(!installed.stderr.contains("warning"), "{installed:?}");
    machine.command(["schedule", "run", "maintain", "--now"]).env_remove("HOLDFAST_SSH_COMMAND").run().exits(0);
    // The check follows the end of the connection.
    assert!((0..200).any(|_| machine.run("status").exits(0).stdout.contains("go to the webhook")));
}
