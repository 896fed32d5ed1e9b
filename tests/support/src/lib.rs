//! What the test suites share: a scratch machine to run the binary on, commands whose exit codes must be checked,
//! servers on loopback, the contract suite, and the way to a deployed stack.

pub mod http;

#[cfg(feature = "suites")]
mod awkward_files;
#[cfg(feature = "suites")]
mod command;
#[cfg(feature = "suites")]
pub mod contract;
#[cfg(feature = "suites")]
mod faulty_server;
#[cfg(feature = "suites")]
mod files;
#[cfg(feature = "suites")]
pub mod fleet;
#[cfg(feature = "suites")]
mod machine;
#[cfg(feature = "suites")]
mod memory_stack;
#[cfg(feature = "suites")]
pub mod organisation;
#[cfg(feature = "suites")]
mod s3_server;
#[cfg(feature = "suites")]
mod serve_process;
#[cfg(feature = "suites")]
mod shell;
#[cfg(feature = "suites")]
mod sshd;
#[cfg(feature = "suites")]
pub mod stack;

#[cfg(feature = "suites")]
pub use crate::{
    command::{Command, KILLED, Output, Running, Unchecked},
    faulty_server::{Fault, FaultyServer, OWNER},
    files::{assert_same, files_in, noise, prose, write},
    machine::{Machine, PASSPHRASE, holdfast_binary},
    memory_stack::MemoryStack,
    s3_server::{S3Server, conda_program},
    serve_process::ServeProcess,
    sshd::{Break, Sshd},
};
