//! FastCDC under a secret gear table, so that cut points do not give away known files.

use fastcdc::v2020::{self, Normalization};

use crate::keys::DedupKeys;

pub struct Chunker {
    average: usize,
    masks: (u64, u64),
    gear: [u64; 256],
    gear_shifted: [u64; 256],
}

impl Chunker {
    /// `average_bytes` is from checked settings.
    pub fn new(keys: &DedupKeys, average_bytes: u32) -> Self {
        let (average, gear) = (average_bytes as usize, keys.gear());
        let masks = v2020::select_masks(average, Normalization::Level1);
        Self { average, masks, gear, gear_shifted: gear.map(|value| value << 1) }
    }

    pub fn max_bytes(&self) -> usize {
        self.average * 4
    }

    /// The length of the first chunk. `data` has at least [`Self::max_bytes`], or is all that is left.
    pub fn cut(&self, data: &[u8]) -> usize {
        let (min, max, (small, large)) = (self.average / 4, self.max_bytes(), self.masks);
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
