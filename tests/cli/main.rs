//! The `holdfast` binary as users run it, on folder vaults.

mod access;
mod errors;
mod killed;
mod networks;
mod round_trip;
mod support;
