//! Bundles in an archive replica, and which of a copied pack's generations counts.

use holdfast_control::ports::{ListedVersion, Tiers};
use holdfast_control::{Caller, Control};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::list::{self, SegmentRef};
use holdfast_protocol::pack::{self, Checksum, Footer, Pack, PackWriter};
use holdfast_protocol::records::*;
use holdfast_protocol::tiers::{StorageClass, ThawSpeed};
use holdfast_protocol::*;

use crate::harness::*;

fn archive(seed: u64) -> Rig {
    let memory = Memory::new(seed);
    let rig = Rig { control: Control::new(memory.ports(), tiny_steps()), memory };
    let settings = Settings { storage_class: StorageClass::DeepArchive, ..creation().settings };
    rig.admin(CreateVault { settings, ..creation() });
    rig
}

/// File 12 is frame 2 of the source's pack 1.
fn place(file: u32) -> Place {
    let pack = PackId::new(LeaseId([1; 12]), PackKind::Data, file / 10).unwrap();
    Place { pack, frame: (file % 10) as u16, slot: 0 }
}

/// Its last frame makes two such packs long enough for Deep Archive.
fn write_pack(id: PackId, generation: u32, files: &[u32]) -> Pack {
    let mut writer = PackWriter::new(id, generation);
    let frames = files.iter().map(|&file| (place(file).frame, content(file), vec![chunk(file)]));
    for (number, stored, chunks) in frames.chain([(9, vec![9; 256 << 10], Vec::new())]) {
        writer.add(number, Some(&sealed()), stored, chunks);
    }
    writer.finish()
}

fn lay_out(id: PackId, generation: u32, files: &[u32]) -> Vec<u8> {
    write_pack(id, generation, files).into_bytes()
}

struct Copying<'a> {
    rig: &'a Rig,
    at: SnapshotRef,
    lease: CopyLease,
    packs: Vec<PackId>,
    checkpoints: u32,
}

impl<'a> Copying<'a> {
    fn begin(rig: &'a Rig, snapshot: u8) -> Self {
        let at = SnapshotRef { host: HostId([snapshot; 8]), id: SnapshotId([snapshot; 16]) };
        let begin = BeginCopy {
            imported: None,
            snapshot: at,
            host_name: format!("host {snapshot}"),
            time: rig.now(),
            order: None,
            tags: None,
            through: None,
        };
        Self { rig, at, lease: rig.admin(begin).unwrap(), packs: Vec::new(), checkpoints: 0 }
    }

    fn sign(
        &self,
        pack: PackId,
        bytes: &[u8],
        members: &[PackId],
        carries: Option<PackId>,
    ) -> Result<Signed, ApiError> {
        let upload = Upload { pack, length: bytes.len() as u64, checksum: Checksum::of(bytes) };
        self.rig.call(
            Caller::Owner,
            SignCopy { lease: self.lease.id, upload, carries_for: carries, members: members.into() },
        )
    }

    fn upload(&mut self, pack: PackId, bytes: &[u8], members: &[PackId], carries: Option<PackId>) {
        self.rig.memory.bucket.put_signed(&self.sign(pack, bytes, members, carries).unwrap(), bytes).unwrap();
        self.packs.push(pack);
    }

    fn alone(mut self, files: &[u32]) -> Self {
        let pack = place(files[0]).pack;
        self.upload(pack, &lay_out(pack, self.lease.generation, files), &[], None);
        self
    }

    fn carry(mut self, files: &[u32]) -> Self {
        let carrier = PackId::new(self.lease.id, PackKind::Data, 1).unwrap();
        self.upload(carrier, &lay_out(carrier, 0, files), &[], Some(place(files[0]).pack));
        self
    }

