//! Where a vault is: a folder, a bucket or a URL.

use std::path::{Path, PathBuf};

use anyhow::Result;
use holdfast_protocol::{VaultId, api};

use crate::context::Context;
use crate::exit::Exit;

/// The location as a URL, if it is one.
pub fn as_url(location: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|letter| letter.is_ascii_alphanumeric());
    location.to_str().map(str::trim).filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

pub fn is_bucket(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))
}

/// `--vault`, or else the default.
pub fn location(context: &Context) -> Result<PathBuf> {
    let given = context.globals.vault.clone().filter(|vault| !vault.as_os_str().is_empty());
    let found = given.map_or_else(|| context.home.default_vault(), |given| Ok(Some(given)))?;
    found.ok_or_else(|| {
        Exit::NoVault.with("no vault is given: use --vault, or first run `holdfast init` or `holdfast enroll`")
    })
}

pub(super) fn parse_url(url: &str) -> Result<VaultId> {
    let Some((api, id, "")) = api::split_url(url.trim_end_matches('/')) else {
        return Err(
            Exit::NoVault.with("a vault's URL looks like https://HOST/v1/vaults/ID; `holdfast init` printed it")
        );
    };
    let (scheme, rest) = api.split_once("://").unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let host =
        authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(authority, |(host, _)| host);
    let loopback =
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    if scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http") && loopback {
        return Ok(id);
    }
    Err(Exit::Usage.with("a vault's URL must start with https://, unless it is on this machine"))
}
