//! Runs planned stretches: fetches on the I/O threads, and opens and writes on every core, within a memory budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::reader::LOCATE_PACKS;
use holdfast_protocol::FrameRef;

use super::Run;
use super::file::{Output, Piece};
use super::links::Link;
use super::target::Descent;
use crate::platform::Subject;
use crate::tree::{Head, TreePath};
use crate::{Fetched, Result, Task};

/// Fetched or being fetched, and not yet written, besides a share for each core.
const BYTES_UNDER_WAY: u64 = 24 << 20;
/// The same from a far vault, where each request spends most of its time waiting.
const FAR_BYTES_UNDER_WAY: u64 = 56 << 20;
const BYTES_PER_CORE: u64 = 4 << 20;
/// Bounds the plan that is held when frames are tiny.
const STRETCHES_UNDER_WAY: usize = 2;
const BARE_FILES_PER_TASK: usize = 256;

#[derive(Default)]
pub(super) struct Stretch {
    pub pieces: BTreeMap<FrameRef, Vec<Piece>>,
    /// Files that end without a chunk: they are empty, or end in a long hole.
    pub bare: Vec<Arc<Output>>,
    pub closing: Vec<Closing>,
}

/// What must wait until all before it has been written.
pub(super) enum Closing {
    Link(Link),
    Folder(TreePath, Head),
}

enum Step {
    /// With the bytes fetched. It ends by starting a task for each frame.
    Fetch(u64, Task<Result<Vec<Task<()>>>>),
    Write(Task<()>),
    Close(Vec<Closing>),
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
    pub fn start(&mut self, Stretch { mut pieces, bare, closing }: Stretch) -> Result<()> {
        for files in bare.chunks(BARE_FILES_PER_TASK) {
            let (run, files) = (Arc::clone(&self.run), files.to_vec());
            self.steps.push_back(Step::Write(self.run.workers.cpu.spawn(move || {
                let mut descent = run.target.descent();
                run.unless_stopped(|| files.iter().for_each(|file| file.write(&run, &mut descent, &[(0, &[])])));
            })));
        }
        let frames: Vec<_> = pieces.keys().copied().collect();
        let packs: Vec<_> = frames.chunk_by(|a, b| a.pack == b.pack).collect();
        for packs in packs.chunks(LOCATE_PACKS) {
            self.run.reader.locate(&packs.iter().map(|frames| frames[0].pack).collect::<Vec<_>>())?;
            for frames in packs {
                let pack = frames[0].pack;
                for (numbers, bytes) in self.run.reader.runs(pack, frames.iter().map(|at| at.frame))? {
                    let wanted = numbers.iter().filter_map(|&frame| pieces.remove(&FrameRef { pack, frame })).collect();
                    self.fetch(pack, numbers, bytes, wanted)?;
                }
            }
        }
        self.steps.push_back(Step::Close(closing));
        self.stretches += 1;
        while self.stretches >= STRETCHES_UNDER_WAY {
            self.retire()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        while !self.steps.is_empty() {
            self.retire()?;
        }
        Ok(())
    }

    fn fetch(
        &mut self,
        pack: holdfast_protocol::PackId,
        frames: Vec<u16>,
        bytes: u64,
        wanted: Vec<Vec<Piece>>,
    ) -> Result<()> {
        let shared = self.run.reader.client.far_round_trip().map_or(BYTES_UNDER_WAY, |_| FAR_BYTES_UNDER_WAY);
        let budget = shared + BYTES_PER_CORE * self.run.workers.threads as u64;
        while self.bytes > 0 && self.bytes + bytes > budget {
            self.retire()?;
        }
        let run = Arc::clone(&self.run);
        let task = self.run.workers.io.spawn(move || {
            run.report().check_interrupt()?;
            let write = |(fetched, pieces): (Fetched, Vec<Piece>)| {
                let shared = Arc::clone(&run);
                run.workers.cpu.spawn(move || shared.unless_stopped(|| write_frame(&shared, fetched, &pieces)))
            };
            Ok(run.reader.fetch(pack, &frames)?.into_iter().zip(wanted).map(write).collect())
        });
        self.bytes += bytes;
        self.steps.push_back(Step::Fetch(bytes, task));
        Ok(())
    }

    /// Waits for the oldest step.
    fn retire(&mut self) -> Result<()> {
        match self.steps.pop_front() {
            Some(Step::Fetch(bytes, task)) => {
                task.wait()?.into_iter().for_each(Task::wait);
                self.bytes -= bytes;
            }
            Some(Step::Write(task)) => task.wait(),
            Some(Step::Close(closing)) => {
                let (mut descent, mut elsewhere) = (self.run.target.descent(), self.run.target.descent());
                for closing in closing {
                    match closing {
                        Closing::Link(link) => link.make(&self.run, &mut descent, &mut elsewhere)?,
                        Closing::Folder(path, head) => close_folder(&self.run, &mut descent, &path, &head),
                    }
                }
                self.stretches -= 1;
            }
            None => {}
        }
        self.run.check()
    }
}

fn write_frame(run: &Run, fetched: Fetched, pieces: &[Piece]) {
    let (frame, mut descent) = (run.reader.open(fetched), run.target.descent());
    for pieces in pieces.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
        let file = &pieces[0].file;
        let chunks = frame.as_ref().map_err(ToString::to_string).and_then(|frame| {
            let checked = pieces.iter().map(|piece| Ok((piece.offset, run.reader.chunk(frame, &piece.chunk)?)));
            checked.collect::<Result<Vec<_>>>().map_err(|error| error.to_string())
        });
        match chunks {
            Ok(chunks) => file.write(run, &mut descent, &chunks),
            Err(damage) => file.miss(run, &mut descent, damage),
        }
    }
}

fn close_folder(run: &Run, descent: &mut Descent, path: &TreePath, head: &Head) {
    // A folder on the way to a source is stored with no attributes but its ACLs, so those that it has here must stay.
    let in_source = || run.root.paths.iter().any(|source| path.starts_with(&TreePath::from_slashes(&source.0)));
    let clear_others = run.target.may_have_attributes && in_source();
    match descent.folder(path) {
        Ok(dir) => {
            run.apply_with(Subject::Open(dir.as_file()), head, clear_others);
            run.report().tally.folders.add(1);
        }
        Err(error) => run.fail(path, error),
    }
}
