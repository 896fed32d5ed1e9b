//! Reads data frames on all cores, within a memory budget, and compares their chunks with the ids in their footers.
//!
//! The footer's ids are what the vault offers to other backups. A frame whose chunks have other ids was planted: it was
//! wrong when it was uploaded. A tree that disagrees with a sound frame counts only against its own snapshot, so no
//! host can get another's frame quarantined.

use std::collections::VecDeque;
use std::sync::Arc;

use holdfast_protocol::api::{PackFooter, ReadFooter};
use holdfast_protocol::pack::{Checksum, EMPTIED};
use holdfast_protocol::{ChunkId, FrameRef, FrameSet, PackId};

use super::outcome::{Fault, Outcome, unless_damaged};
use super::slot_table::{Fingerprint, SlotTable, fingerprint};
use crate::keys::DedupKeys;
use crate::reader::LOCATE_PACKS;
use crate::tree::ChunkRef;
use crate::{Fetched, Reader, Result, Task, Workers};

/// The most bytes that are fetched or being fetched and not yet checked, besides a share for each core.
const BYTES_UNDER_WAY: u64 = 24 << 20;
const BYTES_PER_CORE: u64 = 4 << 20;
/// Bounds the footers that are held when packs are tiny.
const STEPS_UNDER_WAY: usize = 64;

struct OpenedFrame {
    at: FrameRef,
    /// The checksum of the stored bytes, if there were any.
    checksum: Option<Checksum>,
    slots: Result<(Vec<ChunkId>, Vec<Fingerprint>)>,
}

enum Step {
    /// It comes before the pack's frames.
    Footer(Task<Result<Option<PackFooter>>>),
    Frames(u64, Task<Result<Vec<Task<OpenedFrame>>>>),
}

pub struct FrameChecker<'a> {
    reader: &'a Arc<Reader>,
    workers: &'a Workers,
    suspects: &'a FrameSet,
    slot_table: SlotTable,
    steps: VecDeque<Step>,
    bytes: u64,
    footer: Option<PackFooter>,
    /// The frames that snapshots list, but that are not in the sample.
    pub not_sampled: FrameSet,
    pub outcome: Outcome,
}

impl<'a> FrameChecker<'a> {
    pub fn new(reader: &'a Arc<Reader>, workers: &'a Workers, suspects: &'a FrameSet) -> Result<Self> {
        Ok(Self {
            reader,
            workers,
            suspects,
            slot_table: SlotTable::new()?,
            steps: VecDeque::new(),
            bytes: 0,
            footer: None,
            not_sampled: FrameSet::default(),
            outcome: Outcome::default(),
        })
    }

    pub fn read(&mut self, frames: &FrameSet) -> Result<()> {
        for packs in Vec::from_iter(frames.packs()).chunks(LOCATE_PACKS) {
            self.reader.locate(packs)?;
            packs.iter().try_for_each(|&pack| self.start(pack, frames.frames_in(pack)))?;
        }
        while !self.steps.is_empty() {
            self.finish_oldest_step()?;
        }
        Ok(())
    }

    /// Why a chunk cannot be restored, if that is so. A frame that no list names is read now.
    pub fn fault_of(&mut self, chunk: &ChunkRef) -> Result<Option<String>> {
        let at = chunk.place.frame_ref();
        if self.not_sampled.contains(at) {
            return Ok(None);
        }
        let mut holds = self.slot_table.holds(chunk)?;
        if holds.is_none() && !self.outcome.damaged.contains_key(&at) {
            self.read(&FrameSet::from_iter([at]))?;
            holds = self.slot_table.holds(chunk)?;
        }
        if holds == Some(false) {
            self.outcome.lacking.insert(at);
        }
        Ok((holds != Some(true)).then(|| match self.outcome.damaged.get(&at) {
            Some(fault) => fault.cause.clone(),
            None => format!("slot {} of frame {} of pack {} is another chunk", chunk.place.slot, at.frame, at.pack),
        }))
    }

