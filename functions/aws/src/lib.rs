//! The control plane's ports on S3, DynamoDB and Step Functions.
//!
//! Every call blocks its thread on one shared runtime. From async code, make it through `spawn_blocking`.

mod access;
mod alarms;
mod bucket;
mod connector;
mod error;
mod foreign_bucket;
mod lambda;
mod place;
mod query;
mod read_only;
mod sdk;
mod secret;
mod signed_request;
#[cfg(feature = "stack")]
mod stack;
mod writable;

pub use access::BucketAccess;
pub use alarms::{Alarm, AlarmAction, Subscription};
pub use bucket::Bucket;
pub use error::FindError;
pub use foreign_bucket::ForeignBucket;
pub use lambda::LambdaConcurrency;
pub use place::BucketPlace;
pub use read_only::ReadOnlyBucket;
pub use sdk::Aws;
pub use secret::{Stack, find_stack};
#[cfg(feature = "stack")]
pub use stack::{Resources, Topic};
pub use writable::WritableBucket;
