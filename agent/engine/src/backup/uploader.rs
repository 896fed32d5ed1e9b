//! Uploads packs a few at a time, and has the control plane take them in at checkpoints.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use holdfast_protocol::api::{Call, Checkpoint, ErrorCode, MAX_CHECKPOINT_PACKS, Progress};
use holdfast_protocol::pack::Pack;
use holdfast_protocol::records::Contents;
use holdfast_protocol::{PackId, Timestamp};
use tracing::info;

use super::level::{UploadHistory, Uploads};
use super::pace::{SMALL_PACK_BYTES, SinceCheckpoint};
use super::run::Run;
use crate::client::{Spool, bad_reply};
use crate::{Result, RunningCheckpoint, Task};

/// Each upload takes room for a pack, so there are more than three only while they mostly wait for a far vault's
/// replies.
pub const UPLOADS_UNDER_WAY: RangeInclusive<usize> = 3..=10;
/// An upload that takes more round trips than this for each small pack's worth is held up by the link's rate, which
/// more of them cannot mend.
const QUICK_ROUND_TRIPS: u32 = 8;

struct PendingUpload {
    pack: PackId,
    chunks: usize,
    /// It returns the time that the upload took for each small pack's worth.
    task: Task<Result<Duration>>,
}

pub(super) struct Uploader {
    run: Arc<Run>,
    uploading: VecDeque<PendingUpload>,
    /// How many uploads may be under way.
    window: usize,
    /// How many of those under way have their whole pack, and wait only for the vault.
    sending: Arc<AtomicUsize>,
    history: UploadHistory,
    /// When there was last room for another pack.
    filling_since: Instant,
    /// The packs that have been uploaded since the last checkpoint began.
    uploaded: Vec<PackId>,
    uploaded_chunks: usize,
    /// Sends the last checkpoint, or waits for it. It returns the checkpoint if that is still running.
    checkpoint_task: Option<Task<Result<Option<RunningCheckpoint>>>>,
    running_checkpoint: Option<RunningCheckpoint>,
    checkpoints: u32,
    last_checkpoint: Instant,
    /// Called before a checkpoint, so that the cache knows of all that the vault will keep.
    before_checkpoint: Box<dyn Fn()>,
}

impl Uploader {
    pub fn new(run: &Arc<Run>, before_checkpoint: impl Fn() + 'static) -> Self {
        Self {
            run: Arc::clone(run),
            uploading: VecDeque::new(),
            window: *UPLOADS_UNDER_WAY.start(),
            sending: Arc::default(),
            history: UploadHistory::default(),
            filling_since: Instant::now(),
            uploaded: Vec::new(),
            uploaded_chunks: 0,
            checkpoint_task: None,
            running_checkpoint: None,
            checkpoints: 0,
            last_checkpoint: run.client.now(),
            before_checkpoint: Box::new(before_checkpoint),
        }
    }

    /// Uploads the pack that `assemble` returns. It then waits until there is room for another pack.
    pub fn upload(
        &mut self,
        pack: PackId,
        chunks: usize,
        assemble: impl FnOnce() -> (Pack, Option<Spool>) + Send + 'static,
    ) -> Result<()> {
        let run = Arc::clone(&self.run);
        let sending = Arc::clone(&self.sending);
        let task = self.run.workers.io.spawn(move || {
            let (pack, spool) = assemble();
            let began = run.client.now();
            sending.fetch_add(1, Relaxed);
            let sent = run.data_packs.upload(&pack, spool.as_ref());
            sending.fetch_sub(1, Relaxed);
            sent?;
            Ok((run.client.now() - began) / (pack.length() / SMALL_PACK_BYTES).max(1) as u32)
        });
        self.uploading.push_back(PendingUpload { pack, chunks, task });
        let full_at = Instant::now();
        self.advance(self.window() - 1)?;
        self.history.note_pack(full_at - self.filling_since, full_at.elapsed());
        self.filling_since = Instant::now();
        Ok(())
    }

    pub fn state(&self) -> Uploads {
        self.history.state(self.sending.load(Relaxed))
    }

    /// Notices what has finished or failed, and starts a checkpoint if one is due.
    pub fn tick(&mut self) -> Result<()> {
        self.advance(self.window())
    }

    fn window(&self) -> usize {
        self.window.min(self.run.data_packs.most_waiting()).max(*UPLOADS_UNDER_WAY.start())
    }

