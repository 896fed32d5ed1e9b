//! What an administrator does, and what a purge must not leave behind.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use holdfast_control::ports::{ObjectKey, Objects};
use holdfast_engine::frame::Chunks;
use holdfast_engine::revise::{KeyHolder, OpenBackupPolicy, Purged, Target, mend_without_key};
use holdfast_engine::tree::Node;
use holdfast_engine::{Client, Error, Result, Workers};
use holdfast_memory::Memory;
use holdfast_protocol::api::{GetRun, ReadSegment, ReportDamage, Run, RunStatus, StartRun, Task};
use holdfast_protocol::pack::{Checksum, Footer};
use holdfast_protocol::{FrameRef, FrameSet, PackId, PackKind, RunId, paths};

use crate::setup::{KEYRING, VAULT};
use crate::{Files, editions};

fn new_id(rng: &mut Rng) -> RunId {
    RunId(rng.u128(..).to_be_bytes())
}

pub fn run(client: &Client, task: Task, rng: &mut Rng) -> Result<Run> {
    let mut run = client.call(&StartRun { id: new_id(rng), task })?;
    while run.status == RunStatus::Running {
        client.pause(Duration::ZERO)?;
        run = client.call(&GetRun { id: run.id })?;
    }
    Ok(run)
}

fn holder(client: &Client) -> Result<KeyHolder> {
    KeyHolder::new(client.clone(), KEYRING.clone(), Workers::inline())
}

fn backups(interrupt: bool) -> OpenBackupPolicy {
    if interrupt { OpenBackupPolicy::Interrupt } else { OpenBackupPolicy::Wait(Duration::ZERO) }
}

/// Purges the file with this number.
pub fn purge(client: &Client, file: u8, interrupt: bool, rng: &mut Rng) -> Result<Purged> {
    let target = Target::new(&[Files::file(file).0.to_string()], false)?;
    let id = new_id(rng);
    let rng = RefCell::new(rng);
    let maintain = || {
        let ran = run(client, Task::Maintain { dry_run: false }, &mut rng.borrow_mut())?;
        if ran.status == RunStatus::Completed { Ok(()) } else { Err(Error::Refused(ran.report.failures.join("; "))) }
    };
    holder(client)?.begin_revising(id, backups(interrupt))?.purge(&target, None, &maintain)
}

/// Returns how many packs it revised.
pub fn free_unused_chunks(client: &Client, interrupt: bool, rng: &mut Rng) -> Result<u64> {
    Ok(holder(client)?.begin_revising(new_id(rng), backups(interrupt))?.free_unused_chunks()?.packs)
}

/// Has a sound frame quarantined, so that there is something to mend.
pub fn report_false_damage(client: &Client, rng: &mut Rng) -> Result<()> {
    let Some(listed) = rng.choice(client.snapshots()?) else { return Ok(()) };
    // The snapshot may have been collected since it was listed.
    let frames = client.call(&ReadSegment { segment: listed.snapshot.contents.segments[0] }).unwrap_or_default();
    client.call(&ReportDamage { frames: FrameSet::from_iter(rng.choice(Vec::from_iter(frames.iter()))) }).map(drop)
}

/// Returns how many frames it mended.
pub fn mend(client: &Client, rng: &mut Rng) -> Result<u64> {
    let without_key = mend_without_key(client, [])?.frames;
    Ok(without_key
        + holder(client)?.begin_revising(new_id(rng), backups(false))?.mend(&[])?.frames.iter().count() as u64)
}

/// Decrypts every version in the bucket, and says where the file's bytes, its chunk's id or its name still are.
pub fn traces(memory: &Memory, file: u8) -> Vec<String> {
    traces_but_for(memory, file, &BTreeSet::new())
}

/// The same, but for the index's rows of these packs.
pub fn traces_but_for(memory: &Memory, file: u8, excused: &BTreeSet<PackId>) -> Vec<String> {
    let (name, contents) = Files::file(file);
    let id = KEYRING.dedup().chunk_id(&contents);
    let mark = editions::mark(file);
    let has_mark = |chunk: &[u8]| chunk.windows(mark.len()).any(|window| window == mark.as_bytes());
    let is_named = |node: &[u8]| match Node::from_bytes(node) {
        Ok(Node::Leaf(entries)) => entries.iter().any(|entry| entry.key.path == name),
        Ok(Node::Index { children, .. }) => children.iter().any(|child| child.first.path == name),
        Err(_) => false,
    };
    let index = memory.table.contents().chunks;
    let rows = index.iter().filter(|(key, place)| key.1 == id && !excused.contains(&place.pack));
    let mut traces = Vec::from_iter(rows.map(|_| "the index".to_owned()));
    for (stored, _) in memory.bucket.all_versions(VAULT) {
        let Some((pack, _)) = paths::parse_pack(&stored.path) else { continue };
        let key = ObjectKey { vault: VAULT, path: stored.path.clone() };
        let bytes = memory.bucket.get(&key, &stored.version, None).expect("it was just listed");
        let footer = Footer::from_tail(&bytes).expect("nothing damages a pack here");
        let mut found = bytes.windows(id.0.len()).any(|window| window == id.0);
        for frame in &footer.frames {
            let Some(sealed) = frame.key.map(|key| &footer.keys[usize::from(key)]) else { continue };
            let key = KEYRING
                .open_pack_key(pack, sealed)
                .expect("it is the vault's")
                .frame(FrameRef { pack, frame: frame.number });
            let stored = &bytes[frame.offset as usize..frame.range().end as usize];
            // It was out of reach when this generation was made.
            if Checksum::of(stored) != frame.checksum {
                continue;
            }
            let chunks = Chunks::open(key, stored.to_vec()).expect("it matches its checksum");
            found |= match pack.kind() {
                Some(PackKind::Tree) => chunks.iter().any(is_named),
                _ => chunks.iter().any(|chunk| chunk == contents || has_mark(chunk)),
            };
        }
        traces.extend(found.then_some(stored.path));
    }
    traces
}
