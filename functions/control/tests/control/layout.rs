//! How rows are spread over partitions, in new vaults and in those of Holdfast's first version.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use holdfast_control::ports::{Batch, Catalog, Ports, Result, Row, RowKey, RowPage, Write};
use holdfast_control::{Caller, Control, Options};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::*;

use crate::harness::*;

/// Shows each transaction to a function before it is made.
struct Observed<F>(Arc<dyn Catalog>, F);

impl<F: Fn(&[Write]) + Send + Sync> Catalog for Observed<F> {
    fn get(&self, key: &RowKey) -> Result<Option<Row>> {
        self.0.get(key)
    }

    fn get_many(&self, keys: &[RowKey]) -> Result<Batch<RowKey, Row>> {
        self.0.get_many(keys)
    }

    fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<RowPage> {
        self.0.query(partition, prefix, after, limit)
    }

    fn transact(&self, writes: &[Write]) -> Result<()> {
        self.1(writes);
        self.0.transact(writes)
    }
}

fn observed(rig: &Rig, observe: impl Fn(&[Write]) + Send + Sync + 'static) -> Rig {
    let ports = Ports { catalog: Arc::new(Observed(rig.memory.table.clone(), observe)), ..rig.memory.ports() };
    Rig { memory: rig.memory.clone(), control: Control::new(ports, tiny_steps()) }
}

fn add_hosts(rig: &Rig, numbers: std::ops::Range<u32>) -> Vec<String> {
    let names = Vec::from_iter(numbers.map(|number| format!("host-{number}")));
    for name in &names {
        rig.admin(AddHost { name: name.clone(), token: Digest::of(name.as_bytes()) });
    }
    names
}

/// The partitions of a table that have rows, each as its number, which the single partition lacks.
fn partitions(rig: &Rig, tag: u8) -> BTreeSet<Option<u8>> {
    let keys = rig.memory.table.contents().rows.into_keys();
    keys.filter(|key| key.partition[0] == tag).map(|key| key.partition.get(1 + VaultId::LEN).copied()).collect()
}

/// Holdfast's first version reads the vault's row before anything else, and refuses it unless this is 1.
fn row_version(rig: &Rig) -> u8 {
    rig.memory.table.contents().rows.into_iter().find(|(key, _)| key.partition[0] == b'v').unwrap().1.body[0]
}

#[test]
fn the_rows_that_backups_write_are_spread() {
    let rig = Rig::on(Memory::new(1), Options::default());
    for (file, host) in (0..).zip(add_hosts(&rig, 0..40)) {
        rig.backup(&host, None, [file]);
        rig.begin(&host, None).add([100 + file]);
    }
    for tag in *b"laskuW" {
        let used = partitions(&rig, tag);
        assert!(used.len() >= 12 && !used.contains(&None), "table {}: {used:?}", char::from(tag));
    }
    assert_eq!(row_version(&rig), 2);
}

#[test]
fn shards_of_packs_share_no_row_with_each_other() {
    let rig = Rig::new();
    // Without a snapshot that stays, the run would have no round of marking.
    rig.backup("b", None, [999]);
    let old = rig.backup("a", None, 0..252);
    rig.forget(&old);
    rig.wait(13);
    let touched = Arc::new(Mutex::new(BTreeSet::new()));
    let keys = touched.clone();
    let rig = observed(&rig, move |writes| keys.lock().unwrap().extend(writes.iter().map(|write| write.key.clone())));
    let mut run = rig.schedule("maintain");
    run.rounds(3);
    let mut all = BTreeSet::new();
    let mut writers = 0;
    for shard in run.plan().unwrap() {
        touched.lock().unwrap().clear();
        run.work(&[shard]);
        let own = touched.lock().unwrap().clone();
        writers += usize::from(!own.is_empty());
        assert!(own.into_iter().all(|key| all.insert(key)));
    }
    assert!(writers > 1 && partitions(&rig, b'!').is_empty());
}

