//! The manual says what the program does: the guide's commands run, the command reference is current, and links lead
//! somewhere. With `HOLDFAST_UPDATE_DOCS=1`, the tests write what the program printed into the pages instead.

mod commands;
mod guide;
mod links;
mod moving;
mod walkthrough;

use std::path::{Path, PathBuf};

const HOW_TO_UPDATE: &str = "run `HOLDFAST_UPDATE_DOCS=1 cargo test --workspace --test cli manual::`";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn is_updating() -> bool {
    std::env::var_os("HOLDFAST_UPDATE_DOCS").is_some_and(|value| value == "1")
}
