//! Telling whether a location that the user gave is a folder, a bucket or another URL, and where that leads.

use std::net::IpAddr;
use std::path::Path;

/// The location as a URL, spelt as it was given. `None` means a folder on this machine.
pub fn as_url(location: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|letter| letter.is_ascii_alphanumeric());
    location.to_str().map(str::trim).filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

pub fn is_bucket(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))
}

/// The location as a URL, if it names a bucket.
pub fn as_bucket_url(location: &Path) -> Option<&str> {
    as_url(location).filter(|url| is_bucket(url))
}

/// The location as a URL, if it names a folder that is reached over SSH.
pub fn as_ssh_url(location: &Path) -> Option<&str> {
    as_url(location).filter(|url| url.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("ssh")))
}

/// Whether it names a folder, on this machine or on another.
pub fn is_folder(location: &Path) -> bool {
    as_url(location).is_none() || as_ssh_url(location).is_some()
}

/// Whether it leads to a stack or a server, and not to a folder or a bucket.
pub fn is_api(location: &Path) -> bool {
    !is_folder(location) && as_bucket_url(location).is_none()
}

/// Whether a URL's host is this machine, so that nothing sent there crosses a network.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