#[test]
fn a_first_version_vault_stays_as_it_is_until_a_run_of_maintain_or_recover() {
    for task in [MAINTAIN, RECOVER] {
        let rig = Rig::new();
        let first = rig.backup("a", None, 0..4);
        rig.memory.table.use_single_layout();
        let second = rig.backup("a", Some(&first), 0..8);
        for harmless in [Task::Renew, VERIFY, Task::Maintain { dry_run: true }] {
            rig.run(harmless);
        }
        assert!(row_version(&rig) == 1 && b"lskuW".iter().all(|&tag| partitions(&rig, tag) == [None].into()));

        rig.run(task);

        let third = rig.backup("a", Some(&second), 0..12);
        assert_eq!((row_version(&rig), partitions(&rig, b's').len()), (2, 2));
        assert!([first, second, third].iter().all(|saved| rig.restores(saved)));
    }
}

#[test]
fn a_backup_survives_the_upgrade_before_any_one_of_its_writes() {
    for write in 0.. {
        let rig = Rig::new();
        let parent = rig.backup("a", None, 0..4);
        rig.memory.table.use_single_layout();
        let upgrader = observed(&rig, |_| {});
        let writes = Mutex::new(0..);
        let stalled = observed(&rig, move |_| {
            if writes.lock().unwrap().next() == Some(write) {
                upgrader.run(MAINTAIN);
            }
        });

        let saved = stalled.backup("a", Some(&parent), 0..8);

        if row_version(&rig) == 1 {
            assert!(write > 6, "the backup made only {write} writes");
            break;
        }
        assert_eq!(rig.run(MAINTAIN).totals.frames_condemned, 0, "write {write}");
        assert!(rig.restores(&saved) && rig.snapshots().len() == 2, "write {write}");
    }
}

#[test]
fn old_and_new_rows_are_listed_in_one_order_and_all_go_in_the_end() {
    let rig = Rig::on(Memory::new(1), Options::default());
    let hosts = add_hosts(&rig, 0..10);
    let back_up_all = |from| Vec::from_iter((from..).zip(&hosts).map(|(file, host)| rig.backup(host, None, [file]).at));
    let mut saved = back_up_all(0);
    rig.memory.table.use_single_layout();
    rig.run(MAINTAIN);
    saved.extend(back_up_all(100));
    saved.sort();

    for rows_per_step in [1, 3, 1000] {
        let control = Control::new(rig.memory.ports(), Options { rows_per_step, ..Options::default() });
        let paged = Rig { memory: rig.memory.clone(), control };
        for host in [None, Some(saved[7].host)] {
            let first = paged.admin(ListSnapshots::new(host, None));
            let next = |page: &SnapshotPage| Some(paged.admin(ListSnapshots::new(host, Some(page.next.clone()?))));
            let pages = Vec::from_iter(std::iter::successors(Some(first), next));
            let listed = pages.iter().flat_map(|page| &page.snapshots).map(ListedSnapshot::reference);
            assert!(listed.eq(saved.iter().copied().filter(|at| host.is_none_or(|host| host == at.host))));
            assert!(pages.iter().all(|page| page.snapshots.len() <= rows_per_step));
        }
        let open = Vec::from_iter(hosts.iter().map(|host| rig.begin(host, None).lease.id));
        rig.wait(8);
        assert_eq!(paged.run(Task::Maintain { dry_run: true }).totals.leases_expired, open.len() as u64);
        for (host, lease) in hosts.iter().zip(open) {
            rig.call(Caller::Bearer(host), Abandon { lease }).unwrap();
        }
    }

    rig.admin(Forget { snapshots: saved });
    for _ in 0..4 {
        rig.wait(13);
        rig.run(MAINTAIN);
    }
    assert!(b"laskd!".iter().all(|&tag| partitions(&rig, tag).is_empty()) && rig.stored(paths::PACKS).is_empty());
}

#[test]
fn retention_takes_the_snapshots_of_many_hosts_at_once() {
    let rig = Rig::on(Memory::new(1), Options::default());
    let snapshots = Vec::from_iter(add_hosts(&rig, 0..50).iter().map(|host| rig.backup(host, None, [0]).at));
    rig.admin(Forget { snapshots });
    rig.wait(13);

    assert_eq!(rig.run(MAINTAIN).totals.snapshots_expunged, 50);
}
