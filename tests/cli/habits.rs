//! restic's and borg's commands, options, variables and repositories.

use std::fs;

use holdfast_test_support::{Machine, PASSPHRASE, files_in, write};

#[test]
fn a_ported_script_works_or_stops_with_commands_that_do() {
    let machine = Machine::with_vault();
    write(machine.path("source/a"), "text");
    machine.run("-r vault backup -e *.o source").exits(0);
    assert_eq!(machine.run_on_source("dump latest @/a").exits(0).stdout, "text");
    machine.run("check -r vault").exits(0);
    machine.run("list vault").exits(0).says("first");
    machine.run("unlock").exits(2).says("nothing locks a vault");
    let pruned = machine.run("prune").exits(2).says("holdfast maintain --dry-run");
    assert!(!pruned.stderr.contains("purge"));

    let policy = || machine.run("policy --json").exits(0).json();
    let before = policy();
    let answer = machine.run("forget --keep-daily 7 --keep-tag it's --prune").exits(2).stderr;
    assert_eq!(policy(), before);
    for command in answer.lines().filter(|line| line.starts_with("  holdfast")) {
        machine.sh(command).exits(0);
    }
    machine.run("policy").exits(0).says("each day").says("for 1 week").says("those tagged it's");
}

#[test]
fn another_tools_repository_is_named_as_that_and_left_as_it_is() {
    let machine = Machine::new();
    let restic = ["config", "data/00/00ab", "index/01ab", "keys/02ab", "snapshots/03ab"];
    restic.iter().for_each(|file| write(machine.path("restic").join(file), "ciphertext"));
    write(machine.path("borg/config"), "[repository]\nversion = 1\n");
    write(machine.path("borg/data/0/0"), "BORG_SEG");
    for tool in ["restic", "borg"] {
        let contents =
            || Vec::from_iter(files_in(&machine.path(tool)).into_iter().map(|it| (fs::read(&it).unwrap(), it)));
        let before = contents();
        for command in ["snapshots", "init", "backup --init bin", "recover", "repair --parity 5%", "maintain", "prune"]
        {
            let ran = machine.run(&format!("{command} -r {tool}")).exits_any_of(&[1, 2, 10]);
            ran.says(&format!("holdfast import {tool} {tool} --vault {tool}-holdfast"));
        }
        assert_eq!(contents(), before);
    }
    machine.sh("RESTIC_REPOSITORY=restic holdfast snapshots").exits(10).says("holdfast init --vault restic-holdfast");
    machine.run("snapshots -r sftp:me@nas:/backups").exits(2).says("holdfast snapshots --vault ssh://me@nas/backups");
}

#[test]
fn the_other_tools_variables_are_answered_and_never_send_a_backup_elsewhere() {
    let mut machine = Machine::with_vault();
    write(machine.path("source/a"), "text");
    machine.run("copy --init --to other").exits(0);
    machine.sh("RESTIC_REPOSITORY=other holdfast backup source").exits(2).says("holdfast backup source --vault other");
    machine.sh("BORG_REPO=vault holdfast backup source").exits(0);
    assert_eq!(machine.snapshot_count(), 1);

    machine.set("HOLDFAST_PASSWORD", "").set("RESTIC_PASSWORD", PASSPHRASE);
    let answer = machine.run("ls latest").exits(1).stderr;
    assert!(!answer.contains(PASSPHRASE));
    machine.sh(answer.lines().nth(1).unwrap()).exits(0);
}

#[test]
fn case_is_ignored_and_marked_folders_are_left_out_on_the_command_line_and_in_a_job() {
    let machine = Machine::with_vault();
    for file in
        ["a.JPG", "b.Iso", "keep.jpg", "c.LOG", "d/.nobackup", "d/gone", "e/TAG", "e/stays", "f/gone", ".nobackup"]
    {
        write(machine.path("source").join(file), "text");
    }
    write(machine.path("source/f/TAG"), "scratch files");
    write(machine.path("caseless"), "*.iso\n");
    write(
        machine.path("jobs.toml"),
        "[jobs.a]\nsources = ['source']\niexclude = ['*.jpg']\niexclude-file = ['caseless']\n\
         exclude = ['*.log', '!keep.jpg']\nexclude-if-present = ['.nobackup', 'TAG:scratch']",
    );
    let given = "source --iexclude *.jpg --iexclude-file caseless --exclude *.log --exclude !keep.jpg \
                 --exclude-if-present .nobackup --exclude-if-present TAG:scratch";
    for options in [given, "--jobs-file jobs.toml --job a"] {
        machine.run(&format!("backup {options}")).exits(0).says("2 paths by ignore files or marker files");
        assert_eq!(machine.saved_files(), ".nobackup c.LOG d/.nobackup e/TAG e/stays f/TAG keep.jpg");
    }
    machine.run("backup source --exclude-if-present a/b").exits(2).says("without a slash");
}
