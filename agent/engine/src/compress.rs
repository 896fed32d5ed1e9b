//! zstd, with one context for each thread.

use std::cell::RefCell;

use holdfast_protocol::FormatError;
use holdfast_protocol::pack::MAX_FRAME_BYTES;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{self, CParameter};

/// zstd's own default, and ours.
const DEFAULT_LEVEL: i32 = 3;
/// Photos and videos come in long runs. Within one, a few samples decide whether a large payload is worth a try.
const SAMPLED_FROM_BYTES: usize = 1 << 20;
const SAMPLE_BYTES: usize = 1 << 10;
const SAMPLE_EVERY_BYTES: usize = 32 << 10;

#[derive(Default)]
struct FrameCompressor {
    zstd: Compressor<'static>,
    output: Vec<u8>,
    last_did_not_shrink: bool,
    /// Whether the last payload kept over a quarter of its size, as programs do and text does not.
    last_was_dense: bool,
}

thread_local! {
    static COMPRESSOR: RefCell<FrameCompressor> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

impl FrameCompressor {
    /// Returns whether the output is smaller than the input.
    fn compress(&mut self, input: &[u8], level: i32) -> bool {
        // The window covers a whole frame. At the default level, tables of half zstd's size save an eighth of the time,
        // and cost text under 1% more bytes but dense data 2%. Zero leaves the choice to zstd.
        let (hash_log, chain_log) = match level {
            DEFAULT_LEVEL if !self.last_was_dense => (16, 15),
            // A backup may rise to this level by itself. Half the tables save 5 MiB a thread, for under 0.5% more bytes.
            9 => (20, 19),
            _ => (0, 0),
        };
        let parameters = [
            CParameter::CompressionLevel(level),
            CParameter::WindowLog(23),
            CParameter::HashLog(hash_log),
            CParameter::ChainLog(chain_log),
        ];
        self.output.clear();
        self.output.reserve(zstd_safe::compress_bound(input.len()));
        parameters.into_iter().all(|parameter| self.zstd.set_parameter(parameter).is_ok())
            && self.zstd.compress_to_buffer(input, &mut self.output).is_ok_and(|length| length < input.len())
    }

    fn is_worth_trying(&mut self, payload: &[u8], level: i32) -> bool {
        if !self.last_did_not_shrink || payload.len() < SAMPLED_FROM_BYTES || level > DEFAULT_LEVEL {
            return true;
        }
        let samples: Vec<_> = payload.chunks_exact(SAMPLE_EVERY_BYTES).map(|part| &part[..SAMPLE_BYTES]).collect();
        self.compress(&samples.concat(), level)
    }
}

/// Gives `keep` the compressed payload, unless compression saves nothing. `keep` may find the saving too small.
pub fn compress<T>(payload: &[u8], level: i32, keep: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        let smaller = compressor.is_worth_trying(payload, level) && compressor.compress(payload, level);
        let kept = smaller.then(|| keep(&compressor.output)).flatten();
        compressor.last_did_not_shrink = kept.is_none();
        compressor.last_was_dense = kept.is_some() && compressor.output.len() > payload.len() / 4;
        kept
    })
}

pub fn inflate(body: &[u8]) -> Result<Vec<u8>, FormatError> {
    let size = zstd_safe::get_frame_content_size(body).ok().flatten();
    let size = size.filter(|&size| size <= MAX_FRAME_BYTES as u64);
    let size = size.ok_or_else(|| FormatError::damaged("it does not say that it inflates to at most 16 MiB"))?;
    let mut payload = Vec::with_capacity(size as usize);
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(body, &mut payload)).map_err(FormatError::damaged)?;
    Ok(payload)
}
