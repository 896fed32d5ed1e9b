//! Making this machine a host of a vault, and keeping its enrolment up to date.

use anyhow::{Context as _, Result, ensure};
use holdfast_engine::Client;
use holdfast_engine::keys::{Invitation, Keyring};
use holdfast_protocol::Token;
use holdfast_protocol::api::{AddHost, Enroll, GetKeyNotice};

use crate::error::Error;
use crate::home::Enrolment;
use crate::vault::{Vault, default, own_host_name, was_host};

/// Makes this machine a host, with an administrator's rights and the keyring.
pub fn add_this_host(admin: &Client, keyring: &Keyring, name: String) -> Result<Enrolment> {
    let token = Token::random();
    let host = admin.call(&AddHost { name, token: token.digest() })?;
    Ok(Enrolment { host, token, keys: keyring.host_keys() })
}

/// Saves an enrolment that the user has asked for. A machine's first vault becomes its default.
pub fn save(vault: &Vault, enrolment: &Enrolment) -> Result<()> {
    vault.session.home.save_enrolment(vault.id, enrolment)?;
    default::offer(vault.session, vault.id, &vault.location)
}

/// This machine's enrolment. One that has none enrols itself, if it has the rights and the passphrase.
pub fn load_or_enrol(vault: &Vault, host: Option<&str>) -> Result<Enrolment> {
    if let Some(enrolment) = vault.enrolment()? {
        if host.is_some_and(|host| host != enrolment.host.name && !was_host(vault, host)) {
            return Err(
                Error::InvalidSetting(format!("this machine is enrolled as {} already", enrolment.host.name)).into()
            );
        }
        return Ok(enrolment);
    }
    let enrol = || {
        vault.session.home.prepare()?;
        let admin = vault.privileged()?;
        let admin = admin
            .ok_or_else(|| Error::NoCredentials("ask an administrator to run `holdfast host invite`".to_owned()))?;
        let name = own_host_name(host)?;
        let enrolment = add_this_host(&admin, &vault.keyring(&admin)?, name)?;
        vault.session.home.save_enrolment(vault.id, &enrolment).map(|()| enrolment)
    };
    enrol().context("this machine is not enrolled in the vault yet")
}

/// Moves an enrolment on to the vault's current key, if that has been rotated.
pub fn follow_rotation(vault: &Vault, client: &Client, enrolment: &mut Enrolment) -> Result<()> {
    let Some(notice) = client.call(&GetKeyNotice {})? else { return Ok(()) };
    match enrolment.keys.follow(&notice) {
        Err(error) if error.is_damage() => vault.session.report.warn(format!("{error}; keeping this host's key")),
        followed => {
            let Some(keys) = followed? else { return Ok(()) };
            enrolment.keys = keys;
            if let Err(error) = vault.session.home.save_enrolment(vault.id, enrolment) {
                vault.session.report.warn(format!("the vault's new key is in use, but was not saved: {error:#}"));
            }
        }
    }
    Ok(())
}

/// Enrols this machine with an invitation, which may work only once, and saves the enrolment.
pub fn accept_invitation(vault: &Vault, invitation: &Invitation, name: String) -> Result<Enrolment> {
    let token = Token::random();
    let enrolled = vault.client_with(invitation.proof()).call(&Enroll { name: name.clone(), token: token.digest() })?;
    let enrolment = Enrolment { host: enrolled.host, token, keys: invitation.open(enrolled.parcel)? };
    let given = &enrolment.host.name;
    ensure!(
        enrolment.keys.terms.naming.allows(&name, given),
        "the vault calls this machine {given}, which neither it nor the invitation asked for; tell an administrator"
    );
    save(vault, &enrolment)?;
    Ok(enrolment)
}
