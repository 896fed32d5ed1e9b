//! Reading a vault with its keyring, for the jobs that revise it.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_protocol::api::{ErrorCode, ListDamage, ListPacks, PackState, ReadFooter};
use holdfast_protocol::pack::Footer;
use holdfast_protocol::{ChunkId, FrameSet, PackId, PackKind, VaultId};

use crate::keys::Keyring;
use crate::{Client, Error, Reader, Result, Workers};

const PACKS_UNDER_WAY: usize = 3;
/// How much may be in memory in whole packs. A larger one goes alone.
const BYTES_UNDER_WAY: u64 = 72 << 20;

pub(super) struct UnlockedVault {
    pub client: Client,
    pub keyring: Keyring,
    pub workers: Workers,
    pub id: VaultId,
    /// Whether it has Object Lock, under which a pack's old generation stays for a while.
    pub locks: bool,
}

impl UnlockedVault {
    /// A new reader, which remembers no location from before a revision.
    pub fn reader(&self) -> Arc<Reader> {
        Reader::new(self.client.clone(), self.keyring.clone())
    }

    /// Maps `items` in order, a few at a time.
    pub fn map_in_parallel<T: Sync, U: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        self.map_in_batches(items, PACKS_UNDER_WAY, work)
    }

    /// Like [`Self::map_in_parallel`], for work that holds each pack whole in memory.
    pub fn map_whole_packs<U: Send>(
        &self,
        packs: &[PackState],
        work: impl Fn(&PackState) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let longest = packs.iter().map(|pack| pack.length).fold(1, u64::max);
        self.map_in_batches(packs, ((BYTES_UNDER_WAY / longest) as usize).clamp(1, PACKS_UNDER_WAY), work)
    }

    fn map_in_batches<T: Sync, U: Send>(
        &self,
        items: &[T],
        at_once: usize,
        work: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let work = |item| self.client.report.check_interrupt().and_then(|()| work(item));
        if self.workers.is_inline() {
            return items.iter().map(work).collect();
        }
        let mut done = Vec::new();
        for batch in items.chunks(at_once) {
            done.extend(std::thread::scope(|scope| {
                let threads: Vec<_> = batch.iter().map(|item| scope.spawn(|| work(item))).collect();
                threads.into_iter().map(|thread| thread.join().expect("it did not panic")).collect::<Result<Vec<_>>>()
            })?);
        }
        Ok(done)
    }

    /// The ids of a pack's chunks, by frame. It is empty unless this is a data pack whose footer, or a copy of that,
    /// can be read. A frame that was carried over while neither could be read has no ids in the footer. That does not
    /// mean that it has no slots, so it is left out.
    pub fn chunk_ids(&self, pack: PackId) -> Result<BTreeMap<u16, Vec<ChunkId>>> {
        if pack.kind() != Some(PackKind::Data) {
            return Ok(BTreeMap::new());
        }
        let Ok(found) = unless_damaged(self.client.call(&ReadFooter { pack }))? else { return Ok(BTreeMap::new()) };
        let Footer { frames, chunks, .. } = found.footer;
        let known = frames.iter().zip(chunks).filter(|(_, slots)| !slots.0.is_empty());
        Ok(known.map(|(frame, slots)| (frame.number, slots.0)).collect())
    }
}

/// The frames that are known to be damaged.
pub fn damaged_frames(client: &Client) -> Result<FrameSet> {
    let sets = client.pages(|after| ListDamage { after }, |page| (vec![page.found, page.reported], page.next))?;
    Ok(sets.iter().flat_map(FrameSet::iter).collect())
}

/// Shows `visit` every pack of a vault, a page at a time.
pub(super) fn each_pack_page(client: &Client, mut visit: impl FnMut(Vec<PackState>) -> Result<()>) -> Result<()> {
    client.each_page(|after| ListPacks { after }, |page| visit(page.packs).map(|()| page.next))
}

/// Sets damage and frozen packs, which concern one frame or snapshot, apart from the failures that end the job.
pub(super) fn unless_damaged<T>(result: Result<T>) -> Result<std::result::Result<T, Error>> {
    match result {
        Err(error) if !error.is_damage() && !matches!(error.code(), Some(ErrorCode::Damaged | ErrorCode::Archived)) => {
            Err(error)
        }
        other => Ok(other),
    }
}
