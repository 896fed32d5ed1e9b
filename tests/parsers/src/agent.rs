//! What the agent parses. Every host can encrypt, so what decrypts is not to be trusted either.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use holdfast_engine::frame::Chunks;
use holdfast_engine::keys::{FrameKey, HostKeys, Invitation, Keyring, PackKey};
use holdfast_engine::tree::{
    ChunkRef, Entry, Extent, Head, Kind, Meta, Node, Root, Slice, SlicedChunk, TreePath, TreeWriter, Xattr,
};
use holdfast_protocol::envelope::{HEADER_LEN, from_cbor, header, to_cbor};
use holdfast_protocol::pack::{Checksum, MAX_FRAME_BYTES};
use holdfast_protocol::records::{Sealed, SealedKeyring};
use holdfast_protocol::{Array, Bytes, ChunkId, FrameRef, PackId, Place};
use holdfast_simulation::Files;
use holdfast_simulation::setup::{self, HOST_KEYS, KEYRING};
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, OpModeS, Serializable};

use crate::fixture::{CacheFile, FILES, FIXTURE};
use crate::records::{kind_and_body, record_with_body};
use crate::{Target, numbered};

pub const TARGETS: &[Target] = &[
    Target { name: "frame", samples: frames, run: frame, cases: 1000 },
    Target { name: "frame-payload", samples: payloads, run: |payload| frame(&compressed(payload)), cases: 500 },
    Target { name: "tree-node", samples: nodes, run: node, cases: 2000 },
    Target { name: "sliced-chunk", samples: sliced_leaves, run: node, cases: 2000 },
    Target { name: "root", samples: roots, run: root, cases: 200 },
    Target { name: "keyring", samples: || vec![to_cbor(&*KEYRING)], run: keyring, cases: 150 },
    Target { name: "invitation-code", samples: codes, run: code, cases: 1000 },
    Target { name: "invitation-parcel", samples: || vec![to_cbor(&*HOST_KEYS)], run: parcel, cases: 300 },
    Target { name: "cache-file", samples: || cache_samples(<[u8]>::to_vec), run: damaged_cache, cases: 60 },
    Target { name: "cache-contents", samples: || cache_samples(cache_contents), run: forged_cache, cases: 150 },
];

fn frame_key() -> FrameKey {
    static KEY: LazyLock<PackKey> = LazyLock::new(|| HOST_KEYS.new_pack_key(PackId::default()).expect("a key").0);
    KEY.frame(FrameRef { pack: PackId::default(), frame: 0 })
}

fn payloads() -> Vec<Vec<u8>> {
    vec![b"abcabcabcabcde\0\0\0\x0c\0\0\0\0\0\0\0\x02\0\0\0\x03".to_vec(), vec![0; 4]]
}

fn with_trailer(body: &[u8], codec: u8) -> Vec<u8> {
    [body, &[0; 3], &(body.len() as u32).to_be_bytes(), &[codec]].concat()
}

fn compressed(payload: &[u8]) -> Vec<u8> {
    with_trailer(&zstd::bulk::compress(payload, 1).expect("any bytes compress"), 1)
}

fn frames() -> Vec<Vec<u8>> {
    payloads().iter().flat_map(|payload| [with_trailer(payload, 0), compressed(payload)]).collect()
}

fn frame(plain: &[u8]) -> bool {
    assert!(Chunks::open(frame_key(), plain.to_vec()).is_err(), "it was not encrypted");
    let mut stored = plain.to_vec();
    frame_key().seal(&mut stored);
    let Ok(chunks) = Chunks::open(frame_key(), stored) else { return false };
    let bytes: usize =
        (0..chunks.count()).map(|slot| chunks.get(slot as u16).expect("every slot is there").len()).sum();
    assert!(bytes == chunks.bytes() && bytes <= MAX_FRAME_BYTES);
    true
}

/// Every node of a tree of these entries, or `None` if they cannot be stored.
fn write_tree(entries: impl IntoIterator<Item = Entry>) -> Option<Vec<Vec<u8>>> {
    let mut tree = TreeWriter::new(KEYRING.dedup());
    let mut nodes = Vec::new();
    let mut store = |node: &[u8]| {
        nodes.push(node.to_vec());
        Ok(chunk())
    };
    entries.into_iter().try_for_each(|entry| tree.push(entry, &mut store)).ok()?;
    tree.finish(&mut store).ok()?;
    Some(nodes)
}

