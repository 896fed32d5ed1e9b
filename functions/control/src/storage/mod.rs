//! The second layer: reading and writing, with no rules about what.
//!
//! A [`Store`] is one vault's view of the ports, with retries. A [`Vault`] is a store whose vault the catalog knows,
//! and a [`Tx`] is a transaction on the catalog. They have only methods that work for any row or object. Whatever knows
//! about a particular kind of row is a function in a higher layer, which takes one of the three.

mod in_flight;
mod keys;
mod partitions;
pub mod rows;
mod scratch_rows;
mod store;
mod table;
mod transaction;
mod vault;

pub use self::in_flight::{wait_for_announced, wait_for_outbox};
pub use self::keys::{GrantKey, JobDayKey, JobKey, Key, PACK_PARTITIONS, partition_of};
pub use self::scratch_rows::{WithScratchRows, erase_scratch_rows};
pub use self::store::{MAX_RECORD_BYTES, NO_VAULT, Store, UPLOAD_ARRIVES_WITHIN, URL_LIFETIME};
pub use self::table::{Rows, Table};
pub use self::transaction::{Tx, get_for_certain, transact};
pub use self::vault::Vault;
