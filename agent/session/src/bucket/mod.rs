//! A vault at an `s3://` address, with the control plane in this process and its catalog in the bucket.

pub mod login;
mod open;
mod shared;

pub(crate) use open::Opened;
pub use open::{BucketVault, is_own_bucket};
