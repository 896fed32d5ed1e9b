//! All the ports of a control plane that runs inside one process.

use std::sync::Arc;

use holdfast_control::ports::{self, Catalog, ChunkIndex, Objects, Ports, Started, SystemClock, Workflow, Workflows};

use crate::{Database, OpenError, TempScratch};

/// Workflows with no scheduler: whoever starts one runs it.
struct NoScheduler;

impl Workflows for NoScheduler {
    fn start(&self, _: Workflow, _: &str, _: &serde_json::Value) -> ports::Result<Started> {
        Ok(Started::ByCaller)
    }
}

/// The ports of a control plane that runs inside this process, over any store of objects.
pub fn ports(objects: Arc<dyn Objects>, database: Database) -> Result<Ports, OpenError> {
    let scratch = TempScratch::new()?.with_reserve_of(&database);
    Ok(ports_with(objects, Arc::new(database.clone()), Arc::new(database), scratch))
}

/// The same, over any catalog and chunk index.
pub fn ports_with(
    objects: Arc<dyn Objects>,
    catalog: Arc<dyn Catalog>,
    index: Arc<dyn ChunkIndex>,
    scratch: TempScratch,
) -> Ports {
    Ports {
        objects,
        catalog,
        index,
        scratch: Arc::new(scratch),
        workflows: Arc::new(NoScheduler),
        clock: Arc::new(SystemClock),
        // SQLite takes one call at a time. A caller whose objects are far away should raise this.
        concurrency: 1,
    }
}
