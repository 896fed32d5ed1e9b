//! Which files a backup takes.

use std::fs;

use holdfast_test_support::{Machine, files_in, write};

fn with_files(names: &str) -> Machine {
    let machine = Machine::with_vault();
    names.split(' ').for_each(|name| write(machine.path("source").join(name), name));
    machine
}

#[test]
fn patterns_go_by_name_run_path_or_kind() {
    let machine = with_files("a.o keep.o build/out/x d/build/out/y d/cache d/tmp/x d/top cache/x home/x tmp/x top");
    let excludes = "--exclude '*.o' --exclude '!keep.o' --exclude build/out --exclude cache/ \
                    --exclude $PWD/source/tmp --exclude ./source/top --exclude '~/source/home'";
    machine.sh(&format!("holdfast backup source {excludes}")).exits(0).says("Left out 2 files (6 B) and 5 folders");
    assert_eq!(machine.saved_files(), "d/cache d/tmp/x d/top keep.o");

    machine
        .sh("cd source/d; holdfast backup .. --exclude ../d --exclude-regex '(?i)\\.O$|/source/(BUILD|tmp)/'")
        .exits(0);
    assert_eq!(machine.saved_files(), "cache/x home/x top");
    machine.run("backup source --exclude /build").exits(0).says("/build is in none of the sources");
    machine.run("backup source --exclude [z-a]").exits(2).says("not valid");
    machine.run("backup source --exclude-regex (").exits(2).says("unclosed group");
    machine.run("backup source --exclude-regex a|").exits(2).says("every path");
}

