//! Adding a checkpoint's chunks to the chunk index.

use holdfast_protocol::PackKind;

use crate::base::error::Result;
use crate::nouns::{chunk_index, own_index, successors};
use crate::storage::Vault;
use crate::storage::rows::{JobRow, PackRow};

/// Bounds the memory that indexing takes.
const CHUNKS_AT_ONCE: usize = 16_384;

/// Indexes more of a job's data packs, and returns whether any are left.
pub fn index_job(vault: &Vault, job: &JobRow, indexed: &mut usize) -> Result<bool> {
    let mut data = Vec::from_iter(job.packs.iter().copied().filter(|id| id.kind() == Some(PackKind::Data)));
    let bundles = vault.get_many::<PackRow>(job.packs.iter().copied().filter(|id| id.is_bundle()))?;
    data.extend(bundles.into_values().flat_map(|bundle| bundle.describes));
    let rows = vault.get_many::<PackRow>(data.iter().skip(*indexed).copied())?;
    let mut chunks = Vec::new();
    let mut marks = Vec::new();
    while let Some(id) = data.get(*indexed).filter(|_| chunks.len() < vault.options.chunks_per_step.max(1)) {
        if let Some(row) = rows.get(id) {
            chunks.extend(chunk_index::chunks_in(vault, *id, row, |frame| row.frame(frame).is_some())?);
            marks.extend(vault.options.is_shared.then(|| own_index::mark(*id, row)));
        }
        *indexed += 1;
    }
    // Sorted by id, each part touches pages of the index that no other part does.
    chunks.sort_unstable();
    chunks.chunks(CHUNKS_AT_ONCE).try_for_each(|part| successors::index(vault, part))?;
    chunk_index::remove_overtaken(vault, chunks)?;
    if !marks.is_empty() {
        chunk_index::add(vault, &marks)?;
    }
    Ok(*indexed < data.len())
}