fn chunk() -> ChunkRef {
    ChunkRef { id: ChunkId([1; 20]), length: 9, place: Place { pack: PackId([2; 16]), frame: 3, slot: 4 } }
}

fn nodes() -> Vec<Vec<u8>> {
    let entry = |name: &[u8], kind, value: Vec<u8>| {
        let xattrs = vec![Xattr { name: b"user.a".to_vec(), value }];
        let meta = Meta { mode: 0o644, uid: 1, user: Some("u".into()), link: Some((1, 2)), xattrs, ..Meta::default() };
        let extents = vec![Extent::Chunk(chunk()), Extent::Hole(5)];
        Entry { extents, more: true, ..Entry::new(TreePath::from_slashes(name), Head { kind, meta }) }
    };
    let kinds = [Kind::File, Kind::Folder, Kind::Symlink(b"x".to_vec()), Kind::CharDevice(1, 2)];
    let leaf = write_tree((b'a'..).zip(kinds).map(|(name, kind)| entry(&[b'd', b'/', name], kind, vec![1])));
    let index = write_tree([b"a", b"b"].map(|name| entry(name, Kind::File, vec![0; 20_000])));
    [leaf, index].into_iter().filter_map(|nodes| nodes?.pop()).collect()
}

/// A leaf that is little but one sliced chunk, so that most mutations fall in that.
fn sliced_leaves() -> Vec<Vec<u8>> {
    let other = ChunkRef { length: 70_000, place: Place { slot: 5, ..chunk().place }, ..chunk() };
    let parts = [(other, 300, 1000), (chunk(), 0, 4), (other, 1400, 68_600), (chunk(), 4, 5), (other, 0, 1)];
    let sliced = SlicedChunk::new(chunk().id, parts.map(|(chunk, start, length)| Slice { chunk, start, length }));
    let extents = vec![Extent::Sliced(sliced.expect("they are within their chunks"))];
    vec![Node::Leaf(vec![Entry { key: TreePath::from_slashes(b"a").into(), extents, ..Entry::default() }]).to_bytes()]
}

fn node(bytes: &[u8]) -> bool {
    let Ok(node) = Node::from_bytes(bytes) else { return false };
    let Node::Leaf(entries) = node else { return true };
    for entry in &entries {
        assert!(entry.contents().all(|chunk| chunk.offset <= entry.end()));
        for extent in entry.extents.iter().filter(|extent| extent.id().is_some()) {
            assert!(extent.slices().all(|slice| slice.range().end <= slice.chunk.length as usize));
            assert_eq!(extent.slices().map(|slice| u64::from(slice.length)).sum::<u64>(), extent.length());
            assert!(extent.slice_count() <= SlicedChunk::MAX_SLICES);
        }
        assert!(!entry.key.path.to_string().contains(char::is_control));
    }
    if let Some(nodes) = write_tree(entries.clone()) {
        let leaves = nodes.iter().flat_map(|bytes| match Node::from_bytes(bytes).expect("a written node is valid") {
            Node::Leaf(entries) => entries,
            Node::Index { .. } => Vec::new(),
        });
        assert_eq!(Vec::from_iter(leaves), entries);
    }
    true
}

fn roots() -> Vec<Vec<u8>> {
    vec![to_cbor(&Root::open(&KEYRING.read_keys(), &FIXTURE.snapshot).expect("the fixture is sound"))]
}

/// A root that opens may name any tree.
fn root(plain: &[u8]) -> bool {
    let mut snapshot = FIXTURE.snapshot.clone();
    snapshot.contents.root = HOST_KEYS.seal_root(snapshot.id, plain).expect("any bytes can be sealed");
    let Ok(root) = Root::open(&KEYRING.read_keys(), &snapshot) else { return false };
    assert_eq!((root.snapshot, root.host), (snapshot.id, snapshot.host));
    let restored = Files::check_restore(&FIXTURE.copy().reader(), &snapshot).is_ok();
    assert_eq!(restored, root.tree == from_cbor::<Root>(&roots()[0]).expect("a root").tree);
    true
}

