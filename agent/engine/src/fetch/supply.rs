//! Gathers the chunks that are wanted into a job for each frame, and runs the jobs within a budget of memory.
//!
//! Each want has a *weight*, which is about the memory that it takes until it is delivered. The weight of all wants so
//! far serves as a clock, and a job goes by the time of its first want. It starts once it is old enough to have all
//! that is wanted of its frame for now. The caller is held up while the oldest unfinished job is too far behind.
//!
//! All the bookkeeping is done on the caller's thread, to which the workers only send word that a job is done.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use holdfast_protocol::FrameRef;

use super::delivery::{Assembly, Delivery, Purpose, Remainder, Sink, Want};
use super::uses::Uses;
use crate::open_frame::OpenFrame;
use crate::reader::LOCATE_PACKS;
use crate::scratch::Scratch;
use crate::tree::{Extent, Slice};
use crate::{Reader, Result, Workers};

/// A chunk's weight allows for the state of a file of its own. The bytes of a sliced one count besides.
const CHUNK_WEIGHT: u64 = 1 << 10;
const SLICE_WEIGHT: u64 = 128;
/// The age at which a job starts. A frame's worth of wants weighs less.
const GATHERING_WEIGHT: u64 = 6 << 20;
/// This limits both the weight that is not delivered yet, and the stored bytes of the frames that are under way.
const BUDGET_BYTES: u64 = 16 << 20;
/// The same for a far vault, where each request spends most of its time waiting.
const FAR_BUDGET_BYTES: u64 = 52 << 20;
/// A folder answers at once, so it needs only this much of that for frames.
const LOCAL_FETCH_BYTES: u64 = 8 << 20;
const BUDGET_BYTES_PER_CORE: u64 = 4 << 20;
/// The memory for knowing what is in scratch space, which is enough for about 35,000 frames of large chunks.
const MOST_OVERHEAD_BYTES: usize = 16 << 20;

/// What is wanted of one frame.
struct Job<D> {
    time: u64,
    wants: VecDeque<Want<D>>,
    /// What was kept of the frame, if that is all that they need.
    kept: Option<Arc<OpenFrame>>,
}

struct Done {
    time: u64,
    /// The frame and its stored size, if it was fetched.
    fetched: Option<(FrameRef, u64)>,
    remainder: Option<Remainder>,
}

/// A worker's panic comes back too, so that nobody waits for its job forever.
type Outcome = std::thread::Result<Result<Done>>;

/// After an error it must not be used again.
pub(crate) struct Supply<S: Sink> {
    delivery: Arc<Delivery<S>>,
    workers: Workers,
    most_weight: u64,
    most_fetching_bytes: u64,
    position: u64,
    now: u64,
    /// Jobs from before this time start however young they are.
    flushed: u64,
    /// The jobs that have not started.
    waiting: BTreeMap<FrameRef, Job<S::Destination>>,
    /// The frames of those, by their times, but for frames that an earlier job is still fetching.
    startable: BTreeMap<u64, FrameRef>,
    /// The times of the jobs that are waiting or running.
    unfinished: BTreeSet<u64>,
    fetching: HashSet<FrameRef>,
    fetching_bytes: u64,
    kept: KeptFrames,
    outcomes: (Sender<Outcome>, Receiver<Outcome>),
}

impl<S: Sink> Supply<S> {
    pub fn new(reader: &Arc<Reader>, workers: &Workers, scratch: &Arc<Scratch>, uses: Uses, sink: S) -> Self {
        let shared = reader.client.far_round_trip().map_or(BUDGET_BYTES, |_| FAR_BUDGET_BYTES);
        let for_cores = BUDGET_BYTES_PER_CORE * workers.threads as u64;
        Self {
            delivery: Arc::new(Delivery { reader: Arc::clone(reader), scratch: Arc::clone(scratch), uses, sink }),
            workers: workers.clone(),
            most_weight: shared + for_cores,
            most_fetching_bytes: for_cores + if reader.client.is_local() { LOCAL_FETCH_BYTES } else { shared },
            position: 0,
            now: 0,
            flushed: 0,
            waiting: BTreeMap::new(),
            startable: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            fetching: HashSet::new(),
            fetching_bytes: 0,
            kept: KeptFrames::default(),
            outcomes: crossbeam_channel::unbounded(),
        }
    }

    /// The weight of all wants so far.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// All that was wanted before this time has been delivered.
    pub fn delivered(&self) -> u64 {
        self.unfinished.first().copied().unwrap_or(self.now)
    }

