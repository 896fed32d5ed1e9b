//! A command in the background.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::Ran;

/// Killed when dropped. Its output must fit a pipe.
pub struct Running(Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    /// Waits for something that must happen while the command runs.
    #[track_caller]
    pub fn until(mut self, mut happened: impl FnMut() -> bool) -> Self {
        let started = Instant::now();
        while !happened() {
            if self.0.as_mut().unwrap().try_wait().unwrap().is_some() {
                panic!("it ended too soon: {:?}", self.wait());
            }
            assert!(started.elapsed() < Duration::from_secs(300), "it never happened");
            std::thread::sleep(Duration::from_millis(10));
        }
        self
    }

    pub fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn end_with(self, signal: Signal) -> Ran {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
