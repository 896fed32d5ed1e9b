//! Plans the contents of one file, a part at a time: what the target has already, and what must be fetched.

use std::io;
use std::sync::Arc;

use super::file::{ChunkWrite, OutputFile};
use super::reuse::{Reuse, ReuseOutcome};
use super::run::Run;
use super::schedule::Stretch;
use super::target::FolderCursor;
use crate::tree::{Entry, Extent};

/// A file whose further parts are still to come.
pub(super) struct OpenFile {
    pub file: Arc<OutputFile>,
    pub reuse: Option<Reuse>,
}

impl OpenFile {
    /// Adds the chunks that the target lacks to `stretch`. Returns how many bytes they have.
    pub fn plan_part(
        &mut self,
        run: &Run,
        cursor: &mut FolderCursor,
        entry: &Entry,
        stretch: &mut Stretch,
    ) -> io::Result<u64> {
        let Self { file, reuse } = self;
        let missing = match reuse {
            None => {
                let chunks = entry.extents_with_offsets().filter(|(_, extent)| extent.id().is_some());
                chunks.map(|(offset, extent)| (offset, extent.clone())).collect()
            }
            Some(reuse) => match reuse.take(run, cursor.folder(&file.path.parent())?, file, entry)? {
                ReuseOutcome::Fetch(missing) => missing,
                ReuseOutcome::InPlace => {
                    run.report().counters.unchanged.add(1);
                    file.succeed(run);
                    return Ok(0);
                }
            },
        };
        let is_last = !entry.more;
        if is_last && let Some(reuse) = reuse.take() {
            reuse.close()?;
        }
        // A last part with no chunks counts as one, so that exactly one write finishes the file.
        let is_chunkless = is_last && missing.is_empty();
        file.expect(missing.len() + usize::from(is_chunkless), is_last.then(|| entry.end()));
        if is_chunkless {
            stretch.chunkless.push(Arc::clone(file));
        }
        for (offset, extent) in missing.iter().cloned() {
            match extent {
                Extent::Chunk(chunk) => {
                    let writes = stretch.writes.entry(chunk.place.frame_ref()).or_default();
                    writes.push(ChunkWrite { file: Arc::clone(file), offset, chunk });
                }
                Extent::Sliced(sliced) => stretch.sliced.push((Arc::clone(file), offset, sliced)),
                Extent::Hole(_) => {}
            }
        }
        Ok(missing.iter().map(|(_, extent)| extent.length()).sum())
    }
}
