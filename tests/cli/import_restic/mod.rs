//! `import restic`, on repositories that the real restic makes.

mod commands;
mod reading;

use std::path::PathBuf;

use holdfast_test_support::{Command, Machine, Output, conda_program, files_in};

const PASSWORD: &str = "restic's own password";

/// Sets restic's variables, and makes an empty repository at `location`.
fn init(machine: &mut Machine, location: &str, format: u8) {
    let cache = machine.path("restic-cache");
    machine.set("RESTIC_REPOSITORY", location).set("RESTIC_PASSWORD", PASSWORD).set("RESTIC_CACHE_DIR", cache);
    restic(machine, &format!("init --repository-version {format}"));
}

/// In the arguments, `@` stands for the absolute path of `source`.
fn restic_command(machine: &Machine, line: &str) -> Command {
    let mut command = machine.tool(conda_program("restic"));
    command.args(line.split(' ').map(|word| word.replace('@', machine.path("source").to_str().unwrap())));
    command
}

fn restic(machine: &Machine, line: &str) -> Output {
    restic_command(machine, line).run().exits(0)
}

/// Runs a `restic backup` that is dated at noon on that day of January 2020, and returns the snapshot's id.
fn back_up_with(command: &mut Command, day: u8) -> String {
    let output = command.args(["--host", "first", "--json", "--time", &format!("2020-01-{day:02} 12:00:00")]).run();
    output.exits(0).json()["snapshot_id"].as_str().unwrap().to_owned()
}

fn back_up(machine: &Machine, day: u8) -> String {
    back_up_with(&mut restic_command(machine, "backup @"), day)
}

/// Backs up, and returns the largest of the new packs.
fn back_up_into_pack(machine: &Machine, day: u8) -> PathBuf {
    let before = files_in(&machine.path("repo/data"));
    back_up(machine, day);
    let new = files_in(&machine.path("repo/data")).into_iter().filter(|pack| !before.contains(pack));
    new.max_by_key(|pack| pack.metadata().unwrap().len()).unwrap()
}