    fn lay_out_bundle(&self, files: &[u32]) -> (PackId, Vec<u8>, Vec<PackId>) {
        let id = PackId::new(self.lease.id, PackKind::Bundle, self.packs.len() as u32).unwrap();
        let mut writer = PackWriter::new(id, self.lease.generation);
        for files in files.chunk_by(|a, b| a / 10 == b / 10) {
            writer.add_member(write_pack(place(files[0]).pack, self.lease.generation, files));
        }
        let (footer, bytes) = writer.finish().into_footer_and_bytes();
        (id, bytes, footer.members)
    }

    fn bundle(mut self, files: &[u32]) -> Self {
        let (id, bytes, members) = self.lay_out_bundle(files);
        self.upload(id, &bytes, &members, None);
        self
    }

    fn checkpoint(&mut self, commit: Option<Contents>) -> Progress {
        let (number, packs) = (self.checkpoints, std::mem::take(&mut self.packs));
        self.checkpoints += 1;
        self.rig.admin(CheckpointCopy(Checkpoint { lease: self.lease.id, number, packs, commit }))
    }

    fn commit(mut self, files: &[u32]) -> Saved {
        let segment = list::cut(&files.iter().map(|&file| place(file).frame_ref()).collect()).remove(0);
        let pack = PackId::new(LeaseId([self.at.id.0[0]; 12]), PackKind::List, 0).unwrap();
        let mut writer = PackWriter::new(pack, self.lease.generation);
        writer.add(0, None, segment.clone(), Vec::new());
        self.upload(pack, &writer.finish().into_bytes(), &[], None);
        assert_eq!(self.checkpoint(None), Progress::Accepted);
        let segments = vec![SegmentRef { hash: Digest::of(&segment), at: FrameRef { pack, frame: 0 } }];
        let (source, tags, stats) = (Array([0; 16]), Vec::new(), Stats::default());
        let committed = self.checkpoint(Some(Contents {
            source,
            tags,
            stats,
            segments: segments.clone(),
            root: sealed(),
            format: Default::default(),
        }));
        assert!(matches!(committed, Progress::Committed { .. }), "{committed:?}");
        Saved { at: self.at, files: files.iter().map(|&file| (file, place(file))).collect(), segments }
    }
}

fn stored(rig: &Rig, kind: PackKind) -> Vec<ListedVersion> {
    let mut all = rig.stored(paths::PACKS);
    all.retain(|stored| paths::parse_pack(&stored.path).unwrap().0.kind() == Some(kind));
    all
}

fn thaw_all(rig: &Rig) {
    for stored in rig.stored(paths::PACKS) {
        rig.memory.bucket.thaw(&key(&stored.path), &stored.version, ThawSpeed::Standard).unwrap();
    }
    rig.wait(1);
}

fn recover_frozen(rig: &Rig) -> Report {
    rig.wait(9);
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER)
}

/// Long enough for all that can be deleted to go.
fn settle(rig: &Rig) {
    for _ in 0..5 {
        rig.wait(7);
        rig.run(Task::Renew);
        rig.run(MAINTAIN);
    }
}

#[track_caller]
fn assert_lasts(rig: &Rig, snapshots: &[&Saved]) {
    settle(rig);
    assert!(!rig.run(VERIFY).found_damage());
    thaw_all(rig);
    assert!(snapshots.iter().all(|saved| rig.restores(saved)));
}