#[test]
fn size_cache_tags_and_ignore_files_count_only_when_asked() {
    let machine = with_files("cache/x fake/x p/a.log p/keep.log p/out p/q/a.log p/q/b.log p/q/out z.log");
    write(machine.path("source/cache/CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n");
    write(machine.path("source/fake/CACHEDIR.TAG"), "no signature");
    write(machine.path("source/p/.ig"), "\u{feff}*.log\r\n\r\n/out\r\n.ig\r\n");
    write(machine.path("source/p/q/.ig"), "!b.log");
    write(machine.path("source/fits"), [0; 1024]);
    write(machine.path("source/large"), [0; 1025]);
    assert_eq!(machine.backup()["excluded"], 0);

    let rules = "--exclude-caches --exclude-larger-than 1K --ignore-file .ig --exclude !keep.log";
    machine
        .run(&format!("backup source {rules}"))
        .exits(0)
        .says("5 files")
        .says("4 paths by ignore files or marker files");
    let kept = "cache/CACHEDIR.TAG fake/CACHEDIR.TAG fake/x fits p/.ig p/keep.log p/q/.ig p/q/b.log p/q/out z.log";
    assert_eq!(machine.saved_files(), kept);

    machine
        .sh("rm source/p/.ig; mkfifo source/p/.ig; holdfast backup source --ignore-file .ig")
        .exits(0)
        .says("not obey");
    machine.assert_restores("latest");
}

#[test]
fn exclude_files_and_lists_may_come_from_any_editor() {
    let machine = with_files("#d a.o b c");
    for (start, end) in [("", "\n"), ("\u{feff}", "\r\n\r\n"), ("\n \n# note\n", "\r")] {
        write(machine.path("patterns"), format!("{start}*.o {end}  c"));
        machine.run("backup source --exclude-file patterns").exits(0);
        assert_eq!(machine.saved_files(), "#d b");
        write(machine.path("list"), format!("{start}a.o {end}#d{end}./c{end}c"));
        machine.sh("cd source; holdfast backup --files-from ../list").exits(0);
        assert_eq!(machine.saved_files(), "#d a.o c");
    }
}

#[test]
fn an_exclude_file_or_list_that_cannot_be_used_is_fatal() {
    let machine = with_files("a");
    write(machine.path("utf16"), b"a\0\n\0");
    write(machine.path("wrong"), "fine\n\n[z-a]\n");
    write(machine.path("empty"), "\n");
    for option in ["--exclude-file", "--files-from"] {
        machine.run(&format!("backup source {option} absent")).exits(1).says("cannot read absent");
        machine.run(&format!("backup source {option} source")).exits(1).says("cannot read source");
        machine.run(&format!("backup source {option} utf16")).exits(1).says("UTF-8");
    }
    machine.run("backup source --exclude-file wrong").exits(1).says("wrong, line 3");
    machine.run("backup --files-from empty").exits(1).says("nothing to back up");
    assert_eq!(machine.snapshot_count(), 0);
}

#[test]
fn a_list_that_varies_is_one_source() {
    let machine = with_files("a b new\nline");
    let first = machine.sh("echo source/a | holdfast backup --json --files-from -").exits(0).json();
    let second =
        machine.sh("find source -type f -print0 | holdfast backup --json --files-from - --null").exits(0).json();
    assert_eq!((&second["parent"], &second["read_files"]), (&first["snapshot"], &2.into()));
    assert_eq!(machine.saved_files(), "a b new\nline");
    let other = machine.sh("echo source/a | holdfast backup --json --files-from - --name other").exits(0).json();
    assert!(other["parent"].is_null());
}

#[test]
fn named_sources_win_and_missing_ones_are_never_a_success() {
    let machine = with_files("a.o b.o skip/in/x skip/y");
    machine.run("backup source source/a.o source/skip/in --exclude *.o --exclude skip").exits(0);
    assert_eq!(machine.saved_files(), "a.o skip/in/x");
    machine.run("backup source absent").exits(3).says("absent: No such file").says("INCOMPLETE");
    machine.sh("printf 'source\\nsource/gone\\n' | holdfast backup --files-from -").exits(3).says("source/gone");
    machine.run("backup absent also/absent").exits(1).says("absent");
    assert_eq!(machine.snapshot_count(), 3);
}

#[test]
fn the_vault_and_the_cache_are_left_out_by_any_path() {
    let mut machine = Machine::new();
    let home = machine.path("source/home");
    machine.set("HOLDFAST_HOME", home);
    machine.sh("ln -s source alias; holdfast backup --init --vault alias/vault source").exits(0).says("2 folders");
    assert!(machine.saved_files().split(' ').all(|file| file.starts_with("home/config/")));
    machine.sh("holdfast backup source/*").exits(0).says("vault is the vault or the cache");
    assert!(machine.saved_files().split(' ').all(|file| file.starts_with("home/config/")));
    machine.run("backup source/vault").exits(1).says("never backed up");
}

#[test]
fn mount_points_stay_as_empty_folders() {
    let machine = with_files("a");
    let mount = "mkdir -p source/disk source/proc; mount -t tmpfs none source/disk; echo >source/disk/b; \
                 mount --rbind /proc source/proc";
    for (arguments, kept) in [("", "a disk/b"), ("-x", "a"), ("-x source/disk source/proc", "a disk/b")] {
        machine.sh_with_mounts(&format!("{mount}; holdfast backup source {arguments}")).exits(0);
        assert_eq!(machine.saved_files(), kept);
        machine.restore("latest", "target").exits(0);
        machine.sh("test -d target/disk; rmdir target/proc; rm -r target").exits(0);
    }
    machine.run("backup source /proc/version").exits(3).says("--stdin");
}

#[test]
fn a_dry_run_says_what_a_backup_finds_and_touches_nothing() {
    let machine = with_files("a b.o d/c");
    let state = || {
        let files = [files_in(&machine.path("vault")), files_in(&machine.path("home"))].concat();
        files.into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect::<Vec<_>>()
    };
    let before = state();
    let ran = machine.sh("holdfast backup -n source --exclude '*.o' --before-hook 'touch ran'").exits(0);
    ran.says("source/d/c\n").says("b.o (pattern)").says("Would save 2 files");
    let dry = machine.run("backup --dry-run --json source --exclude *.o").exits(0).json();
    machine.run("backup -n --stdin-from-command -- touch ran").exits(0).says("the output of touch");
    machine.run("backup -n --init --vault ran source absent").exits(3).says("Would miss 1 path");
    assert!(state() == before && !machine.path("ran").exists());

    let real = machine.run("backup --json source --exclude *.o").exits(0).json();
    for key in ["files", "folders", "bytes", "excluded", "excluded_bytes"] {
        assert_eq!(dry[key], real[key], "{key}");
    }
}
