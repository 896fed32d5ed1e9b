//! Shell scripts on a scratch machine, with `holdfast` on the path.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Machine, Ran, files_in};

const NOBODY: u32 = 65534;

impl Machine {
    /// A script that stops at its first failure.
    pub fn script(&self, script: &str) -> Command {
        self.wrapped(&[], Path::new(env!("CARGO_BIN_EXE_holdfast")).parent().unwrap(), script)
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(&mut self.script(script))
    }

    /// As root of a namespace of its own, whose mounts nobody else sees.
    pub fn sh_with_mounts(&self, script: &str) -> Ran {
        let programs = Path::new(env!("CARGO_BIN_EXE_holdfast")).parent().unwrap();
        Ran::of(&mut self.wrapped(&["unshare", "--map-root-user", "--mount"], programs, script))
    }

    /// As an ordinary user, even when the tests run as root. The machine's files become that user's.
    pub fn sh_as_user(&self, script: &str) -> Ran {
        if !rustix::process::geteuid().is_root() {
            return self.sh(script);
        }
        // The build folder may be closed to others.
        let programs = tempfile::tempdir().unwrap();
        fs::set_permissions(programs.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Ran::of(Command::new("install").arg(env!("CARGO_BIN_EXE_holdfast")).arg(programs.path())).exits(0);
        self.sh(&format!("chown -R {NOBODY}:{NOBODY} .")).exits(0);
        Ran::of(self.wrapped(&[], programs.path(), script).uid(NOBODY).gid(NOBODY))
    }

    fn wrapped(&self, wrapper: &[&str], programs: &Path, script: &str) -> Command {
        let words = [wrapper, &["/bin/sh", "-ec", script]].concat();
        let (usual, mut command) = (self.command([""; 0]), Command::new(words[0]));
        command.args(&words[1..]).current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let path = usual.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH")).unwrap();
        command.env("PATH", format!("{}:{}", programs.display(), path.display()));
        command.env("HOME", self.path(""));
        command
    }

    /// Everything but folders in the latest snapshot's `source`, between spaces.
    pub fn saved_files(&self) -> String {
        let target = tempfile::tempdir_in(self.path("")).unwrap();
        // `latest` with a path would prefer an older snapshot that has all of the folder.
        let newest = self.run("snapshots --json").exits(0).json().as_array().unwrap().last().unwrap()["id"].clone();
        self.restore(newest.as_str().unwrap(), target.path().to_str().unwrap()).exits(0);
        let relative = |path: PathBuf| path.strip_prefix(target.path()).unwrap().to_string_lossy().into_owned();
        files_in(target.path()).into_iter().map(relative).collect::<Vec<_>>().join(" ")
    }

    pub fn snapshot_count(&self) -> usize {
        self.run("snapshots --json").exits(0).json().as_array().unwrap().len()
    }

    /// Waits for the end of the process whose id is in `file`.
    #[track_caller]
    pub fn assert_ends(&self, file: &str) {
        let stat = format!("/proc/{}/stat", fs::read_to_string(self.path(file)).unwrap().trim());
        let ended = || {
            std::thread::sleep(std::time::Duration::from_millis(10));
            !fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "))
        };
        assert!((0..6000).any(|_| ended()), "the process in {file} still runs");
    }
}