/// It goes in by the recovery key, whose public half anyone with the keyring has.
fn keyring(plain: &[u8]) -> bool {
    let (keyring, recovery) = Keyring::generate(Array([7; 32]).into());
    let public: Array<32> = serde_json::from_value(serde_json::json!(keyring)["recovery"].take()).expect("a key");
    let public = Deserializable::from_bytes(&public.0).expect("a key");
    let info = [&b"holdfast 1 keyring"[..], &keyring.id.0].concat();
    let seal = hpke::single_shot_seal::<hpke::aead::AesGcm256, hpke::kdf::HkdfSha256, Kem>;
    let (enc, ciphertext) = seal(&OpModeS::Base, &public, &info, plain, &[]).expect("any bytes can be sealed");
    let by_recovery_key =
        Sealed { key: 0, scope: Default::default(), enc: Array(enc.to_bytes().into()), ciphertext: Bytes(ciphertext) };
    let sealed = SealedKeyring { id: keyring.id, by_recovery_key, ..setup::sealed_keyring(0) };
    let Ok(opened) = Keyring::open(&sealed, &recovery.reveal()) else { return false };
    let (_, key) = opened.host_keys().new_pack_key(PackId::default()).expect("a keyring's keys are usable");
    assert!(opened.open_pack_key(PackId::default(), &key).is_some());
    true
}

fn codes() -> Vec<Vec<u8>> {
    static CODE: LazyLock<String> =
        LazyLock::new(|| Invitation::new("/srv/vault".to_owned(), &HOST_KEYS).0.code().to_string());
    vec![CODE.clone().into_bytes()]
}

fn code(bytes: &[u8]) -> bool {
    let Ok(invitation) = Invitation::parse(&String::from_utf8_lossy(bytes)) else { return false };
    assert_eq!(Invitation::parse(&invitation.code()).expect("a code parses").location, invitation.location);
    true
}

/// Inside its cipher, a parcel is a host's keys in CBOR.
fn parcel(plain: &[u8]) -> bool {
    let Ok(keys) = from_cbor::<HostKeys>(plain) else { return false };
    let (invitation, parcel) = Invitation::new(String::new(), &keys);
    assert!(invitation.open(Bytes(plain.to_vec())).is_err(), "it was not encrypted");
    invitation.open(parcel).expect("a parcel opens").new_pack_key(PackId::default()).is_ok()
}

const BLOCKS: [u8; 2] = *b"ce";

fn cache_samples(form: fn(&[u8]) -> Vec<u8>) -> Vec<Vec<u8>> {
    (0..).zip(&FIXTURE.cache).map(|(number, (_, bytes))| numbered(number, &form(bytes))).collect()
}

/// What is inside the checksum of a record, or of a file with one block.
fn cache_contents(file: &[u8]) -> Vec<u8> {
    match file.strip_prefix(&header(BLOCKS)) {
        Some(block) => zstd::decode_all(&block[12..]).expect("the fixture is sound"),
        None => kind_and_body(file).1.to_vec(),
    }
}

/// Backs up with one file of the cache replaced, and returns whether the snapshot restores.
fn back_up_with(path: &Path, bytes: &[u8]) -> bool {
    let connection = FIXTURE.copy();
    let cache = tempfile::tempdir().expect("a temporary folder");
    for (path, bytes) in FIXTURE.cache.iter().map(|(path, bytes)| (&**path, &**bytes)).chain([(path, bytes)]) {
        let path = cache.path().join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes)).expect("a cache file");
    }
    let Ok(saved) = setup::back_up(&setup::client(connection.as_host(0)), FILES, cache.path(), 1) else { return false };
    let listed = setup::client(connection.clone()).snapshots().expect("a listing");
    let listed = listed.iter().find(|listed| listed.snapshot.id == saved.snapshot).expect("it is listed");
    Files::check_restore(&connection.reader(), &listed.snapshot).is_ok()
}

fn cache_file(input: &[u8]) -> Option<(&'static CacheFile, &[u8])> {
    input.split_first().map(|(&number, rest)| (&FIXTURE.cache[usize::from(number) % FIXTURE.cache.len()], rest))
}

fn damaged_cache(input: &[u8]) -> bool {
    let Some(((path, sound), bytes)) = cache_file(input) else { return false };
    assert!(back_up_with(path, bytes), "damage to the cache may cost time, and nothing more");
    bytes == sound
}

/// Whoever can write the cache can change the files too, so here the snapshot may be wrong.
fn forged_cache(input: &[u8]) -> bool {
    let Some(((path, sound), contents)) = cache_file(input) else { return false };
    if sound[..HEADER_LEN] != header(BLOCKS) {
        return back_up_with(path, &record_with_body(kind_and_body(sound).0, contents));
    }
    let packed = zstd::bulk::compress(contents, 1).expect("any bytes compress");
    let length = (packed.len() as u32).to_be_bytes();
    back_up_with(path, &[&header(BLOCKS)[..], &length, &Checksum::of(&packed).0.0, &packed].concat())
}
