//! The transport to a control plane inside this process.

use std::ops::Range;

use holdfast_control::ports::PortError;
use holdfast_control::{Caller, Control, Options};
use holdfast_engine::Transport;
use holdfast_engine::keys::Token;
use holdfast_local::Folder;
use holdfast_protocol::api::{ApiError, ErrorCode, Signed};

pub struct Direct {
    folder: Folder,
    control: Control,
    /// Without one, the caller is the folder's owner: whoever can open it could delete it anyway.
    token: Option<Token>,
}

impl Direct {
    pub fn new(folder: &Folder, token: Option<Token>) -> Self {
        Self { control: Control::new(folder.ports(), Options::default()), folder: folder.clone(), token }
    }
}

impl Transport for Direct {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        let caller = self.token.as_ref().map_or(Caller::Owner, |token| Caller::Bearer(token.reveal()));
        self.control.call(self.folder.vault(), name, caller, body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        match self.folder.put(to, parts) {
            Ok(()) | Err(PortError::Conflict) => Ok(()),
            Err(error) => Err(failure(error, ErrorCode::Failed)),
        }
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        // A pack that the disk cannot read is damage, and others may still be readable.
        self.folder.get(from, range).map_err(|error| failure(error, ErrorCode::Damaged))
    }
}

fn failure(error: PortError, otherwise: ErrorCode) -> ApiError {
    match error {
        PortError::Missing => ApiError::new(ErrorCode::NotFound, "the pack is missing"),
        PortError::Transient(cause) => ApiError::new(ErrorCode::Unavailable, cause),
        other => ApiError::new(otherwise, other.to_string()),
    }
}
