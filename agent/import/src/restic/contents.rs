//! Adds a file's blobs to a backup.

use std::io;
use std::sync::LazyLock;

use holdfast_engine::backup::Batcher;
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Error, Result};

use super::blobs::Blobs;
use super::fetch::Fetcher;
use super::holes::{LEAST_RUN_BYTES, Piece, UpToHole};
use super::id::{Id, id_of};

/// The blob that every long run of zeros is made of. It need not be read.
static ZEROS: LazyLock<Id> = LazyLock::new(|| id_of(&vec![0; LEAST_RUN_BYTES as usize]));

/// What a [`Fetcher`] must be asked for, before [`add`] is called with these ids.
pub fn to_fetch(ids: &[Id]) -> impl Iterator<Item = Id> {
    ids.iter().copied().filter(|id| *id != *ZEROS)
}

/// Where in its file the reading starts, and how far into the first blob that is.
#[derive(Clone, Copy, Default)]
pub struct Start {
    offset: u64,
    in_blob: u64,
}

/// The blobs that are needed to read a file from `offset` on.
pub fn skip_to<'a>(blobs: &Blobs, mut ids: &'a [Id], offset: u64) -> Result<(&'a [Id], Start)> {
    let mut in_blob = offset;
    while let [id, rest @ ..] = ids
        && let Some(place) = blobs.index.places(*id)?.pop()
        && place.plain_bytes() <= in_blob
    {
        in_blob -= place.plain_bytes();
        ids = rest;
    }
    Ok((ids, Start { offset, in_blob }))
}

/// Adds the contents of the file that has been begun, and ends it. If a blob is damaged, the file is reported and left
/// out.
pub fn add(
    batcher: &mut Batcher,
    (blobs, fetcher): (&mut Blobs, &mut Fetcher),
    path: &TreePath,
    ids: &[Id],
    start: Start,
) -> Result<()> {
    let mut pieces = Pieces { blobs, fetcher, ids, to_skip: start.in_blob, fault: None };
    let mut reader = UpToHole::new(&mut pieces, start.offset);
    while batcher.contents(&mut reader)?.is_ok() {
        match reader.take_hole() {
            Some(length) => batcher.hole(length)?,
            None => return batcher.end(),
        }
    }
    let damage = pieces.fault.expect("only a piece can fail")?;
    // The blobs of the next files come after the rest of this one's.
    for _ in to_fetch(pieces.ids) {
        batcher.report().check_interrupt()?;
        drop(pieces.fetcher.next(pieces.blobs)?);
    }
    if batcher.discard()? {
        batcher.report().miss(path, damage);
        return Ok(());
    }
    batcher.report().miss(path, format!("only its start is stored: {damage}"));
    batcher.end_early()
}

struct Pieces<'a> {
    blobs: &'a mut Blobs,
    fetcher: &'a mut Fetcher,
    /// Those that are still to come.
    ids: &'a [Id],
    to_skip: u64,
    /// Why a piece has failed: damage, or an error that ends the snapshot.
    fault: Option<std::result::Result<String, Error>>,
}

impl Pieces<'_> {
    fn skip(&mut self, length: u64) -> u64 {
        let skipped = self.to_skip.min(length);
        self.to_skip -= skipped;
        skipped
    }
}

impl Iterator for Pieces<'_> {
    type Item = io::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        if *self.ids.split_off_first()? == *ZEROS {
            return Some(Ok(Piece::Zeros(LEAST_RUN_BYTES - self.skip(LEAST_RUN_BYTES))));
        }
        self.fault = Some(match self.fetcher.next(self.blobs) {
            Ok(Ok(blob)) => {
                let range = self.skip(blob.len() as u64) as usize..blob.len();
                return Some(Ok(Piece::Bytes(blob, range)));
            }
            Ok(Err(damage)) => Ok(damage),
            Err(error) => Err(error),
        });
        Some(Err(io::ErrorKind::InvalidData.into()))
    }
}
