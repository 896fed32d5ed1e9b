//! FastCDC under a secret gear table, so that cut points do not give away known files.

use fastcdc::v2020::{self, Normalization};

use crate::keys::DedupKeys;

#[derive(Clone)]
pub struct Chunker {
    average: usize,
    masks: (u64, u64),
    gear: [u64; 256],
    gear_shifted: [u64; 256],
}

impl Chunker {
    /// `average_bytes` is from checked settings.
    pub fn new(keys: &DedupKeys, average_bytes: u32) -> Self {
        let average = average_bytes as usize;
        let gear = keys.gear();
        let masks = v2020::select_masks(average, Normalization::Level1);
        Self { average, masks, gear, gear_shifted: gear.map(|value| value << 1) }
    }

    pub fn max_bytes(&self) -> usize {
        self.average * 4
    }

    /// The length of the first chunk. `data` has at least [`Self::max_bytes`], or is all that is left.
    pub fn cut(&self, data: &[u8]) -> usize {
        let min = self.average / 4;
        let max = self.max_bytes();
        let (small, large) = self.masks;
        v2020::cut_gear(
            data,
            min,
            self.average,
            max,
            small,
            large,
            small << 1,
            large << 1,
            &self.gear,
            &self.gear_shifted,
        )
        .1
    }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Array;

    use super::*;
    use crate::keys::Keyring;

    fn cuts(seed: u8, average: u32, mut data: &[u8]) -> Vec<usize> {
        let chunker = Chunker::new(&Keyring::generate(Array([seed; 32]).into()).0.dedup(), average);
        let next = || (!data.is_empty()).then(|| data.split_off(..chunker.cut(data)).unwrap().len());
        std::iter::from_fn(next).collect()
    }

    fn noise(length: usize) -> Vec<u8> {
        let mut data = vec![0; length];
        blake3::Hasher::new().finalize_xof().fill(&mut data);
        data
    }

    /// If these move, new backups stop sharing chunks with stored ones.
    #[test]
    fn cut_points_never_move() {
        let found = [
            cuts(1, 1 << 10, &noise(10 << 10)),
            cuts(1, 128 << 10, &noise(1280 << 10)),
            cuts(2, 128 << 10, &noise(1280 << 10)),
            cuts(1, 1 << 20, &noise(6 << 20)),
            cuts(1, 1 << 10, &[0; 9000]),
        ];
        let golden: [&[usize]; 5] = [
            &[1302, 1091, 330, 1187, 1647, 383, 351, 908, 2520, 521],
            &[174259, 189505, 176288, 227228, 123239, 131220, 179180, 109801],
            &[195695, 159777, 97059, 167381, 268970, 132404, 162941, 126493],
            &[363764, 837155, 334275, 1355008, 1368547, 2032707],
            &[4096, 4096, 808],
        ];
        assert_eq!(found, golden);
    }

    #[test]
    fn an_insertion_changes_only_the_chunks_near_it() {
        let data = noise(100 << 10);
        let (before, after) = (cuts(1, 1 << 10, &data), cuts(1, 1 << 10, &[b"new", &data[..]].concat()));
        assert!(after.ends_with(&before[3..]));
    }
}
