//! `diff` between a snapshot and the files as they are.

use holdfast_test_support::{Machine, noise, write};

/// `changes ARGUMENTS...` prints the marks and paths on one line.
const CHANGES: &str = r#"changes() { holdfast diff -q "$@" | sed "s|$PWD/source/||" | xargs; }"#;

#[test]
fn it_lists_changes_by_the_rules_that_the_backup_had() {
    let machine = Machine::with_vault();
    write(machine.path("source/long"), noise(1, 2 << 20));
    let script = r#"cd source; mkdir -p sub gone; echo 1 | tee edited touched kind gone/file sub/same >/dev/null
        ln -s a link; echo '*.log' >.gitignore; echo old >old.o; cd ..
        holdfast backup source -q --exclude '*.o' --ignore-file .gitignore; cp -a source copy
        cd source; cp -p edited ../time; echo 2 >edited; touch -r ../time edited; touch touched; rm -r gone kind
        mkdir kind; ln -sfn b link; printf x | dd of=long bs=1 seek=2000000 conv=notrunc 2>/dev/null
        touch new.o sub/new.log sub/new; cd ..
        changes latest; changes "latest:$PWD/source/sub"; echo 2 >copy/sub/same; changes "latest:$PWD/source" -t copy"#;
    let printed = machine.sh(&format!("{CHANGES}\n{script}")).exits(0).stdout;
    let all = "M edited - gone/ - gone/file T kind/ M link M long + sub/new";
    assert_eq!(Vec::from_iter(printed.lines()), [all, "+ sub/new", "M sub/same"]);
}

#[test]
fn what_cannot_be_read_is_named_and_is_not_called_removed() {
    let script = r#"mkdir source/closed; echo 1 | tee source/closed/file source/secret source/grown >/dev/null
        holdfast backup source -q --exclude-larger-than 10; chmod 0 source/closed source/secret; seq 100 >source/grown
        exits 3 holdfast diff latest; chmod 700 source/closed"#;
    let ran = Machine::with_vault().sh_as_user(script).exits(0);
    let ran =
        ran.says("closed: Permission denied").says("secret: it cannot be compared").says("grown: it is not compared");
    ran.says("0 added, 0 removed, 0 modified");
}
