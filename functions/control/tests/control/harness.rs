//! A vault, and a host whose files are numbers: each is one chunk in a frame of its own.

use std::collections::BTreeMap;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use holdfast_control::ports::{Clock, ListedVersion, ObjectKey, PortError};
use holdfast_control::{Caller, Control, Options};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::list::{self, SegmentRef};
use holdfast_protocol::notice::KeyNotice;
use holdfast_protocol::pack::{Checksum, Pack, PackWriter};
use holdfast_protocol::records::*;
use holdfast_protocol::*;
use serde_json::{Value, json};

pub const VAULT: VaultId = VaultId([7; 8]);
pub const LOCK: Seconds = Seconds::days(8);
pub const MAINTAIN: Task = Task::Maintain { dry_run: false };
pub const VERIFY: Task = Task::Verify { read_all: true };
pub const RECOVER: Task = Task::Recover { read_only: false };

pub struct Rig {
    pub memory: Memory,
    pub control: Control,
}

#[derive(Clone)]
pub struct Saved {
    pub at: SnapshotRef,
    pub files: BTreeMap<u32, Place>,
    pub segments: Vec<SegmentRef>,
}

pub fn chunk(file: u32) -> ChunkId {
    ChunkId::from_slice(&Digest::of(&file.to_be_bytes()).0[..20]).unwrap()
}

pub fn content(file: u32) -> Vec<u8> {
    file.to_be_bytes().repeat(250)
}

pub fn key(path: &str) -> ObjectKey {
    ObjectKey { vault: VAULT, path: path.to_owned() }
}

pub fn sealed() -> Sealed {
    Sealed { key: 0, scope: Default::default(), enc: Array([0; 32]), ciphertext: Bytes(vec![0; 48]) }
}

pub fn keyring(serial: u32) -> SealedKeyring {
    let stretch = Argon2Params { memory_kib: 8, passes: 1, lanes: 1, salt: Array([0; 16]) };
    let by_passphrase = PassphraseSealed { stretch, ciphertext: Bytes(vec![1; 64]) };
    SealedKeyring {
        id: KeyringId([1; 16]),
        serial,
        by_passphrase,
        by_recovery_key: sealed(),
        people: Vec::new(),
        notice: None,
    }
}

/// With these keys, and signed by the key that `seed` makes.
pub fn signed_keyring(serial: u32, keys: &[u8], seed: u8) -> SealedKeyring {
    sign_keyring(keyring(serial), keys, seed)
}

pub fn sign_keyring(sealed: SealedKeyring, keys: &[u8], seed: u8) -> SealedKeyring {
    let signing = Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap();
    let notice = KeyNotice {
        addendum: None,
        keyring: sealed.digest(),
        signer: Array(signing.public_key().as_ref().try_into().unwrap()),
        keys: keys.iter().map(|&key| Array([key; 16])).collect(),
        parcel: Bytes(vec![2; 80]),
        signature: Array([0; 64]),
    };
    let signature = Array(signing.sign(&notice.message(sealed.id)).as_ref().try_into().unwrap());
    SealedKeyring { notice: Some(KeyNotice { signature, ..notice }), ..sealed }
}

pub fn creation() -> CreateVault {
    CreateVault { settings: Settings { lock: LOCK, ..Settings::default() }, keyring: keyring(0), policy: None }
}

