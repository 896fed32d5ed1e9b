//! The ports of a deployed stack.

mod catalog;
mod index;
mod machines;
mod scratch;
mod table;
mod topic;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_control::ports::{Ports, SystemClock, Workflow};

use self::machines::Machines;
use self::scratch::ScratchBucket;
use self::table::Table;
pub use self::topic::Topic;
use crate::{Aws, Bucket};

const CONCURRENCY: usize = 16;

pub struct Resources {
    pub bucket: String,
    pub scratch_bucket: String,
    pub table: String,
    /// The ARNs of the state machines that this function may start.
    pub machines: BTreeMap<Workflow, String>,
}

impl Aws {
    pub fn ports(&self, resources: Resources) -> Ports {
        let (bucket, table) = (Bucket::new(self, &resources.bucket), Arc::new(Table::new(self, resources.table)));
        Ports {
            scratch: Arc::new(ScratchBucket(Bucket { name: resources.scratch_bucket, ..bucket.clone() })),
            objects: Arc::new(bucket),
            catalog: table.clone(),
            index: table,
            workflows: Arc::new(Machines::new(self, resources.machines)),
            clock: Arc::new(SystemClock),
            concurrency: CONCURRENCY,
        }
    }

    pub fn dynamodb(&self) -> aws_sdk_dynamodb::Client {
        aws_sdk_dynamodb::Client::new(&self.config)
    }
}
