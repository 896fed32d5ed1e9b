//! Runs planned stretches: fetches on the I/O threads, and opens and writes on every core, within a memory budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use holdfast_protocol::{FrameRef, PackId};

use super::file::{ChunkWrite, OutputFile};
use super::links::HardLink;
use super::run::Run;
use super::target::FolderCursor;
use crate::platform::Subject;
use crate::reader::LOCATE_PACKS;
use crate::tree::{Head, SlicedChunk, TreePath};
use crate::{Fetched, Result, Task};

/// The most bytes that are fetched or being fetched and not yet written, besides a share for each core.
const BYTES_UNDER_WAY: u64 = 24 << 20;
/// The same limit for a far vault, where each request spends most of its time waiting.
const FAR_BYTES_UNDER_WAY: u64 = 56 << 20;
const BYTES_PER_CORE: u64 = 4 << 20;
/// This bounds the plans that are held in memory when frames are tiny.
const STRETCHES_UNDER_WAY: usize = 2;
const CHUNKLESS_FILES_PER_TASK: usize = 256;

/// The work that a run of entries needs.
#[derive(Default)]
pub(super) struct Stretch {
    /// The chunks to be written, by the frame that holds them.
    pub writes: BTreeMap<FrameRef, Vec<ChunkWrite>>,
    /// The sliced chunks to be written, with their offsets.
    pub sliced: Vec<(Arc<OutputFile>, u64, SlicedChunk)>,
    /// Files that end without a chunk: they are empty, or end in a long hole.
    pub chunkless: Vec<Arc<OutputFile>>,
    pub deferred: Vec<Deferred>,
}

/// Work that must wait until all before it has been written.
pub(super) enum Deferred {
    HardLink(HardLink),
    Folder(TreePath, Head),
}

enum Step {
    /// A request for this many bytes. It ends by starting a task for each frame.
    Fetch(u64, Task<Result<Vec<Task<()>>>>),
    Write(Task<()>),
    Close(Vec<Deferred>),
}

pub(super) struct Schedule {
    run: Arc<Run>,
    steps: VecDeque<Step>,
    bytes: u64,
    stretches: usize,
}

impl Schedule {
    pub fn new(run: &Arc<Run>) -> Self {
        Self { run: Arc::clone(run), steps: VecDeque::new(), bytes: 0, stretches: 0 }
    }

