//! A vault's calls and transfers, over its link.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use holdfast_engine::{JoinedSlices, LinkLimits, RateLimit, Transport};
use holdfast_protocol::api::{ApiError, ErrorCode, Signed};
use holdfast_protocol::{Token, VaultId};
use holdfast_ssh::{Request, frame};

use super::link::Link;

/// Under a rate limit, one GET asks for this many turns' bytes, so that its round trip costs little of the rate.
const TURNS_IN_A_GET: usize = 5;

pub struct SshTransport {
    link: Arc<Link>,
    vault: VaultId,
    /// Without one, the caller is the folder's owner, if its SSH key has full access.
    token: Option<Token>,
    limits: Option<Arc<LinkLimits>>,
}

impl SshTransport {
    pub fn new(link: &Arc<Link>, vault: VaultId, token: Option<Token>) -> Self {
        Self { link: Arc::clone(link), vault, token, limits: None }
    }
}

/// Waits until some of the `wanted` bytes may be asked for, and returns how many.
fn wait_for_turns(pace: &RateLimit, wanted: usize) -> Result<usize, ApiError> {
    let taken = (0..TURNS_IN_A_GET).try_fold(0, |taken, _| pace.take(wanted - taken).map(|more| taken + more));
    taken.map_err(|cause| ApiError::new(ErrorCode::Unavailable, cause.to_string()))
}

impl Transport for SshTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let head = Request::Call { vault: self.vault, name: name.to_owned(), token: self.token.clone() };
        let connection = self.link.connection()?;
        let answer = connection.request(&head, body);
        // Ctrl-C ends `ssh` too. Nothing is retried after that, but the last checkpoint should still get through.
        if answer.is_err() && connection.has_ended() && self.link.launcher.report.check_interrupt().is_err() {
            return self.link.connection()?.request(&head, body);
        }
        answer
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.put_stream(to, parts.iter().map(|part| part.len() as u64).sum(), &mut JoinedSlices::new(parts))
    }

    fn put_stream(&self, to: &Signed, length: u64, body: &mut dyn Read) -> Result<(), ApiError> {
        let pace = self.limits.as_ref().map(|limits| &limits.upload);
        self.link.connection()?.put(&to.url, length, body, pace).map(drop)
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        let connection = self.link.connection()?;
        let mut bytes = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let wanted = (range.end - start).min(frame::MAX_BODY_BYTES as u64) as usize;
            let length = self.limits.as_ref().map_or(Ok(wanted), |limits| wait_for_turns(&limits.download, wanted))?;
            let end = start + length as u64;
            let slice = connection.request(&Request::Get { url: from.url.clone(), start, end }, &[])?;
            if slice.len() > length {
                return Err(ApiError::new(ErrorCode::Failed, "the vault's machine sent more than was asked for"));
            }
            start = if slice.len() == length { end } else { range.end };
            if bytes.is_empty() {
                bytes = slice;
            } else {
                bytes.extend_from_slice(&slice);
            }
        }
        Ok(bytes)
    }

    fn use_limits(&mut self, limits: &Arc<LinkLimits>) {
        self.limits = Some(Arc::clone(limits));
    }
}
