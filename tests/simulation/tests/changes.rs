//! What the real agent stores of files that change a little, and what its cache takes.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use holdfast_engine::backup::{Batcher, Options, Reused, Source};
use holdfast_engine::platform::Stamp;
use holdfast_engine::tree::{Cursor, Extent, Head, Kind, Meta, Time, TreePath};
use holdfast_engine::{Error, Result};
use holdfast_protocol::api::ReportDamage;
use holdfast_protocol::records::Settings;
use holdfast_protocol::{FrameRef, FrameSet};
use holdfast_simulation::dedup::SharedVault;
use holdfast_simulation::setup;
use tempfile::TempDir;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// What an edit may cost on average, besides the bytes that it adds. Without slices it costs a chunk or more.
const EDIT_BYTES: usize = 8 * KIB;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Files,
    /// With neither stamps nor sizes.
    Streams,
    /// With no stamps, and in another order each time.
    Archive,
}

#[derive(Clone, Copy)]
enum Mishap {
    /// Each file is read up to its middle, taken back, and read again.
    ReadAgain,
    /// The backup stops after so many bytes of a file.
    StopAfter(usize),
}

/// Files in memory. Each has the number of its last change as its time.
struct Tree {
    form: Form,
    files: BTreeMap<String, (i64, Vec<u8>)>,
    mishap: Option<Mishap>,
    rng: Rng,
}

impl Source for Tree {
    fn paths(&self) -> Vec<TreePath> {
        vec![TreePath::root()]
    }

    fn add_entries(&mut self, batcher: &mut Batcher) -> Result<()> {
        let mut files = Vec::from_iter(&self.files);
        if self.form == Form::Archive {
            self.rng.shuffle(&mut files);
        }
        for (name, (seconds, bytes)) in files {
            let path = TreePath::from_slashes(name.as_bytes());
            let mtime = Time { seconds: *seconds, nanos: 0 };
            let head = || Head { kind: Kind::File, meta: Meta { mtime, ..Meta::default() } };
            let stamp = Stamp { size: bytes.len() as u64, mtime, ..Stamp::default() };
            let begin = |batcher: &mut Batcher| match self.form {
                Form::Files => batcher.begin(path.clone(), head(), Some(stamp)),
                Form::Streams => batcher.begin(path.clone(), head(), None),
                Form::Archive => batcher.begin_member(path.clone(), head(), stamp.size),
            };
            let reused = if self.form == Form::Files { batcher.reuse(&path, head, stamp)? } else { Reused::Nothing };
            let mut rest = match reused {
                Reused::All => continue,
                Reused::Until(offset) => &bytes[offset as usize..],
                Reused::Nothing => begin(batcher).map(|()| &bytes[..])?,
            };
            match self.mishap {
                Some(Mishap::ReadAgain) => {
                    batcher.contents(&rest[..rest.len() / 2])?.expect("memory can be read");
                    assert!(batcher.discard()?);
                    begin(batcher)?;
                    rest = bytes;
                }
                Some(Mishap::StopAfter(length)) if length < rest.len() => {
                    batcher.contents(&rest[..length])?.expect("memory can be read");
                    return Err(Error::Interrupted);
                }
                _ => {}
            }
            batcher.contents(rest)?.expect("memory can be read");
            batcher.end()?;
        }
        Ok(())
    }

    fn can_repeat(&self) -> bool {
        self.form == Form::Files
    }

    fn is_sorted(&self) -> bool {
        self.form != Form::Archive
    }
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

/// Bytes that compress to about half.
fn text(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = noise(rng, length);
    for word in bytes.as_chunks_mut().0 {
        *word = (u128::from_ne_bytes(*word) & u128::from_ne_bytes([0x4f; 16])).to_ne_bytes();
    }
    bytes
}

struct Host {
    vault: SharedVault,
    cache: TempDir,
    tree: Tree,
    rng: Rng,
    /// The extents of the last snapshot.
    extents: Vec<Extent>,
}

impl Host {
    /// It has backed up a text of each of these lengths.
    fn new(seed: u64, form: Form, lengths: &[usize]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let files = lengths.iter().enumerate().map(|(n, &length)| (format!("{n:04}"), (0, text(&mut rng, length))));
        let tree = Tree { form, files: files.collect(), mishap: None, rng: Rng::with_seed(seed) };
        let settings = Settings { chunk_bytes: 32 << 10, pack_bytes: 128 << 10, ..Settings::default() };
        let vault = SharedVault::new(None, settings, 1).unwrap();
        let mut host = Self { vault, cache: TempDir::new().unwrap(), tree, rng, extents: Vec::new() };
        host.back_up();
        host
    }

    fn options(&self) -> Options {
        Options { cache: Some(self.cache.path().to_owned()), compression: 1, ..Options::default() }
    }

