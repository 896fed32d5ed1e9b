//! A vault in memory, with its keys and hosts, and a connection to it on which nothing goes wrong.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use holdfast_control::ports::PortError;
use holdfast_control::{Caller, Control, Options};
use holdfast_engine::backup::{self, Saved};
use holdfast_engine::keys::{HostKeys, Keyring};
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Client, Listener, Reader, Report, Transport, Workers};
use holdfast_memory::{Memory, object_of};
use holdfast_protocol::api::{AddHost, AlertRules, ApiError, CreateVault, ErrorCode, SetAlertRules, Signed};
use holdfast_protocol::records::{Argon2Params, PassphraseSealed, Sealed, SealedKeyring, Settings};
use holdfast_protocol::{Array, Bytes, Digest, VaultId};

use crate::files::EditedFiles;
use crate::outages::Outages;

/// How many hosts back up in the main story.
pub const HOSTS: usize = 3;
pub const VAULT: VaultId = VaultId(*b"simulate");
pub static KEYRING: LazyLock<Keyring> = LazyLock::new(|| Keyring::generate(Array([7; 32]).into()).0);
pub static HOST_KEYS: LazyLock<HostKeys> = LazyLock::new(|| KEYRING.host_keys());

/// With these, each unedited file is one chunk, and a pack has up to four frames.
pub fn settings() -> Settings {
    Settings { chunk_bytes: 16 << 10, pack_bytes: 16 << 10, ..Settings::default() }
}

/// The control plane never opens a keyring, so this one has the shape alone, and costs no Argon2.
pub fn sealed_keyring(serial: u32) -> SealedKeyring {
    let stretch = Argon2Params { memory_kib: 8, passes: 1, lanes: 1, salt: Array([0; 16]) };
    SealedKeyring {
        id: KEYRING.id,
        serial,
        by_passphrase: PassphraseSealed { stretch, ciphertext: Bytes(vec![0; 32]) },
        by_recovery_key: sealed(),
        people: Vec::new(),
        notice: None,
    }
}

/// It has the shape of a sealed key.
pub fn sealed() -> Sealed {
    Sealed { key: 0, scope: Default::default(), enc: Array([9; 32]), ciphertext: Bytes(vec![0; 48]) }
}

/// A host's name, which is also its token.
pub fn host(number: usize) -> String {
    format!("host-{number}")
}

/// One caller's connection to a vault.
#[derive(Clone)]
pub struct Connection {
    pub vault: VaultId,
    pub memory: Memory,
    pub control: Control,
    /// The owner needs none.
    pub token: Option<String>,
    /// The outages that its downloads meet.
    pub outages: Outages,
}

impl Connection {
    pub fn owner(memory: &Memory, options: Options) -> Self {
        let control = Control::new(memory.ports(), options);
        Self { vault: VAULT, memory: memory.clone(), control, token: None, outages: Outages::default() }
    }

    pub fn as_host(&self, number: usize) -> Self {
        Self { token: Some(host(number)), ..self.clone() }
    }

    pub fn create_vault(&self, settings: Settings, hosts: usize) -> holdfast_engine::Result<()> {
        let client = client(self.clone());
        client.call(&CreateVault { settings, keyring: sealed_keyring(0), policy: None })?;
        // A story may back up no files at all, and holds are no part of it.
        let rules = AlertRules { collapse_percent: 0, ..AlertRules::default() };
        client.call(&SetAlertRules { host: None, rules: Some(rules) })?;
        let add = |name: String| client.call(&AddHost { token: Digest::of(name.as_bytes()), name }).map(drop);
        (0..hosts).map(host).try_for_each(add)
    }

    pub fn reader(&self) -> Arc<Reader> {
        Reader::new(client(self.clone()), KEYRING.clone())
    }
}

impl Transport for Connection {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.control.call(self.vault, name, self.token.as_deref().map_or(Caller::Owner, Caller::Bearer), body)
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        match self.memory.bucket.put_signed(to, &parts.concat()) {
            Ok(()) | Err(PortError::Conflict) => Ok(()),
            Err(error) => Err(refusal(&error)),
        }
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.outages
            .read(&object_of(from).0, self.memory.bucket.get_signed(from, range))
            .map_err(|error| refusal(&error))
    }

    fn pause(&self, _: std::time::Duration) {}
}

/// Anything but a missing, unreadable or frozen object is taken for an expired signature, which the agent asks for again.
pub fn refusal(error: &PortError) -> ApiError {
    let code = match error {
        PortError::Missing => ErrorCode::NotFound,
        PortError::Unreadable(_) => ErrorCode::Damaged,
        PortError::Archived => ErrorCode::Archived,
        _ => ErrorCode::Unavailable,
    };
    ApiError::new(code, error.to_string())
}

pub fn client(transport: impl Transport + 'static) -> Client {
    struct SilentListener;
    impl Listener for SilentListener {
        fn missed(&self, _: &TreePath, _: &str) {}
        fn warning(&self, _: &str) {}
    }
    Client::new(Arc::new(transport), Report::new(Arc::new(SilentListener)))
}

pub fn back_up(
    client: &Client,
    files: impl Into<EditedFiles>,
    cache: &Path,
    checkpoint_packs: usize,
) -> holdfast_engine::Result<Saved> {
    let mut files = files.into();
    let tags = files.tags();
    let cache = Some(cache.to_owned());
    let options = backup::Options { tags, cache, checkpoint_packs, compression: 1, ..Default::default() };
    backup::backup(client, &Workers::inline(), &HOST_KEYS, &mut files, &options)
}
