//! The third layer: one module for each thing that a vault has.
//!
//! Each module has the functions that read and change its thing, and they are called by the module's name, as in
//! `leases::end(tx, id)`. A function that takes a `Tx` is part of its caller's transaction. One that takes a `Store` or
//! a `Vault` makes its own.

pub mod access;
pub mod chunk_index;
pub mod clock;
pub mod clones;
pub mod disk;
pub mod frame_lists;
pub mod freeze;
pub mod groups;
pub mod hosts;
pub mod index_writes;
pub mod job_history;
pub mod keyrings;
pub mod leases;
pub mod locks;
pub mod log;
pub mod neighbours;
pub mod newest_record;
pub mod objects;
pub mod own_index;
pub mod pack_locks;
pub mod packs;
pub mod policies;
pub mod quarantine;
pub mod quotas;
pub mod reach;
pub mod records;
pub mod retired;
pub mod runs;
pub mod scratch_vaults;
pub mod snapshots;
pub mod successors;
pub mod tickets;
pub mod tiers;
pub mod vaults;