/// Steps so small that every loop and every shard boundary is met.
pub fn tiny_steps() -> Options {
    Options {
        min_compaction_bytes: 0,
        step_time: Seconds(0),
        rows_per_step: 2,
        chunks_per_step: 2,
        bytes_per_step: 3000,
        packs_per_shard: 3,
        segments_per_shard: 2,
        hosts_per_shard: 1,
        ..Options::default()
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Memory::new(1), tiny_steps())
    }

    pub fn on(memory: Memory, options: Options) -> Self {
        Self::with_settings(memory, options, creation().settings)
    }

    pub fn with_settings(memory: Memory, options: Options, settings: Settings) -> Self {
        Self::created_by(memory, options, CreateVault { settings, ..creation() })
    }

    pub fn created_by(memory: Memory, options: Options, creation: CreateVault) -> Self {
        let rig = Self { control: Control::new(memory.ports(), options), memory };
        rig.admin(creation);
        for name in ["a", "b"] {
            rig.admin(AddHost { name: name.to_owned(), token: Digest::of(name.as_bytes()) });
        }
        rig
    }

    pub fn call<C: Call>(&self, caller: Caller, call: C) -> Result<C::Reply, ApiError> {
        loop {
            match self.control.call(VAULT, C::NAME, caller, &serde_json::to_vec(&call).unwrap()) {
                Err(error) if error.code == ErrorCode::Unavailable => {}
                reply => return reply.map(|reply| serde_json::from_slice(&reply).unwrap()),
            }
        }
    }

    pub fn admin<C: Call>(&self, call: C) -> C::Reply {
        self.call(Caller::Owner, call).unwrap()
    }

    pub fn refusal<C: Call>(&self, caller: Caller, call: C) -> ErrorCode {
        self.call(caller, call).err().expect("a refusal").code
    }

    pub fn now(&self) -> Timestamp {
        self.memory.environment.now()
    }

    pub fn wait(&self, days: u64) {
        self.memory.environment.advance(Seconds::days(days));
    }

    pub fn try_run(&self, task: Task) -> Run {
        let id = RunId(u128::from(self.memory.environment.random()).to_be_bytes());
        self.admin(StartRun { id, task })
    }

    pub fn run(&self, task: Task) -> Report {
        let run = self.try_run(task);
        assert_eq!(run.status, RunStatus::Completed, "{:?}", run.report.failures);
        run.report
    }

    /// Days on which the schedules run.
    pub fn run_schedules(&self, days: u64) {
        for _ in 0..days {
            self.wait(1);
            self.run(Task::Renew);
            self.run(MAINTAIN);
        }
    }

    pub fn snapshots(&self) -> Vec<ListedSnapshot> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page = self.admin(ListSnapshots::new(None, after));
            all.extend(page.snapshots);
            after = page.next;
            if after.is_none() {
                all.sort_by_key(|listed| listed.snapshot.order());
                return all;
            }
        }
    }

    pub fn listed(&self, saved: &Saved) -> Option<ListedSnapshot> {
        self.snapshots().into_iter().find(|listed| listed.reference() == saved.at)
    }

    pub fn forget(&self, saved: &Saved) {
        self.admin(Forget { snapshots: vec![saved.at] });
    }

    pub fn stored(&self, prefix: &str) -> Vec<ListedVersion> {
        let all = self.memory.bucket.all_versions(VAULT).into_iter().map(|(stored, _)| stored);
        all.filter(|stored| stored.path.starts_with(prefix)).collect()
    }

    pub fn begin<'a>(&'a self, host: &'a str, parent: Option<&Saved>) -> Backup<'a> {
        let lease = self.call(Caller::Bearer(host), OpenLease { parent: parent.map(|parent| parent.at.id) }).unwrap();
        let parent = parent.filter(|_| lease.parent_pinned).cloned();
        Backup { rig: self, host, lease, parent, files: BTreeMap::new(), packs: Vec::new(), minted: 0, checkpoints: 0 }
    }

    pub fn backup(&self, host: &str, parent: Option<&Saved>, files: impl IntoIterator<Item = u32>) -> Saved {
        self.memory.environment.advance(Seconds(1));
        let mut backup = self.begin(host, parent);
        backup.add(files);
        backup.commit().unwrap()
    }

    /// A backup of host `a`, which says what it likes of itself.
    pub fn backup_with_stats(&self, files: impl IntoIterator<Item = u32>, stats: Stats) -> Saved {
        self.memory.environment.advance(Seconds(1));
        let mut backup = self.begin("a", None);
        backup.add(files);
        let contents = Contents { stats, ..backup.contents() };
        backup.commit_with(contents).unwrap()
    }

    pub fn is_listed(&self, saved: &Saved) -> bool {
        self.listed(saved).is_some_and(|listed| listed.trashed.is_none())
    }

    pub fn fleet(&self) -> fleet::Fleet {
        fleet::Fleet::gather(|call| self.call(Caller::Owner, call)).unwrap()
    }

    /// The kinds of what `status --check` would report of the vault and of host `a`.
    pub fn problems(&self) -> Vec<&'static str> {
        let problems = self.fleet().problems().into_iter();
        problems.filter(|problem| problem.host.as_deref() != Some("b")).map(|problem| problem.kind).collect()
    }

    pub fn restores(&self, saved: &Saved) -> bool {
        let read = |(&file, place): (&u32, &Place)| {
            let location = self.admin(Locate { packs: vec![place.pack] }).pop().flatten()?;
            let frame = location.frames.iter().find(|frame| frame.number == place.frame)?;
            let bytes = with_retries(|| self.memory.bucket.get_signed(&location.get, frame.range())).ok()?;
            (bytes == content(file)).then_some(())
        };
        let has_list = |&segment: &SegmentRef| self.call(Caller::Owner, ReadSegment { segment }).is_ok();
        self.listed(saved).is_some()
            && saved.files.iter().all(|file| read(file).is_some())
            && saved.segments.iter().all(has_list)
    }

    /// Checks promise 3, and the snapshot's own claim, against the bucket.
    pub fn assert_locked(&self, saved: &Saved) {
        let claimed = self.listed(saved).unwrap().locked_until;
        assert!(claimed >= self.now() + LOCK);
        let packs =
            saved.files.values().map(|place| place.pack).chain(saved.segments.iter().map(|segment| segment.at.pack));
        let mut names: Vec<_> = packs.map(|pack| pack.to_string()).collect();
        names.extend([paths::CONFIG, paths::KEYS, &paths::snapshot(saved.at.id)].map(str::to_owned));
        let everything = self.memory.bucket.all_versions(VAULT);
        for name in names {
            let until = everything
                .iter()
                .filter(|(stored, _)| stored.path.contains(&name))
                .filter_map(|(_, until)| *until)
                .max();
            assert!(until >= Some(claimed) && until <= Some(self.now() + Seconds(LOCK.0 * 5 / 2)), "{name}");
        }
    }

    /// Runs a step until it has no more to do.
    pub fn steps(&self, step: &str, mut state: Value) -> Value {
        loop {
            assert!(state.to_string().len() < 16 << 10);
            let output = self.control.step(step, state).unwrap();
            if output["more"] != true {
                return output;
            }
            state = output["state"].clone();
        }
    }

    /// Starts a workflow as a schedule does.
    pub fn schedule<'a>(&'a self, workflow: &'a str) -> Execution<'a> {
        self.execute(workflow, json!({}))
    }

    pub fn execute<'a>(&'a self, workflow: &'a str, input: Value) -> Execution<'a> {
        Execution { rig: self, workflow, state: self.steps(&format!("{workflow}.start"), input)["state"].take() }
    }
}

