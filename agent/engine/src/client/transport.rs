//! The way to a vault, which is HTTP, SSH, or a control plane that runs in this process.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_protocol::api::{ApiError, ErrorCode, Signed};

use super::link::LinkLimits;

/// One try at one request. `Unavailable` means that another try may work.
pub trait Transport: Send + Sync {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError>;

    /// Succeeds also when the object is there already.
    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError>;

    /// Like [`Self::put`], for the `length` bytes of `body`. Nothing is stored if reading them fails.
    fn put_stream(&self, to: &Signed, length: u64, body: &mut dyn Read) -> Result<(), ApiError> {
        let mut bytes = Vec::with_capacity(length as usize);
        body.read_to_end(&mut bytes).map_err(|cause| ApiError::new(ErrorCode::Failed, cause.to_string()))?;
        self.put(to, &[&bytes])
    }

    /// Fails with `NotFound` when the object is gone. Past its end, the result is short.
    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError>;

    /// Whether the control plane runs in this process.
    fn is_local(&self) -> bool {
        false
    }

    /// Keeps to the link's limits from now on.
    fn use_limits(&mut self, _: &Arc<LinkLimits>) {}

    /// Waits before another try or poll.
    fn pause(&self, period: Duration) {
        std::thread::sleep(period);
    }

    /// The clock by which requests and retries are timed.
    fn now(&self) -> Instant {
        Instant::now()
    }
}
