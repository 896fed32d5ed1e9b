//! One host's backup, from its check-in to its commit.

use std::time::Duration;

use holdfast_engine::backup::{PackSize, TREE_FRAME_BYTES, TREE_PACK_BYTES};
use holdfast_engine::segments::lay_out_list;
use holdfast_engine::{Client, Error, Result};
use holdfast_protocol::api::{
    CheckIn, FetchPlacement, GetKeyNotice, JobEvent, JobOutcome, JobReport, JobRun, Lease, Lookup, Machine, OpenLease,
    ReportJobs, STACK_LOOKUP_BYTES,
};
use holdfast_protocol::list::SegmentRef;
use holdfast_protocol::pack::Pack;
use holdfast_protocol::records::{Contents, Stats};
use holdfast_protocol::{Array, Digest, FrameSet, PackId, PackKind, RunId, SnapshotId, Timestamp};

use super::files::{Files, StoredFrame};
use super::packs::{NewFrame, Packer, WeighedPack, new_frames, sealed};
use super::uploader::Uploader;
use crate::actors;

// Assumed.
const READ_BYTES_PER_SECOND: f64 = 200e6;
const FILE_BYTES: u64 = 256 << 10;
/// The tree of a backup's new data is this many times smaller than the data.
const DATA_PER_TREE_BYTE: u64 = 1500;
/// The folders above what is new change too.
const LEAST_TREE_BYTES: u64 = 16 << 10;
const ROOT_BYTES: usize = 256;

/// What a host's cache says of its last backup.
struct Parent {
    snapshot: SnapshotId,
    segments: Vec<SegmentRef>,
    pack_bytes: u64,
}

pub struct Host {
    /// It is also its token.
    pub name: String,
    files: Files,
    check_ins: u64,
    parent: Option<Parent>,
}

impl Host {
    pub fn new(name: String, files: Files) -> Self {
        Self { name, files, check_ins: 0, parent: None }
    }

    pub fn back_up(&mut self, client: &Client) -> Result<SnapshotId> {
        self.check_in(client)?;
        let id = RunId::from_slice(&u128::from(self.check_ins).to_be_bytes()).expect("it has a run's length");
        let run = JobRun { id, started: host_time(), ended: None, outcome: JobOutcome::Running, snapshot: None };
        report(client, run)?;
        client.call(&GetKeyNotice {})?;
        client.call(&FetchPlacement {})?;
        let parent = self.parent.as_ref();
        let lease = client.call(&OpenLease { parent: parent.map(|parent| parent.snapshot) })?;
        if parent.is_some() && !(lease.parent_pinned && lease.quarantined.is_empty()) {
            return Err(Error::Refused("the vault no longer offers all of the host's last snapshot".to_owned()));
        }

        let pack_size = PackSize::new(lease.pack_bytes().into(), parent.map(|parent| parent.pack_bytes));
        let mut uploader = Uploader::new(client, &lease, pack_size);
        let new_bytes = self.files.new_bytes();
        let mut packs = store_data(client, &lease, new_bytes, &mut uploader)?;
        packs.extend(store_tree(&lease, new_bytes, &mut uploader)?);
        let files = self.files.with(packs);
        let inherited = parent.map_or(&[][..], |parent| &parent.segments);
        let segments = store_list(&lease, &files.frames(), inherited, &mut uploader)?;

        let stats = Stats {
            files: files.bytes.div_ceil(FILE_BYTES),
            bytes: files.bytes,
            read_files: new_bytes.div_ceil(FILE_BYTES),
            read_bytes: new_bytes,
            new_bytes,
            stored_bytes: uploader.stored_bytes,
            ..Stats::default()
        };
        let (source, root) = (Array([1; 16]), sealed(ROOT_BYTES));
        uploader.commit(Contents {
            source,
            tags: Vec::new(),
            stats,
            segments: segments.clone(),
            root,
            format: Default::default(),
        })?;
        let snapshot = lease.id.snapshot();
        self.parent = Some(Parent { snapshot, segments, pack_bytes: uploader.pack_size.bytes() });
        self.files = files;
        let ended = Some(host_time());
        report(client, JobRun { ended, outcome: JobOutcome::Complete, snapshot: Some(snapshot), ..run })?;
        Ok(snapshot)
    }

