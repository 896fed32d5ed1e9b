//! What one run of the program works with, whichever vaults it opens.

use std::cell::{Cell, OnceCell, RefCell};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use holdfast_aws::Stack;
use holdfast_engine::{Client, LinkLimits, Report, Transport, Workers, platform};
use holdfast_plumbing::location::as_ssh_url;
use holdfast_plumbing::text;
use holdfast_protocol::{Seconds, Token};

use crate::frontend::Frontend;
use crate::home::Home;
use crate::passphrase::Passphrase;
use crate::ssh::{Address, Launcher, Link, Login, SshSettings};
use crate::vault::check_location;

const BUCKET_RETRY_EVERY: Duration = Duration::from_secs(10);

pub struct SessionSettings {
    /// A folder or a URL, in place of the default vault.
    pub vault: Option<PathBuf>,
    /// A deployed stack to act as the owner of.
    pub stack: Option<String>,
    pub password_file: Option<PathBuf>,
    pub password_command: Option<String>,
    /// Lets a replaced passphrase open the keyring from before the change.
    pub old_keyring: bool,
    pub token_file: Option<PathBuf>,
    pub ssh: SshSettings,
    /// How long to retry a request that keeps failing.
    pub retry_for: Seconds,
    /// A request is tried again when nothing has moved for this long.
    pub stall_timeout: Seconds,
    pub limits: Limits,
    /// `None` means one for each core.
    pub threads: Option<NonZeroUsize>,
    pub log: LogSettings,
}

/// The program starts the log itself. A schedule passes these on to its runs.
pub struct LogSettings {
    /// How many times `-v` was given.
    pub verbosity: u8,
    pub file: Option<PathBuf>,
}

/// Leaves room for the other users of the machine and of its network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Bytes a second, or 0 for no limit.
    pub upload: Option<u64>,
    pub download: Option<u64>,
    /// Whether to run at the lowest CPU and I/O priority.
    pub background: bool,
}

pub struct Session {
    pub settings: SessionSettings,
    pub report: Arc<Report>,
    pub frontend: Arc<dyn Frontend>,
    pub home: Home,
    pub passphrase: Passphrase,
    link: Arc<LinkLimits>,
    stack: OnceCell<Stack>,
    /// However often a command opens a vault, `ssh` asks for a password only once.
    ssh_links: RefCell<Vec<(Address, Arc<Link>)>>,
    /// How long the command has waited for buckets to answer.
    waited_for_buckets: Cell<Duration>,
}

impl Session {
    /// It sets up the process's heaps and priority, so call it before any worker is started.
    pub fn new(settings: SessionSettings, report: Arc<Report>, frontend: Arc<dyn Frontend>) -> Result<Self> {
        if let Some(location) = &settings.vault {
            check_location(location)?;
        }
        let threads = settings.threads.or_else(|| std::thread::available_parallelism().ok());
        platform::share_heaps(threads.map_or(1, usize::from));
        let passphrase =
            Passphrase::new(settings.password_file.clone(), settings.password_command.clone(), Arc::clone(&frontend));
        let link = LinkLimits::new(&report, Duration::from_secs(settings.stall_timeout.0.clamp(1, Seconds::days(1).0)));
        let (stack, ssh_links, waited_for_buckets) = Default::default();
        let session = Self {
            settings,
            report,
            frontend,
            home: Home::find()?,
            passphrase,
            link,
            stack,
            ssh_links,
            waited_for_buckets,
        };
        session.apply_limits(session.settings.limits);
        Ok(session)
    }

    /// Puts `limits` in force, where the session's settings give none. Call it before any worker is started.
    pub fn apply_limits(&self, limits: Limits) {
        let given = self.settings.limits;
        self.link.upload.set(given.upload.or(limits.upload).unwrap_or(0));
        self.link.download.set(given.download.or(limits.download).unwrap_or(0));
        if limits.background
            && let Err(error) = platform::lower_priority()
        {
            self.report.warn(format!("cannot lower the priority: {error}"));
        }
    }

    /// The bytes a second to which uploads are kept.
    pub fn upload_limit(&self) -> Option<u64> {
        self.link.upload.rate()
    }

    pub fn client(&self, mut transport: impl Transport + 'static) -> Client {
        transport.use_limits(&self.link);
        let mut client = Client::new(Arc::new(transport), Arc::clone(&self.report));
        client.retry_for = Duration::from_secs(self.settings.retry_for.0);
        client.scratch_folder = Some(self.home.cache.clone());
        client
    }

    /// The way to the folder at an `ssh://` URL. It connects the first time.
    pub fn ssh_link(&self, url: &str) -> Result<Arc<Link>> {
        let address = Address::parse(url)?;
        if let Some((_, link)) = self.ssh_links.borrow().iter().find(|(known, _)| *known == address) {
            return Ok(Arc::clone(link));
        }
        let login = if self.frontend.is_attended() { Login::Attended } else { Login::Unattended };
        let link = Arc::new(self.connect(address.clone(), login)?);
        self.ssh_links.borrow_mut().push((address, Arc::clone(&link)));
        Ok(link)
    }

    /// Ends the connections that no vault uses any more, whose far ends would keep their disks from being unmounted.
    pub fn close_ssh_links(&self) {
        self.ssh_links.borrow_mut().clear();
    }

    /// Warns if a scheduled run could not log in there.
    pub(crate) fn check_scheduled_login(&self, location: &Path) {
        let Some(Ok(address)) = as_ssh_url(location).map(Address::parse) else { return };
        if let Err(error) = self.connect(address, Login::AsScheduled) {
            self.report.warn(format!("a scheduled run has no prompts and not this shell's SSH agent, and so: {error}"));
        }
    }

    fn connect(&self, address: Address, login: Login) -> holdfast_engine::Result<Link> {
        let (settings, report) = (self.settings.ssh.clone(), Arc::clone(&self.report));
        Link::connect(Launcher { address, settings, login, stall: self.link.stall, report })
    }

    /// Waits before another try at opening a bucket. It returns false once the command has waited for as long as it
    /// retries a request, however often it opens one.
    pub(crate) fn wait_for_bucket(&self, cause: &str) -> Result<bool> {
        let waited = self.waited_for_buckets.get();
        let retry_for = self.settings.retry_for;
        if waited.as_secs() >= retry_for.0 {
            return Ok(false);
        }
        if waited.is_zero() {
            self.report.warn(format!("{cause}; trying again for about {} s", retry_for.0));
        }
        self.waited_for_buckets.set(waited + BUCKET_RETRY_EVERY);
        std::thread::sleep(BUCKET_RETRY_EVERY);
        Ok(self.report.check_interrupt().map(|()| true)?)
    }

    pub fn workers(&self) -> Workers {
        Workers::new(self.settings.threads)
    }

    /// The stack that the settings name. It is looked up only once.
    pub fn stack(&self) -> Result<Option<&Stack>> {
        if let (Some(name), None) = (&self.settings.stack, self.stack.get()) {
            let stack = holdfast_aws::find_stack(name)?;
            self.stack.get_or_init(|| stack);
        }
        Ok(self.stack.get())
    }

    /// The token that the user has given, if any.
    pub fn given_token(&self) -> Result<Option<Token>> {
        if let Some(path) = &self.settings.token_file {
            return Ok(Some(Token::new(&text::read_secret(path)?)));
        }
        if let Some(stack) = self.stack()? {
            return Ok(Some(Token::new(&stack.token)));
        }
        Ok(text::variable("HOLDFAST_TOKEN")?.map(|token| Token::new(&token)))
    }
}
