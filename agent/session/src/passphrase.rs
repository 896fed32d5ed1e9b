//! Getting the passphrase, once, and only when a command needs it.

use std::cell::OnceCell;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use holdfast_plumbing::text;
use zeroize::Zeroizing;

use crate::error::Error;
use crate::frontend::Frontend;
use crate::programs;

pub struct Passphrase {
    file: Option<PathBuf>,
    command: Option<String>,
    frontend: Arc<dyn Frontend>,
    known: OnceCell<Zeroizing<String>>,
}

impl Passphrase {
    pub(crate) fn new(file: Option<PathBuf>, command: Option<String>, frontend: Arc<dyn Frontend>) -> Self {
        Self { file, command, frontend, known: OnceCell::new() }
    }

    pub fn get(&self) -> Result<&str> {
        self.get_or(|| self.prompt("Passphrase: "))
    }

    /// Whether it has been given, or can be asked for.
    pub fn is_at_hand(&self) -> bool {
        let is_set = text::variable("HOLDFAST_PASSWORD").is_ok_and(|value| value.is_some());
        is_set || self.file.is_some() || self.command.is_some() || self.frontend.is_attended()
    }

    pub fn get_or_recovery_key(&self) -> Result<&str> {
        self.get_or(|| self.prompt("Passphrase or recovery key: "))
    }

    /// For a new vault. If it is typed, it must be typed twice.
    pub fn choose(&self) -> Result<&str> {
        self.get_or(|| self.prompt_twice())
    }

    /// Adds a hint to the error for a wrong passphrase that has outer spaces, since an editor does not show them.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let is_wrong = matches!(error.downcast_ref(), Some(holdfast_engine::Error::WrongPassphrase));
        match self.known.get().filter(|known| is_wrong && known.trim().len() != known.len()) {
            Some(_) => error.context("what was given starts or ends with a space, which counts"),
            None => error,
        }
    }

    /// The passphrase that is to replace the vault's.
    pub fn replacement(&self, file: Option<&Path>) -> Result<Zeroizing<String>> {
        match (file, text::variable("HOLDFAST_NEW_PASSWORD")?) {
            (Some(path), _) => Ok(text::read_secret(path)?),
            (None, Some(given)) => Ok(given),
            (None, None) if self.frontend.is_attended() => self.prompt_twice(),
            (None, None) => {
                bail!("this needs the new passphrase: set HOLDFAST_NEW_PASSWORD, or give --new-password-file")
            }
        }
    }

    fn prompt_twice(&self) -> Result<Zeroizing<String>> {
        let typed = self.prompt("New passphrase: ")?;
        ensure!(*typed == *self.prompt("Once more: ")?, "the passphrases differ");
        Ok(typed)
    }

    fn prompt(&self, question: &str) -> Result<Zeroizing<String>> {
        match self.frontend.is_attended().then(|| self.frontend.ask_secret(question)) {
            Some(Ok(typed)) if typed.is_empty() => bail!("the passphrase must not be empty"),
            Some(Ok(typed)) => Ok(typed),
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => Err(Error::Interrupted.into()),
            _ => {
                bail!("this needs the passphrase: set HOLDFAST_PASSWORD, or give --password-file or --password-command")
            }
        }
    }

    fn get_or(&self, ask: impl FnOnce() -> Result<Zeroizing<String>>) -> Result<&str> {
        if let Some(known) = self.known.get() {
            return Ok(known);
        }
        let passphrase = match (&self.file, &self.command) {
            (Some(path), _) => text::read_secret(path)?,
            (_, Some(command)) => run(command).context("cannot get the passphrase from --password-command")?,
            _ => text::variable("HOLDFAST_PASSWORD")?.map_or_else(ask, Ok)?,
        };
        Ok(self.known.get_or_init(|| passphrase))
    }
}

fn run(command: &str) -> Result<Zeroizing<String>> {
    tracing::info!("waiting for --password-command");
    // Standard input may be what is being backed up.
    let output = programs::shell(command).stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    tracing::info!("--password-command finished");
    let printed = Zeroizing::new(output.stdout);
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(text::first_line(&printed[..])?)
}
