//! What a deployment may set.

use holdfast_protocol::{Digest, Seconds};

use super::sampling::Sampling;

/// A step does one share of its work after another, until its time is up. The numbers per step bound each share, and so
/// the step's memory. They and the numbers per shard count as at least 1.
#[derive(Clone, Debug)]
pub struct Options {
    /// [`Digest::of`] the stack's admin secret.
    pub owner: Option<Digest>,
    /// The longest lock that the bucket allows.
    pub max_lock: Option<Seconds>,
    /// `verify` reads each pack once in this period.
    pub verify_period: Seconds,
    /// Compaction leaves a pack alone unless it would free this much, which pays for its requests in about a month.
    pub min_compaction_bytes: u64,
    /// Storage classes count each byte as this many, so that a simulation's tiny packs reach the cold classes. A pack's
    /// class is worked out from its length, so this must never change for a vault.
    pub byte_weight: u64,
    /// Set where the chunk index charges for each row and can be throttled. Only a sample of the chunks then has rows,
    /// and writing them is paced.
    pub sampling: Option<Sampling>,
    /// Set where several machines share the catalog through the bucket. Each then has a chunk index of its own, and a
    /// PUT may replace an object, so no two may be allowed to write different bytes to a pack's path.
    pub is_shared: bool,
    /// After this long a step begins no more work. What it has begun must end within the rest of Lambda's 15 minutes.
    /// With no time at all, a step does only its first batch.
    pub step_time: Seconds,
    /// Rows or listed objects that a share works through.
    pub rows_per_step: usize,
    /// Chunk index rows that a share writes or removes. It always finishes the pack that it is on.
    pub chunks_per_step: usize,
    /// Pack bytes that a share reads. It always finishes the packs that it is on.
    pub bytes_per_step: u64,
    pub packs_per_shard: usize,
    pub segments_per_shard: usize,
    pub hosts_per_shard: usize,
    pub entries_per_checkpoint: usize,
    /// After so many steps, a shard or a run goes on in a new execution. A step leaves under 400 events in the history,
    /// even with all its retries, and Step Functions allows 25,000.
    pub steps_per_execution: u32,
    /// If a round has no more shards than this, the plan tries them itself, which saves starting their executions.
    pub shards_in_plan: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            owner: None,
            max_lock: None,
            verify_period: Seconds::days(30),
            min_compaction_bytes: 256 << 10,
            byte_weight: 1,
            sampling: None,
            is_shared: false,
            step_time: Seconds(5 * 60),
            rows_per_step: 5000,
            chunks_per_step: 50_000,
            bytes_per_step: 2 << 30,
            packs_per_shard: 25_000,
            segments_per_shard: 2048,
            hosts_per_shard: 200,
            entries_per_checkpoint: 128,
            steps_per_execution: 50,
            shards_in_plan: 0,
        }
    }
}

impl Options {
    /// The options of a stack's functions.
    pub fn on_lambda() -> Self {
        // A share's index rows must be few enough to be written in time even to a throttled table.
        Self { chunks_per_step: 10_000, sampling: Some(Sampling::STACK), shards_in_plan: 3, ..Self::default() }
    }
}
