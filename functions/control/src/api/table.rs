//! The table of calls, and who may make each.

use holdfast_protocol::Digest;
use holdfast_protocol::api::{Call, Host, Role};

use crate::api::calls::{
    backup, check_in, copy, create, damage, download, evidence, fence, groups, hosts, import, invitations, job_health,
    jobs, keyrings, leftovers, lookup, manifests, policies, purges, quotas, read, revise, rewrite, runs, scratch,
    share, space, status, suspect_uploads, tags, tokens, trash,
};
use crate::base::error::Result;
use crate::storage::rows::TokenRow;
use crate::storage::{Store, Vault};

const ADMIN: &[Role] = &[Role::Admin];
const READERS: &[Role] = &[Role::Admin, Role::Restore];
const KEY_USERS: &[Role] = &[Role::Admin, Role::Restore, Role::Backup];
const UNLOCKERS: &[Role] = &[Role::Admin, Role::Restore, Role::Unlock];
const MONITORS: &[Role] = &[Role::Admin, Role::Restore, Role::Monitor, Role::Unlock];
const ANY_ROLE: &[Role] = &[Role::Admin, Role::Restore, Role::Monitor, Role::Unlock, Role::Backup, Role::Copy];
const COPIERS: &[Role] = &[Role::Admin, Role::Copy];

