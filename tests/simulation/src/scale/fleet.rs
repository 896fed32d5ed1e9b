//! A synthetic fleet's backups, sent through the real API. A frame is one byte long, and a pack lists one chunk.

use holdfast_engine::{Client, Result, Transport};
use holdfast_protocol::api::{
    Checkpoint, Forget, MAX_CHECKPOINT_PACKS, OpenLease, Progress, SetPolicy, SignUploads, SnapshotRef, Upload,
};
use holdfast_protocol::list::{self, SegmentRef};
use holdfast_protocol::pack::{Checksum, Pack, PackWriter};
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::{Contents, Settings, Stats};
use holdfast_protocol::{Array, ChunkId, Digest, FrameRef, FrameSet, LeaseId, PackId, PackKind, Seconds};

use crate::setup::{self, Connection};

pub const SNAPSHOTS_PER_HOST: usize = 10;
const FRAMES_PER_PACK: u16 = 8;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub hosts: usize,
    pub packs_per_snapshot: u32,
}

impl Fleet {
    /// Each snapshot needs its own packs and those of the ones before it, but for the first. That is forgotten, and
    /// leaves a quarter of every fifth pack in use, so that there is something to delete and to compact.
    pub(super) fn fill(self, owner: &Connection) -> Result<()> {
        let client = setup::client(owner.clone());
        owner.create_vault(Settings::default(), self.hosts)?;
        client
            .call(&SetPolicy { host: None, policy: Some(Policy { all: Seconds::days(999), ..Policy::default() }) })?;
        for connection in (0..self.hosts).map(|host| owner.as_host(host)) {
            let mut frames = FrameSet::default();
            let first = self.back_up(&connection, &mut frames)?;
            frames = frames.iter().filter(|at| at.frame < 2 && at.pack.0[15] % 5 == 0).collect();
            (1..SNAPSHOTS_PER_HOST).try_for_each(|_| self.back_up(&connection, &mut frames).map(drop))?;
            client.call(&Forget { snapshots: vec![first] })?;
        }
        Ok(())
    }

    fn back_up(self, connection: &Connection, frames: &mut FrameSet) -> Result<SnapshotRef> {
        let client = setup::client(connection.clone());
        let lease = client.call(&OpenLease { parent: None })?;
        let id = |kind, number| PackId::new(lease.id, kind, number).expect("the number is small");
        let mut packs =
            Vec::from_iter((0..self.packs_per_snapshot).map(|number| data_pack(id(PackKind::Data, number))));
        frames.extend(
            packs.iter().flat_map(|&(pack, _)| (0..FRAMES_PER_PACK).map(move |frame| FrameRef { pack, frame })),
        );
        let pack = id(PackKind::List, 0);
        let lists = list::cut(frames);
        let segment =
            |(frame, bytes): (u16, &Vec<u8>)| SegmentRef { hash: Digest::of(bytes), at: FrameRef { pack, frame } };
        let segments = (0..).zip(&lists).map(segment).collect();
        packs.push((pack, Pack::of_plain_frames(pack, lists).into_bytes()));

        let source = Array([0; 16]);
        let stats = Stats::default();
        let root = setup::sealed();
        let mut commit = Some(Contents { source, tags: Vec::new(), stats, segments, root, format: Default::default() });
        let mut batches = (0..).zip(packs.chunks(MAX_CHECKPOINT_PACKS)).peekable();
        while let Some((number, batch)) = batches.next() {
            upload(&client, connection, lease.id, batch)?;
            let packs = batch.iter().map(|(id, _)| *id).collect();
            let commit = commit.take_if(|_| batches.peek().is_none());
            if let Progress::Failed(error) = client.call(&Checkpoint { lease: lease.id, number, packs, commit })? {
                return Err(error.into());
            }
        }
        Ok(SnapshotRef { host: lease.host.id, id: lease.id.snapshot() })
    }
}

fn upload(client: &Client, connection: &Connection, lease: LeaseId, packs: &[(PackId, Vec<u8>)]) -> Result<()> {
    let upload = |(pack, bytes): &(PackId, Vec<u8>)| Upload {
        pack: *pack,
        length: bytes.len() as u64,
        checksum: Checksum::of(bytes),
    };
    let signed = client.call(&SignUploads { lease, packs: packs.iter().map(upload).collect() })?;
    Ok(signed.iter().zip(packs).try_for_each(|(signed, (_, bytes))| connection.put(signed, &[bytes]))?)
}

pub(super) fn data_pack(id: PackId) -> (PackId, Vec<u8>) {
    let mut writer = PackWriter::new(id, 0);
    let key = setup::sealed();
    let mut chunk = ChunkId::from_slice(&Digest::of(&id.0).0[..ChunkId::LEN]);
    for number in 0..FRAMES_PER_PACK {
        writer.add(number, Some(&key), vec![0], Vec::from_iter(chunk.take()));
    }
    (id, writer.finish().into_bytes())
}
