//! The scratch file. It has no name, and is encrypted under a key that is only ever in memory, so nothing can be read
//! from it, or from the disk afterwards, however the process ends.
//!
//! It is sealed in small blocks, so that a few bytes can be read back cheaply. Every block that is ever written has a
//! number of its own, which is its nonce.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use holdfast_plumbing::lock;
use tracing::info;
use zeroize::Zeroizing;

use crate::keys::TAG_BYTES;
use crate::platform::{self, MemoryMaps};

const BLOCK_BYTES: usize = 4096;
const SEALED_BLOCK_BYTES: usize = BLOCK_BYTES + TAG_BYTES;
const BLOCKS_PER_WRITE: usize = 64;
/// The file leaves this much of its disk free, and as much again as it takes itself.
const LEAST_FREE_BYTES: u64 = 256 << 20;
/// A folder with this much room is as good as any.
const AMPLE_BYTES: u64 = 64 << 30;
/// The limit on a file system that lives in memory, which is used only if there is no other.
const MOST_ON_TMPFS_BYTES: u64 = 256 << 20;

pub(super) struct ScratchFile {
    pub folder: PathBuf,
    most_bytes: u64,
    /// `None` once it has been given up.
    file: RwLock<Option<File>>,
    space: Mutex<Space>,
    key: LessSafeKey,
    blocks_written: AtomicU64,
}

/// Which parts of the file are in use.
#[derive(Default)]
struct Space {
    end: u64,
    /// The start and the end of each unused range. None touches another, or the end of the file.
    unused: BTreeMap<u64, u64>,
}

impl Space {
    fn reuse(&mut self, length: u64) -> Option<u64> {
        let (&start, &end) = self.unused.iter().find(|(start, end)| *end - *start >= length)?;
        self.unused.remove(&start);
        if start + length < end {
            self.unused.insert(start + length, end);
        }
        Some(start)
    }

    /// Returns whether that has moved the end.
    fn free(&mut self, Range { start, end }: Range<u64>) -> bool {
        let before = self.unused.range(..start).next_back().filter(|(_, before_end)| **before_end == start);
        let start = before.map_or(start, |(before, _)| *before);
        let end = self.unused.remove(&end).unwrap_or(end);
        let is_last = end == self.end;
        if is_last {
            self.unused.remove(&start);
            self.end = start;
        } else {
            self.unused.insert(start, end);
        }
        is_last
    }
}

fn nonce(block: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&block.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

impl ScratchFile {
    /// In the folder with the most room, or the first of those that have ample.
    pub fn create(folders: impl Iterator<Item = PathBuf>) -> Option<Arc<Self>> {
        let memory = MemoryMaps::default();
        let with_room = |folder: PathBuf| {
            let free = platform::free_bytes(&folder).filter(|&free| free > LEAST_FREE_BYTES)?;
            let is_in_memory = memory.is_in_memory(platform::stat_path(&folder).ok()?.device);
            Some((is_in_memory, Reverse(free.min(AMPLE_BYTES)), folder))
        };
        let mut folders: Vec<_> = folders.filter_map(with_room).collect();
        folders.sort_by_key(|&(is_in_memory, free, _)| (is_in_memory, free));
        let (file, is_in_memory, folder) = folders
            .into_iter()
            .find_map(|(is_in_memory, _, folder)| Some((tempfile::tempfile_in(&folder).ok()?, is_in_memory, folder)))?;
        let mut secret = Zeroizing::new([0; 32]);
        aws_lc_rs::rand::fill(&mut *secret).ok()?;
        info!(is_in_memory, "scratch file made");
        Some(Arc::new(Self {
            folder,
            most_bytes: if is_in_memory { MOST_ON_TMPFS_BYTES } else { u64::MAX },
            file: RwLock::new(Some(file)),
            space: Mutex::default(),
            key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &*secret).ok()?),
            blocks_written: AtomicU64::new(0),
        }))
    }

    fn with_file<T>(&self, act: impl FnOnce(&File) -> Option<T>) -> Option<T> {
        self.file.read().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(act)
    }

    fn is_open(&self) -> bool {
        self.with_file(|_| Some(())).is_some()
    }

    fn free_bytes(&self) -> u64 {
        platform::free_bytes(&self.folder).unwrap_or(0)
    }

    /// Whether it takes room on a disk that is nearly full.
    pub fn is_in_the_way(&self) -> bool {
        self.is_open() && lock(&self.space).end > 0 && self.free_bytes() < LEAST_FREE_BYTES
    }

    /// Frees its room at once. All that it holds is lost.
    pub fn close(&self) {
        self.file.write().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn take_room(&self, length: u64) -> Option<u64> {
        let mut space = lock(&self.space);
        space.reuse(length).or_else(|| {
            let end = space.end + length;
            let fits = end <= self.most_bytes && end + LEAST_FREE_BYTES <= self.free_bytes();
            fits.then(|| std::mem::replace(&mut space.end, end))
        })
    }

    pub fn write(self: &Arc<Self>, bytes: &[u8]) -> Option<Sealed> {
        let blocks = bytes.len().div_ceil(BLOCK_BYTES);
        let length = (bytes.len() + blocks * TAG_BYTES) as u64;
        let start = self.take_room(length)?;
        let first_block = self.blocks_written.fetch_add(blocks as u64, Relaxed);
        let sealed = Sealed { file: Arc::clone(self), place: start..start + length, first_block };
        let (mut offset, mut number) = (start, first_block);
        let mut buffer = Vec::with_capacity(blocks.min(BLOCKS_PER_WRITE) * SEALED_BLOCK_BYTES);
        for part in bytes.chunks(BLOCKS_PER_WRITE * BLOCK_BYTES) {
            buffer.clear();
            for block in part.chunks(BLOCK_BYTES) {
                let at = buffer.len();
                buffer.extend_from_slice(block);
                let tag = self.key.seal_in_place_separate_tag(nonce(number), Aad::empty(), &mut buffer[at..]).ok()?;
                buffer.extend_from_slice(tag.as_ref());
                number += 1;
            }
            self.with_file(|file| platform::write_at(file, offset, &buffer).ok())?;
            offset += buffer.len() as u64;
        }
        Some(sealed)
    }
}