    /// Returns the new bytes, having checked that the snapshot holds the files.
    fn back_up(&mut self) -> usize {
        let options = self.options();
        let (saved, _) = self.vault.back_up(0, &mut self.tree, &options).unwrap();
        let reader = self.vault.owner.reader();
        let listed = reader.client.snapshots().unwrap().into_iter().find(|it| it.snapshot.id == saved.snapshot);
        let mut frames = HashMap::new();
        let mut frame =
            |at: FrameRef| Ok(Arc::clone(frames.entry(at).or_insert_with(|| Arc::new(reader.frame(at).unwrap()))));
        let mut restored = BTreeMap::<_, Vec<u8>>::new();
        self.extents.clear();
        for entry in
            Cursor::open(&reader, &reader.root(&listed.unwrap().snapshot).unwrap().tree, &TreePath::root()).unwrap()
        {
            let entry = entry.map_err(|lost| lost.error).unwrap();
            let bytes = restored.entry(String::from_utf8(entry.key.path.name().to_vec()).unwrap()).or_default();
            for extent in &entry.extents {
                match extent {
                    Extent::Chunk(chunk) => {
                        bytes.extend_from_slice(reader.chunk(&frame(chunk.place.frame_ref()).unwrap(), chunk).unwrap())
                    }
                    Extent::Sliced(sliced) => bytes.append(&mut reader.assemble(sliced, &mut frame).unwrap()),
                    Extent::Hole(_) => unreachable!("no file has a hole"),
                }
            }
            self.extents.extend(entry.extents);
        }
        assert!(restored.iter().eq(self.tree.files.iter().map(|(name, (_, bytes))| (name, bytes))));
        saved.stats.new_bytes as usize
    }

    fn interrupt_after(&mut self, bytes: usize) {
        let options = self.options();
        self.tree.mishap = Some(Mishap::StopAfter(bytes));
        assert!(matches!(self.vault.back_up(0, &mut self.tree, &options), Err(Error::Interrupted)));
        self.tree.mishap = None;
    }

    fn change(&mut self, name: &str) -> &mut Vec<u8> {
        let (time, bytes) = self.tree.files.get_mut(name).unwrap();
        *time += 1;
        bytes
    }

    /// Inserts, deletes and overwrites at random. Returns what that may cost.
    fn edit(&mut self, name: &str, edits: usize) -> usize {
        let mut rng = self.rng.fork();
        let bytes = self.change(name);
        let mut allowed = 0;
        for _ in 0..edits {
            let (start, length) = (rng.usize(..bytes.len()), rng.usize(1..500));
            let (removed, added) = rng.choice([(0, length), (length, 0), (length, length)]).unwrap();
            let end = (start + removed).min(bytes.len());
            *bytes = [&bytes[..start], &text(&mut rng, added), &bytes[end..]].concat();
            allowed += added + EDIT_BYTES;
        }
        allowed
    }

    fn cache_file(&self, name: &str) -> PathBuf {
        let folders = fs::read_dir(self.cache.path()).unwrap().map(|entry| entry.unwrap().path());
        folders.filter(|path| path.is_dir()).map(|path| path.join(name)).next().unwrap()
    }

