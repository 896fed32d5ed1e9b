//! How large a backup's data packs are, and where they wait for their upload.
//!
//! A URL's signature fixes the pack's length and checksum, so a pack must be whole before it is sent. Small packs wait
//! in memory. Large ones wait beside the cache, and are made only while that disk and the link allow.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_plumbing::lock;
use holdfast_protocol::PackId;
use holdfast_protocol::api::{ErrorCode, Lease};
use holdfast_protocol::pack::{Pack, PackWriter};
use tracing::info;

use super::options::Options;
use super::pace::{PackSize, SMALL_PACK_BYTES};
use crate::client::Spool;
use crate::platform::{self, MemoryMaps};
use crate::{Client, Error, PutTries, Result};

/// How much may wait in memory, and how much on the disk.
const MEMORY_BYTES: u64 = 3 * SMALL_PACK_BYTES;
const SPOOL_BYTES: u64 = 512 << 20;
/// A pack is closed on an estimate, so a small one may be somewhat larger than it was meant to be.
const LARGE_FROM_BYTES: u64 = SMALL_PACK_BYTES * 3 / 2;
/// When this many PUTs of a large pack break while calls get through, its size is taken to be the cause.
const BREAKS_TO_BLAME_SIZE: u32 = 3;
/// This file has the size that the link last carried. A backup that dies in a large upload leaves none, so the next
/// starts small.
const PROVEN_SIZE: &str = "pack-size";
/// This file's age tells when large packs last failed. A stream cannot be read again, so without it every backup of one
/// would fail in the same way.
const LARGE_PACKS_FAILED: &str = "large-packs-failed";
const SMALL_AFTER_FAILURE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) struct DataPacks {
    client: Client,
    /// Where packs wait, unless that is in memory.
    folder: Option<PathBuf>,
    largest: u64,
    size: Mutex<PackSize>,
    cannot_spool: AtomicBool,
    /// It is shared with the backup's later tries, which then make small packs.
    large_packs_failed: Arc<AtomicBool>,
    frame_lengths: Mutex<BTreeMap<PackId, Vec<u32>>>,
}

impl DataPacks {
    pub fn new(client: &Client, lease: &Lease, options: &Options, large_packs_failed: &Arc<AtomicBool>) -> Self {
        let wanted = u64::from(options.pack_bytes.unwrap_or(lease.pack_bytes()));
        // A far vault needs more packs under way than memory has room for.
        let needs_room = !client.is_local() && (wanted > SMALL_PACK_BYTES || client.far_round_trip().is_some());
        let may_spool = needs_room && !large_packs_failed.load(Relaxed);
        let folder = options.cache.clone().filter(|folder| may_spool && is_fit_for_packs(folder));
        let largest = if folder.is_some() || client.is_local() { wanted } else { wanted.min(SMALL_PACK_BYTES) };
        let size = match &folder {
            Some(folder) => PackSize::new(largest, proven_size(folder)),
            None => PackSize::new(largest, Some(largest)),
        };
        info!(bytes = size.bytes(), largest, on_disk = folder.is_some(), "pack size chosen");
        Self {
            client: client.clone(),
            folder,
            largest,
            size: Mutex::new(size),
            cannot_spool: AtomicBool::new(false),
            large_packs_failed: Arc::clone(large_packs_failed),
            frame_lengths: Mutex::default(),
        }
    }

    /// The size at which to close the open pack.
    pub fn pack_bytes(&self) -> u64 {
        let bytes = lock(&self.size).bytes();
        if self.cannot_spool.load(Relaxed) { bytes.min(SMALL_PACK_BYTES) } else { bytes }
    }

    /// Whether packs wait on the disk, and so leave the memory to others.
    pub fn are_spooled(&self) -> bool {
        self.spool_folder().is_some()
    }

    /// How many packs there is room for.
    pub fn most_waiting(&self) -> usize {
        let room = if self.are_spooled() { SPOOL_BYTES } else { MEMORY_BYTES };
        (room / self.largest.max(1)) as usize
    }

    /// Whether an upload has failed that a small pack in memory might have survived.
    pub fn have_failed(&self) -> bool {
        self.folder.is_some() && self.large_packs_failed.load(Relaxed)
    }

    fn spool_folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|_| !self.cannot_spool.load(Relaxed))
    }

    /// Moves what `writer` holds to the pack's `spool`, if packs wait on the disk. What cannot be moved stays in
    /// memory, and packs are small from then on.
    pub fn move_out(&self, writer: &mut PackWriter, spool: &mut Option<Spool>) {
        let Some(folder) = self.spool_folder() else { return };
        let append = |bytes: &[u8]| -> io::Result<()> {
            match spool {
                Some(spool) => spool.append(bytes),
                None => spool.insert(Spool::create(folder)?).append(bytes),
            }
        };
        if let Err(cause) = writer.move_out(append)
            && !self.cannot_spool.swap(true, Relaxed)
        {
            let folder = folder.display();
            self.client.report.warn(format!("going on with small packs, since none can wait in {folder}: {cause}"));
        }
    }

    /// The stored lengths of the frames of each pack that was uploaded.
    pub fn take_frame_lengths(&self) -> BTreeMap<PackId, Vec<u32>> {
        std::mem::take(&mut lock(&self.frame_lengths))
    }

    /// Uploads a pack of any kind, and learns from how that goes. The files that it keeps are only hints, so a failure
    /// to write them is ignored.
    pub fn upload(&self, pack: &Pack, spool: Option<&Spool>) -> Result<()> {
        lock(&self.frame_lengths)
            .insert(pack.footer.pack, pack.footer.frames.iter().map(|frame| frame.length).collect());
        let Some(folder) = &self.folder else { return self.client.upload(pack).map(drop) };
        let is_large = pack.length() >= LARGE_FROM_BYTES;
        if is_large {
            let _ = fs::remove_file(folder.join(PROVEN_SIZE));
        }
        let mut tries = PutTries::default();
        if let Err(error) = self.client.upload_spooled(pack, spool, &mut tries) {
            let kept_breaking =
                error.code() == Some(ErrorCode::Unavailable) && tries.broken_in_a_row >= BREAKS_TO_BLAME_SIZE;
            if is_large && kept_breaking || matches!(error, Error::Io { .. }) {
                self.large_packs_failed.store(true, Relaxed);
                let _ = fs::write(folder.join(LARGE_PACKS_FAILED), "\n");
            }
            return Err(error);
        }
        if spool.is_some() {
            let mut size = lock(&self.size);
            size.learn(pack.length(), tries);
            let _ = fs::write(folder.join(PROVEN_SIZE), size.bytes().to_string());
        }
        Ok(())
    }
}

/// A folder on a tmpfs would save no memory.
fn is_fit_for_packs(folder: &Path) -> bool {
    let failed = fs::metadata(folder.join(LARGE_PACKS_FAILED)).and_then(|file| file.modified());
    let failed_lately = failed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SMALL_AFTER_FAILURE));
    !failed_lately && platform::stat_path(folder).is_ok_and(|stat| !MemoryMaps::default().is_in_memory(stat.device))
}

fn proven_size(folder: &Path) -> Option<u64> {
    fs::read_to_string(folder.join(PROVEN_SIZE)).ok()?.parse().ok()
}
