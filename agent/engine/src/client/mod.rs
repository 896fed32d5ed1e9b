//! Talking to a vault: typed calls and signed transfers, retried with backoff. Every request passes through [`Client`],
//! which logs it when it starts and when it ends.

mod checkpoint;
mod http;
mod link;
mod log;
mod spool;
mod transport;

use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use self::log::{outcome, without_urls};
use self::spool::SpoolReader;
use backon::{BackoffBuilder, ExponentialBuilder};
pub use checkpoint::RunningCheckpoint;
pub(crate) use checkpoint::{check_format, send_checkpoint};
use holdfast_plumbing::Stopwatch;
use holdfast_protocol::PackId;
use holdfast_protocol::api::{
    ApiError, Call, ErrorCode, HostInfo, ListHosts, ListSnapshots, ListedSnapshot, SignUploads, Signed, Upload,
};
use holdfast_protocol::pack::Pack;
pub use http::{Http, JoinedSlices};
pub use link::{LinkLimits, RateLimit};
pub(crate) use spool::Spool;
use tracing::{debug, info};
pub use transport::Transport;

use crate::{Error, Report, Result};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// A failure that heals within this many tries is not worth a warning.
const QUIET_TRIES: usize = 4;
/// At least this many tries follow a failure, however long each takes, so that a machine that slept through one does
/// not give up at once.
const LEAST_RETRIES: u32 = 3;
const PAUSE_SLICE: Duration = Duration::from_millis(500);
/// A vault counts as far away if a call takes this long. More requests are then kept under way, at the cost of memory.
const FAR: Duration = Duration::from_millis(150);

/// How the PUTs of one pack went.
#[derive(Clone, Copy, Debug, Default)]
pub struct PutTries {
    pub last_took: Duration,
    /// Whether any of them failed.
    pub broke: bool,
    /// How many have failed since the vault last failed to answer a call.
    pub broken_in_a_row: u32,
}

#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    pub report: Arc<Report>,
    /// How long a request is retried.
    pub retry_for: Duration,
    /// The first choice of a folder for what a reader has fetched and needs again. It need not exist.
    pub scratch_folder: Option<PathBuf>,
    quickest_call_ms: Arc<AtomicU64>,
}

impl Client {
    pub const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(300);

    pub fn new(transport: Arc<dyn Transport>, report: Arc<Report>) -> Self {
        Self {
            transport,
            report,
            retry_for: Self::DEFAULT_RETRY_FOR,
            scratch_folder: None,
            quickest_call_ms: Arc::new(u64::MAX.into()),
        }
    }

    pub fn transport(&self) -> Arc<dyn Transport> {
        Arc::clone(&self.transport)
    }

    /// The round trip to a vault that is far away, as its quickest call has shown it.
    pub(crate) fn far_round_trip(&self) -> Option<Duration> {
        let quickest = self.quickest_call_ms.load(Relaxed);
        (quickest != u64::MAX).then(|| Duration::from_millis(quickest)).filter(|&time| time >= FAR)
    }

    /// The time by the transport's clock.
    pub fn now(&self) -> Instant {
        self.transport.now()
    }

