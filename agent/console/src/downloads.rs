//! Downloads. A browser saves only what it navigates to, and a navigation cannot carry the key. So the page asks for a
//! token that fetches one thing once, and afterwards asks how that went. The page calls that token a `pass`.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use holdfast_engine::browse::{Browser, Item, Tree};
use holdfast_engine::export::{Format, export};
use holdfast_engine::tree::Kind;
use holdfast_engine::{Error, Untrusted};
use holdfast_plumbing::lock;
use holdfast_protocol::api::ReadKind;
use holdfast_protocol::{Digest, Token};
use holdfast_session::reads;
use holdfast_web::{Exchange, streamed};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::notes::Notes;
use crate::selection::{Selection, SelectionRequest};
use crate::vault::OpenVault;
use crate::{guards, names};

pub const PREFIX: &str = "/download/";
const TOKEN_LIFETIME: Duration = Duration::from_secs(60);
const KEPT_DOWNLOADS: usize = 256;
const CACHE_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
pub struct DownloadRequest {
    #[serde(flatten)]
    selection: SelectionRequest,
    /// Without one, a file's own bytes.
    archive: Option<Archive>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Archive {
    Zip,
    Tar,
}

#[derive(Deserialize)]
pub struct OutcomeRequest {
    #[serde(rename = "pass")]
    token: String,
}

/// What a download is to send.
struct Job {
    name: String,
    tree: Tree,
    item: Arc<Item>,
    format: Option<Format>,
    untrusted: Option<Untrusted>,
    notes: Arc<Notes>,
}

struct Download {
    /// The digest of its token.
    token: Digest,
    prepared: Instant,
    /// `None` once it has been fetched or has expired.
    job: Mutex<Option<Job>>,
    outcome: OnceLock<Value>,
}

/// The latest downloads, oldest first.
#[derive(Default)]
pub struct Downloads(Mutex<VecDeque<Arc<Download>>>);

impl Downloads {
    pub fn prepare(&self, vault: &OpenVault, request: DownloadRequest) -> Result<Value> {
        let job = Job::new(vault, request)?;
        let token = Token::random();
        let reply = json!({"pass": token.reveal(), "url": format!("{PREFIX}{}", token.reveal()), "name": job.name});
        let download = Download {
            token: token.digest(),
            prepared: Instant::now(),
            job: Mutex::new(Some(job)),
            outcome: OnceLock::new(),
        };
        let mut downloads = lock(&self.0);
        downloads.push_back(Arc::new(download));
        if downloads.len() > KEPT_DOWNLOADS {
            downloads.pop_front();
        }
        Ok(reply)
    }

    fn find(&self, token: &str) -> Result<Arc<Download>> {
        let digest = Token::new(token).digest();
        lock(&self.0).iter().find(|download| download.token == digest).cloned().ok_or_else(used_or_expired)
    }

    pub fn send(&self, token: &str, exchange: Exchange) -> Result<Response> {
        let download = self.find(token)?;
        let job = lock(&download.job)
            .take_if(|_| download.prepared.elapsed() < TOKEN_LIFETIME)
            .ok_or_else(used_or_expired)?;
        guards::admit(&exchange)?;
        let headers = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{}", names::encode(job.name.as_bytes()))),
            (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox allow-downloads".to_owned()),
        ];
        // An archive's length is not known until it has been written.
        let length = job.format.is_none().then_some([(CONTENT_LENGTH, job.item.size)]);
        let body = streamed(exchange, move |out| {
            let written = job.write(out);
            download.outcome.get_or_init(|| job.outcome(&written));
            written.map_err(io::Error::other)
        });
        Ok((headers, length, body).into_response())
    }

    pub fn outcome(&self, OutcomeRequest { token }: OutcomeRequest) -> Result<Value> {
        let download = self.find(&token)?;
        if download.prepared.elapsed() >= TOKEN_LIFETIME && lock(&download.job).take().is_some() {
            download.outcome.get_or_init(|| json!({"state": "failed", "error": "the browser did not fetch it"}));
        }
        Ok(download.outcome.get().cloned().unwrap_or_else(|| json!({"state": "running"})))
    }
}

fn used_or_expired() -> Failure {
    Failure::not_found("this download has been used or has expired; start it again in the console")
}

impl Job {
    fn new(vault: &OpenVault, DownloadRequest { selection, archive }: DownloadRequest) -> Result<Self> {
        let selection = Selection::open(vault, &selection)?;
        let (root, item) = (&selection.snapshot.root, Arc::new(selection.item.clone()));
        let (format, ending) = match archive {
            Some(Archive::Zip) => (Some(Format::Zip { compress: true }), ".zip"),
            Some(Archive::Tar) => (Some(Format::Tar), ".tar"),
            None if item.head.kind == Kind::File => (None, ""),
            None => {
                return Err(Failure::bad_request(format!("{} is not a file; download it as an archive", item.path)));
            }
        };
        let stem = file_name(if item.path.is_root() { root.host_name.as_bytes() } else { item.path.name() });
        // Part of a folder must not pass for all of it.
        let name = match selection.only.paths().len() {
            0 => format!("{stem}{ending}"),
            picked => format!("{stem} ({picked} selected){ending}"),
        };
        let notes = Arc::default();
        let browser = Browser::new(&vault.reader_for_job(&notes), &vault.workers, CACHE_BYTES);
        selection.report_gaps(browser.report());
        let tree = browser.tree(root.tree).only(selection.only.clone());
        let untrusted = if format == Some(Format::Tar) {
            Untrusted::of_snapshot(vault.client(), root.host, root.started)?
        } else {
            None
        };
        reads::record(vault.client(), selection.reference(), ReadKind::Console);
        Ok(Self { name, tree, item, format, untrusted, notes })
    }

    fn write(&self, out: &mut dyn Write) -> Result<(), Error> {
        match self.format {
            Some(format) => export(&self.tree, &self.item, format, self.untrusted, out),
            None => self.tree.open(Arc::clone(&self.item)).copy(0..self.item.size, out),
        }
    }

    fn outcome(&self, written: &Result<(), Error>) -> Value {
        match written {
            Ok(()) => json!({"state": "sent", "remarks": self.notes.remarks()}),
            Err(Error::Io { .. }) => json!({"state": "failed", "error": "the browser stopped it"}),
            Err(error) => json!({"state": "failed", "error": error.to_string()}),
        }
    }
}

/// Puts `_` in place of whatever could leave the folder, or disguise the name's ending.
fn file_name(name: &[u8]) -> String {
    let is_unsafe = |letter: char| {
        letter.is_control()
            || matches!(letter, '/' | '\\' | '\u{fffd}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    String::from_utf8_lossy(name).replace(is_unsafe, "_")
}
