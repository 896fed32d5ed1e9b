//! The control plane: the rules, calls and workflows of a vault. Nothing here holds a key that decrypts.
//!
//! The crate has six layers. A file may use only its own layer and those above it in this list, and no files use each
//! other in a cycle. `scripts/layers` checks both.
//!
//! 1. `base`: the ports through which the crate reaches the world, its options and its errors.
//! 2. `storage`: the catalog's rows, transactions, and one vault's view of the ports.
//! 3. `nouns`: one module for each thing that a vault has, such as locks, leases, packs and snapshots.
//! 4. `rules`: decisions that involve several of those things, such as retention and alerts.
//! 5. `workflows`: `ingest`, `renew`, `maintain`, `verify` and `recover`, in steps.
//! 6. `api`: the calls, the table of who may make each, and [`Control`], through which other crates use all of it.
//!
//! Any call or step may be killed, repeated or late. `docs/internals/collection-and-locks.md` gives the numbered rules
//! that make that safe, and comments here cite them by number.

mod api;
mod base;
mod nouns;
mod rules;
mod storage;
mod workflows;

pub use crate::api::{Caller, Control, METRICS, content_type, metrics, openapi};
pub use crate::base::error::StepError;
pub use crate::base::options::Options;
pub use crate::base::ports;
pub use crate::base::sampling::Sampling;
pub use crate::rules::alerts::{Channel, Notice, WatchReport, alert_json, is_reminder_due, test_channels};
