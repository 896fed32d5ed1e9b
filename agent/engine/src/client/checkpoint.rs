//! Starting a checkpoint, and waiting until the vault has taken it in.
//!
//! A poll is paid for, and takes one of the few Lambda slots that `ingest` needs too. So polls are few, and those of
//! hosts that start together drift apart.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use holdfast_protocol::Format;
use holdfast_protocol::api::{ApiError, Call, Checkpoint, ErrorCode, Poll, Progress};
use tracing::info;

use crate::{Client, Error, Result};

/// Jitter makes each pause up to twice as long.
const POLL_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(600))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(10))
    .with_jitter()
    .without_max_times();
/// A commit may have to extend the lock of every pack that the snapshot needs.
const INGEST_DEADLINE: Duration = Duration::from_secs(2 * 3600);

/// What the log and the polling need to know of a checkpoint, whichever call carries it.
#[derive(Clone, Copy)]
pub(crate) struct CheckpointSummary {
    number: u32,
    packs: usize,
    commits: bool,
}

impl From<&Checkpoint> for CheckpointSummary {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { number: checkpoint.number, packs: checkpoint.packs.len(), commits: checkpoint.commit.is_some() }
    }
}

impl CheckpointSummary {
    fn phase(self) -> &'static str {
        if self.commits { "commit" } else { "checkpoint" }
    }

    /// Returns the time.
    fn log_start(self, client: &Client) -> Instant {
        info!(number = self.number, packs = self.packs, "{} started", self.phase());
        client.now()
    }
}

/// A backup's checkpoint that the vault is working on. Nobody asks after it until the answer is needed.
pub struct RunningCheckpoint {
    poll: Poll,
    summary: CheckpointSummary,
    began: Instant,
}

impl RunningCheckpoint {
    /// Sends a checkpoint. Returns `None` if the vault has taken it in at once.
    pub fn start(client: &Client, checkpoint: &Checkpoint) -> Result<Option<Self>> {
        let summary = CheckpointSummary::from(checkpoint);
        let began = summary.log_start(client);
        let poll = Poll { lease: checkpoint.lease, number: checkpoint.number };
        match client.call(checkpoint)? {
            Progress::Running => Ok(Some(Self { poll, summary, began })),
            progress => poll_until_done(client, progress, &poll, summary, began).map(|_| None),
        }
    }

    /// Sends a checkpoint and waits for it, as a commit must.
    pub fn start_and_wait(client: &Client, checkpoint: &Checkpoint) -> Result<Progress> {
        let poll = Poll { lease: checkpoint.lease, number: checkpoint.number };
        send_checkpoint(client, checkpoint, &poll, checkpoint.into())
    }

    /// The first poll comes at once, since the checkpoint has usually ended long before.
    pub fn wait(self, client: &Client) -> Result<()> {
        poll_until_done(client, client.call(&self.poll)?, &self.poll, self.summary, self.began).map(drop)
    }
}

/// Sends `checkpoint`, and polls until the vault has accepted its packs, or has listed the snapshot if it `commits`.
pub(crate) fn send_checkpoint(
    client: &Client,
    checkpoint: &impl Call<Reply = Progress>,
    poll: &impl Call<Reply = Progress>,
    summary: CheckpointSummary,
) -> Result<Progress> {
    let began = summary.log_start(client);
    poll_until_done(client, client.call(checkpoint)?, poll, summary, began)
}

fn poll_until_done(
    client: &Client,
    mut progress: Progress,
    poll: &impl Call<Reply = Progress>,
    summary: CheckpointSummary,
    began: Instant,
) -> Result<Progress> {
    let mut pauses = POLL_PAUSES.build();
    let mut waited = Duration::ZERO;
    loop {
        let pause = pauses.next().expect("the pauses never end");
        match progress {
            Progress::Failed(error) => return Err(error.into()),
            Progress::Committed { .. } => break,
            Progress::Accepted if !summary.commits => break,
            _ if waited >= INGEST_DEADLINE => {
                let message = "the vault has not taken in the upload after 2 hours; see the ingest workflow's logs";
                return Err(ApiError::new(ErrorCode::Failed, message).into());
            }
            Progress::Running | Progress::Accepted => client.pause(pause)?,
        }
        waited += pause;
        progress = client.call(poll)?;
    }
    let ms = (client.now() - began).as_millis() as u64;
    info!(number = summary.number, packs = summary.packs, ms, "{} finished", summary.phase());
    Ok(progress)
}

/// Refuses to commit a snapshot to a control plane that would store it under an earlier version than it needs.
pub(crate) fn check_format(needed: Format, known: Format) -> Result<()> {
    if needed <= known {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "the snapshot has format version {}, and the vault's stack or server stores up to {}; upgrade that first",
        needed.0, known.0
    )))
}
