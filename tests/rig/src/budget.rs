//! Requests cost money, so their number must not creep up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use holdfast_control::{Caller, Control, Options};
use holdfast_engine::backup::{self, Files, SourcePath};
use holdfast_engine::keys::Keyring;
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Client, Listener, Reader, Report, Transport, Workers, restore};
use holdfast_memory::Memory;
use holdfast_protocol::api::{AddHost, ApiError, Signed};
use holdfast_protocol::{Array, Token};

use crate::counted::Counted;
use crate::{VAULT, create_vault, scratch_on_disk};

const MIB: usize = 1 << 20;

#[derive(Clone)]
struct CountedTransport {
    memory: Memory,
    counted: Arc<Counted>,
    control: Control,
    token: Option<Token>,
}

impl Transport for CountedTransport {
    fn call(&self, name: &str, body: &[u8]) -> Result<Vec<u8>, ApiError> {
        self.counted.count("api", 1);
        self.control.call(
            VAULT,
            name,
            self.token.as_ref().map_or(Caller::Owner, |token| Caller::Bearer(token.reveal())),
            body,
        )
    }

    fn put(&self, to: &Signed, parts: &[&[u8]]) -> Result<(), ApiError> {
        self.counted.count("uploads", 1);
        self.memory.bucket.put_signed(to, &parts.concat()).unwrap();
        Ok(())
    }

    fn get(&self, from: &Signed, range: Range<u64>) -> Result<Vec<u8>, ApiError> {
        self.counted.count("s3_reads", 1);
        Ok(self.memory.bucket.get_signed(from, range).unwrap())
    }
}

impl Listener for CountedTransport {
    fn missed(&self, path: &TreePath, cause: &str) {
        panic!("{path}: {cause}");
    }

    fn warning(&self, message: &str) {
        panic!("{message}");
    }
}

impl CountedTransport {
    fn client(&self, token: Option<&Token>) -> Client {
        let transport = Arc::new(Self { token: token.cloned(), ..self.clone() });
        Client::new(transport.clone(), Report::new(transport))
    }
}

#[track_caller]
fn assert_within(counts: &BTreeMap<&str, usize>, budget: &[(&str, usize)]) {
    let budget = BTreeMap::from_iter(budget.iter().copied());
    assert!(
        counts["api"] > 0 && counts.iter().all(|(name, count)| count <= budget.get(name).unwrap_or(&0)),
        "{counts:?}"
    );
}

fn add_files(folder: &Path, seeds: Range<u64>) {
    for seed in seeds {
        let mut bytes = vec![0; 4 * MIB];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        std::fs::write(folder.join(seed.to_string()), bytes).unwrap();
    }
    std::thread::sleep(std::time::Duration::from_millis(20));
}

#[test]
fn requests_stay_within_their_budget() {
    let memory = Memory::new(1);
    let scratch = scratch_on_disk();
    memory.environment.let_clock_be_wrong();
    let counted = Counted::new(memory.ports(), |signed| signed);
    let control = Control::new(counted.ports(), Options::default());
    let keyring = Keyring::generate(Array([1; 32]).into()).0;
    let token = Token::random();
    create_vault(&control, &keyring, "passphrase").unwrap();
    let transport = CountedTransport { memory, counted: counted.clone(), control, token: None };
    transport.client(None).call(&AddHost { name: "host".to_owned(), token: token.digest() }).unwrap();

    let source = scratch.path().join("source");
    std::fs::create_dir(&source).unwrap();
    let back_up = || {
        counted.take();
        let mut files = Files::new(vec![SourcePath::new(&source).unwrap()]).unwrap();
        let options = backup::Options { cache: Some(scratch.path().join("cache")), ..Default::default() };
        backup::backup(&transport.client(Some(&token)), &Workers::inline(), &keyring.host_keys(), &mut files, &options)
            .unwrap();
        counted.take()
    };
    add_files(&source, 0..1);
    back_up();
    // The host has backed up over this link before.
    std::fs::write(scratch.path().join("cache/pack-size"), (64 * MIB).to_string()).unwrap();

    // 64 MiB of new data is about 450 chunks in one pack, or just two, besides a pack for the tree and one for the list.
    add_files(&source, 1..17);
    let budget = [
        ("api", 14),
        ("uploads", 4),
        ("s3_writes", 6),
        ("s3_reads", 13),
        ("table_reads", 150),
        ("table_writes", 10),
        ("index_writes", 512),
    ];
    assert_within(&back_up(), &budget);

    // A folder above the source has nearly always changed, which costs a pack for the tree and one for the list.
    std::fs::write(scratch.path().join("neighbour"), "").unwrap();
    let unchanged = back_up();
    assert_within(
        &unchanged,
        &[("api", 4), ("uploads", 2), ("s3_writes", 4), ("s3_reads", 10), ("table_reads", 95), ("table_writes", 9)],
    );

    let reader = Reader::new(transport.client(None), keyring.clone());
    let root = reader.root(&reader.client.snapshots().unwrap().pop().unwrap().snapshot).unwrap();
    restore::restore(&reader, &Workers::inline(), &root, &scratch.path().join("target"), &restore::Options::default())
        .unwrap();
    assert_within(&counted.take(), &[("api", 5), ("s3_reads", 20), ("table_reads", 35)]);
}