#[test]
fn a_bundle_takes_one_request_to_lock_and_one_to_thaw_however_many_packs_it_holds() {
    let requests = |members: u32| {
        let (rig, files) = (archive(1), Vec::from_iter((1..=members).map(|pack| pack * 10)));
        let saved = Copying::begin(&rig, 1).bundle(&files).commit(&files);
        let bundle = stored(&rig, PackKind::Bundle).remove(0);
        assert_eq!(rig.memory.bucket.class(&key(&bundle.path), &bundle.version), StorageClass::DeepArchive);
        rig.wait(3);
        rig.memory.environment.take_calls();
        let mut renewal = rig.schedule("renew");
        while let Some(shards) = renewal.plan() {
            for shard in shards {
                rig.memory.environment.advance(Seconds(1));
                renewal.work(&[shard]);
            }
        }
        let (_, lock) = rig.memory.bucket.all_versions(VAULT).into_iter().find(|(found, _)| *found == bundle).unwrap();
        let claimed = rig.listed(&saved).unwrap().locked_until;
        assert!(lock >= Some(claimed) && claimed >= rig.now() + Seconds::days(9));
        let packs = saved.files.values().map(|place| place.pack).collect();
        let found = rig.admin(Thaw { packs, speed: Some(ThawSpeed::Bulk) });
        assert!(found.iter().all(|found| found.map(|found| found.length) == bundle.length));
        let calls = rig.memory.environment.take_calls();
        assert_eq!(rig.memory.table.contents().chunks.len(), files.len());
        (calls["objects.extend_lock"], calls["objects.thaw"])
    };
    // The bundle and the frame list, each perhaps with their manifest; the record, the config, the keyring and the log.
    for members in [2, pack::MAX_BUNDLE_MEMBERS as u32] {
        assert!(matches!(requests(members), (7 | 8, 1)), "{:?}", requests(members));
    }
}

#[test]
fn a_bundle_stays_while_any_member_is_needed_and_then_goes() {
    let rig = archive(1);
    let first = Copying::begin(&rig, 1).bundle(&[10, 20, 30]).commit(&[10, 20, 30]);
    let second = Copying::begin(&rig, 2).commit(&[20]);
    rig.forget(&first);
    assert_lasts(&rig, &[&second]);
    assert!(rig.admin(Locate { packs: vec![place(10).pack] })[0].is_none());
    assert!(!recover_frozen(&rig).found_damage());
    assert_lasts(&rig, &[&second]);
    let stored_bytes: u64 = rig.stored(paths::PACKS).iter().filter_map(|stored| stored.length).sum();
    assert_eq!(rig.run(MAINTAIN).totals.pack_bytes, stored_bytes);
    rig.forget(&second);
    settle(&rig);
    assert_eq!(rig.stored(paths::PACKS), []);
}

#[test]
fn a_bundle_that_is_missing_damages_the_snapshots_that_need_a_member() {
    let rig = archive(1);
    let saved = Copying::begin(&rig, 1).bundle(&[10, 20]).commit(&[20]);
    let bundle = stored(&rig, PackKind::Bundle).remove(0);
    rig.memory.bucket.lose(&key(&bundle.path), &bundle.version);
    rig.wait(3);
    let claimed = rig.listed(&saved).unwrap().locked_until;
    assert!(rig.run(Task::Renew).found_damage());
    assert_eq!(rig.listed(&saved).unwrap().locked_until, claimed);
    assert_eq!(rig.run(VERIFY).damaged_snapshots[0].snapshot, saved.at);
    let again = Copying::begin(&rig, 2).carry(&[20]).commit(&[20]);
    assert!(rig.restores(&saved) && rig.restores(&again));
}

#[test]
fn a_pack_that_came_again_is_recovered_from_where_it_came_last() {
    for (seed, is_bundled) in (1..5).zip([true, false].into_iter().cycle()) {
        let rig = archive(seed);
        let first = Copying::begin(&rig, 1).bundle(&[10, 11, 20]).commit(&[10, 20]);
        let second = Copying::begin(&rig, 2).commit(&[20]);
        rig.forget(&first);
        settle(&rig);
        let copying = Copying::begin(&rig, 3);
        let third = if is_bundled { copying.bundle(&[12, 30]) } else { copying.alone(&[12]) }.commit(&[12]);
        assert!(!recover_frozen(&rig).found_damage());
        assert_lasts(&rig, &[&second, &third]);
    }
}

