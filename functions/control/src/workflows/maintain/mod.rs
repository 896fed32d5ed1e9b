//! The work of `maintain`, which applies retention and frees what no snapshot needs.
//!
//! A run audits the catalog, applies retention, marks the frames that are in use, collects and compacts the packs,
//! retires stray objects, and deletes what has been retired. A dry run makes a forecast in place of the changes.

mod audit;
mod bundles;
mod checkpoints;
mod collect;
mod compact;
mod delete;
mod forecast;
mod leases;
mod mend;
mod retain;
mod strays;

pub use self::audit::{audit_log, audit_snapshots};
pub use self::checkpoints::write_checkpoint;
pub use self::collect::collect;
pub use self::compact::{least_worth_dropping, pays_to_drop};
pub use self::delete::{delete_old_rows, delete_records, delete_retired, retire_keyrings, split_retired};
pub use self::forecast::forecast;
pub use self::leases::expire_or_clear_lease;
pub use self::mend::mend_packs;
pub use self::retain::apply_retention;
pub use self::strays::{drop_uploads, prefixes_to_search, retire_strays};
