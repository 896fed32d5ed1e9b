//! The control plane as other crates see it.

use std::sync::Arc;

use holdfast_protocol::api::{self, ApiError, ErrorCode, Role, RunStatus};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::{Digest, TicketId, VaultId, paths};
use serde_json::Value;

use super::prometheus::METRICS;
use super::request::Caller;
use super::{prometheus, request};
use crate::base::error::{About, Result, StepError, bad_request, failed};
use crate::base::options::Options;
use crate::base::ports::Ports;
use crate::nouns::{access, scratch_vaults, vaults};
use crate::rules::alerts;
use crate::rules::alerts::{Channel, WatchReport};
use crate::storage::rows::{InvitationRow, RecordRow, RunRow, SnapshotRow, TicketRow};
use crate::storage::{NO_VAULT, Store, Vault, WithScratchRows};
use crate::workflows::{dispatch, early_renewal, rollback};

#[derive(Clone)]
pub struct Control {
    ports: Ports,
    options: Arc<Options>,
}

impl Control {
    pub fn new(ports: Ports, options: Options) -> Self {
        let ports = Ports { catalog: Arc::new(WithScratchRows(ports.catalog)), ..ports };
        Self { ports, options: Arc::new(options) }
    }

    fn store(&self, id: VaultId) -> Store<'_> {
        Store { ports: &self.ports, options: &self.options, id, deadline: None, layout: None }
    }

    /// Makes the call `name`, with JSON in and out.
    pub fn call(&self, vault: VaultId, name: &str, caller: Caller, body: &[u8]) -> Result<Vec<u8>> {
        request::answer(self.store(vault), name, caller, body)
    }

    /// Answers an HTTP request with a status and a body, which has the [`content_type`](crate::content_type).
    pub fn http(&self, method: &str, path: &str, authorization: Option<&str>, body: &[u8]) -> (u16, Vec<u8>) {
        let caller = Caller::of(authorization);
        let reply = match api::split_url(path) {
            Some((_, vault, name)) if method == "POST" => self.call(vault, name, caller, body),
            Some((_, vault, METRICS)) if method == "GET" => {
                prometheus::metrics(|name, body| self.call(vault, name, caller, body))
            }
            Some(_) => Err(bad_request("every call is a POST")),
            None => Err(ApiError::new(ErrorCode::NotFound, "calls are at /v1/vaults/<vault id>/<name>")),
        };
        match reply {
            Ok(body) => (200, body),
            Err(error) => (error.code.http_status(), serde_json::json!(error).to_string().into_bytes()),
        }
    }

    /// Whether this is the digest of the owner's secret, of a token that works, or of an invitation or a ticket that
    /// the vault remembers. A server asks this before it spends anything on a request's body. It allows nothing: each
    /// call still checks its caller.
    pub fn knows_token(&self, vault: VaultId, token: Digest) -> Result<bool> {
        let store = self.store(vault);
        if self.options.owner == Some(token) {
            return Ok(true);
        }
        match Vault::open(&store).and_then(|vault| access::authenticate(&vault, token)) {
            Ok(_) => Ok(true),
            Err(error) if error.code == ErrorCode::NoVault => Ok(false),
            Err(error) if error.code == ErrorCode::Unauthorized => Ok(store.get::<InvitationRow>(&token)?.is_some()
                || store.get::<TicketRow>(&TicketId::of(token))?.is_some_and(|row| row.token == token)),
            Err(error) => Err(error),
        }
    }

    /// Whether this is the digest of the owner's secret, or of an admin token that works.
    pub fn is_admin(&self, vault: VaultId, token: Digest) -> Result<bool> {
        if self.options.owner == Some(token) {
            return Ok(true);
        }
        Ok(self.role_of(vault, token)? == Role::Admin)
    }

    /// The role of the token with this digest. It fails unless the token works.
    pub fn role_of(&self, vault: VaultId, token: Digest) -> Result<Role> {
        Ok(access::authenticate(&Vault::open(&self.store(vault))?, token)?.role)
    }

    /// Runs one step, such as `ingest.work`. While the output's `more` is true, it must run again on the new `state`.
    pub fn step(&self, step: &str, state: Value) -> std::result::Result<Value, StepError> {
        dispatch::step(&self.store(NO_VAULT), step, state)
    }

    /// Raises and sends the alerts that are due in every vault. Call it every few minutes.
    pub fn watch(&self, channels: &[&dyn Channel]) -> WatchReport {
        alerts::watch(&self.store(NO_VAULT), channels)
    }

    /// Starts a renewal in each vault whose locks cannot wait for the scheduled one, and returns what failed. Call it
    /// at least every 15 minutes.
    pub fn renew_short_locks(&self) -> Vec<String> {
        early_renewal::start_where_needed(&self.store(NO_VAULT))
    }

    /// The vaults that the catalog knows.
    pub fn registered_vaults(&self) -> Result<Vec<VaultId>> {
        vaults::registered(&self.store(NO_VAULT))
    }

    /// Erases the scratch vaults that have outlived their use. A run of `maintain` for all vaults does that too.
    pub fn erase_old_scratch_vaults(&self) -> Result<()> {
        let store = self.store(NO_VAULT);
        scratch_vaults::erase_old(&store, &store.retry(|| self.ports.objects.vaults()).about("listing the vaults")?);
        Ok(())
    }

    /// Shows `visit` the path and bytes of the config, the keyrings, the log's entries and the snapshots' records, as
    /// the catalog has them. Whoever holds a folder can repair it from these.
    pub fn visit_records(&self, vault: VaultId, visit: &mut dyn FnMut(&str, &[u8])) -> Result<()> {
        let store = self.store(vault);
        store.scan::<RecordRow>(&[], &[], |path, row| visit(&path, &row.bytes.0))?;
        store.scan::<SnapshotRow>(&[], &[], |key, row| visit(&paths::snapshot(key.id), &row.snapshot.to_bytes()))
    }

    /// Whether the catalog describes these objects. A copy of them in another bucket has other versions.
    pub fn describes_store(&self, vault: VaultId) -> Result<bool> {
        let store = self.store(vault);
        let Some(config) = store.get::<RecordRow>(&paths::CONFIG.to_owned())? else { return Ok(false) };
        let versions = store.versions(paths::CONFIG)?;
        Ok(config.object.is_none_or(|known| versions.iter().any(|stored| stored.version == known.version)))
    }

    /// The number that the vault's last recovery drew.
    pub fn incarnation(&self, vault: VaultId) -> Result<u64> {
        Ok(Vault::open(&self.store(vault))?.row.incarnation)
    }

    /// The path of a stored record that the vault's catalog does not know, if there is one.
    pub fn unknown_record(&self, vault: VaultId) -> Result<Option<String>> {
        rollback::unknown_record(&Vault::open(&self.store(vault))?)
    }

    /// Rebuilds a catalog that is behind. It is for deployments whose workflows run in the caller's thread.
    pub fn mend_rollback(&self, vault: VaultId) -> Result<()> {
        let store = self.store(vault);
        let run = rollback::start_recovery(&Vault::open(&store)?)?;
        match store.get::<RunRow>(&run)?.map(|row| row.run) {
            Some(run) if run.status == RunStatus::Completed => Ok(()),
            run => Err(failed(run.map(|run| run.report.failures).unwrap_or_default().join("; "))),
        }
    }
}