    /// Notes that a frame checked out.
    pub fn note_sound(&mut self, at: FrameRef) {
        if self.suspects.contains(at) {
            self.outcome.sound.insert(at);
        }
    }

    fn start(&mut self, pack: PackId, frames: impl Iterator<Item = u16>) -> Result<()> {
        let reader = Arc::clone(self.reader);
        let footer = move || Ok(unless_damaged(reader.client.call(&ReadFooter { pack }))?.ok());
        self.steps.push_back(Step::Footer(self.workers.io.spawn(footer)));
        let budget = BYTES_UNDER_WAY + BYTES_PER_CORE * self.workers.threads as u64;
        for (numbers, bytes) in self.reader.runs(pack, frames)? {
            while self.bytes > 0 && self.bytes + bytes > budget || self.steps.len() >= STEPS_UNDER_WAY {
                self.finish_oldest_step()?;
            }
            let reader = Arc::clone(self.reader);
            let cpu = self.workers.cpu.clone();
            let task = self.workers.io.spawn(move || {
                let start = |fetched| {
                    let reader = Arc::clone(&reader);
                    cpu.spawn(move || open(&reader, fetched))
                };
                Ok(reader.fetch(pack, &numbers)?.into_iter().map(start).collect())
            });
            self.bytes += bytes;
            self.steps.push_back(Step::Frames(bytes, task));
        }
        Ok(())
    }

    /// Waits for the oldest step.
    fn finish_oldest_step(&mut self) -> Result<()> {
        match self.steps.pop_front() {
            Some(Step::Footer(task)) => self.footer = task.wait()?,
            Some(Step::Frames(bytes, task)) => {
                task.wait()?.into_iter().try_for_each(|task| self.check_frame(task.wait()))?;
                self.bytes -= bytes;
                self.reader.client.report.counters.bytes.add(bytes);
            }
            None => {}
        }
        self.reader.client.report.check_interrupt()
    }

    fn check_frame(&mut self, OpenedFrame { at, checksum, slots }: OpenedFrame) -> Result<()> {
        self.outcome.frames_read += 1;
        let claimed = self.footer.as_ref().and_then(|PackFooter { footer, .. }| {
            footer.frames.iter().zip(&footer.chunks).find(|(frame, _)| frame.number == at.frame)
        });
        let planted = claimed.is_some_and(|(frame, _)| Some(frame.checksum) == checksum);
        let cause = match unless_damaged(slots)? {
            Err(cause) => cause,
            Ok((ids, fingerprints)) => {
                self.slot_table.note(at, &fingerprints)?;
                self.outcome.chunks_read += ids.len() as u64;
                // A revision may have come between reading the footer and reading the frame.
                let agree = |(a, b): (&ChunkId, &ChunkId)| a == b || !planted && [a, b].contains(&&EMPTIED);
                match claimed.map(|(_, slots)| slots.0.len() == ids.len() && slots.0.iter().zip(&ids).all(agree)) {
                    Some(false) => format!("frame {} of pack {} holds wrong bytes under an id", at.frame, at.pack),
                    Some(true) => {
                        self.note_sound(at);
                        return Ok(());
                    }
                    // The keyless check reports a footer that is lost. The frame is still checked against the trees.
                    None => return Ok(()),
                }
            }
        };
        let host = self.footer.as_ref().filter(|_| planted).and_then(|footer| footer.host.clone());
        self.outcome.damaged.insert(at, Fault { cause, planted, host });
        Ok(())
    }
}

fn open(reader: &Reader, fetched: Fetched) -> OpenedFrame {
    let at = fetched.at;
    let checksum = fetched.stored.as_ref().ok().map(|(_, bytes)| Checksum::of(bytes));
    let describe = |keys: &DedupKeys, bytes: &[u8]| {
        let id = if bytes.is_empty() { EMPTIED } else { keys.chunk_id(bytes) };
        (id, fingerprint(id, bytes.len() as u32))
    };
    let slots =
        reader.open_with_ids(fetched).map(|(chunks, keys)| chunks.iter().map(|bytes| describe(&keys, bytes)).unzip());
    OpenedFrame { at, checksum, slots }
}