    pub fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        decode_reply::<C>(&self.send_with_retries(C::NAME, &encode_call(call))?)
    }

    /// Makes a call with no retry.
    pub(crate) fn call_once<C: Call>(&self, call: &C) -> Result<C::Reply> {
        decode_reply::<C>(&self.send(C::NAME, &encode_call(call))?)
    }

    fn send_with_retries(&self, name: &str, body: &[u8]) -> Result<Vec<u8>> {
        self.retry(|| self.send(name, body))
    }

    fn send(&self, name: &str, body: &[u8]) -> Result<Vec<u8>> {
        debug!(call = name, "call started");
        let began = self.now();
        let reply = self.transport.call(name, body);
        let ms = (self.now() - began).as_millis() as u64;
        debug!(call = name, outcome = %outcome(&reply), ms, "call finished");
        let reply = reply?;
        self.quickest_call_ms.fetch_min(ms, Relaxed);
        Ok(reply)
    }

    /// Whether the control plane runs in this process, so that a call costs no round trip.
    pub(crate) fn is_local(&self) -> bool {
        self.transport.is_local()
    }

    /// Makes a call for each page, and gathers the items. `split` parts a page into those and the next cursor.
    pub fn pages<C: Call, A, T>(
        &self,
        call: impl Fn(Option<A>) -> C,
        split: impl Fn(C::Reply) -> (Vec<T>, Option<A>),
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each_page(call, |page| {
            let (items, next) = split(page);
            all.extend(items);
            Ok(next)
        })?;
        Ok(all)
    }

    /// Shows `visit` one page at a time. It returns where the next page starts, if there is one.
    pub fn each_page<C: Call, A>(
        &self,
        call: impl Fn(Option<A>) -> C,
        mut visit: impl FnMut(C::Reply) -> Result<Option<A>>,
    ) -> Result<()> {
        let mut after = visit(self.call(&call(None))?)?;
        while after.is_some() {
            after = visit(self.call(&call(after))?)?;
        }
        Ok(())
    }

    /// Every snapshot that this token may see, trashed ones included, oldest first.
    pub fn snapshots(&self) -> Result<Vec<ListedSnapshot>> {
        let mut all = self.pages(|after| ListSnapshots::new(None, after), |page| (page.snapshots, page.next))?;
        all.sort_by_key(|listed| (listed.snapshot.order(), listed.snapshot.id));
        Ok(all)
    }

    /// Every host, by name.
    pub fn hosts(&self) -> Result<Vec<HostInfo>> {
        let mut all = self.pages(|after| ListHosts { after }, |page| (page.hosts, page.next))?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Uploads one of a backup's packs, and counts its bytes as stored.
    pub fn upload(&self, pack: &Pack) -> Result<PutTries> {
        let mut tries = PutTries::default();
        self.upload_spooled(pack, None, &mut tries).map(|()| tries)
    }

    /// Like [`Self::upload`], for a pack whose first bytes may have been moved out to `spool`.
    pub(crate) fn upload_spooled(&self, pack: &Pack, spool: Option<&Spool>, tries: &mut PutTries) -> Result<()> {
        let upload = Upload::of(pack);
        let sign = SignUploads { lease: upload.pack.lease(), packs: vec![upload] };
        self.retry(|| {
            let signed = self.call_once(&sign).inspect_err(|_| tries.broken_in_a_row = 0)?;
            let signed = first_url(SignUploads::NAME, signed)?;
            let began = self.now();
            let sent = self.put_once(&signed, pack, spool);
            tries.last_took = self.now() - began;
            if sent.is_err() {
                tries.broke = true;
                tries.broken_in_a_row += 1;
            }
            sent
        })?;
        self.report.counters.stored_bytes.add(upload.length);
        Ok(())
    }

    /// Uploads a pack to the URL that `sign` gets. Each try is signed afresh, because a URL may expire while the
    /// machine sleeps or the link is slow.
    pub(crate) fn upload_with(&self, pack: &Pack, sign: impl Fn() -> Result<Signed>) -> Result<()> {
        self.retry(|| self.put_once(&sign()?, pack, None))
    }

    fn put_once(&self, to: &Signed, pack: &Pack, spool: Option<&Spool>) -> Result<()> {
        let (parts, bytes) = (pack.parts(), pack.length());
        debug!(pack = %pack.footer.pack, bytes, "upload started");
        let clock = Stopwatch::start();
        let mut spooled = spool.map(|spool| spool.read_back(pack.moved_out)).transpose()?;
        let sent = match &mut spooled {
            Some(spooled) => self.transport.put_stream(to, bytes, &mut spooled.chain(JoinedSlices::new(&parts))),
            None => self.transport.put(to, &parts),
        };
        debug!(pack = %pack.footer.pack, bytes, outcome = %outcome(&sent), ms = clock.ms(), "upload finished");
        // To the transport, a fault of the disk looks like a broken connection.
        spooled.map_or(Ok(()), SpoolReader::finish)?;
        Ok(sent?)
    }

    /// Downloads a range of a pack, with no retry. Past the pack's end, the result is short.
    pub(crate) fn download_once(&self, pack: PackId, from: &Signed, range: Range<u64>) -> Result<Vec<u8>> {
        debug!(%pack, offset = range.start, bytes = range.end - range.start, "download started");
        let clock = Stopwatch::start();
        let offset = range.start;
        let received = self.transport.get(from, range);
        let bytes = received.as_ref().map_or(0, Vec::len);
        debug!(%pack, offset, bytes, outcome = %outcome(&received), ms = clock.ms(), "download finished");
        Ok(received?)
    }

    /// Sleeps, but stops with an error as soon as the job is interrupted.
    pub fn pause(&self, period: Duration) -> Result<()> {
        let mut left = period;
        loop {
            self.report.check_interrupt()?;
            self.transport.pause(left.min(PAUSE_SLICE));
            left = left.saturating_sub(PAUSE_SLICE);
            if left.is_zero() {
                return Ok(());
            }
        }
    }

    /// Repeats `attempt` while it fails with `Unavailable`, for up to [`Self::retry_for`].
    pub(crate) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(LONGEST_DELAY).with_jitter();
        // Tries are counted as well as timed, since a transport's pauses need not take real time.
        let most_tries = 8 + (self.retry_for.as_secs() / LONGEST_DELAY.as_secs()) as usize;
        let mut delays = backoff.with_max_times(most_tries).build().enumerate();
        let mut failing = Duration::ZERO;
        let mut last_failure = None;
        loop {
            let error = match attempt() {
                Err(Error::Api(error)) if error.code == ErrorCode::Unavailable => error,
                // The interrupt may be what broke the request.
                Err(Error::Api(_)) if self.report.is_past_grace_period() => return Err(Error::Interrupted),
                done => return done,
            };
            self.report.check_interrupt()?;
            let now = self.now();
            let since_last = last_failure.replace(now).map_or(Duration::ZERO, |last| now - last);
            failing += since_last.min(self.retry_for / LEAST_RETRIES + Duration::from_nanos(1));
            let Some((tries, delay)) = delays.next().filter(|_| failing < self.retry_for) else {
                let message = format!(
                    "{error}; gave up after trying for {} s. Check the connection and run this again",
                    failing.as_secs()
                );
                return Err(ApiError::new(ErrorCode::Unavailable, message).into());
            };
            if tries == QUIET_TRIES {
                self.report.warn(format!("{error}; trying again for up to {} s", self.retry_for.as_secs()));
            }
            info!(
                cause = without_urls(&error.message),
                retry = tries + 1,
                delay_ms = delay.as_millis() as u64,
                "retrying"
            );
            self.pause(delay)?;
        }
    }
}

fn encode_call(call: &impl Call) -> Vec<u8> {
    serde_json::to_vec(call).expect("calls are plain data")
}

fn decode_reply<C: Call>(reply: &[u8]) -> Result<C::Reply> {
    serde_json::from_slice(reply).map_err(|cause| bad_reply(C::NAME, cause))
}

pub(crate) fn bad_reply(call: &str, cause: impl std::fmt::Display) -> Error {
    ApiError::new(ErrorCode::Failed, format!("the vault's reply to `{call}` makes no sense: {cause}")).into()
}

/// The URL in the reply to a call that asked for one.
pub(crate) fn first_url(call: &str, signed: Vec<Signed>) -> Result<Signed> {
    signed.into_iter().next().ok_or_else(|| bad_reply(call, "it has no URL"))
}