pub struct Execution<'a> {
    rig: &'a Rig,
    workflow: &'a str,
    state: Value,
}

impl Execution<'_> {
    /// Plans the next round, and returns its shards.
    pub fn plan(&mut self) -> Option<Vec<Value>> {
        let mut output = self.rig.steps(&format!("{}.plan", self.workflow), self.state.take());
        self.state = output["state"].take();
        let items = holdfast_control::ports::Scratch::get(&*self.rig.memory.scratch, output["shards"]["key"].as_str()?);
        serde_json::from_slice(&items.unwrap()).ok()
    }

    /// Does one step of a plan, and returns whether it has more.
    pub fn plan_in_part(&mut self) -> bool {
        let mut output = self.rig.control.step(&format!("{}.plan", self.workflow), self.state.clone()).unwrap();
        if output["more"] == true {
            self.state = output["state"].take();
        }
        output["more"] == true
    }

    pub fn work(&self, shards: &[Value]) {
        shards.iter().for_each(|shard| drop(self.rig.steps(&format!("{}.work", self.workflow), shard.clone())));
    }

    /// A shard that fails leaves no outcome.
    pub fn work_or_skip(&self, shards: &[Value]) {
        let step = |state| self.rig.control.step(&format!("{}.work", self.workflow), state).ok();
        for shard in shards {
            let next = |output: &Value| (output["more"] == true).then(|| step(output["state"].clone()))?;
            std::iter::successors(step(shard.clone()), next).for_each(drop);
        }
    }

    /// Does so many rounds, and returns the shards of the last.
    pub fn rounds(&mut self, count: usize) -> Vec<Value> {
        (0..count).fold(Vec::new(), |_, _| self.plan().inspect(|shards| self.work(shards)).unwrap())
    }

    /// Does the rest, and returns the metrics.
    pub fn finish(mut self) -> BTreeMap<String, f64> {
        while let Some(shards) = self.plan() {
            self.work(&shards);
        }
        let output = self.rig.steps(&format!("{}.finish", self.workflow), self.state);
        let metric = |metric: &Value| (metric["name"].as_str().unwrap().to_owned(), metric["value"].as_f64().unwrap());
        output["metrics"].as_array().unwrap().iter().map(metric).collect()
    }
}

fn with_retries<T>(call: impl Fn() -> Result<T, PortError>) -> Result<T, PortError> {
    std::iter::repeat_with(call).find(|result| !matches!(result, Err(PortError::Transient(_)))).unwrap()
}

