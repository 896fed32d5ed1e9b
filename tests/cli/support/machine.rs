use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const PASSPHRASE: &str = "correct horse battery staple";

/// A scratch folder with its own `HOLDFAST_HOME`. Commands run in it, so `source` and `vault` name its folders.
pub struct Machine {
    _folder: TempDir,
    root: PathBuf,
    variables: Vec<(String, OsString)>,
}

impl Machine {
    /// With an empty `source`, and no vault.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("source")).unwrap();
        Self { _folder: folder, root, variables: Vec::new() }
    }

    /// With a vault of 4 KiB chunks and 64 KiB packs, so that a little data makes many of each.
    pub fn with_vault() -> Self {
        let machine = Self::new();
        machine.run("init --vault vault --host first --chunk-size 4K --pack-size 64K").exits(0);
        machine
    }

    /// Sets a variable for all later commands.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// The binary, with the passphrase and none of the caller's settings.
    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast"));
        command.args(args).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("TZ", "UTC")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("HOLDFAST_HOME", self.path("home")).env("HOLDFAST_PASSWORD", PASSPHRASE);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Runs a command line whose arguments hold no spaces.
    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line.split_whitespace()))
    }

    /// Backs up `source` completely, and returns the summary.
    pub fn backup(&self) -> Value {
        self.run("backup source --json").exits(0).json()
    }

    /// Restores a snapshot's `source` into the folder `target`.
    pub fn restore(&self, snapshot: &str, target: &str) -> Ran {
        let snap = format!("{snapshot}:{}", self.path("source").display());
        Ran::of(&mut self.command(["restore", &snap, "--target", target, "--json"]))
    }

    /// Checks that a snapshot restores to what `source` holds now.
    pub fn assert_restores(&self, snapshot: &str) {
        let target = tempfile::tempdir_in(&self.root).unwrap();
        self.restore(snapshot, target.path().to_str().unwrap()).exits(0);
        super::assert_same(&self.path("source"), target.path());
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: status.code(), stdout, stderr }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks both outputs together.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The last line of standard output, once every line has been found to be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.json_lines().pop().unwrap()
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
