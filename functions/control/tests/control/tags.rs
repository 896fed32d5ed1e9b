//! Tags that are changed after a backup, and what retention makes of them.

use std::sync::{Arc, Mutex};

use holdfast_control::ports::{Batch, Catalog, Ports, Result, Row, RowKey, RowPage, Write};
use holdfast_control::{Caller, Control, Options};
use holdfast_memory::Memory;
use holdfast_protocol::api::*;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::*;

use crate::harness::*;

fn adding(saved: &Saved, tag: &str) -> ChangeTags {
    ChangeTags { snapshot: saved.at, change: TagChange { add: vec![tag.to_owned()], ..TagChange::default() } }
}

/// A snapshot that only the tag `keep` could keep.
fn about_to_expire(rig: &Rig) -> Saved {
    let off = Seconds(0);
    let policy = Policy { daily: off, weekly: off, monthly: off, tags: vec!["keep".to_owned()], ..Policy::default() };
    rig.admin(SetPolicy { host: None, policy: Some(policy) });
    let old = rig.backup("a", None, 0..1);
    rig.run_schedules(1);
    rig.backup("a", None, 0..1);
    rig.wait(2);
    old
}

#[test]
fn only_an_admin_changes_tags_and_retention_goes_by_the_new_ones() {
    let rig = Rig::new();
    let old = about_to_expire(&rig);
    assert_eq!(rig.refusal(Caller::Bearer("a"), adding(&old, "keep")), ErrorCode::Forbidden);
    assert_eq!(rig.refusal(Caller::Owner, adding(&old, "\n")), ErrorCode::BadRequest);
    rig.admin(adding(&old, "keep"));
    rig.run(MAINTAIN);
    assert!(rig.is_listed(&old));

    rig.admin(ChangeTags { snapshot: old.at, change: TagChange { clear: true, ..TagChange::default() } });
    rig.run(MAINTAIN);
    assert!(!rig.is_listed(&old));
    assert_eq!(rig.refusal(Caller::Owner, adding(&old, "keep")), ErrorCode::Conflict);
}

type Interruption = Box<dyn FnOnce() + Send>;

/// Lets something happen just before snapshots' rows are next read by their keys.
struct Interrupted {
    catalog: Arc<dyn Catalog>,
    next: Mutex<Option<Interruption>>,
}

impl Catalog for Interrupted {
    fn get(&self, key: &RowKey) -> Result<Option<Row>> {
        self.catalog.get(key)
    }

    fn get_many(&self, keys: &[RowKey]) -> Result<Batch<RowKey, Row>> {
        let next = self.next.lock().unwrap().take_if(|_| keys.iter().any(|key| key.partition[0] == b's'));
        next.into_iter().for_each(|interruption| interruption());
        self.catalog.get_many(keys)
    }

    fn query(&self, partition: &[u8], prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<RowPage> {
        self.catalog.query(partition, prefix, after, limit)
    }

    fn transact(&self, writes: &[Write]) -> Result<()> {
        self.catalog.transact(writes)
    }
}

#[test]
fn a_tag_that_comes_after_the_verdict_still_keeps_its_snapshot() {
    let mut rig = Rig::on(Memory::new(1), Options::default());
    let old = about_to_expire(&rig);
    let (admin, call) = (Rig { memory: rig.memory.clone(), control: rig.control.clone() }, adding(&old, "keep"));
    let tag: Interruption = Box::new(move || drop(admin.call(Caller::Owner, call)));
    let catalog = Arc::new(Interrupted { catalog: rig.memory.ports().catalog, next: Mutex::new(Some(tag)) });
    rig.control = Control::new(Ports { catalog, ..rig.memory.ports() }, Options::default());
    rig.run(MAINTAIN);
    assert_eq!(rig.listed(&old).unwrap().tags(), ["keep"]);
    assert!(rig.is_listed(&old));
}
