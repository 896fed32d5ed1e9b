//! Checking who makes a call, and handing it to its handler.

use std::time::Instant;

use holdfast_protocol::api::{self, ApiError, Call, ErrorCode, Host, MAX_BODY_BYTES, Role};
use holdfast_protocol::log::actor::OWNER;
use holdfast_protocol::{Digest, Timestamp};
use serde::Serialize;

use super::table::{Gate, Visitor};
use super::{body, table};
use crate::base::error::{Result, check_limit, failed, outcome_code, unauthorized};
use crate::nouns::{access, leases};
use crate::storage::rows::TokenRow;
use crate::storage::{Store, Vault};
use crate::workflows::rollback;

/// The limit for a body that is parsed before its sender is known.
const MAX_UNCHECKED_BYTES: usize = 64 << 10;
/// The calls that skip the check for a rollback. A backup makes them often, and they change nothing that lasts. Opening
/// its lease and each checkpoint do make the check.
const UNDER_A_LEASE: &[&str] = &[api::Lookup::NAME, api::Confirm::NAME, api::SignUploads::NAME, api::Poll::NAME];

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// Whoever has the folder or the stack's admin secret. May create vaults, and is an administrator of all.
    Owner,
    Bearer(&'a str),
    Nobody,
}

impl<'a> Caller<'a> {
    /// Whoever sent this `Authorization` header.
    pub fn of(authorization: Option<&'a str>) -> Self {
        match authorization.and_then(|header| header.trim().split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Self::Bearer(token.trim()),
            _ => Self::Nobody,
        }
    }
}

struct Request<'a> {
    store: Store<'a>,
    name: &'a str,
    caller: Caller<'a>,
    body: &'a [u8],
    /// `None` until the table has shown a call of this name.
    reply: Option<Result<Vec<u8>>>,
}

/// Makes the call `name`, with JSON in and out.
pub fn answer(store: Store, name: &str, caller: Caller, body: &[u8]) -> Result<Vec<u8>> {
    // Digests are compared, so the time that takes tells nothing of the secret.
    let caller = match caller {
        Caller::Bearer(token) if store.options.owner == Some(digest(token)) => Caller::Owner,
        other => other,
    };
    let mut request = Request { store, name, caller, body, reply: None };
    table::visit(&mut request);
    let unknown = || ApiError::new(ErrorCode::NotFound, "there is no such call; the stack may need an upgrade");
    request.reply.unwrap_or_else(|| Err(unknown()))
}

impl Visitor for Request<'_> {
    fn call<C: Call>(&mut self, gate: Gate<C>) {
        if self.name == C::NAME && self.reply.is_none() {
            let started = Instant::now();
            let reply = self.admit(gate).and_then(|reply| encode_reply(&reply));
            log_call(C::NAME, &reply, started);
            self.reply = Some(reply);
        }
    }
}

/// The name in the request comes from outside, so only the table's own names are logged.
fn log_call(name: &'static str, reply: &Result<Vec<u8>>, started: Instant) {
    let ms = started.elapsed().as_millis() as u64;
    tracing::debug!(call = name, outcome = %outcome_code(reply), ms, "answered a call");
}

fn encode_reply(reply: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = serde_json::to_vec(reply).map_err(|error| failed(error.to_string()))?;
    check_limit(MAX_BODY_BYTES, bytes.len(), "bytes in a reply")?;
    Ok(bytes)
}