pub struct Backup<'a> {
    rig: &'a Rig,
    host: &'a str,
    pub lease: Lease,
    parent: Option<Saved>,
    pub files: BTreeMap<u32, Place>,
    pub packs: Vec<PackId>,
    minted: u32,
    checkpoints: u32,
}

impl Backup<'_> {
    pub fn call<C: Call>(&self, call: C) -> Result<C::Reply, ApiError> {
        self.rig.call(Caller::Bearer(self.host), call)
    }

    pub fn lookup(&self, file: u32) -> Option<Place> {
        self.call(Lookup { lease: self.lease.id, chunks: vec![chunk(file)] }).unwrap()[0]
    }

    pub fn new_pack_id(&mut self, kind: PackKind) -> PackId {
        self.minted += 1;
        PackId::new(self.lease.id, kind, self.minted).unwrap()
    }

    pub fn sign(&self, pack: PackId, bytes: &[u8]) -> Result<Signed, ApiError> {
        let packs = vec![Upload { pack, length: bytes.len() as u64, checksum: Checksum::of(bytes) }];
        self.call(SignUploads { lease: self.lease.id, packs }).map(|mut signed| signed.remove(0))
    }

    pub fn upload(&mut self, pack: PackId, bytes: &[u8]) {
        let signed = self.sign(pack, bytes).unwrap();
        let stored = with_retries(|| self.rig.memory.bucket.put_signed(&signed, bytes));
        assert!(matches!(stored, Ok(()) | Err(PortError::Conflict)));
        self.packs.push(pack);
    }

    /// Inherits, finds or uploads each file, four to a pack.
    pub fn add(&mut self, files: impl IntoIterator<Item = u32>) {
        let mut new = Vec::new();
        for file in files {
            let inherited = self.parent.as_ref().and_then(|parent| parent.files.get(&file).copied());
            match inherited
                .filter(|place| !self.lease.quarantined.contains(place.frame_ref()))
                .or_else(|| self.lookup(file))
            {
                Some(place) => drop(self.files.insert(file, place)),
                None => new.push(file),
            }
        }
        for files in new.chunks(4) {
            let pack = self.new_pack_id(PackKind::Data);
            let mut writer = PackWriter::new(pack, 0);
            for (frame, &file) in (0..).zip(files) {
                writer.add(frame, Some(&sealed()), content(file), vec![chunk(file)]);
                self.files.insert(file, Place { pack, frame, slot: 0 });
            }
            self.upload(pack, &writer.finish().into_bytes());
        }
    }

    pub fn checkpoint(&mut self, commit: Option<Contents>) -> Result<Progress, ApiError> {
        self.checkpoints += 1;
        let (number, packs) = (self.checkpoints - 1, std::mem::take(&mut self.packs));
        match self.call(Checkpoint { lease: self.lease.id, number, packs, commit })? {
            Progress::Failed(error) => Err(error),
            progress => Ok(progress),
        }
    }

    pub fn contents(&mut self) -> Contents {
        let frames = self.files.values().map(|place| place.frame_ref()).collect();
        let segments = list::cut(&frames).into_iter().map(|bytes| {
            let hash = Digest::of(&bytes);
            let mut inherited = self.parent.iter().flat_map(|parent| parent.segments.clone());
            inherited
                .find(|segment| segment.hash == hash && !self.lease.quarantined.contains(segment.at))
                .unwrap_or_else(|| {
                    let pack = self.new_pack_id(PackKind::List);
                    self.upload(pack, &Pack::of_plain_frames(pack, [bytes]).into_bytes());
                    SegmentRef { hash, at: FrameRef { pack, frame: 0 } }
                })
        });
        Contents {
            source: Array([0; 16]),
            tags: Vec::new(),
            stats: Stats { files: 1, ..Stats::default() },
            segments: segments.collect(),
            root: sealed(),
            format: Default::default(),
        }
    }

    pub fn commit(mut self) -> Result<Saved, ApiError> {
        let contents = self.contents();
        self.commit_with(contents)
    }

    pub fn commit_with(mut self, contents: Contents) -> Result<Saved, ApiError> {
        let segments = contents.segments.clone();
        self.checkpoint(Some(contents))?;
        Ok(Saved {
            at: SnapshotRef { host: self.lease.host.id, id: self.lease.id.snapshot() },
            files: self.files,
            segments,
        })
    }
}
