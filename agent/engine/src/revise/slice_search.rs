//! Finding the bytes of a lost chunk where the vault has them in another form.
//!
//! A sound sliced chunk may have the same id. Or the chunks that sliced the lost one may have been stored again, and
//! then they hold its bytes between them.

use std::collections::{HashMap, HashSet, VecDeque};

use holdfast_protocol::pack::MAX_FRAME_BYTES;
use holdfast_protocol::{ChunkId, FrameSet};

use super::vault::unless_damaged;
use crate::joiner::Joiner;
use crate::tree::{Entry, Extent, SlicedChunk};
use crate::{Reader, Result};

/// A host stores again only what it has now, so the newest users of a lost chunk are the ones worth keeping.
const MAX_USERS: usize = 4;

#[derive(Default)]
pub(super) struct SliceSearch {
    /// The ids of the lost chunks, and of their users.
    wanted: HashSet<ChunkId>,
    /// The sliced chunks that need each lost chunk, with the newest last.
    users: HashMap<ChunkId, VecDeque<SlicedChunk>>,
    /// The wanted chunks that a snapshot has in sound frames.
    sound: HashMap<ChunkId, Extent>,
}

impl SliceSearch {
    pub fn new(lost: impl IntoIterator<Item = ChunkId>) -> Self {
        Self { wanted: lost.into_iter().collect(), ..Self::default() }
    }

    pub fn note(&mut self, entry: &Entry, damaged: &FrameSet) {
        for extent in &entry.extents {
            let Some(id) = extent.id() else { continue };
            let is_sound = !extent.slices().any(|slice| damaged.contains(slice.chunk.place.frame_ref()));
            if is_sound && self.wanted.contains(&id) {
                self.sound.insert(id, extent.clone());
            } else if let (false, Extent::Sliced(sliced)) = (is_sound, extent) {
                self.note_user(sliced, damaged);
            }
        }
    }

    fn note_user(&mut self, sliced: &SlicedChunk, damaged: &FrameSet) {
        self.wanted.insert(sliced.id);
        for lost in sliced.stored_chunks().into_iter().filter(|chunk| damaged.contains(chunk.place.frame_ref())) {
            let users = self.users.entry(lost.id).or_default();
            users.retain(|user| user.id != sliced.id);
            if users.len() == MAX_USERS {
                users.pop_front();
            }
            users.push_back(sliced.clone());
        }
    }

    /// Whether the entries should be noted once more, since a sound chunk may have gone by before it was wanted.
    pub fn lacks_users(&self) -> bool {
        self.users.values().flatten().any(|user| !self.sound.contains_key(&user.id))
    }

    /// The lost chunk with this id, checked against it.
    pub fn rebuild(&self, reader: &Reader, joiner: &mut Joiner, lost: ChunkId) -> Result<Option<Vec<u8>>> {
        if let found @ Some(_) = self.read(joiner, lost)? {
            return Ok(found);
        }
        let mut bytes = Vec::new();
        for user in self.users.get(&lost).into_iter().flatten() {
            let Some(contents) = self.read(joiner, user.id)? else { continue };
            let mut offset = 0;
            for slice in user.slices.iter() {
                let part = contents.get(offset..offset + slice.length as usize);
                offset += slice.length as usize;
                let length = slice.chunk.length as usize;
                if let Some(part) = part.filter(|_| slice.chunk.id == lost && length <= MAX_FRAME_BYTES) {
                    bytes.resize(length, 0);
                    bytes[slice.range()].copy_from_slice(part);
                }
            }
        }
        Ok(Some(bytes).filter(|bytes| reader.has_id(bytes, lost)))
    }

    fn read(&self, joiner: &mut Joiner, id: ChunkId) -> Result<Option<Vec<u8>>> {
        let sliced = self.sound.get(&id).and_then(|extent| SlicedChunk::new(id, Vec::from_iter(extent.slices())));
        sliced.map_or(Ok(None), |sliced| Ok(unless_damaged(joiner.join(&sliced))?.ok()))
    }
}
