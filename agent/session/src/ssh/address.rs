//! Reading `ssh://[USER@]HOST[:PORT]/PATH`.

use std::net::Ipv6Addr;

use crate::error::Error;

const FORM: &str = "write ssh://USER@HOST/PATH, with :PORT after the host if it needs one, and /~/PATH for a folder in \
                    the account's home";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub user: Option<String>,
    /// A name, an address without brackets, or a `Host` of the user's SSH config.
    pub host: String,
    pub port: Option<u16>,
    /// As it was typed, with nothing decoded. A relative one starts at the account's home.
    pub folder: String,
}

/// No error repeats any of the address, since a mistyped one may have a password anywhere.
fn refuse<T>(cause: &str, advice: &str) -> Result<T, Error> {
    Err(Error::InvalidSetting(format!("the ssh:// address {cause}; {advice}")))
}

/// An address may come from an invitation or a pushed job. `ssh` would take a leading dash for an option, and hands both
/// names to a shell if the config has a `ProxyCommand`.
fn is_plain_name(name: &str, signs: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || signs.contains(letter);
    !name.is_empty() && !name.starts_with('-') && name.chars().all(is_plain)
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').map_or((text, None), |(address, zone)| (address, Some(zone)));
    address.parse::<Ipv6Addr>().is_ok() && zone.is_none_or(|zone| is_plain_name(zone, "._-"))
}

fn host_and_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(rest) => rest.split_once(']').filter(|(host, _)| is_ipv6(host))?,
        None => {
            Some(text.split_at(text.find(':').unwrap_or(text.len()))).filter(|(host, _)| is_plain_name(host, "._-"))?
        }
    };
    if rest.is_empty() {
        return Some((host, None));
    }
    Some((host, Some(rest.strip_prefix(':')?.parse().ok().filter(|&port| port > 0)?)))
}

/// `path` is what follows the slash after the host. Borg writes `./` for the home folder.
fn folder(path: &str) -> Option<String> {
    let in_home = path.strip_prefix("~/").or(path.strip_prefix("./"));
    let rest = in_home.unwrap_or(path).trim_start_matches('/');
    let is_usable =
        !rest.is_empty() && !path.contains(char::is_control) && (in_home.is_some() || !rest.starts_with('~'));
    is_usable.then(|| if in_home.is_some() { rest.to_owned() } else { format!("/{rest}") })
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let rest = url.split_once("://").map_or("", |(_, rest)| rest);
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, server) = authority.rsplit_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        if user.is_some_and(|user| user.contains(':')) {
            return refuse("has a password in it", "leave that out, and ssh asks for it, or better, use a key");
        }
        if user.is_some_and(|user| !is_plain_name(user, r"._-+@\")) {
            return refuse("has an unusable user name", FORM);
        }
        let Some((host, port)) = host_and_port(server) else { return refuse("has an unusable host or port", FORM) };
        let Some(folder) = folder(path) else { return refuse("has no usable path", FORM) };
        Ok(Self { user: user.map(str::to_owned), host: host.to_owned(), port, folder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_user_a_host_a_port_and_a_path_that_stays_text() {
        let cases = [
            ("ssh://nas/srv/vault", None, "nas", None, "/srv/vault"),
            ("SSH://me@corp@nas.lan:2222//srv/", Some("me@corp"), "nas.lan", Some(2222), "/srv/"),
            ("ssh://me@[::1]:22/~/a b", Some("me"), "::1", Some(22), "a b"),
            ("ssh://[fe80::1%eth0]/./vault", None, "fe80::1%eth0", None, "vault"),
            ("ssh://nas/~//etc", None, "nas", None, "etc"),
            ("ssh://nas/it's \"$(x)\" 5%20 a@b:c?#", None, "nas", None, "/it's \"$(x)\" 5%20 a@b:c?#"),
        ];
        for (url, user, host, port, folder) in cases {
            let expected = Address { user: user.map(str::to_owned), host: host.into(), port, folder: folder.into() };
            assert_eq!(Address::parse(url).unwrap(), expected);
        }
    }

    #[test]
    fn a_refusal_repeats_nothing_of_the_address() {
        let refused = "me:hunter2@nas/v me:hunter2/x@nas/v me:hun@hunter2@nas/v nas:hunter2 -ohunter2/v -hunter2@nas/v \
                       `hunter2`/v a;hunter2@nas/v @nas/v /v nas nas/ nas/~ nas/~/ nas/~hunter2/v nas:0/v nas:/v \
                       nas:99999/v ::1/v [nas]/v [::1/v [::1]x/v [::1%$x]/v nas/a\nb";
        for rest in refused.split(' ') {
            let error = Address::parse(&format!("ssh://{rest}")).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
