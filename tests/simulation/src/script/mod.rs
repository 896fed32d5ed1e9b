//! The script of a seed's main story: the list of actions that it takes.
//!
//! A script has one or two scenarios. Each is either drawn action by action, or follows the outline of a race that the
//! collection rules exist for. Even then the seed chooses the hosts, the files, the faults and the order of all calls,
//! and it may drop actions and add others.
//!
//! Any change to the order or the number of random draws gives every seed another story.

mod action;
mod additions;
mod collection;
mod outage;
mod random;
mod replica;
mod revision;
mod scenarios;
mod slicing;
mod space;
mod stops;

pub use action::Action;
pub use additions::{add_forgetting_now, add_thaws, add_torn_commit};
pub use outage::outage_script;
pub use replica::replica_script;
pub use scenarios::ordinary_script;
pub use slicing::add_slicing;
pub use space::add_leaving;
