//! Checking where a vault is said to be.

use std::path::Path;

use anyhow::Result;
use holdfast_plumbing::location::as_ssh_url;
use holdfast_protocol::{VaultId, api};
use url::{Host, Url};

use crate::error::Error;
use crate::ssh::Address;

/// Refuses what its user most likely takes for a place on another machine, and what would become a folder on this one.
pub fn check_location(location: &Path) -> Result<()> {
    if let Some(url) = as_ssh_url(Path::new(&*location.to_string_lossy())) {
        location.to_str().ok_or_else(|| Error::InvalidSetting("an ssh:// address must be UTF-8 text".to_owned()))?;
        return Ok(Address::parse(url).map(drop)?);
    }
    let Some(start) = foreign_start(location.to_string_lossy().trim_start()).map(str::to_owned) else { return Ok(()) };
    // The rest of such an address may hold a password.
    Err(Error::InvalidSetting(format!(
        "{start}... looks like another tool's address, or another machine's; a vault is a folder, \
         ssh://USER@HOST/PATH, s3://BUCKET or an https:// URL. \
         If a folder of that name is meant, put ./ before it"
    ))
    .into())
}

/// The part of `text` that makes it an address of a kind that no vault has.
fn foreign_start(text: &str) -> Option<&str> {
    if !cfg!(windows) && text.starts_with(r"\\") {
        return Some(r"\\");
    }
    let (name, rest) = text.split_once(':').filter(|(name, _)| !name.contains(std::path::is_separator))?;
    let is_letter = matches!(name.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    let is_drive = is_letter && (cfg!(windows) || rest.starts_with('\\'));
    let is_ours = rest.starts_with("//") && ["http", "https", "s3"].iter().any(|own| name.eq_ignore_ascii_case(own));
    (!is_drive && !is_ours).then(|| &text[..=name.len()])
}

/// The id in a vault's URL. Tokens are sent there, so it must have TLS unless it leads to this machine.
pub(super) fn parse_url(url: &str) -> Result<VaultId> {
    let Some((api, id, "")) = api::split_url(url.trim_end_matches('/')) else {
        return Err(Error::NoVault(
            "a vault's URL looks like https://HOST/v1/vaults/ID; `holdfast init` printed it".to_owned(),
        )
        .into());
    };
    let (scheme, _) = api.split_once("://").unwrap_or_default();
    if scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http") && is_on_this_machine(api) {
        return Ok(id);
    }
    Err(Error::InvalidSetting("a vault's URL must start with https://, unless it is on this machine".to_owned()).into())
}

/// The URL is stored and requested as it was typed. So the other spellings that `Url` would take for a loopback host,
/// such as `127.1` or one after a user name, do not count: the HTTP client might read them differently.
fn is_on_this_machine(typed: &str) -> bool {
    let Ok(url) = Url::parse(typed) else { return false };
    let authority = typed.split('/').nth(2).unwrap_or_default();
    let typed_host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    match url.host() {
        Some(Host::Domain(_)) => typed_host == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() && typed_host.parse() == Ok(address),
        Some(Host::Ipv6(address)) => {
            address.is_loopback() && typed_host.trim_matches(['[', ']']).parse() == Ok(address)
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_accepted_only_for_a_loopback_host_in_its_usual_spelling() {
        let is_accepted = |server: &str| parse_url(&api::vault_url(server, VaultId([7; 8]))).is_ok();
        let accepted = "https://nas HTTPS://nas:8443/pin/00 http://localhost HTTP://localhost:80/stage \
                        http://127.0.0.2:8443 http://[::1] http://[::1]:8443 http://[0:0:0:0:0:0:0:1]:1";
        for server in accepted.split(' ') {
            assert!(is_accepted(server), "{server}");
        }
        let refused = "http://nas ftp://localhost http://localhost.example http://localhost@nas http://me@localhost \
                       http://LOCALHOST http://127.1 http://0x7f.0.0.1 http://localhost: http://localhost:99999 \
                       http://10.0.0.1 http://[::2] http:///localhost";
        for server in refused.split(' ') {
            assert!(!is_accepted(server), "{server}");
        }
    }
}