#[test]
fn a_member_that_needs_more_frames_leaves_its_bundle_to_the_others() {
    for seed in 1..3 {
        let rig = archive(seed);
        let first = Copying::begin(&rig, 1).bundle(&[10, 20, 30]).commit(&[10, 20, 30]);
        let second = Copying::begin(&rig, 2).carry(&[21]).commit(&[20, 21]);
        assert_lasts(&rig, &[&first, &second]);
        assert!(!recover_frozen(&rig).found_damage());
        assert_lasts(&rig, &[&first, &second]);
    }
}

#[test]
fn what_a_killed_copy_left_is_neither_taken_nor_reported_nor_kept() {
    for (seed, days) in (1..3).zip([0, 2].into_iter().cycle()) {
        let rig = archive(seed);
        Copying::begin(&rig, 1).bundle(&[10, 20]).alone(&[30]);
        let saved = Copying::begin(&rig, 1).bundle(&[11, 21, 31]).commit(&[11, 21, 31]);
        rig.wait(days);
        rig.memory.table.replace(Default::default());
        assert!(!rig.run(RECOVER).found_damage());
        assert_lasts(&rig, &[&saved]);
        assert_eq!((stored(&rig, PackKind::Bundle).len(), stored(&rig, PackKind::Data).len()), (1, 0));
    }
}

#[test]
fn a_bundle_that_recovery_cannot_read_is_kept_until_it_can() {
    for loses_manifest in [true, false] {
        let rig = archive(1);
        let saved = Copying::begin(&rig, 1).bundle(&[10, 20]).commit(&[20]);
        let manifest = stored(&rig, PackKind::Manifest).remove(0);
        // The last frame of the manifest is the last member's footer.
        let spoil = |bytes: &mut Vec<u8>| {
            let end = Footer::from_tail(bytes).unwrap().frames_end() as usize;
            bytes[if loses_manifest { end } else { end - 1 }] ^= 1;
        };
        rig.memory.bucket.damage(&key(&manifest.path), &manifest.version, spoil).unwrap();
        assert!(recover_frozen(&rig).found_damage());
        settle(&rig);
        let named = rig.run(MAINTAIN).damaged_objects.concat().contains(&stored(&rig, PackKind::Bundle)[0].path);
        assert_eq!(named, loses_manifest);
        thaw_all(&rig);
        rig.run(RECOVER);
        assert!(rig.restores(&saved));
        // From then on the catalog knows where the pack is, frozen or not.
        rig.wait(9);
        rig.run(RECOVER);
        settle(&rig);
        thaw_all(&rig);
        assert!(rig.restores(&saved));
    }
}

#[test]
fn a_bundle_cannot_bring_in_a_pack_that_it_was_not_signed_for() {
    let rig = archive(1);
    let saved = Copying::begin(&rig, 1).bundle(&[10, 20]).alone(&[30]).commit(&[10, 20, 30]);
    let mut copying = Copying::begin(&rig, 2);
    let (id, bytes, members) = copying.lay_out_bundle(&[11, 31, 41]);
    assert_eq!(copying.sign(id, &bytes, &members, None).unwrap_err().code, ErrorCode::Conflict);
    for members in [&[][..], &[members[2], members[2]], &[id]] {
        assert_eq!(copying.sign(id, &bytes, members, None).unwrap_err().code, ErrorCode::BadRequest);
    }
    copying.upload(id, &bytes, &members[2..], None);
    assert!(matches!(copying.checkpoint(None), Progress::Failed(error) if error.code == ErrorCode::Conflict));
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert_lasts(&rig, &[&saved]);
}

