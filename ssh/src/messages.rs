//! The heads of the frames.

use holdfast_protocol::api::ApiError;
use holdfast_protocol::{Token, VaultId};
use serde::{Deserialize, Serialize};

/// What a connection may do. The far end's command line says, and nothing that the near end sends changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// All that the account could do with the folder. It takes no token.
    Full,
    /// What each call's token allows, as on a server.
    Tokens,
    /// Only what an invitation, a host's token or a copy token allows.
    WriteOnly,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Request {
    /// Comes first, and gets a [`Welcome`]. A relative `folder` starts at the account's home.
    Hello { version: u32, folder: String, heartbeat_ms: u64 },
    /// Gets the id of the folder's vault.
    Open,
    /// One of the API's calls, with its JSON as the body. With full access, no token means the owner.
    Call { vault: VaultId, name: String, token: Option<Token> },
    /// Starts a signed PUT, and drops any earlier one whose bytes have not all come.
    Put { url: String, length: u64 },
    /// More of the bytes of the PUT with this id. Other requests may come in between.
    Data,
    /// A signed GET of at most one frame's body.
    Get { url: String, start: u64, end: u64 },
    /// Fails if there is a vault already, or if the folder's disk seems to be missing and that is not meant.
    CheckNew { on_this_disk: bool },
    /// Mends the records and replaces a damaged catalog, so that a recovery can run.
    PrepareRecovery,
    /// Mends the folder's files from their parity, of which it then keeps this many per cent.
    Repair { parity: Option<u8> },
    /// One that only a later release knows.
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The result is the body.
    Done,
    Failed(ApiError),
    /// It answers no request, and tells a long call from a dead connection.
    Heartbeat,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub access: Access,
    /// The absolute paths of the folder and of the far program.
    pub folder: String,
    pub program: String,
}
