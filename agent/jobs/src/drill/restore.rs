//! Writes a sample into the scratch folder, and reads it back. The engine has checked each chunk against its id.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use holdfast_engine::Error;
use holdfast_engine::browse::{Contents, Tree};
use holdfast_engine::tree::TreePath;
use holdfast_protocol::Digest;

use super::names::Names;
use super::sample::{Sample, Stretch};
use super::scratch::ScratchError;

const BLOCK_BYTES: u64 = 1 << 20;

/// What has been restored so far.
#[derive(Default)]
pub struct Restored {
    /// The whole files, each with its path in the snapshot and in the scratch folder.
    pub files: Vec<(TreePath, PathBuf)>,
    pub bytes: u64,
    pub has_part: bool,
}

pub fn restore(tree: &Tree, sample: &Sample, scratch: &Path, restored: &mut Restored) -> Result<()> {
    let fetched = || tree.browser.report().counters.fetched_bytes.get();
    let most_fetched = fetched().saturating_add(sample.share);
    let mut names = Names::new(scratch);
    let mut create = |path: &TreePath| names.create(path).map_err(|cause| ScratchError::of("write in", scratch, cause));
    if let Some(stretch) = &sample.stretch {
        let mut contents = open(tree, &stretch.file.path)?;
        let range = range_with_data(&mut contents, stretch)?;
        let (local, file) = create(&stretch.file.path)?;
        copy(&mut contents, range, &local, file)?;
        // It would pass for the whole file.
        std::fs::remove_file(&local).map_err(|cause| ScratchError::of("remove", &local, cause))?;
        restored.bytes += stretch.length;
        restored.has_part = true;
    }
    for sampled in &sample.files {
        // A small file costs the whole frame that it lies in, so scattered ones fetch far more than their size.
        if !sample.is_whole && !restored.files.is_empty() && restored.bytes > 0 && fetched() >= most_fetched {
            break;
        }
        tree.browser.report().check_interrupt()?;
        let (local, file) = create(&sampled.path)?;
        copy(&mut open(tree, &sampled.path)?, 0..sampled.size, &local, file)?;
        restored.bytes += sampled.size;
        restored.files.push((sampled.path.clone(), local));
    }
    Ok(())
}

fn open(tree: &Tree, path: &TreePath) -> Result<Contents> {
    let item =
        tree.stat(path)?.ok_or_else(|| Error::damaged("the tree", format!("it lists {path}, and then lacks it")))?;
    Ok(tree.open(Arc::new(item)))
}

/// A stretch that lay in a hole would prove nothing, so it moves on to where the file has data.
fn range_with_data(contents: &mut Contents, Stretch { file, start, length }: &Stretch) -> Result<Range<u64>> {
    let mut start = contents.data_from(*start)?;
    if start == file.size {
        start = contents.data_from(0)?;
    }
    let start = start.min(file.size - length);
    Ok(start..start + length)
}

fn copy(contents: &mut Contents, range: Range<u64>, local: &Path, mut file: File) -> Result<()> {
    let mut blocks = Vec::new();
    for offset in range.clone().step_by(BLOCK_BYTES as usize) {
        let length = BLOCK_BYTES.min(range.end - offset) as usize;
        let bytes = contents.read_at(offset, length)?;
        file.write_all(&bytes).map_err(|cause| ScratchError::of("write", local, cause))?;
        blocks.push((length, Digest::of(&bytes)));
    }
    drop(file);
    Ok(read_back(local, &blocks).map_err(|cause| ScratchError::of("read back", local, cause))?)
}

fn read_back(local: &Path, blocks: &[(usize, Digest)]) -> io::Result<()> {
    let mut file = File::open(local)?;
    let mut bytes = Vec::new();
    for &(length, digest) in blocks {
        bytes.resize(length, 0);
        file.read_exact(&mut bytes)?;
        if Digest::of(&bytes) != digest {
            return Err(io::Error::other("it differs from what was written"));
        }
    }
    Ok(())
}
