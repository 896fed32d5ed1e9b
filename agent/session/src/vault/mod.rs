//! Finding a vault, and opening it.

mod check_in;
mod clients;
pub mod default;
pub mod disk;
mod host_name;
mod keys;
mod kind;
mod limited;
mod location;
mod open;
mod rollback;
mod state;
mod upkeep;

pub use check_in::check_in;
pub(crate) use check_in::{CloneCheck, was_host};
pub use default::chosen_location;
pub use host_name::{host_name, own_host_name};
pub use kind::Kind;
pub use location::check_location;
pub use state::Vault;