    fn cache_bytes(&self) -> usize {
        ["files", "pieces"].map(|name| fs::metadata(self.cache_file(name)).unwrap().len() as usize).iter().sum()
    }
}

const FORMS: [Form; 3] = [Form::Files, Form::Streams, Form::Archive];

#[test]
fn random_edits_cost_a_few_pieces_each_from_the_first_change_on() {
    for (seed, form) in (0..6).zip(FORMS.into_iter().cycle()) {
        let mut host = Host::new(seed, form, &[1500 * KIB, 200 * KIB, 40 * KIB, 100]);
        for day in 0..4 {
            host.tree.mishap = (day == 2).then_some(Mishap::ReadAgain);
            let allowed = host.edit("0000", 20) + host.edit("0001", 3) + host.edit("0002", 1);
            let stored = host.back_up();
            assert!(stored <= allowed, "seed {seed}, day {day}: {stored} of {allowed}");
        }
        host.tree.mishap = None;
        host.tree.files.values_mut().for_each(|(time, _)| *time += 1);
        assert_eq!(host.back_up(), 0, "seed {seed}");
    }
}

#[test]
fn what_has_moved_far_is_found_though_every_chunk_has_changed() {
    let mut host = Host::new(1, Form::Streams, &[2 * MIB]);
    let bytes = host.change("0000");
    bytes.drain(..500 * KIB);
    bytes.rotate_left(700 * KIB);
    bytes.iter_mut().step_by(30 * KIB).for_each(|byte| *byte ^= 1);
    let stored = host.back_up();
    assert!(stored < 55 * EDIT_BYTES, "{stored}");
}

#[test]
fn an_interrupted_backup_keeps_the_last_version_and_its_own_work() {
    let stored_after = |form: Form, is_interrupted: bool| {
        // Nothing is stored until a lookup's worth has been read.
        let mut host = Host::new(2, form, &[[40 * KIB; 20].as_slice(), &[11 * MIB]].concat());
        for number in 0..20 {
            host.edit(&format!("{number:04}"), 1);
        }
        host.change("0020").iter_mut().step_by(20 * KIB).for_each(|byte| *byte ^= 1);
        if is_interrupted {
            host.interrupt_after(10_900 * KIB);
        }
        host.back_up()
    };
    let whole = stored_after(Form::Files, false);
    for form in [Form::Files, Form::Archive] {
        let rest = stored_after(form, true);
        assert!(rest < whole * 9 / 10, "{form:?}: {rest} of {whole}");
    }
}

#[test]
fn a_renamed_or_copied_file_keeps_its_slices() {
    let mut host = Host::new(3, Form::Files, &[500 * KIB]);
    host.edit("0000", 10);
    host.back_up();
    let file = host.tree.files.remove("0000").unwrap();
    host.tree.files.extend([("0".to_owned(), file.clone()), ("1".to_owned(), file)]);
    assert_eq!(host.back_up(), 0);
    let allowed = host.edit("0", 5) + host.edit("1", 5);
    assert!(host.back_up() <= allowed);
}

#[test]
fn a_frame_in_quarantine_is_not_used_and_the_rest_is() {
    for seed in 0..4 {
        let mut host = Host::new(seed, Form::Files, &[MIB]);
        host.edit("0000", 30);
        host.back_up();
        let owner = setup::client(host.vault.owner.clone());
        let in_use = |host: &Host| {
            Vec::from_iter(host.extents.iter().flat_map(Extent::slices).map(|it| it.chunk.place.frame_ref()))
        };
        let damaged = host.rng.clone().choice(in_use(&host)).unwrap();
        owner.call(&ReportDamage { frames: FrameSet::from_iter([damaged]) }).unwrap();
        let allowed = host.edit("0000", 5) + 160 * KIB;
        assert!((1..allowed).contains(&host.back_up()), "seed {seed}");
        assert!(!in_use(&host).contains(&damaged), "seed {seed}");
    }
}

#[test]
fn damage_to_the_pieces_costs_only_space_and_only_once() {
    let mut host = Host::new(4, Form::Files, &[300 * KIB]);
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 4),
        |bytes| bytes.rotate_left(9),
    ];
    for damage in damages {
        let mut bytes = fs::read(host.cache_file("pieces")).unwrap();
        damage(&mut bytes);
        fs::write(host.cache_file("pieces"), bytes).unwrap();
        host.edit("0000", 5);
        host.back_up();
        let allowed = host.edit("0000", 5);
        assert!(host.back_up() <= allowed);
    }
}

#[test]
fn a_long_history_keeps_each_chunk_in_few_places_and_the_cache_small() {
    let mut host = Host::new(5, Form::Files, &[300 * KIB]);
    let mut stored = 0;
    let mut allowed = 0;
    for _ in 0..30 {
        allowed += host.edit("0000", 8);
        stored += host.back_up();
        assert!(host.cache_bytes() < 8 * KIB, "{}", host.cache_bytes());
    }
    let places = host.extents.iter().map(|extent| match extent {
        Extent::Sliced(sliced) => sliced.stored_chunks().len(),
        _ => 1,
    });
    assert_eq!(places.max(), Some(8));
    assert!(stored <= allowed, "{stored} of {allowed}");
}

#[test]
fn the_cache_shrinks_with_its_source_and_an_unchanged_backup_leaves_the_pieces_alone() {
    const FREE_BYTES: usize = 64 * KIB;
    let lengths = Vec::from_iter([12 * MIB].into_iter().chain([6000; 1200]));
    let mut host = Host::new(6, Form::Files, &lengths);
    let before = host.cache_bytes();
    assert!(before < FREE_BYTES + lengths.iter().sum::<usize>() / 100, "{before}");

    let pieces = fs::read(host.cache_file("pieces")).unwrap();
    fs::write(host.cache_file("pieces"), vec![0; pieces.len()]).unwrap();
    host.tree.files.remove("1200");
    host.back_up();
    assert!(fs::read(host.cache_file("pieces")).unwrap() == vec![0; pieces.len()]);
    fs::write(host.cache_file("pieces"), pieces).unwrap();

    host.tree.files.remove("0000");
    host.back_up();
    let after = host.cache_bytes();
    assert!(after < FREE_BYTES + 1199 * 6000 / 100, "{after}");
}

#[test]
fn a_file_that_does_not_compress_is_remembered_once_it_has_changed() {
    for form in [Form::Files, Form::Archive] {
        let mut host = Host::new(7, form, &[]);
        host.tree.files.insert("photo".to_owned(), (0, noise(&mut host.rng, 500 * KIB)));
        host.back_up();
        assert!(!host.cache_file("pieces").exists());
        host.edit("photo", 1);
        host.back_up();
        let allowed = host.edit("photo", 5);
        assert!(host.back_up() <= allowed, "{form:?}");
    }
}
