//! Writes checked chunks to their files, on whichever core has opened their frame.

use std::sync::Arc;

use super::file::OutputFile;
use super::run::Run;
use crate::Result;
use crate::fetch::{Delivered, Sink};

/// A file is opened once for this many bytes. They are more than a frame has, so that a small file is written at once.
const BYTES_PER_OPENING: usize = 6 << 20;
/// The least that a write takes on a disk.
const BLOCK_BYTES: usize = 4096;

pub(super) struct Writer(pub Arc<Run>);

impl Sink for Writer {
    /// A file, and an offset in it.
    type Destination = (Arc<OutputFile>, u64);

    fn take<'a>(&self, chunks: impl Iterator<Item = Delivered<'a, Self::Destination>>) {
        let Self(run) = self;
        let mut cursor = run.target.cursor();
        let mut chunks = chunks.peekable();
        let mut since_room_was_made = BYTES_PER_OPENING;
        while let Some(file) = chunks.peek().map(|((file, _), _)| Arc::clone(file)) {
            let (mut sound, mut bytes, mut damage) = (Vec::new(), 0, None);
            while bytes < BYTES_PER_OPENING
                && let Some(((_, offset), chunk)) = chunks.next_if(|((next, _), _)| Arc::ptr_eq(next, &file))
            {
                match chunk {
                    Ok(chunk) => {
                        bytes += chunk.len();
                        sound.push((offset, chunk));
                    }
                    Err(error) => damage = damage.or(Some(error)),
                }
            }
            since_room_was_made += bytes + BLOCK_BYTES;
            if since_room_was_made >= BYTES_PER_OPENING {
                since_room_was_made = 0;
                run.scratch.make_room();
            }
            let sound = Vec::from_iter(sound.iter().map(|(offset, chunk)| (*offset, &chunk[..])));
            run.unless_stopped(|| match damage {
                None => file.write(run, &mut cursor, &sound),
                Some(damage) => file.miss(run, &mut cursor, damage),
            });
        }
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}
