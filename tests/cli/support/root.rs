//! Scripts that need the real root, which alone can make devices and give files away.

use std::process::{Command, Stdio};

use super::{Machine, Ran};

impl Machine {
    /// Through `sudo` when the tests run as an ordinary user. It fails if that would ask for a password.
    pub fn sh_as_root(&self, script: &str) -> Ran {
        let user = rustix::process::geteuid();
        if user.is_root() {
            return self.sh(script);
        }
        let allowed = Command::new("sudo").args(["-n", "true"]).status().is_ok_and(|status| status.success());
        assert!(allowed, "this test needs root: run the tests as root, or where sudo needs no password");
        let inner =
            self.script(&format!("PATH=$PATH:/usr/sbin; trap 'chown -hR {} \"$HOME\"' EXIT\n{script}", user.as_raw()));
        let variables = inner.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
        let mut sudo = Command::new("sudo");
        sudo.args(["-n", "env", "-i"]).args(variables).arg(inner.get_program()).args(inner.get_args());
        Ran::of(sudo.current_dir(self.path("")).stdin(Stdio::null()))
    }
}