/// Who may make a call. Each kind hands its handler only what it has checked.
pub enum Gate<C: Call> {
    /// The owner alone, even where the catalog has no such vault.
    Owner(fn(&Store, C) -> Result<C::Reply>),
    /// The owner, and tokens with one of these roles.
    Roles(&'static [Role], fn(&Vault, &TokenRow, C) -> Result<C::Reply>),
    /// As `Roles`, and also the tokens of limited keys, which the handler must keep to their reach.
    RolesOrLimited(&'static [Role], fn(&Vault, &TokenRow, C) -> Result<C::Reply>),
    /// As `Roles`, but the owner gets through even where the catalog has no such vault.
    RolesEvenWithoutVault(&'static [Role], fn(&Store, C) -> Result<C::Reply>),
    /// Backup tokens.
    Host(fn(&Vault, &Host, C) -> Result<C::Reply>),
    /// As `Host`, and also the owner and administrators, who may use only the leases of imports.
    HostOrImporter(fn(&Vault, &Host, C) -> Result<C::Reply>),
    /// Any bearer: the handler looks for an invitation or a ticket with this proof.
    InvitationOrTicket(fn(&Vault, Digest, C) -> Result<C::Reply>),
}

/// What is shown each line of the table: a request that looks for its call, or the OpenAPI document.
pub trait Visitor {
    fn call<C: Call>(&mut self, gate: Gate<C>);
}

/// Shows `table` every call. A call's name and its reply follow from the type of its handler's request.
pub fn visit(table: &mut impl Visitor) {
    table.call(Gate::Owner(create::create));
    table.call(Gate::Owner(scratch::create));
    table.call(Gate::Owner(scratch::erase));
    table.call(Gate::Owner(scratch::sign_probe));
    table.call(Gate::Owner(scratch::read_probe));
    table.call(Gate::Owner(scratch::probe_lock));
    table.call(Gate::Roles(ADMIN, keyrings::set));
    table.call(Gate::Roles(ADMIN, tokens::add));
    table.call(Gate::Roles(ADMIN, tokens::add_host));
    table.call(Gate::Roles(ADMIN, invitations::invite));
    table.call(Gate::InvitationOrTicket(invitations::enroll));
    table.call(Gate::Roles(ADMIN, tokens::list));
    table.call(Gate::Roles(ADMIN, tokens::revoke));
    table.call(Gate::Roles(ADMIN, invitations::list));
    table.call(Gate::Roles(ADMIN, invitations::revoke));
    table.call(Gate::Roles(ADMIN, hosts::revoke));
    table.call(Gate::Roles(ADMIN, hosts::retire));
    table.call(Gate::Roles(ADMIN, hosts::unfreeze));
    table.call(Gate::Roles(&[Role::Backup], check_in::check_in));
    table.call(Gate::Roles(&[Role::Backup], check_in::is_displaced));
    table.call(Gate::Roles(ADMIN, suspect_uploads::quarantine_uploads));
    table.call(Gate::Roles(MONITORS, quotas::get));
    table.call(Gate::Roles(ADMIN, quotas::set));
    table.call(Gate::Roles(ADMIN, groups::create));
    table.call(Gate::Roles(MONITORS, groups::list));
    table.call(Gate::Roles(ADMIN, groups::remove));
    table.call(Gate::Roles(ADMIN, groups::set));
    table.call(Gate::Roles(ADMIN, jobs::move_host));
    table.call(Gate::Roles(ADMIN, jobs::placement));
    table.call(Gate::Roles(ADMIN, jobs::push));
    table.call(Gate::Roles(ADMIN, jobs::get));
    table.call(Gate::Roles(MONITORS, jobs::list));
    table.call(Gate::Host(jobs::fetch));
    table.call(Gate::Host(jobs::fetch_placement));
    table.call(Gate::RolesOrLimited(READERS, share::begin));
    table.call(Gate::RolesOrLimited(READERS, share::sign_upload));
    table.call(Gate::RolesOrLimited(READERS, share::grant));
    table.call(Gate::RolesOrLimited(READERS, share::issue));
    table.call(Gate::RolesOrLimited(READERS, share::revoke));
    table.call(Gate::RolesOrLimited(READERS, share::list));
    table.call(Gate::InvitationOrTicket(download::open));
    table.call(Gate::InvitationOrTicket(download::locate));
    table.call(Gate::Host(backup::open_lease));
    table.call(Gate::HostOrImporter(lookup::lookup));
    table.call(Gate::HostOrImporter(backup::confirm));
    table.call(Gate::Host(space::terms));
    table.call(Gate::Host(space::unshared));
    table.call(Gate::HostOrImporter(backup::sign_uploads));
    table.call(Gate::HostOrImporter(backup::checkpoint));
    table.call(Gate::HostOrImporter(backup::poll));
    table.call(Gate::HostOrImporter(backup::abandon));
    table.call(Gate::Roles(ADMIN, import::add_host));
    table.call(Gate::Roles(ADMIN, import::begin));
    table.call(Gate::Roles(COPIERS, keyrings::offer));
    table.call(Gate::Roles(COPIERS, copy::list_dropped));
    table.call(Gate::Roles(COPIERS, copy::begin));
    table.call(Gate::Roles(COPIERS, copy::claim));
    table.call(Gate::Roles(COPIERS, copy::sign));
    table.call(Gate::Roles(COPIERS, copy::checkpoint));
    table.call(Gate::Roles(COPIERS, copy::poll));
    table.call(Gate::Roles(COPIERS, copy::abandon));
    table.call(Gate::Roles(COPIERS, copy::hold));
    table.call(Gate::RolesOrLimited(ANY_ROLE, read::vault));
    table.call(Gate::RolesOrLimited(ANY_ROLE, read::snapshots));
    table.call(Gate::RolesOrLimited(MONITORS, read::hosts));
    table.call(Gate::Roles(UNLOCKERS, keyrings::get));
    table.call(Gate::Roles(UNLOCKERS, keyrings::list));
    table.call(Gate::Roles(KEY_USERS, keyrings::key_notice));
    table.call(Gate::RolesOrLimited(UNLOCKERS, keyrings::grants));
    table.call(Gate::RolesOrLimited(READERS, read::locate));
    table.call(Gate::RolesOrLimited(READERS, read::segment));
    table.call(Gate::Roles(READERS, read::footer));
    table.call(Gate::RolesOrLimited(READERS, read::thaw));
    table.call(Gate::Roles(ADMIN, read::log));
    table.call(Gate::Roles(MONITORS, policies::get));
    table.call(Gate::Roles(MONITORS, policies::preview));
    table.call(Gate::Roles(ADMIN, policies::set));
    table.call(Gate::Roles(ADMIN, trash::forget));
    table.call(Gate::Roles(ADMIN, trash::forget_now));
    table.call(Gate::Roles(ADMIN, trash::undelete));
    table.call(Gate::Roles(ADMIN, trash::hold));
    table.call(Gate::Roles(ADMIN, tags::change));
    table.call(Gate::Roles(COPIERS, tags::copy));
    table.call(Gate::RolesOrLimited(MONITORS, status::status));
    table.call(Gate::Roles(ADMIN, status::trust_clock));
    table.call(Gate::Roles(ADMIN, status::free_unclaimed));
    table.call(Gate::Roles(MONITORS, status::growth));
    table.call(Gate::Roles(READERS, status::record_drill));
    table.call(Gate::Roles(READERS, status::record_estimate));
    table.call(Gate::RolesOrLimited(MONITORS, status::list_alerts));
    table.call(Gate::Roles(ADMIN, status::release_alert));
    table.call(Gate::Roles(MONITORS, status::alert_rules));
    table.call(Gate::Roles(ADMIN, status::set_alert_rules));
    table.call(Gate::Host(job_health::report));
    table.call(Gate::Roles(MONITORS, job_health::list_runs));
    table.call(Gate::Roles(ADMIN, job_health::unwatch));
    table.call(Gate::RolesOrLimited(READERS, evidence::record_drill));
    table.call(Gate::RolesOrLimited(READERS, evidence::job_series));
    table.call(Gate::RolesOrLimited(READERS, evidence::record_read));
    table.call(Gate::Roles(MONITORS, evidence::ticket_log));
    table.call(Gate::HostOrImporter(fence::intact));
    table.call(Gate::Roles(ADMIN, fence::begin_revising));
    table.call(Gate::Roles(ADMIN, fence::withhold));
    table.call(Gate::Roles(ADMIN, fence::fence));
    table.call(Gate::Roles(ADMIN, revise::sign));
    table.call(Gate::Roles(ADMIN, revise::revise));
    table.call(Gate::Roles(ADMIN, manifests::trim));
    table.call(Gate::Roles(ADMIN, rewrite::open));
    table.call(Gate::Roles(ADMIN, rewrite::sign));
    table.call(Gate::Roles(ADMIN, rewrite::checkpoint));
    table.call(Gate::Roles(ADMIN, purges::track));
    table.call(Gate::Roles(ADMIN, leftovers::delete_stray_files));
    table.call(Gate::Roles(ADMIN, leftovers::count));
    table.call(Gate::Roles(READERS, revise::list));
    table.call(Gate::Roles(READERS, revise::get));
    table.call(Gate::Roles(ANY_ROLE, purges::list));
    table.call(Gate::RolesOrLimited(READERS, purges::is_kept));
    table.call(Gate::RolesEvenWithoutVault(ADMIN, runs::start));
    table.call(Gate::RolesEvenWithoutVault(MONITORS, runs::get));
    table.call(Gate::Roles(MONITORS, runs::list));
    table.call(Gate::Roles(READERS, damage::report));
    table.call(Gate::Roles(ADMIN, damage::clear));
    table.call(Gate::Roles(ADMIN, damage::mend));
    table.call(Gate::Roles(MONITORS, damage::list));
}
