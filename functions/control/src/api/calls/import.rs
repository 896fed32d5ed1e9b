//! Beginning an import. The snapshot is then uploaded and committed like a backup, under a lease that no host can use.

use holdfast_protocol::api::{AddImportedHost, BeginImport, Host, Lease, SignedOrder, check_import_time};
use holdfast_protocol::log::{Event, check_actor_name};

use crate::base::error::{Result, bad_request};
use crate::nouns::{access, clock, hosts, leases, log};
use crate::rules::revisions::KeyHolder;
use crate::storage::Vault;
use crate::storage::rows::{HostNameRow, IncomingImport, TokenRow};

pub fn add_host(vault: &Vault, who: &TokenRow, AddImportedHost { name }: AddImportedHost) -> Result<Host> {
    check_actor_name("host name", &name).map_err(bad_request)?;
    log::transact_and_flush(vault, |tx| {
        if let Some(row) = tx.get::<HostNameRow>(&name)? {
            return Ok(Host { id: row.host, name: name.clone() });
        }
        let host = Host { id: hosts::new_id(tx), name: name.clone() };
        access::log_and_apply(tx, &who.name, Event::HostImported { host: host.clone() })?;
        Ok(host)
    })
}

pub fn begin(vault: &Vault, who: &TokenRow, call: SignedOrder<BeginImport>) -> Result<Lease> {
    let (_, BeginImport { host, time, mark, parent }) = KeyHolder::verify(vault, who, call)?;
    let now = clock::date(vault)?;
    check_import_time(time, now).map_err(|cause| bad_request(format!("the snapshot is refused: {cause}")))?;
    let host = Host { id: host, name: hosts::known(vault.get(&host)?, host)?.name };
    let import = IncomingImport { host: host.clone(), time, mark, actor: who.name.clone(), is_logged: false };
    leases::open(vault, &host, parent, Some(import))
}
