//! The `holdfast` binary as users run it, on folder vaults.

mod access;
mod browse;
mod errors;
mod export;
mod history;
mod killed;
mod mount;
mod networks;
mod round_trip;
mod support;