#[test]
fn recovery_takes_no_member_that_claims_to_be_a_revision() {
    for seed in 1..3 {
        let rig = archive(seed);
        // This pack is listed last, so recovery meets the bundle before it.
        let first = Copying::begin(&rig, 1).alone(&[2540]).commit(&[2540]);
        let second = Copying::begin(&rig, 2).carry(&[2541]).commit(&[2540, 2541]);
        let mut liar = Copying::begin(&rig, 3);
        let (id, generation) = (PackId::new(liar.lease.id, PackKind::Bundle, 0).unwrap(), liar.lease.generation);
        let mut bundle = PackWriter::new(id, generation);
        for member in [place(40).pack, place(2540).pack] {
            let mut own = PackWriter::new(member, generation);
            own.set_revision(generation);
            (0..2).for_each(|frame| own.add(frame, Some(&sealed()), vec![7], Vec::new()));
            bundle.add_member(own.finish());
        }
        liar.upload(id, &bundle.finish().into_bytes(), &[place(40).pack], None);
        recover_frozen(&rig);
        assert!(rig.admin(Locate { packs: vec![place(40).pack] })[0].is_none());
        assert_lasts(&rig, &[&first, &second]);
    }
}

#[test]
fn only_the_latest_copy_into_an_archive_may_bring_data() {
    let rig = archive(1);
    let (earlier, mut later) = (Copying::begin(&rig, 1), Copying::begin(&rig, 2));
    let (id, bytes, members) = earlier.lay_out_bundle(&[10, 20]);
    for (pack, members) in [(id, &members[..]), (members[0], &[])] {
        assert_eq!(earlier.sign(pack, &bytes, members, None).unwrap_err().code, ErrorCode::Conflict);
    }
    for first in [1, 31] {
        later = later.bundle(&Vec::from_iter((first..first + 24).map(|pack| pack * 10)));
    }
    assert!(matches!(later.checkpoint(None), Progress::Failed(error) if error.code == ErrorCode::TooLarge));
    let last = Copying::begin(&rig, 3).bundle(&[10, 20]);
    let generation = last.lease.generation;
    last.commit(&[10]);
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert!(Copying::begin(&rig, 4).lease.generation > generation);

    let ordinary = Rig::new();
    let (copying, mut backup) = (Copying::begin(&ordinary, 1), ordinary.begin("a", None));
    let ((id, bytes, members), minted) = (copying.lay_out_bundle(&[10, 20]), backup.new_pack_id(PackKind::Bundle));
    assert_eq!(copying.sign(id, &bytes, &members, None).unwrap_err().code, ErrorCode::BadRequest);
    assert_eq!(backup.sign(minted, &bytes).unwrap_err().code, ErrorCode::BadRequest);
}

#[test]
fn recovery_passes_over_the_late_upload_of_a_copy_that_another_displaced() {
    let rig = Rig::new();
    let (slow, pack) = (Copying::begin(&rig, 1), place(10).pack);
    let fewer = lay_out(pack, slow.lease.generation, &[10]);
    let signed = slow.sign(pack, &fewer, &[], None).unwrap();
    let saved = Copying::begin(&rig, 2).alone(&[10, 11]).commit(&[10, 11]);
    rig.memory.bucket.put_signed(&signed, &fewer).unwrap();
    assert!(!recover_frozen(&rig).found_damage());
    assert_lasts(&rig, &[&saved]);
}

#[test]
fn a_pack_that_recovery_could_not_read_outlasts_a_copy_of_some_of_its_frames() {
    let rig = Rig::new();
    let first = Copying::begin(&rig, 1).alone(&[10, 11]).commit(&[10, 11]);
    let original = stored(&rig, PackKind::Data).remove(0);
    for ListedVersion { path, version, .. } in [&original, &stored(&rig, PackKind::Manifest)[0]] {
        rig.memory.bucket.damage(&key(path), version, |bytes| *bytes.last_mut().unwrap() ^= 1).unwrap();
    }
    assert!(recover_frozen(&rig).found_damage());
    Copying::begin(&rig, 2).alone(&[10]).commit(&[10]);
    settle(&rig);
    assert!(stored(&rig, PackKind::Data).contains(&original));
    rig.forget(&first);
    settle(&rig);
    assert!(!stored(&rig, PackKind::Data).contains(&original));
}