    /// Whether the wants since `time` take all the memory that they may.
    pub fn is_full_since(&self, time: u64) -> bool {
        self.now - time >= self.most_weight
    }

    /// Asks for a chunk, after waiting for room. A hole is passed over.
    pub fn want(&mut self, destination: S::Destination, extent: &Extent) -> Result<()> {
        while self.is_full_since(self.delivered()) {
            self.wait()?;
        }
        match extent {
            Extent::Chunk(chunk) => self.add(Slice::whole(*chunk), Purpose::Whole(destination)),
            Extent::Sliced(sliced) => {
                let assembly = Assembly::new(destination, sliced);
                let mut offset = 0;
                for slice in sliced.slices.iter() {
                    self.add(*slice, Purpose::Part(Arc::clone(&assembly), offset));
                    offset += slice.length as usize;
                }
                self.now += u64::from(sliced.length);
            }
            Extent::Hole(_) => {}
        }
        self.now += CHUNK_WEIGHT;
        Ok(())
    }

    /// Like [`Self::want`], for a sink that holds on to the chunk's bytes.
    pub fn want_to_hold(&mut self, destination: S::Destination, extent: &Extent) -> Result<()> {
        self.want(destination, extent)?;
        if let Extent::Chunk(chunk) = extent {
            self.now += u64::from(chunk.length);
        }
        Ok(())
    }

    fn add(&mut self, slice: Slice, purpose: Purpose<S::Destination>) {
        let (at, time) = (slice.chunk.place.frame_ref(), self.now);
        let job = self.waiting.entry(at).or_insert_with(|| {
            self.unfinished.insert(time);
            if !self.fetching.contains(&at) {
                self.startable.insert(time, at);
            }
            Job { time, wants: VecDeque::new(), kept: self.kept.frames.get(&at).cloned() }
        });
        job.kept.take_if(|kept| !kept.holds(slice.chunk.place.slot));
        job.wants.push_back(Want { slice, purpose });
        self.now += SLICE_WEIGHT;
    }

    /// Says that nothing more will be wanted before `position`, and starts what can be started. It does not wait.
    pub fn move_to(&mut self, position: u64) -> Result<()> {
        self.position = position;
        self.kept.drop_passed(position);
        while let Ok(outcome) = self.outcomes.1.try_recv() {
            self.finish(outcome)?;
        }
        self.start_jobs()
    }

    /// Lets all jobs start, without waiting for further wants.
    pub fn flush(&mut self) {
        self.flushed = self.now;
    }

    /// Waits until a job ends, unless all have.
    pub fn wait(&mut self) -> Result<()> {
        self.start_jobs()?;
        let none_runs = self.unfinished.len() == self.waiting.len();
        if none_runs {
            self.flush();
            self.start_jobs()?;
        }
        if !self.unfinished.is_empty() {
            let outcome = self.outcomes.1.recv().expect("the supply holds a sender");
            self.finish(outcome)?;
            self.start_jobs()?;
        }
        self.delivery.sink.check()
    }

    fn is_old_enough(&self, time: u64) -> bool {
        time < self.flushed || self.now - time >= GATHERING_WEIGHT
    }

    fn start_jobs(&mut self) -> Result<()> {
        while let Some((&time, &at)) = self.startable.first_key_value()
            && self.is_old_enough(time)
        {
            match self.waiting[&at].kept.clone().filter(|kept| !kept.is_lost()) {
                Some(kept) => self.start_from_kept(at, kept),
                None if self.fetching_bytes < self.most_fetching_bytes => self.start_fetch(at)?,
                None => break,
            }
        }
        Ok(())
    }

    fn take_job(&mut self, at: FrameRef) -> Job<S::Destination> {
        let job = self.waiting.remove(&at).expect("a job starts once");
        self.startable.remove(&job.time);
        job
    }

    fn start_from_kept(&mut self, at: FrameRef, kept: Arc<OpenFrame>) {
        let Job { time, wants, .. } = self.take_job(at);
        let (delivery, outcomes) = (Arc::clone(&self.delivery), self.outcomes.0.clone());
        self.workers.cpu.spawn(move || {
            let done = Done { time, fetched: None, remainder: None };
            send(&outcomes, move || delivery.deliver_kept(at, &kept, wants).map(|()| done));
        });
    }

