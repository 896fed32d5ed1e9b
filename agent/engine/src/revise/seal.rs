//! Sealing the frames of a revision or a replacement under a fresh key.

use holdfast_protocol::pack::EMPTIED;
use holdfast_protocol::records::Sealed;
use holdfast_protocol::{ChunkId, FrameRef, PackId, PackKind, Scope};

use super::vault::UnlockedVault;
use crate::frame::Chunks;
use crate::keys::{DedupKeys, PackKey};
use crate::{Error, Fetched, Reader, Result};

const ZSTD_LEVEL: i32 = 3;

/// A frame as it is to be stored.
#[derive(Clone)]
pub(super) struct SealedFrame {
    pub key: Option<Sealed>,
    pub bytes: Vec<u8>,
    pub ids: Vec<ChunkId>,
}

/// A fresh key for frames of one pack. No frame may be sealed under it twice.
pub(super) struct Sealer<'a> {
    vault: &'a UnlockedVault,
    key: PackKey,
    pub ids: DedupKeys,
    pub sealed: Sealed,
}

impl<'a> Sealer<'a> {
    pub fn new(vault: &'a UnlockedVault, pack: PackId, scope: Scope) -> Result<Self> {
        let keys = vault.keyring.host_keys_in(scope);
        let (key, sealed) = keys.new_pack_key(pack)?;
        Ok(Self { vault, key, ids: keys.dedup(), sealed })
    }

    /// Opens a frame whose chunks are to be sealed again. The vault says which scope a pack is in, and must not be able
    /// to move data to one that others read.
    pub fn open(&self, reader: &Reader, fetched: Fetched) -> Result<Chunks> {
        if fetched.scope().is_some_and(|scope| scope != self.sealed.scope) {
            return Err(Error::damaged(format!("frame {}", fetched.at.frame), "it is in another scope than its pack"));
        }
        reader.open(fetched)
    }

    /// The ids that a footer lists for a frame with these slots.
    pub fn ids_of<'s>(&self, at: FrameRef, slots: impl Iterator<Item = &'s [u8]>) -> Vec<ChunkId> {
        let id = |bytes: &[u8]| if bytes.is_empty() { EMPTIED } else { self.ids.chunk_id(bytes) };
        slots.filter(|_| at.pack.kind() == Some(PackKind::Data)).map(id).collect()
    }

    /// What this seals may become the only copy, so it is opened again with the keyring, and compared, before it is
    /// returned.
    pub fn seal(&self, at: FrameRef, slots: &[&[u8]]) -> Result<SealedFrame> {
        let mut chunks = Chunks::default();
        for slot in slots {
            chunks.push(slot);
        }
        let bytes = chunks.seal(self.key.frame(at), ZSTD_LEVEL);
        let key = self.vault.keyring.open_pack_key(at.pack, &self.sealed);
        let opened = key.and_then(|key| Chunks::open(key.frame(at), bytes.clone()).ok());
        if opened.is_none_or(|opened| opened.iter().ne(slots.iter().copied())) {
            return Err(Error::Refused("a frame came out wrong, so this machine's memory may be faulty".to_owned()));
        }
        Ok(SealedFrame { key: Some(self.sealed.clone()), bytes, ids: self.ids_of(at, slots.iter().copied()) })
    }
}