impl Request<'_> {
    /// Runs the call's handler, if the caller may make it. This is compiled once for each call, so the checks are
    /// functions of their own.
    fn admit<C: Call>(&self, gate: Gate<C>) -> Result<C::Reply> {
        match gate {
            Gate::Owner(handle) => {
                self.check_owner()?;
                handle(&self.store, self.parse()?)
            }
            Gate::Roles(roles, handle) => {
                let (vault, who) = self.check_role(roles)?;
                handle(&vault, &who, self.parse()?)
            }
            Gate::RolesOrLimited(roles, handle) => {
                let (vault, who) = self.check_role_or_limited(roles)?;
                handle(&vault, &who, self.parse()?)
            }
            Gate::RolesEvenWithoutVault(roles, handle) => {
                self.check_owner_or_role(roles)?;
                handle(&self.store, self.parse()?)
            }
            Gate::Host(handle) => {
                let (vault, host) = self.check_host()?;
                handle(&vault, &host, self.parse()?)
            }
            Gate::HostOrImporter(handle) => {
                let (vault, host) = self.check_host_or_importer()?;
                handle(&vault, &host, self.parse()?)
            }
            Gate::InvitationOrTicket(handle) => {
                let (vault, proof) = self.take_proof()?;
                handle(&vault, proof, self.parse()?)
            }
        }
    }

    fn check_owner(&self) -> Result<()> {
        match self.caller {
            Caller::Owner => Ok(()),
            Caller::Bearer(token) => match self.store.get::<TokenRow>(&digest(token))? {
                Some(_) => Err(self.forbidden()),
                None => Err(unauthorized("this takes the owner's secret")),
            },
            Caller::Nobody => Err(no_token()),
        }
    }

    fn check_role(&self, roles: &[Role]) -> Result<(Vault<'_>, TokenRow)> {
        let (vault, who) = self.identify()?;
        if who.role.reach().is_some() {
            let refusal = format!("a limited key only reads snapshots, and does not allow `{}`", self.name);
            return Err(ApiError::new(ErrorCode::Forbidden, refusal));
        }
        if roles.contains(&who.role) { Ok((vault, who)) } else { Err(self.forbidden()) }
    }

    fn check_role_or_limited(&self, roles: &[Role]) -> Result<(Vault<'_>, TokenRow)> {
        let (vault, who) = self.identify()?;
        if roles.contains(&who.role) || who.role.reach().is_some() { Ok((vault, who)) } else { Err(self.forbidden()) }
    }

    fn check_owner_or_role(&self, roles: &[Role]) -> Result<()> {
        if matches!(self.caller, Caller::Owner) { Ok(()) } else { self.check_role(roles).map(drop) }
    }

    fn check_host(&self) -> Result<(Vault<'_>, Host)> {
        match self.identify()? {
            (vault, TokenRow { role: Role::Backup, host: Some(host), .. }) => Ok((vault, host)),
            _ => Err(self.forbidden()),
        }
    }

    fn check_host_or_importer(&self) -> Result<(Vault<'_>, Host)> {
        match self.identify()? {
            (vault, TokenRow { role: Role::Backup, host: Some(host), .. }) => Ok((vault, host)),
            (vault, TokenRow { role: Role::Admin, .. }) => Ok((vault, leases::importer())),
            _ => Err(self.forbidden()),
        }
    }

    /// The digest by which the handler looks for an invitation or a ticket.
    fn take_proof(&self) -> Result<(Vault<'_>, Digest)> {
        let proof = match self.caller {
            Caller::Bearer(proof) => proof,
            Caller::Owner => return Err(self.forbidden()),
            Caller::Nobody => return Err(no_token()),
        };
        check_limit(MAX_UNCHECKED_BYTES, self.body.len(), "bytes in this request")?;
        let vault = Vault::open(&self.store)?;
        rollback::check_current(&vault)?;
        Ok((vault, digest(proof)))
    }

    fn identify(&self) -> Result<(Vault<'_>, TokenRow)> {
        let token = match self.caller {
            Caller::Owner => None,
            Caller::Bearer(token) => Some(digest(token)),
            Caller::Nobody => return Err(no_token()),
        };
        let vault = Vault::open(&self.store)?;
        // The owner has no token that a log could revoke, and must always be able to look after the runs.
        let is_about_runs = vault.row.recovering || self.name == api::ListRuns::NAME;
        let is_overseeing = token.is_none() && is_about_runs;
        if !is_overseeing && !UNDER_A_LEASE.contains(&self.name) {
            rollback::check_current(&vault)?;
        }
        let who = match token {
            Some(token) => access::authenticate(&vault, token)?,
            None => TokenRow::new(OWNER, Role::Admin, Timestamp::default(), OWNER),
        };
        Ok((vault, who))
    }

    fn parse<C: Call>(&self) -> Result<C> {
        body::parse(self.body)
    }

    fn forbidden(&self) -> ApiError {
        ApiError::new(ErrorCode::Forbidden, format!("this token's role does not allow `{}`", self.name))
    }
}

fn no_token() -> ApiError {
    unauthorized("the call came without a token")
}

fn digest(token: &str) -> Digest {
    Digest::of(token.as_bytes())
}
