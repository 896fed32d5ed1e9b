//! The `holdfast` binary as users run it, on folder vaults.

mod access;
mod archives;
mod browse;
mod choosing;
mod damage;
mod errors;
mod export;
mod history;
mod hosts;
mod jobs;
mod keys;
mod killed;
mod mount;
mod networks;
mod proxies;
mod reading;
mod restoring;
mod retention;
mod rewrites;
mod round_trip;
mod serving;
mod status;
mod streams;
mod support;
mod tickets;
mod verify;