    /// Returns once the whole stretch is under way.
    pub fn start(&mut self, Stretch { mut writes, sliced, chunkless, deferred }: Stretch) -> Result<()> {
        for (file, offset, sliced) in sliced {
            let (run, mut cursor) = (&self.run, self.run.target.cursor());
            run.check()?;
            match run.reader.assemble(&sliced, |at| run.reader.frame(at).map(Arc::new)) {
                Err(damage) if damage.is_damage() => file.miss(run, &mut cursor, damage),
                bytes => file.write(run, &mut cursor, &[(offset, &bytes?)]),
            }
        }
        for files in chunkless.chunks(CHUNKLESS_FILES_PER_TASK) {
            let run = Arc::clone(&self.run);
            let files = files.to_vec();
            self.steps.push_back(Step::Write(self.run.workers.cpu.spawn(move || {
                let mut cursor = run.target.cursor();
                run.unless_stopped(|| {
                    for file in &files {
                        file.write(&run, &mut cursor, &[(0, &[])]);
                    }
                });
            })));
        }
        let frames: Vec<_> = writes.keys().copied().collect();
        let packs: Vec<_> = frames.chunk_by(|a, b| a.pack == b.pack).collect();
        for packs in packs.chunks(LOCATE_PACKS) {
            self.run.reader.locate(&packs.iter().map(|frames| frames[0].pack).collect::<Vec<_>>())?;
            for frames in packs {
                let pack = frames[0].pack;
                for (numbers, bytes) in self.run.reader.runs(pack, frames.iter().map(|at| at.frame))? {
                    let wanted = numbers.iter().filter_map(|&frame| writes.remove(&FrameRef { pack, frame })).collect();
                    self.fetch(pack, numbers, bytes, wanted)?;
                }
            }
        }
        self.steps.push_back(Step::Close(deferred));
        self.stretches += 1;
        while self.stretches >= STRETCHES_UNDER_WAY {
            self.finish_oldest_step()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        while !self.steps.is_empty() {
            self.finish_oldest_step()?;
        }
        Ok(())
    }

    fn fetch(&mut self, pack: PackId, frames: Vec<u16>, bytes: u64, wanted: Vec<Vec<ChunkWrite>>) -> Result<()> {
        let shared = self.run.reader.client.far_round_trip().map_or(BYTES_UNDER_WAY, |_| FAR_BYTES_UNDER_WAY);
        let budget = shared + BYTES_PER_CORE * self.run.workers.threads as u64;
        while self.bytes > 0 && self.bytes + bytes > budget {
            self.finish_oldest_step()?;
        }
        let run = Arc::clone(&self.run);
        let task = self.run.workers.io.spawn(move || {
            run.report().check_interrupt()?;
            let start_writing = |(fetched, writes): (Fetched, Vec<ChunkWrite>)| {
                let shared = Arc::clone(&run);
                run.workers.cpu.spawn(move || shared.unless_stopped(|| write_frame(&shared, fetched, &writes)))
            };
            Ok(run.reader.fetch(pack, &frames)?.into_iter().zip(wanted).map(start_writing).collect())
        });
        self.bytes += bytes;
        self.steps.push_back(Step::Fetch(bytes, task));
        Ok(())
    }

    /// Waits for the oldest step.
    fn finish_oldest_step(&mut self) -> Result<()> {
        match self.steps.pop_front() {
            Some(Step::Fetch(bytes, task)) => {
                for writing in task.wait()? {
                    writing.wait();
                }
                self.bytes -= bytes;
            }
            Some(Step::Write(task)) => task.wait(),
            Some(Step::Close(deferred)) => {
                let (mut cursor, mut elsewhere) = (self.run.target.cursor(), self.run.target.cursor());
                for deferred in deferred {
                    match deferred {
                        Deferred::HardLink(link) => link.make(&self.run, &mut cursor, &mut elsewhere)?,
                        Deferred::Folder(path, head) => close_folder(&self.run, &mut cursor, &path, &head),
                    }
                }
                self.stretches -= 1;
            }
            None => {}
        }
        self.run.check()
    }
}

fn write_frame(run: &Run, fetched: Fetched, writes: &[ChunkWrite]) {
    let frame = run.reader.open(fetched);
    let mut cursor = run.target.cursor();
    for writes in writes.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
        let file = &writes[0].file;
        let chunks = frame.as_ref().map_err(ToString::to_string).and_then(|frame| {
            let checked = writes.iter().map(|write| Ok((write.offset, run.reader.chunk(frame, &write.chunk)?)));
            checked.collect::<Result<Vec<_>>>().map_err(|error| error.to_string())
        });
        match chunks {
            Ok(chunks) => file.write(run, &mut cursor, &chunks),
            Err(damage) => file.miss(run, &mut cursor, damage),
        }
    }
}

fn close_folder(run: &Run, cursor: &mut FolderCursor, path: &TreePath, head: &Head) {
    // A folder on the way to a source is stored with no attributes but its ACLs, so those that it has here must stay.
    let in_source = || run.root.paths.iter().any(|source| path.starts_with(&TreePath::from_slashes(&source.0)));
    let clear_others = run.target.may_have_attributes && in_source();
    match cursor.folder(path) {
        Ok(dir) => {
            run.apply_with(Subject::Open(dir.as_file()), head, clear_others);
            run.report().counters.folders.add(1);
        }
        Err(error) => run.fail(path, error),
    }
}
