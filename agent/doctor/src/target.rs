//! What is examined.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use holdfast_plumbing::location::{as_ssh_url, as_url, is_bucket};
use holdfast_protocol::{VaultId, api};
use holdfast_session::vault::{self, Vault};
use holdfast_session::{Error, Session};

use crate::finding::without_secrets;

pub enum Target {
    /// A deployed stack, by its name.
    Stack(String),
    /// The URL of an API, which names no vault.
    Server(String),
    /// A folder that holds a vault, or is to get one.
    Folder(PathBuf),
    /// The `ssh://` URL of such a folder.
    Ssh(String),
}

impl Target {
    /// The stack that the session names, or else the place of its vault, which need not exist.
    pub fn find(session: &Session) -> Result<Self> {
        if let Some(name) = &session.settings.stack {
            return Ok(Self::Stack(name.clone()));
        }
        let location = vault::chosen_location(session).map_err(|error| {
            error.context("say what to examine: --stack NAME, --vault SERVER_URL or --vault FOLDER")
        })?;
        if let Some(url) = as_ssh_url(&location) {
            return Ok(Self::Ssh(url.to_owned()));
        }
        let Some(url) = as_url(&location) else { return Ok(Self::Folder(std::path::absolute(location)?)) };
        if is_bucket(url) {
            let advice = "a bucket is examined through what serves it; use --stack NAME, or run `holdfast serve` on it \
                          and give the server's URL";
            return Err(Error::InvalidSetting(advice.to_owned()).into());
        }
        let server = api::split_url(url).map_or(url, |(server, ..)| server).trim_end_matches('/');
        // This sends nothing, but refuses a URL to which no token may be sent.
        Vault::open_at(session, api::vault_url(server, VaultId::default()).as_ref())?;
        Ok(Self::Server(server.to_owned()))
    }

    /// Where to look for the cause of a failure in the work that a stack gives to `function`.
    pub(crate) fn where_to_look(&self, function: &str) -> String {
        match self {
            Self::Stack(name) if function == "api" => format!("Look in the CloudWatch log /aws/lambda/{name}-api."),
            Self::Stack(name) => format!(
                "Look at the last execution of {name}-{function} in Step Functions, and in the CloudWatch log \
                 /aws/lambda/{name}-{function}."
            ),
            Self::Server(_) => {
                "Look in the server's log, and check that its store allows all that it needs.".to_owned()
            }
            Self::Folder(_) | Self::Ssh(_) => {
                "Check that the disk is mounted and has room, and that you may write there.".to_owned()
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stack(name) => write!(f, "the stack {name}"),
            Self::Server(url) => write!(f, "the server at {}", without_secrets(url)),
            Self::Ssh(url) => write!(f, "the folder {url}"),
            Self::Folder(path) => write!(f, "the folder {}", path.display()),
        }
    }
}
