//! Reading blobs out of packs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use holdfast_engine::{Error, Result, platform};
use zstd::bulk::Decompressor;

use super::files::Files;
use super::id::{Id, hex, id_of, short};
use super::index::Place;
use super::key::Key;

/// Twice the largest pack that restic can be set to write.
const MAX_KEPT_PACK_BYTES: u64 = 256 << 20;

/// `None` if the pack is missing. Past its end, the result is short.
pub fn read_range(files: &Files, pack: Id, range: Range<u64>) -> Result<Option<Vec<u8>>> {
    let name = hex(pack);
    files.store.read(&format!("data/{}/{name}", &name[..2]), range)
}

pub fn damage(pack: Id, cause: impl ToString) -> Error {
    Error::damaged(format!("restic's pack {}", hex(pack)), cause)
}

/// Decrypts, decompresses and checks the blob at `place`. `read` holds the pack from the offset `start` on.
pub fn open_blob(
    key: &Key,
    zstd: &mut Decompressor,
    (id, place): (Id, Place),
    read: &mut [u8],
    start: u64,
) -> Result<Vec<u8>> {
    let damage = |fault| damage(place.pack, format!("blob {} {fault}", short(id)));
    let within = (place.range().start - start) as usize..(place.range().end - start) as usize;
    let sealed = read.get_mut(within).ok_or_else(|| damage("is cut off"))?;
    let opened = key.open(sealed).ok_or_else(|| damage("does not decrypt"))?;
    let plain = match place.unpacked {
        Some(length) => zstd.decompress(opened, length as usize).map_err(|_| damage("does not decompress"))?,
        None => opened.to_vec(),
    };
    let is_right = plain.len() as u64 == place.plain_bytes() && id_of(&plain) == id;
    if is_right { Ok(plain) } else { Err(damage("does not match its id")) }
}

/// Copies of a bucket's packs of trees, in a temporary file without a name and still encrypted. Without them, each
/// folder of each snapshot would take a request.
#[derive(Default)]
pub struct KeptPacks {
    file: Option<File>,
    ranges: HashMap<Id, Range<u64>>,
}

impl KeptPacks {
    /// Like [`read_range`].
    pub fn read_range(&mut self, files: &Files, pack: Id, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let failure = |cause| Error::io("keep restic's trees in the temporary folder (TMPDIR)", cause);
        if !self.ranges.contains_key(&pack) {
            let Some(bytes) = read_range(files, pack, 0..MAX_KEPT_PACK_BYTES)? else { return Ok(None) };
            self.keep(pack, &bytes).map_err(failure)?;
        }
        let kept = &self.ranges[&pack];
        match &self.file {
            Some(file) if kept.start + range.end <= kept.end => {
                let length = (range.end - range.start) as usize;
                platform::read_up_to_at(file, kept.start + range.start, length).map(Some).map_err(failure)
            }
            _ => read_range(files, pack, range),
        }
    }

    fn keep(&mut self, pack: Id, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        self.ranges.insert(pack, start..start + bytes.len() as u64);
        Ok(())
    }
}