    fn advance(&mut self, most_under_way: usize) -> Result<()> {
        self.collect_uploads(most_under_way)?;
        if let Some(task) = self.checkpoint_task.take_if(|task| task.is_ready()) {
            self.running_checkpoint = task.wait()?;
        }
        let is_overdue = self.uploaded.len() + 2 * UPLOADS_UNDER_WAY.end() > MAX_CHECKPOINT_PACKS;
        if is_overdue {
            self.wait_for_checkpoint()?;
        } else if self.checkpoint_task.is_some() || !self.is_checkpoint_due() {
            return Ok(());
        }
        // Checkpoints go one at a time, so this is the first that anyone needs to know of the one before.
        let client = self.run.client.clone();
        self.checkpoint_task = Some(match self.running_checkpoint.take() {
            Some(before) => self.run.workers.io.spawn(move || before.wait(&client).map(|()| None)),
            None => {
                let checkpoint = self.next_checkpoint(None);
                self.run.workers.io.spawn(move || RunningCheckpoint::start(&client, &checkpoint))
            }
        });
        Ok(())
    }

    fn is_checkpoint_due(&self) -> bool {
        let time = self.run.client.now() - self.last_checkpoint;
        let since = SinceCheckpoint { packs: self.uploaded.len(), chunks: self.uploaded_chunks, time };
        since.packs >= self.run.options.checkpoint_packs.max(1)
            || since.is_due(self.run.lease.metered, self.checkpoints)
    }

    fn collect_uploads(&mut self, most_under_way: usize) -> Result<()> {
        loop {
            let must_wait = self.uploading.len() > most_under_way;
            let Some(PendingUpload { pack, chunks, task }) =
                self.uploading.pop_front_if(|upload| must_wait || upload.task.is_ready())
            else {
                return Ok(());
            };
            let took = task.wait();
            let is_over_quota = took.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::OverQuota));
            if is_over_quota || took.is_err() && self.run.data_packs.have_failed() {
                // What got through is kept. So a backup that is larger than a day's quota still gets there, and one
                // that starts again with small packs need not repeat it.
                let _ = self.checkpoint_finished_uploads();
            }
            self.adjust_window(took?);
            self.uploaded.push(pack);
            self.uploaded_chunks += chunks;
        }
    }

    fn adjust_window(&mut self, took: Duration) {
        let quick = self.run.client.far_round_trip().is_some_and(|trip| took < QUICK_ROUND_TRIPS * trip);
        let window = if quick { self.window() + 1 } else { self.window() - 1 };
        self.window = window.clamp(*UPLOADS_UNDER_WAY.start(), *UPLOADS_UNDER_WAY.end());
    }

    fn wait_for_checkpoint(&mut self) -> Result<()> {
        if let Some(task) = self.checkpoint_task.take() {
            self.running_checkpoint = task.wait()?;
        }
        self.running_checkpoint.take().map_or(Ok(()), |running| running.wait(&self.run.client))
    }

    fn next_checkpoint(&mut self, commit: Option<Contents>) -> Checkpoint {
        (self.before_checkpoint)();
        let number = self.checkpoints;
        self.checkpoints += 1;
        self.uploaded_chunks = 0;
        self.last_checkpoint = self.run.client.now();
        Checkpoint { lease: self.run.lease.id, number, packs: std::mem::take(&mut self.uploaded), commit }
    }

    fn send_last_checkpoint(&mut self, commit: Option<Contents>) -> Result<Progress> {
        let checkpoint = self.next_checkpoint(commit);
        RunningCheckpoint::start_and_wait(&self.run.client, &checkpoint)
    }

    /// Keeps what has been uploaded for the next backup.
    pub fn suspend(mut self) -> Result<()> {
        self.checkpoint_finished_uploads()
    }

    fn checkpoint_finished_uploads(&mut self) -> Result<()> {
        // An upload that was dropped must not take the finished ones with it.
        while self.collect_uploads(0).is_err() {}
        // An interrupted poll says nothing against the checkpoint, which goes on without us.
        let _ = self.wait_for_checkpoint();
        if self.uploaded.is_empty() { Ok(()) } else { self.send_last_checkpoint(None).map(drop) }
    }

    /// Waits for the uploads, and then until the snapshot is listed. `contents` may count the bytes stored.
    pub fn commit(mut self, contents: impl FnOnce() -> Contents) -> Result<Timestamp> {
        self.collect_uploads(0)?;
        info!("uploads finished");
        self.wait_for_checkpoint()?;
        match self.send_last_checkpoint(Some(contents()))? {
            Progress::Committed { time } => Ok(time),
            other => Err(bad_reply(Checkpoint::NAME, format!("a commit ended as {other:?}"))),
        }
    }
}
