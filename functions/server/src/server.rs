//! Starting the server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use holdfast_channels::Channels;
use holdfast_protocol::api;
use holdfast_webhook::Webhook;
use zeroize::Zeroizing;

use crate::error::InvalidSetting;
use crate::notifier::{Notifier, Observer};
use crate::routes;
use crate::schedule::{self, Periods};
use crate::state::StateFolder;
use crate::store::ServedStore;
use crate::tls::{CertificateFiles, Endpoint};

pub struct Settings {
    /// A folder, or `s3://BUCKET`.
    pub store: PathBuf,
    pub listen: SocketAddr,
    /// The names and addresses by which hosts reach the server. The first goes in its URL.
    pub names: Vec<String>,
    /// Without these, the server makes its own certificate.
    pub certificate: Option<CertificateFiles>,
    pub state_folder: PathBuf,
    pub periods: Periods,
    /// Says where alerts go.
    pub alerts_file: Option<PathBuf>,
    /// It overrules the file's.
    pub webhook_url: Option<Zeroizing<String>>,
}

/// A server that has its port and its store, but does not answer yet.
pub struct Server {
    http: holdfast_web::Server,
    endpoint: Endpoint,
    state: StateFolder,
    store: Arc<ServedStore>,
    notifier: Arc<Notifier>,
    periods: Periods,
}

/// What the server's owner needs to know when it starts.
pub struct Overview {
    pub url: String,
    pub vault_urls: Vec<String>,
    /// Whether the store has Object Lock.
    pub locks: bool,
    pub owner_secret_file: PathBuf,
}

impl Server {
    pub fn open(settings: Settings, observer: Arc<dyn Observer>) -> Result<Self> {
        let channels = settings.alerts_file.as_deref().map(Channels::read).transpose().map_err(InvalidSetting)?;
        let mut channels = channels.unwrap_or_default();
        if let Some(url) = &settings.webhook_url {
            channels.webhook = Some(Webhook::new(url).map_err(InvalidSetting)?);
        }
        let notifier = Arc::new(Notifier::new(observer, channels));
        let http = holdfast_web::Server::bind(settings.listen)?;
        let state = StateFolder::open(&settings.state_folder)?;
        let endpoint = Endpoint::new(http.address(), settings.names, settings.certificate, &state)?;
        let store = Arc::new(ServedStore::open(&settings.store, &state, &notifier)?);
        Ok(Self { http, endpoint, state, store, notifier, periods: settings.periods })
    }

    pub fn overview(&self) -> Result<Overview> {
        let url = self.endpoint.url.clone();
        let (vaults, locks) = match self.store.control_plane()? {
            Some(plane) => (plane.vaults()?, plane.locks()),
            None => (Vec::new(), false),
        };
        let vault_urls = vaults.into_iter().map(|id| api::vault_url(&url, id)).collect();
        Ok(Overview { url, vault_urls, locks, owner_secret_file: self.state.owner_secret_file() })
    }

    /// Answers requests until `should_stop` says so. The scheduled work that it starts goes on until the process ends.
    pub fn run(self, should_stop: impl Fn() -> bool) -> Result<()> {
        schedule::start(&self.store, self.notifier, self.periods);
        self.http.run(routes::router(self.store), self.endpoint.tls, should_stop)
    }
}
