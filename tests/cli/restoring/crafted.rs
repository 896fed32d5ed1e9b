//! An enrolled host can store any tree. A restore refuses what is wrong in it by name, and restores the rest.

use std::sync::Arc;

use holdfast_engine::frame::Chunks;
use holdfast_engine::keys::HostKeys;
use holdfast_engine::tree::{ChunkRef, Entry, Extent, Head, Kind, Meta, Root, Slice, SlicedChunk, TreePath};
use holdfast_engine::{Client, Http, Listener, Report, Transport};
use holdfast_protocol::api::{Checkpoint, Lease, OpenLease, Progress, SignUploads, Upload};
use holdfast_protocol::list::{self, SegmentRef};
use holdfast_protocol::pack::{Checksum, Pack, PackWriter};
use holdfast_protocol::records::Contents;
use holdfast_protocol::{Array, ChunkId, Digest, FrameRef, FrameSet, PackId, PackKind, Place, Token};
use holdfast_test_support::{FaultyServer, Machine, files_in};

struct SilentListener;

impl Listener for SilentListener {
    fn missed(&self, _: &TreePath, _: &str) {}
    fn warning(&self, _: &str) {}
}

/// A host that builds its packs by hand.
struct Host {
    http: Arc<Http>,
    client: Client,
    keys: HostKeys,
    lease: Lease,
    frames: Vec<FrameRef>,
}

impl Host {
    fn of(machine: &Machine, server: &FaultyServer) -> Self {
        let enrolment = machine.path(format!("home/config/{}.json", server.url.rsplit('/').next().unwrap()));
        let enrolment: serde_json::Value = serde_json::from_slice(&std::fs::read(enrolment).unwrap()).unwrap();
        let token: Token = serde_json::from_value(enrolment["token"].clone()).unwrap();
        let http = Arc::new(Http::new(&server.url, token));
        let client = Client::new(http.clone(), Report::new(Arc::new(SilentListener)));
        let (keys, lease) = (
            serde_json::from_value(enrolment["keys"].clone()).unwrap(),
            client.call(&OpenLease { parent: None }).unwrap(),
        );
        Self { http, client, keys, lease, frames: Vec::new() }
    }

    fn next_frame(&self, kind: PackKind) -> FrameRef {
        FrameRef { pack: PackId::new(self.lease.id, kind, self.frames.len() as u32).unwrap(), frame: 0 }
    }

    fn upload(&mut self, at: FrameRef, bytes: &[u8]) {
        let packs = vec![Upload { pack: at.pack, length: bytes.len() as u64, checksum: Checksum::of(bytes) }];
        self.http.put(&self.client.call(&SignUploads { lease: self.lease.id, packs }).unwrap()[0], &[bytes]).unwrap();
        self.frames.push(at);
    }

    fn store(&mut self, kind: PackKind, id: ChunkId, bytes: &[u8]) -> ChunkRef {
        let (at, mut chunks) = (self.next_frame(kind), Chunks::default());
        let ((key, sealed_key), slot) = (self.keys.new_pack_key(at.pack).unwrap(), chunks.push(bytes));
        let (frame, mut writer) = (chunks.seal(key.frame(at), 1), PackWriter::new(at.pack, 0));
        writer.add(0, Some(&sealed_key), frame, Vec::from_iter((kind == PackKind::Data).then_some(id)));
        self.upload(at, &writer.finish().into_bytes());
        ChunkRef { id, length: bytes.len() as u32, place: Place { pack: at.pack, frame: 0, slot } }
    }

    fn chunk(&mut self, bytes: &[u8]) -> ChunkRef {
        self.store(PackKind::Data, self.keys.dedup().chunk_id(bytes), bytes)
    }

    fn commit(mut self, entries: &[Entry]) {
        let mut node = vec![0];
        entries.iter().for_each(|entry| minicbor::encode(entry, &mut node).unwrap());
        let tree = self.store(PackKind::Tree, self.keys.dedup().node_id(&node), &node);
        let (at, list) = (self.next_frame(PackKind::List), list::cut(&FrameSet::from_iter(self.frames.clone())));
        self.upload(at, &Pack::of_plain_frames(at.pack, list.clone()).into_bytes());
        let (segments, Lease { id, host, .. }) = (vec![SegmentRef { hash: Digest::of(&list[0]), at }], self.lease);
        let (snapshot, started, list) = (id.snapshot(), id.opened(), list::hash(&segments));
        let root = Root {
            missed: Default::default(),
            rules: None,
            snapshot,
            host: host.id,
            host_name: host.name,
            tags: Vec::new(),
            started,
            list,
            tree,
            paths: Vec::new(),
        };
        let root = root.seal(&self.keys).unwrap();
        let commit = Some(Contents {
            source: Array([0; 16]),
            tags: Vec::new(),
            stats: Default::default(),
            segments,
            root,
            format: entries.iter().map(Entry::format).max().unwrap_or_default(),
        });
        let packs = self.frames.iter().map(|at| at.pack).collect();
        let progress = self.client.call(&Checkpoint { lease: id, number: 0, packs, commit }).unwrap();
        assert!(matches!(progress, Progress::Committed { .. }), "{progress:?}");
    }
}

fn entry(names: &[&str], kind: Kind, extents: &[Extent]) -> Entry {
    let path = TreePath::from_names(names.iter().map(|name| name.as_bytes()));
    Entry {
        extents: extents.to_vec(),
        ..Entry::new(path, Head { kind, meta: Meta { mode: 0o700, ..Meta::default() } })
    }
}

