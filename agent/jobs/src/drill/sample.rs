//! Choosing at random what to restore of one snapshot.

use fastrand::Rng;
use holdfast_engine::Result;
use holdfast_engine::browse::Tree;
use holdfast_engine::pattern::Patterns;
use holdfast_engine::tree::{Kind, TreePath};

/// It bounds the memory, and the inodes in the scratch space, which the budget does not.
pub const MAX_FILES: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct File {
    pub path: TreePath,
    pub size: u64,
}

/// Part of a file that is too large to restore whole.
#[derive(Debug)]
pub struct Stretch {
    pub file: File,
    pub start: u64,
    pub length: u64,
}

#[derive(Debug)]
pub struct Sample {
    pub stretch: Option<Stretch>,
    /// In the order in which to restore them.
    pub files: Vec<File>,
    /// Whether those are all that were asked for.
    pub is_whole: bool,
    /// The largest of all that were asked for.
    pub largest: Option<File>,
    /// The bytes that it had to fit in.
    pub share: u64,
}

/// What is kept of a snapshot's files, in one pass and in bounded memory.
#[derive(Default)]
struct Candidates {
    /// Each file is as likely to be among these as any other.
    by_count: Vec<File>,
    /// Each byte is as likely to be in this one as any other, so that a database is not lost among small files.
    by_size: Option<File>,
    largest: Option<File>,
    count: usize,
    bytes: u128,
}

impl Candidates {
    fn add(&mut self, file: File, random: &mut Rng) {
        self.count += 1;
        self.bytes += u128::from(file.size);
        if file.size > 0 && random.u128(..self.bytes) < file.size.into() {
            self.by_size = Some(file.clone());
        }
        if self.largest.as_ref().is_none_or(|largest| largest.size < file.size) {
            self.largest = Some(file.clone());
        }
        if self.by_count.len() < MAX_FILES {
            self.by_count.push(file);
        } else if let Some(replaced) = self.by_count.get_mut(random.usize(..self.count)) {
            *replaced = file;
        }
    }

    fn choose(self, share: u64, random: &mut Rng) -> Sample {
        let Self { mut by_count, by_size, largest, count, bytes } = self;
        if count <= MAX_FILES && bytes <= share.into() {
            return Sample { stretch: None, files: by_count, is_whole: true, largest, share };
        }
        by_count.retain(|file| file.size <= share && Some(file) != by_size.as_ref());
        random.shuffle(&mut by_count);
        let mut left = share;
        let mut stretch = None;
        match by_size {
            Some(file) if file.size > share => {
                let for_others = by_count.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size));
                left = for_others.min(share / 2);
                let length = share - left;
                stretch = Some(Stretch { start: random.u64(..=file.size - length), length, file });
            }
            Some(file) => by_count.insert(0, file),
            None => {}
        }
        by_count.retain(|file| left.checked_sub(file.size).map(|rest| left = rest).is_some());
        by_count.truncate(MAX_FILES);
        Sample { stretch, files: by_count, is_whole: false, largest, share }
    }
}

impl Sample {
    /// It reads the whole tree, and fails at any damage in that.
    pub fn draw(tree: &Tree, include: &Patterns, share: u64, random: &mut Rng) -> Result<Self> {
        let mut candidates = Candidates::default();
        for item in tree.walk(&TreePath::root())? {
            tree.browser.report().check_interrupt()?;
            let item = item.map_err(|lost| lost.error)?;
            if item.head.kind == Kind::File && (include.is_empty() || include.covers(&item.path, false)) {
                candidates.add(File { path: item.path, size: item.size }, random);
            }
        }
        Ok(candidates.choose(share, random))
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).chain(self.stretch.iter().map(|stretch| stretch.length)).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn choose(sizes: &[u64], share: u64, seed: u64) -> Sample {
        let mut random = Rng::with_seed(seed);
        let mut candidates = Candidates::default();
        for (number, &size) in sizes.iter().enumerate() {
            candidates.add(File { path: TreePath::from_slashes(number.to_string().as_bytes()), size }, &mut random);
        }
        candidates.choose(share, &mut random)
    }

    #[test]
    fn a_sample_keeps_to_its_share_and_has_bytes_if_the_snapshot_does() {
        for seed in 0..500 {
            let mut random = Rng::with_seed(seed);
            let size = |random: &mut Rng| [0, random.u64(..20), random.u64(..2000), i64::MAX as u64][random.usize(..4)];
            let sizes = Vec::from_iter((0..random.usize(..8)).map(|_| size(&mut random)));
            let share = random.u64(1..1500);
            let sample = choose(&sizes, share, seed);
            assert!(sample.bytes() <= share, "{seed}: {sample:?}");
            assert_eq!(sample.bytes() > 0, sizes.iter().any(|&size| size > 0), "{seed}: {sample:?}");
            assert_eq!(sample.is_whole, sample.files.len() == sizes.len(), "{seed}: {sample:?}");
            assert_eq!(BTreeSet::from_iter(&sample.files).len(), sample.files.len(), "{seed}");
            assert!(sample.stretch.iter().all(|part| part.start + part.length <= part.file.size), "{seed}");
        }
    }

    #[test]
    fn every_file_gets_its_turn_and_a_large_one_is_not_lost_among_small_ones() {
        let tried = BTreeSet::from_iter((0..100).flat_map(|seed| choose(&[10; 20], 30, seed).files));
        assert_eq!(tried.len(), 20);

        let mut sizes = vec![1; 3 * MAX_FILES];
        sizes[7] = 1 << 40;
        let sample = choose(&sizes, 1 << 20, 0);
        assert_eq!(sample.stretch.unwrap().file.size, 1 << 40);
        let late = sample.files.iter().filter(|file| file.path.name().len() == 5).count();
        assert!((MAX_FILES / 4..MAX_FILES / 2).contains(&late), "{late}");
    }
}