/// Bytes in the file.
pub(super) struct Sealed {
    file: Arc<ScratchFile>,
    place: Range<u64>,
    first_block: u64,
}

impl Sealed {
    /// A disk that fails a read, or gives back other bytes, is not used again.
    pub fn read(&self, range: Range<usize>) -> Option<Vec<u8>> {
        let bytes = self.read_blocks(range);
        if bytes.is_none() {
            self.file.close();
        }
        bytes
    }

    fn read_blocks(&self, range: Range<usize>) -> Option<Vec<u8>> {
        let blocks = range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let offset_of = |block: usize| (self.place.start + (block * SEALED_BLOCK_BYTES) as u64).min(self.place.end);
        let mut sealed = vec![0; (offset_of(blocks.end) - offset_of(blocks.start)) as usize];
        self.file.with_file(|file| platform::read_at(file, offset_of(blocks.start), &mut sealed).ok())?;
        let mut bytes = Vec::with_capacity(range.len());
        for (block, sealed) in blocks.zip(sealed.chunks_mut(SEALED_BLOCK_BYTES)) {
            let plain =
                self.file.key.open_in_place(nonce(self.first_block + block as u64), Aad::empty(), sealed).ok()?;
            let start = block * BLOCK_BYTES;
            bytes
                .extend_from_slice(plain.get(range.start.saturating_sub(start)..(range.end - start).min(BLOCK_BYTES))?);
        }
        Some(bytes)
    }

    pub fn is_lost(&self) -> bool {
        !self.file.is_open()
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        let mut space = lock(&self.file.space);
        if !self.place.is_empty() && space.free(self.place.clone()) {
            // If this fails, the room is only free a little later.
            self.file.with_file(|file| file.set_len(space.end).ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scratch_file() -> Arc<ScratchFile> {
        ScratchFile::create([std::env::temp_dir()].into_iter()).unwrap()
    }

    fn length(file: &ScratchFile) -> u64 {
        file.with_file(|file| file.metadata().ok()).unwrap().len()
    }

    #[test]
    fn any_range_comes_back_and_room_is_used_again() {
        let (file, mut random) = (scratch_file(), fastrand::Rng::with_seed(1));
        let mut kept = Vec::new();
        for _ in 0..200 {
            let mut bytes = vec![0; random.usize(1..5 * BLOCK_BYTES)];
            random.fill(&mut bytes);
            kept.push((file.write(&bytes).unwrap(), bytes));
            let (sealed, bytes) = &kept[random.usize(..kept.len())];
            let start = random.usize(..bytes.len());
            let range = start..random.usize(start..=bytes.len());
            assert_eq!(sealed.read(range.clone()).unwrap(), bytes[range]);
            if kept.len() > 8 {
                kept.swap_remove(random.usize(..kept.len()));
            }
        }
        assert!(length(&file) < 20 * 5 * BLOCK_BYTES as u64);
        kept.clear();
        assert_eq!(length(&file), 0);
    }

    #[test]
    fn the_disk_sees_no_contents_and_cannot_change_them() {
        let file = scratch_file();
        let sealed = file.write(&b"secret".repeat(2000)).unwrap();
        let mut on_disk = vec![0; length(&file) as usize];
        file.with_file(|file| platform::read_at(file, 0, &mut on_disk).ok()).unwrap();
        assert!(!on_disk.windows(6).any(|window| window == b"secret"));

        file.with_file(|file| platform::write_at(file, 5000, &[!on_disk[5000]]).ok()).unwrap();
        assert_eq!(sealed.read(0..6).unwrap(), b"secret");
        assert!(sealed.read(4096..4100).is_none() && sealed.is_lost());
    }
}
