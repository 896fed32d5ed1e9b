//! Broken connections, and a far machine that is not set up right.

use std::fs;

use holdfast_test_support::{Break, Sshd, noise, write};

use super::owner;

#[test]
fn a_backup_and_a_restore_go_on_after_a_cut_or_a_silence() {
    let sshd = Sshd::start();
    let machine = owner(&sshd, "vault", "");
    for (seed, how) in [(2, Break::Cut), (3, Break::Silence)] {
        write(machine.path("source/file"), noise(seed, 600_000));
        sshd.take_connections();
        sshd.break_next(how, 300_000);
        machine.run("backup source --stall-timeout 5s").exits(0);
        assert!(sshd.take_connections() > 1);
    }
    sshd.break_next(Break::Cut, 300_000);
    machine.assert_restores("latest");
    assert!(sshd.take_connections() > 1);
    machine.run("verify").exits(0);
}

#[test]
fn a_missing_silent_or_different_program_at_the_far_end_is_explained() {
    let sshd = Sshd::start();
    let machine = sshd.client();
    let list = |program: &str, options: &str| {
        let mut command = machine.command(["snapshots", "--vault", &sshd.url("vault"), "--remote-program", program]);
        command.args(options.split_whitespace()).run()
    };
    list("absent; touch ran", "").exits(1).says("install Holdfast there").says("not found");
    assert!(!sshd.machine.path("ran").exists());

    let scripts = [
        ("echo holdfast-ssh 8,9 7.0.0; cat", "has Holdfast 7.0.0"),
        ("echo \"error: unrecognized subcommand 'serve'\" >&2; exit 2", "too old"),
        ("echo This account is not available; exit 1", "has a shell"),
        ("yes", "printed too much"),
        ("echo holdfast-ssh 1 0.1.0; yes", "something else there prints to it"),
    ];
    let install = |script: &str| {
        write(sshd.machine.path("script"), format!("#!/bin/sh\n{script}\n"));
        sshd.machine.sh("install script 'my program'").exits(0);
    };
    for (script, advice) in scripts {
        install(script);
        list("~/my program", "").exits(1).says(advice);
    }
    install("cat >/dev/null");
    list("~/my program", "--stall-timeout 1s").exits(1).says("cannot reach 127.0.0.1");

    machine
        .run(&format!("snapshots --vault {} --ssh-command absent", sshd.url("vault")))
        .exits(1)
        .says("cannot run absent");
    sshd.take_connections();
    sshd.stranger()
        .run(&format!("snapshots --vault {}", sshd.url("vault")))
        .exits(12)
        .says("nobody to answer a prompt");
    for address in [sshd.url("vault").replace('@', ":hunter2@"), "ssh://-oProxyCommand=hunter2/vault".to_owned()] {
        let refused = machine.run(&format!("snapshots -v --vault {address}")).exits(2);
        assert!(!refused.stderr.contains("hunter2"), "{refused:?}");
    }
    assert_eq!(sshd.take_connections(), 1);
}

#[test]
fn what_a_login_script_prints_does_no_harm_and_is_shown_only_with_a_failure() {
    let sshd = Sshd::start();
    write(sshd.machine.path(".ssh/rc"), r"printf 'Welcome\n\033[2J\377no line end'; printf 'quota \033[31mlow\n' >&2");
    let machine = owner(&sshd, "vault", "");
    assert_eq!(machine.run("backup source --quiet").exits(0).stderr, "");

    fs::remove_file(sshd.machine.path("bin/holdfast")).unwrap();
    let failed = machine.run("snapshots").exits(1).says("Welcome").says(r"quota \u{1b}[31mlow");
    assert!(!failed.stderr.contains('\x1b'), "{failed:?}");
}
