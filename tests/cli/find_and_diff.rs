//! `find` and `diff`, across snapshots.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, UNIX_EPOCH};

use holdfast_test_support::{Machine, noise, write};

fn backup(machine: &Machine) -> String {
    machine.backup()["snapshot"].as_str().unwrap().to_owned()
}

/// For each version, its size and the positions in `snapshots` of those that hold it.
fn versions(machine: &Machine, snapshots: &[String], arguments: &str) -> Vec<(u64, Vec<usize>)> {
    let position = |held: &serde_json::Value| snapshots.iter().position(|id| held["id"] == **id).unwrap();
    let found = machine.run_on_source(&format!("find --json {arguments}")).exits(0).json_lines();
    let holders = |version: &serde_json::Value| version["snapshots"].as_array().unwrap().iter().map(position).collect();
    found.iter().map(|version| (version["size"].as_u64().unwrap(), holders(version))).collect()
}

#[test]
fn find_lists_each_version_once_with_its_snapshots() {
    let machine = Machine::with_vault();
    let (mut long, mut snapshots) = (noise(1, 3 << 20), Vec::new());
    write(machine.path("source/long"), &long);
    for (number, text) in ["a", "a", "bb", "a"].into_iter().enumerate() {
        write(machine.path("source/docs/Budget.txt"), text);
        let time = UNIX_EPOCH + Duration::from_secs(86_400 * number as u64);
        File::open(machine.path("source/docs/Budget.txt")).unwrap().set_modified(time).unwrap();
        if number == 2 {
            long[2 << 20] ^= 1;
            write(machine.path("source/long"), &long);
        }
        snapshots.push(backup(&machine));
    }
    let found = |arguments| versions(&machine, &snapshots, arguments);
    assert_eq!(found("*.txt"), [(1, vec![0, 1, 3]), (2, vec![2])]);
    assert_eq!(found("--min-size 1M"), [(3 << 20, vec![0, 1]), (3 << 20, vec![2, 3])]);
    assert_eq!(found("-i budget* --newer 1970-01-02 --older 1970-01-04"), [(1, vec![1]), (2, vec![2])]);
    assert_eq!(found("--path @/docs --max-size 1"), [(1, vec![0, 1, 3])]);
    assert_eq!(found("--path @/docs --type folder"), [(0, vec![0, 1, 2, 3])]);
    machine.run("find Budget.txt").exits(0).says("in 3 snapshots of first").says(&snapshots[2][..8]);
    machine.run("find budget.txt").exits(0).says("nothing matches in 4 snapshots");
    machine.run(&format!("forget {}", snapshots[0])).exits(0);
    machine.run("find -i büdget.txt").exits(0).says("in 2 snapshots of first").says("skipped 1 snapshot in the trash");
}

#[test]
fn shared_nodes_are_read_once_by_find_and_never_by_diff() {
    let machine = Machine::with_vault();
    let file = |number: usize| machine.path(format!("source/{number:0250}"));
    (0..6000).for_each(|number| write(file(number), ""));
    let first = backup(&machine);
    let one = machine.run("find --json nothing").exits(0).total("tree_nodes");
    for number in 1..=4 {
        write(file(number * 1000), "changed");
        backup(&machine);
    }
    // Each later snapshot adds two paths from the root to a leaf: for the file, and for the folders above it.
    let five = machine.run("find --json nothing").exits(0).total("tree_nodes");
    assert!(one > 60 && five < one + 4 * 12, "{one} {five}");
    let compared = machine.run(&format!("diff --json {first} latest")).exits(0);
    assert_eq!(compared.total("modified"), 4);
    assert!(compared.total("tree_nodes") < 50, "{}", compared.stderr);
    assert_eq!(machine.run("diff --json latest latest").exits(0).total("tree_nodes"), 0);
}

#[test]
fn diff_names_each_kind_of_change() {
    let machine = Machine::with_vault();
    let (path, mut long) = (|name: &str| machine.path("source").join(name), noise(1, 5 << 20));
    ["edited", "gone/file", "mode", "same", "swapped"].iter().for_each(|name| write(path(name), "before"));
    write(path("long"), &long);
    symlink("one", path("link")).unwrap();
    let first = backup(&machine);

    write(path("edited"), "after!");
    write(path("new"), "new");
    fs::remove_dir_all(path("gone")).unwrap();
    fs::set_permissions(path("mode"), Permissions::from_mode(0o400)).unwrap();
    fs::remove_file(path("swapped")).and_then(|()| fs::create_dir(path("swapped"))).unwrap();
    fs::remove_file(path("link")).and_then(|()| symlink("two", path("link"))).unwrap();
    // With its time put back, only a late part of the long file differs.
    let time = path("long").metadata().unwrap().modified().unwrap();
    long[(5 << 20) - 9] ^= 1;
    write(path("long"), &long);
    File::open(path("long")).unwrap().set_modified(time).unwrap();
    backup(&machine);

    let shown = |line: String| machine.run_on_source(&line).exits(0).stdout.replace(path("").to_str().unwrap(), "");
    let expected = "M edited\n- gone/\n- gone/file\nM link\nM long\n+ new\nT swapped/\n";
    assert_eq!(shown(format!("diff -q {first} latest")), expected);
    assert_eq!(shown(format!("diff -q {first}:@/mode latest --metadata")), "U mode\n");
    assert!(shown(format!("diff latest {first}:@")).contains("2 added, 1 removed, 4 modified"));
    assert_eq!(
        machine.run_on_source(&format!("diff --json {first} latest:@/long")).exits(0).json()["new"]["size"],
        5 << 20
    );
    machine.run_on_source(&format!("diff {first}:@/a latest:@/b")).exits(2);
    machine.run_on_source(&format!("diff {first}:@/a latest")).exits(1).says("neither");
}
