//! The transport to a control plane inside this process.

use std::ops::Range;
use std::sync::Arc;

use holdfast_control::ports::PortError;
use holdfast_control::{Caller, Control, Options};
use holdfast_engine::{LinkLimits, RateLimit, Transport};
use holdfast_local::Folder;
use holdfast_protocol::Token;
use holdfast_protocol::api::{ApiError, ErrorCode, Signed};

pub struct InProcessTransport {
    folder: Folder,
    control: Control,
    /// Without one, the caller is the folder's owner: whoever can open it could delete it anyway.
    token: Option<Token>,
    link: Option<Arc<LinkLimits>>,
}

impl InProcessTransport {
    pub fn new(folder: &Folder, token: Option<Token>) -> Self {
        Self { control: Control::new(folder.ports(), Options::default()), folder: folder.clone(), token, link: None }
    }

    fn get_paced(&self, from: &Signed, range: Range<u64>, pace: &RateLimit) -> Result<Vec<u8>, PortError> {
        let mut bytes = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let slice =
                pace.take((range.end - start) as usize).map_err(|cause| PortError::Failed(cause.to_string()))?;
            let read = self.folder.get(from, start..start + slice as u64)?;
            start = if read.len() == slice { start + slice as u64 } else { range.end };
            bytes.extend(read);
        }
        Ok(bytes)
    }
}

impl Transport for InProcessTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let caller = self.token.as_ref().map_or(Caller::Owner, |token| Caller::Bearer(token.reveal()));
        self.control.call(self.folder.vault(), name, caller, body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        let put = match self.link.as_ref().filter(|link| link.upload.rate().is_some()) {
            Some(link) => self.folder.put_paced(to, parts, &|wanted| link.upload.take(wanted)),
            None => self.folder.put(to, parts),
        };
        match put {
            Ok(()) | Err(PortError::Conflict) => Ok(()),
            Err(error) => Err(error.into_api_error(ErrorCode::Failed)),
        }
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        let got = match self.link.as_ref().filter(|link| link.download.rate().is_some()) {
            Some(link) => self.get_paced(from, range, &link.download),
            None => self.folder.get(from, range),
        };
        // A pack that the disk cannot read is damage, and others may still be readable.
        let code = || if self.folder.is_present() { ErrorCode::Damaged } else { ErrorCode::NoVault };
        got.map_err(|error| error.into_api_error(code()))
    }

    fn is_local(&self) -> bool {
        true
    }

    fn use_limits(&mut self, link: &Arc<LinkLimits>) {
        self.link = Some(Arc::clone(link));
    }
}