#[test]
fn a_crafted_snapshot_is_refused_by_name() {
    let mut machine = Machine::with_vault();
    let server = FaultyServer::of(&mut machine);
    let mut host = Host::of(&machine, &server);
    let (chunk, bomb) = (host.chunk(b"contents"), host.chunk(&vec![0; 32 << 20]));
    let (good, absolute) = ([Extent::Chunk(chunk)], machine.path("source/absolute"));
    host.commit(&[
        entry(&["..", "source", "escaped"], Kind::File, &good),
        entry(&[absolute.to_str().unwrap()], Kind::File, &good),
        entry(&["bomb"], Kind::File, &[Extent::Chunk(bomb)]),
        entry(&["endless"], Kind::File, &[Extent::Hole(u64::MAX), good[0].clone()]),
        entry(&["good"], Kind::File, &good),
        entry(&["link"], Kind::Symlink(b"../source".to_vec()), &[]),
        entry(&["link", "below"], Kind::File, &good),
        entry(&["long"], Kind::File, &[Extent::Chunk(ChunkRef { length: u32::MAX, ..chunk })]),
        entry(&["twice"], Kind::File, &good),
        entry(&["twice"], Kind::Symlink(b"../source".to_vec()), &[]),
    ]);
    // The second run meets what the first left.
    for _ in 0..2 {
        let ran = machine.run("restore latest --target out --verify").exits(3).says("7 paths missed");
        let names = ["/escaped: ", "/absolute: ", "/bomb: ", "/endless: ", "/link/below: ", "/long: ", "/twice: "];
        names.into_iter().fold(ran, |ran, name| ran.says(name)).says("inflates to at most");
        assert_eq!(
            files_in(&machine.path("out")),
            ["good", "link", "twice"].map(|name| machine.path("out").join(name))
        );
        assert!(files_in(&machine.path("source")).is_empty());
    }
}

#[test]
fn slices_of_sound_chunks_that_make_other_bytes_are_found_by_name() {
    let mut machine = Machine::with_vault();
    let server = FaultyServer::of(&mut machine);
    let mut host = Host::of(&machine, &server);
    let (old, new, whole) = (host.chunk(b"one two three"), host.chunk(b"2"), host.chunk(b"one 2 three"));
    let sliced = |second_start| {
        let parts = [(old, 0, 4), (new, 0, 1), (old, second_start, 6)];
        let slices = parts.map(|(chunk, start, length)| Slice { chunk, start, length });
        [Extent::Sliced(SlicedChunk::new(whole.id, slices).unwrap())]
    };
    host.commit(&[
        entry(&["right"], Kind::File, &sliced(7)),
        entry(&["whole"], Kind::File, &[Extent::Chunk(whole)]),
        entry(&["wrong"], Kind::File, &sliced(6)),
    ]);
    machine.run("verify --deep").exits(4).says("/wrong").says("slices do not match");
    machine.run("restore latest --target out").exits(3).says("/wrong: ");
    assert_eq!(files_in(&machine.path("out")), ["right", "whole"].map(|name| machine.path("out").join(name)));
    assert_eq!(std::fs::read(machine.path("out/right")).unwrap(), b"one 2 three");
}

#[test]
fn a_drill_of_a_crafted_snapshot_writes_only_plain_files_within_its_budget() {
    let mut machine = Machine::with_vault();
    let server = FaultyServer::of(&mut machine);
    let commit = |entries: &dyn Fn(&[Extent]) -> Vec<Entry>| {
        let mut host = Host::of(&machine, &server);
        let good = [Extent::Chunk(host.chunk(b"contents"))];
        host.commit(&entries(&good));
    };
    let long = "x".repeat(300) + ".txt";
    commit(&|good| {
        let mut privileged = entry(&["set-id"], Kind::File, good);
        privileged.head.as_mut().unwrap().meta.mode = 0o6777;
        vec![
            entry(&["a"; 100], Kind::File, good),
            entry(&["device"], Kind::BlockDevice(8, 0), &[]),
            entry(&["link"], Kind::Symlink(b"/".to_vec()), &[]),
            privileged,
            entry(&[&long], Kind::File, good),
        ]
    });
    let check = r#"sh -c 'find "$0" ! -type d ! -name errors -printf "%y %m %P\n" | sort >found'"#;
    machine.command(["drill", "--host", "first", "--check-folder", "--check", check]).run().exits(0);
    let found = std::fs::read_to_string(machine.path("found")).unwrap();
    assert_eq!(found, "f 600 files/set-id\nf 600 renamed/1\nf 600 renamed/2.txt\n");

    commit(&|good| vec![entry(&["sparse"], Kind::File, &[Extent::Hole(1 << 60), good[0].clone()])]);
    let drilled = machine.run("drill --budget 8K --json").exits(0).json();
    assert_eq!(drilled["bytes"], 8192);
    machine.run("drill --budget 2E").exits(1).says("too little for a sample of 1.00 EiB");

    commit(&|good| vec![entry(&["..", "source", "escaped"], Kind::File, good), entry(&["good"], Kind::File, good)]);
    machine.run("drill").exits(4).says("could lead outside its folder");
    assert!(files_in(&machine.path("source")).is_empty());
}
