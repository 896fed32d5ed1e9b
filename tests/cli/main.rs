//! The `holdfast` binary as users run it, on folder vaults.

mod round_trip;
mod support;
