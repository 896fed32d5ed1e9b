//! `holdfast doctor`: trying out all that a vault relies on, in a scratch vault.
//!
//! Start with [`Target::find`], and then [`examine`]. Nothing here opens a real vault, or changes what this machine
//! remembers. A check passes only on evidence: one that does not apply, or could not be run, has a status that says so.

mod alarms;
mod checklist;
mod clocks;
mod deadline;
mod examine;
mod finding;
mod locks;
mod puts;
mod quotas;
mod round_trip;
mod scratch;
mod target;
mod workflows;

pub use alarms::test_stack_channels;
pub use examine::{Options, examine};
pub use finding::{Finding, Outcome, Status};
pub use target::Target;
