//! Creating a vault.

use holdfast_protocol::api::{CreateVault, Done, Quota};
use holdfast_protocol::envelope::Record;
use holdfast_protocol::log::Event;
use holdfast_protocol::log::actor::OWNER;
use holdfast_protocol::records::{Config, Settings};
use holdfast_protocol::{Bytes, HostId, paths};

use crate::base::error::{Result, bad_request, conflict};
use crate::nouns::{access, log, objects, vaults};
use crate::rules::retention;
use crate::storage::rows::{Layout, PolicyRow, RecordRow, VaultRow};
use crate::storage::{Store, Vault, transact};

pub fn create(store: &Store, CreateVault { settings, keyring, policy }: CreateVault) -> Result<Done> {
    if store.id.is_scratch() {
        return Err(bad_request("this id is a scratch vault's, which would be erased; choose another"));
    }
    if let Some(policy) = &policy {
        retention::check_policy(policy)?;
    }
    check_settings(store, &settings)?;
    create_with_any_settings(store, CreateVault { settings, keyring, policy })
}

pub fn create_with_any_settings(store: &Store, CreateVault { settings, keyring, policy }: CreateVault) -> Result<Done> {
    keyring.check().map_err(bad_request)?;
    let path = paths::keyring(keyring.serial);
    let bytes = keyring.to_bytes();
    // The row is written before the config is, so in this order a config with no row means a lost catalog.
    let stored = !store.versions(paths::CONFIG)?.is_empty();
    if store.get::<VaultRow>(&())?.is_none() {
        if stored {
            return Err(conflict("there is a vault here already, without its catalog; run `holdfast recover`"));
        }
        let config = Config { vault: store.id, keyring: keyring.id, created: store.now(), settings };
        let row = VaultRow {
            config,
            incarnation: store.random(),
            epoch: 0,
            recovering: false,
            temporary: false,
            maintainer: None,
            recovered: None,
            closing: None,
            layout: Layout::Spread,
        };
        let vault = Vault::new(store, row);
        let copy = RecordRow { object: Some(objects::put(&vault, &path, &bytes)?), bytes: Bytes(bytes.clone()) };
        vaults::register(store)?;
        transact(store, |tx| {
            if tx.get::<VaultRow>(&())?.is_none() {
                tx.put(&(), &vault.row);
                tx.put(&path, &copy);
                log::add_to_outbox(tx, &paths::CONFIG.to_owned(), vault.row.config.to_bytes());
                log::append(tx, OWNER, Event::Created)?;
                access::log_and_apply(tx, OWNER, Event::QuotaSet { host: None, quota: Some(Quota::FOR_NEW_VAULTS) })?;
                if policy.is_some() {
                    let changed = log::append(tx, OWNER, Event::PolicySet { host: None, policy: policy.clone() })?;
                    tx.put(&HostId::default(), &PolicyRow { policy: policy.clone(), changed });
                }
            }
            Ok(())
        })?;
    }
    let vault = Vault::open(store)?;
    if vault.settings() != settings || vault.get::<RecordRow>(&path)?.is_none_or(|copy| copy.bytes.0 != bytes) {
        return Err(conflict("there is another vault here already"));
    }
    log::flush(&vault)?;
    Ok(Done {})
}

fn check_settings(store: &Store, settings: &Settings) -> Result<()> {
    settings.check().map_err(bad_request)?;
    if !settings.storage_class.is_standard() && store.ports.objects.tiers().is_none() {
        return Err(bad_request("this store has no storage classes; they are for a stack on AWS"));
    }
    match store.options.max_lock {
        Some(max) if settings.lock.millis() / 2 * 3 > max.millis() => Err(bad_request(format!(
            "a new lock lasts 1.5 lock periods, and this bucket allows {} seconds ({} days); \
             choose a shorter period, or raise the stack's limit",
            max.0,
            max.0 / 86_400
        ))),
        _ => Ok(()),
    }
}