    /// Fetches a frame, and in the same request those right after it that are wanted too.
    fn start_fetch(&mut self, first @ FrameRef { pack, .. }: FrameRef) -> Result<()> {
        self.locate(first)?;
        let is_due = |at: &FrameRef, job: &Job<_>| {
            job.kept.is_none() && self.is_old_enough(job.time) && !self.fetching.contains(at)
        };
        let following = self.waiting.range(first..).skip(1).take_while(|(at, job)| at.pack == pack && is_due(at, job));
        let wanted = std::iter::once(first.frame).chain(following.map(|(at, _)| at.frame));
        let (numbers, bytes) = self.delivery.reader.runs(pack, wanted)?.swap_remove(0);
        let share = bytes / numbers.len() as u64;
        let mut jobs = Vec::new();
        for at in numbers.iter().map(|&frame| FrameRef { pack, frame }) {
            jobs.push(self.take_job(at));
            self.fetching.insert(at);
            self.fetching_bytes += share;
        }
        let (delivery, outcomes) = (Arc::clone(&self.delivery), self.outcomes.0.clone());
        let (cpu, position) = (self.workers.cpu.clone(), self.position);
        self.workers.io.spawn(move || {
            let reader = &delivery.reader;
            let fetch = || reader.client.report.check_interrupt().and_then(|()| reader.fetch(pack, &numbers));
            let frames = match panic::catch_unwind(AssertUnwindSafe(fetch)) {
                Ok(Ok(frames)) => frames,
                Ok(Err(error)) => return send(&outcomes, || Err(error)),
                Err(panic) => return drop(outcomes.send(Err(panic))),
            };
            for (frame, Job { time, wants, .. }) in frames.into_iter().zip(jobs) {
                let (delivery, outcomes) = (Arc::clone(&delivery), outcomes.clone());
                let fetched = Some((frame.at, share));
                let work =
                    move || Ok(Done { time, fetched, remainder: delivery.deliver_fetched(frame, wants, position) });
                cpu.spawn(move || send(&outcomes, work));
            }
        });
        Ok(())
    }

    /// If the frame's pack must be asked for, it asks for those of the next jobs in the same call.
    fn locate(&self, at: FrameRef) -> Result<()> {
        let reader = &self.delivery.reader;
        if reader.is_located(at.pack) {
            return Ok(());
        }
        let mut packs = vec![at.pack];
        for next in self.startable.values().filter(|next| self.waiting[next].kept.is_none()) {
            if packs.len() == LOCATE_PACKS {
                break;
            }
            if !packs.contains(&next.pack) && !reader.is_located(next.pack) {
                packs.push(next.pack);
            }
        }
        reader.locate(&packs)
    }

    fn finish(&mut self, outcome: Outcome) -> Result<()> {
        let Done { time, fetched, remainder } = outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        self.unfinished.remove(&time);
        let Some((at, bytes)) = fetched else { return Ok(()) };
        self.fetching.remove(&at);
        self.fetching_bytes -= bytes;
        let kept = remainder.map(|Remainder { frame, until }| (Arc::new(frame), until));
        if let Some(job) = self.waiting.get_mut(&at) {
            let has_all =
                |frame: &Arc<OpenFrame>| job.wants.iter().all(|want| frame.holds(want.slice.chunk.place.slot));
            job.kept = kept.as_ref().map(|(frame, _)| Arc::clone(frame)).filter(has_all);
            self.startable.insert(job.time, at);
        }
        if let Some((frame, until)) = kept {
            if self.kept.overhead_bytes < MOST_OVERHEAD_BYTES {
                self.kept.insert(at, frame, until);
            } else {
                self.delivery.scratch.warn_of_no_room();
            }
        }
        Ok(())
    }
}

/// Nobody waits for the outcome once the supply has been dropped.
fn send(outcomes: &Sender<Outcome>, work: impl FnOnce() -> Result<Done>) {
    drop(outcomes.send(panic::catch_unwind(AssertUnwindSafe(work))));
}

/// What is in scratch space, until its position is passed.
#[derive(Default)]
struct KeptFrames {
    frames: HashMap<FrameRef, Arc<OpenFrame>>,
    by_position: BTreeSet<(u64, FrameRef)>,
    overhead_bytes: usize,
}

impl KeptFrames {
    fn insert(&mut self, at: FrameRef, frame: Arc<OpenFrame>, until: u64) {
        self.overhead_bytes += frame.overhead_bytes();
        self.overhead_bytes -= self.frames.insert(at, frame).map_or(0, |earlier| earlier.overhead_bytes());
        self.by_position.insert((until, at));
    }

    fn drop_passed(&mut self, position: u64) {
        while let Some(&(until, at)) = self.by_position.first()
            && until <= position
        {
            self.by_position.pop_first();
            self.overhead_bytes -= self.frames.remove(&at).map_or(0, |frame| frame.overhead_bytes());
        }
    }
}