    fn check_in(&mut self, client: &Client) -> Result<()> {
        let id = Digest::of(self.name.as_bytes());
        let machine = Machine { name: self.name.clone(), id: Some(id), place: id };
        let token = Digest::of(format!("{} {}", self.name, self.check_ins).as_bytes());
        self.check_ins = client.call(&CheckIn { machine, count: self.check_ins, token })?.count;
        Ok(())
    }
}

/// The vault corrects a host's clock, so any start will do.
fn host_time() -> Timestamp {
    Timestamp(actors::now().as_millis() as i64)
}

fn report(client: &Client, run: JobRun) -> Result<()> {
    let reports = vec![JobReport { job: "daily".to_owned(), event: JobEvent::Run(run) }];
    client.call(&ReportJobs { now: host_time(), reports, schedules: Vec::new() }).map(drop)
}

/// Reads the new data a group at a time, asks whether the vault has it, and uploads it. Returns each pack's frames.
fn store_data(client: &Client, lease: &Lease, bytes: u64, uploader: &mut Uploader) -> Result<Vec<Vec<StoredFrame>>> {
    let mut packer = Packer::new(lease.id, PackKind::Data);
    let mut frames = new_frames(bytes, lease.settings).peekable();
    while frames.peek().is_some() {
        let group = Vec::from_iter(frames.by_ref().take(STACK_LOOKUP_BYTES.div_ceil(lease.settings.frame_bytes())));
        let group_bytes: u64 = group.iter().map(|frame| frame.bytes).sum();
        actors::sleep(Duration::from_secs_f64(group_bytes as f64 / READ_BYTES_PER_SECOND));
        if !lease.empty {
            let chunks = group.iter().flat_map(|frame| &frame.chunks).copied().collect();
            if client.call(&Lookup { lease: lease.id, chunks })?.iter().any(Option::is_some) {
                return Err(Error::Refused("the vault offers a chunk that nobody has stored".to_owned()));
            }
        }
        for frame in group {
            packer.add(frame, uploader.pack_size.bytes()).map(|pack| uploader.upload(pack)).transpose()?;
        }
        uploader.tick()?;
    }
    packer.close().map(|pack| uploader.upload(pack)).transpose()?;
    Ok(packer.closed)
}

fn store_tree(lease: &Lease, new_bytes: u64, uploader: &mut Uploader) -> Result<Vec<Vec<StoredFrame>>> {
    let mut packer = Packer::new(lease.id, PackKind::Tree);
    let mut bytes_left = LEAST_TREE_BYTES + new_bytes / DATA_PER_TREE_BYTE;
    while bytes_left > 0 {
        let frame = NewFrame { bytes: bytes_left.min(TREE_FRAME_BYTES as u64), chunks: Vec::new() };
        bytes_left -= frame.bytes;
        packer.add(frame, TREE_PACK_BYTES as u64).map(|pack| uploader.upload(pack)).transpose()?;
    }
    packer.close().map(|pack| uploader.upload(pack)).transpose()?;
    Ok(packer.closed)
}

/// Uploads the segments of the frame list that the parent lacks.
fn store_list(
    lease: &Lease,
    frames: &FrameSet,
    inherited: &[SegmentRef],
    uploader: &mut Uploader,
) -> Result<Vec<SegmentRef>> {
    let inherited = |hash| inherited.iter().find(|segment| segment.hash == hash).copied();
    let pack_id = |number| Ok(PackId::new(lease.id, PackKind::List, number).expect("a lease has ids enough"));
    let layout = lay_out_list(frames, inherited, pack_id)?;
    for (id, segments) in layout.packs {
        let pack = Pack::of_plain_frames(id, segments);
        uploader.upload(WeighedPack { bytes: pack.length(), pack })?;
    }
    Ok(layout.segments)
}
