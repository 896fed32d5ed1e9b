//! Vaults at `ssh://`, through a real `sshd` on loopback.

mod commands;
mod far_end;
mod faults;
mod write_only;

use holdfast_test_support::{Machine, Sshd, noise, write};

/// A machine with full access, whose default vault is the account's `folder`. It has a file of some packs in `source`.
fn owner(sshd: &Sshd, folder: &str, options: &str) -> Machine {
    let machine = sshd.client();
    let line = format!("init --host admin --chunk-size 4K --pack-size 64K {options}");
    machine.command(line.split_whitespace()).args(["--vault", &sshd.url(folder)]).run().exits(0);
    write(machine.path("source/file"), noise(1, 600_000));
    machine
}
