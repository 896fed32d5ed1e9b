//! What must hold after every step, as seen through the API and in the bucket.
//!
//! Only what a step could have changed is looked at again. A snapshot is decrypted in full when it is first listed,
//! whenever a pack that it needs moves, loses a frame or has a version deleted, and at the end.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_control::ports::{Clock, ObjectKey, Objects, Version};
use holdfast_engine::Client;
use holdfast_memory::object_of;
use holdfast_protocol::api::{ListedSnapshot, Locate, ReadSegment};
use holdfast_protocol::pack::{Checksum, Footer, Frame};
use holdfast_protocol::{FrameRef, FrameSet, PackId, Seconds, SnapshotId, Timestamp, paths};

use crate::actors::Call;
use crate::setup::{self, Connection, VAULT};
use crate::tiers::Tiering;
use crate::{CheckResult, EditedFiles, Files};

/// A snapshot that is listed or in the trash.
pub struct TrackedSnapshot {
    pub listed: ListedSnapshot,
    /// All that it needs, its list included.
    pub frames: FrameSet,
    /// The files that its tag names, but for any that have been purged from it.
    files: Files,
    /// The step since which it has been out of the trash.
    since: u64,
}

/// Where a restore would read a pack.
#[derive(PartialEq)]
pub struct Located {
    pub object: (String, Version),
    pub frames: Vec<Frame>,
}

impl Located {
    pub fn is_bundled(&self) -> bool {
        paths::parse_pack(&self.object.0).is_some_and(|(id, _)| id.is_bundle())
    }
}

pub struct Invariants {
    /// The owner's connection, on which nothing goes wrong.
    pub connection: Connection,
    client: Client,
    lock: Seconds,
    /// Whether renewal keeps to its schedule, so that all is locked for a whole period at every moment.
    pub renews_on_time: bool,
    pub snapshots: BTreeMap<SnapshotId, TrackedSnapshot>,
    pub packs: BTreeMap<PackId, Located>,
    pub ever_listed: BTreeSet<SnapshotId>,
    /// The last step at which a snapshot came onto the list.
    pub last_listing: u64,
    pub restores: u64,
    /// The files that anyone has set out to purge.
    pub purge_targets: Files,
    /// The snapshots that anyone has set out to remove with no time in the trash.
    pub forgotten_now: BTreeSet<SnapshotId>,
    /// Packs have been out of reach, and the vault has not been put right since.
    pub had_outage: bool,
    /// Only a footer tells which rows of the index are a pack's, so those of these packs may outlive them.
    pub were_out_of_reach: BTreeSet<PackId>,
    /// How often a snapshot was found to depend on a generation that its pack had left.
    pub kept_by_old_generations: u64,
    pub tiering: Tiering,
    /// How many needed packs were found in a cold class, and how many of those had been rewritten there.
    pub cold: u64,
    pub rewritten_cold: u64,
    pub bundled: u64,
    /// How many snapshots had slices, and how many were replaced only to trim the chunks that they slice.
    pub sliced: u64,
    pub trimmed: u64,
}

impl Invariants {
    pub fn new(connection: Connection, lock: Seconds, renews_on_time: bool, tiering: Tiering) -> Self {
        let client = setup::client(connection.clone());
        Self {
            connection,
            client,
            lock,
            renews_on_time,
            snapshots: BTreeMap::new(),
            packs: BTreeMap::new(),
            ever_listed: BTreeSet::new(),
            last_listing: 0,
            restores: 0,
            purge_targets: Files(0),
            forgotten_now: BTreeSet::new(),
            had_outage: false,
            were_out_of_reach: BTreeSet::new(),
            kept_by_old_generations: 0,
            tiering,
            cold: 0,
            rewritten_cold: 0,
            bundled: 0,
            sliced: 0,
            trimmed: 0,
        }
    }

    pub fn any_snapshot_has_quote(&self) -> bool {
        self.snapshots.values().any(|kept| EditedFiles::in_snapshot(kept.files, &kept.listed.snapshot).has_quote())
    }

    pub fn check_after(&mut self, call: &Call, step: u64) -> CheckResult {
        let relisted = call.label.strip_prefix("write ").is_some_and(|tables| tables.contains('s'));
        let deleted = call.label.starts_with("delete");
        if relisted {
            self.relist(step)?;
        }
        let needed =
            |pack: &&PackId| self.snapshots.values().any(|tracked| tracked.frames.frames_in(**pack).next().is_some());
        let packs = Vec::from_iter(call.packs.iter().filter(needed).copied());
        let moved = self.locate(&packs)?;
        let changed = if deleted { packs } else { moved };
        self.check_restores(|tracked| tracked.frames.packs().any(|pack| changed.contains(&pack)))?;
        if relisted || deleted || !changed.is_empty() { self.check_locks() } else { Ok(()) }
    }

    fn now(&self) -> Timestamp {
        self.connection.memory.environment.now()
    }

    fn relist(&mut self, step: u64) -> CheckResult {
        let mut before = std::mem::take(&mut self.snapshots);
        let all = self.client.snapshots().map_err(|error| format!("the snapshots cannot be listed: {error}"))?;
        let gone = before.keys().copied().find(|id| all.iter().all(|listed| listed.snapshot.id != *id));
        for listed in all {
            let id = listed.snapshot.id;
            let tracked = match before.remove(&id) {
                Some(tracked) if tracked.listed.trashed.is_some() => TrackedSnapshot { listed, since: step, ..tracked },
                Some(tracked) => TrackedSnapshot { listed, ..tracked },
                None if self.ever_listed.insert(id) => match gone.and_then(|id| before.remove(&id)) {
                    Some(original) => self.track_replacement(&original, listed, step)?,
                    None => {
                        self.track(Files::tagged(&listed.snapshot).ok_or("a snapshot has lost its tag")?, listed, step)?
                    }
                },
                None => return Err(format!("snapshot {id} came back after it was expunged")),
            };
            self.last_listing = self.last_listing.max(if tracked.listed.trashed.is_none() { tracked.since } else { 0 });
            self.snapshots.insert(id, tracked);
        }
        before.retain(|id, _| !self.forgotten_now.contains(id));
        match before.into_iter().find(|(_, tracked)| tracked.listed.trash_ends.is_none_or(|ends| ends > self.now())) {
            Some((id, _)) => Err(format!("snapshot {id} went before its time in the trash was over")),
            None => Ok(()),
        }
    }

    /// A step that both adds and removes a snapshot is a purge's. It may take out one file that is being purged, and
    /// nothing else. From a snapshot with slices it may also take nothing.
    fn track_replacement(
        &mut self,
        original: &TrackedSnapshot,
        listed: ListedSnapshot,
        since: u64,
    ) -> CheckResult<TrackedSnapshot> {
        let labels = |ListedSnapshot { snapshot, trashed, held, .. }: &ListedSnapshot| {
            (snapshot.host, snapshot.time, snapshot.contents.tags.clone(), *trashed, *held)
        };
        let mut result = Err(format!("snapshot {} is no replacement for the one that went", listed.snapshot.id));
        if labels(&original.listed) == labels(&listed) {
            let had = original.files.0;
            let purge_targets = self.purge_targets.0;
            let left =
                (0..8).map(|n| 1 << n).filter(|file| had & purge_targets & file != 0).map(|file| Files(had & !file));
            let may_be_trimmed = purge_targets != 0 && !original.listed.snapshot.contents.format.is_first();
            let left = left.chain(may_be_trimmed.then_some(original.files));
            // One that waits to be mended is tracked unread, so only its tree tells which file has gone.
            let named = Files::named_in(&self.connection.reader(), &listed.snapshot).ok();
            for files in left.filter(|&files| named.is_none_or(|named| named == files)) {
                result = result.or_else(|_| self.track(files, listed.clone(), since));
            }
        }
        self.trimmed += u64::from(result.as_ref().is_ok_and(|tracked| tracked.files == original.files));
        result
    }

    fn track(&mut self, files: Files, listed: ListedSnapshot, since: u64) -> CheckResult<TrackedSnapshot> {
        let mut frames = FrameSet::default();
        for &segment in &listed.snapshot.contents.segments {
            let read = self.client.call(&ReadSegment { segment });
            frames.merge(&read.map_err(|error| format!("snapshot {} is lost: {error}", listed.snapshot.id))?);
            frames.insert(segment.at);
        }
        self.locate(&Vec::from_iter(frames.packs()))?;
        self.sliced += u64::from(!listed.snapshot.contents.format.is_first());
        let tracked = TrackedSnapshot { listed, frames, files, since };
        self.restores += 1;
        self.check_restore(&tracked).map(|_| tracked)
    }

    /// Returns the packs that have moved or changed.
    fn locate(&mut self, packs: &[PackId]) -> CheckResult<Vec<PackId>> {
        if packs.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.client.call(&Locate { packs: packs.to_vec() }).map_err(|error| error.to_string())?;
        let mut changed = Vec::new();
        for (&pack, location) in packs.iter().zip(found) {
            let location = location.ok_or_else(|| format!("a snapshot is lost: pack {pack} is not in the catalog"))?;
            let located = Located { object: object_of(&location.get), frames: location.frames };
            let before = self.packs.get(&pack).map(|before| &before.object);
            if before != Some(&located.object)
                && self.tiering.check_class(&self.connection.memory, pack, &located.object)?
            {
                self.cold += 1;
                self.rewritten_cold += u64::from(before.is_some());
            }
            self.bundled += u64::from(before != Some(&located.object) && located.is_bundled());
            if self.packs.get(&pack) != Some(&located) {
                changed.push(pack);
            }
            self.packs.insert(pack, located);
        }
        Ok(changed)
    }

    /// A pack that was rewritten while it was out of reach may lack a frame's bytes. Another version must have them.
    /// Returns whether the snapshot depends on such a version.
    fn check_bytes_are_stored(&self, tracked: &TrackedSnapshot) -> CheckResult<bool> {
        let bucket = &self.connection.memory.bucket;
        let mut depends = false;
        let read = |path: &String, version: &Version| {
            bucket.get(&ObjectKey { vault: VAULT, path: path.clone() }, version, None).unwrap_or_default()
        };
        let holds = |bytes: &[u8], wanted: &Frame| {
            let frames = Footer::from_tail(bytes).map(|footer| footer.frames).unwrap_or_default();
            let stored = |frame: &Frame| &bytes[frame.offset as usize..frame.range().end as usize];
            frames.iter().any(|frame| frame.number == wanted.number && Checksum::of(stored(frame)) == wanted.checksum)
        };
        for pack in tracked.frames.packs() {
            let Located { object: (path, version), frames } = &self.packs[&pack];
            let current = read(path, version);
            let needed = frames.iter().filter(|frame| tracked.frames.contains(FrameRef { pack, frame: frame.number }));
            for frame in needed.filter(|frame| !holds(&current, frame)) {
                let mut versions = bucket.all_versions(VAULT).into_iter().map(|(stored, _)| stored);
                let is_of_pack = |path: &str| paths::parse_pack(path).is_some_and(|(id, _)| id == pack);
                if !versions
                    .any(|stored| is_of_pack(&stored.path) && holds(&read(&stored.path, &stored.version), frame))
                {
                    let id = tracked.listed.snapshot.id;
                    let number = frame.number;
                    return Err(format!("snapshot {id} is lost: no version of pack {pack} has frame {number}"));
                }
                depends = true;
            }
        }
        Ok(depends)
    }

    /// Returns whether it has to wait for its packs to be mended.
    fn check_restore(&self, tracked: &TrackedSnapshot) -> CheckResult<bool> {
        if self.had_outage && self.check_bytes_are_stored(tracked)? {
            return Ok(true);
        }
        let snapshot = &tracked.listed.snapshot;
        let read = |&segment| self.client.call(&ReadSegment { segment }).map(drop);
        let restored = snapshot.contents.segments.iter().try_for_each(read);
        let restored = restored.and_then(|()| {
            self.connection.memory.bucket.as_if_thawed(|| tracked.files.check_in(&self.connection.reader(), snapshot))
        });
        restored.map(|()| false).map_err(|error| format!("snapshot {} is lost: {error}", snapshot.id))
    }

    pub fn check_restores(&mut self, chosen: impl Fn(&TrackedSnapshot) -> bool) -> CheckResult {
        self.restores += self.snapshots.values().filter(|tracked| chosen(tracked)).count() as u64;
        for tracked in self.snapshots.values().filter(|tracked| chosen(tracked)) {
            self.kept_by_old_generations += u64::from(self.check_restore(tracked)?);
        }
        Ok(())
    }

    /// A lock is never shorter than the listing says. No snapshot is promised more than one and a half lock periods,
    /// since that would lengthen its time in the trash.
    pub fn check_locks(&self) -> CheckResult {
        let latest = self.now() + Seconds(self.lock.0 / 2 * 3);
        if let Some((id, _)) = self.snapshots.iter().find(|(_, tracked)| tracked.listed.locked_until > latest) {
            return Err(format!("snapshot {id} is said to be locked for more than 1.5 lock periods"));
        }
        let due = |tracked: &TrackedSnapshot| {
            (self.renews_on_time && tracked.listed.trashed.is_none()).then(|| self.now() + self.lock)
        };
        self.check_locks_until(|tracked| due(tracked).max(Some(tracked.listed.locked_until)))
    }

    /// Checks the locks after a renewal that began at this step and time.
    pub fn check_renewed(&self, step: u64, started: Timestamp) -> CheckResult {
        let until = started + Seconds(self.lock.0 / 5 * 6);
        self.check_locks_until(|tracked| (tracked.listed.trashed.is_none() && tracked.since <= step).then_some(until))
    }

    fn check_locks_until(&self, due: impl Fn(&TrackedSnapshot) -> Option<Timestamp>) -> CheckResult {
        let stored = self.connection.memory.bucket.all_versions(VAULT);
        let latest = self.now() + Seconds(self.lock.0 / 2 * 5);
        if let Some((stored, _)) = stored.iter().find(|(_, lock)| *lock > Some(latest)) {
            return Err(format!("{} is locked for more than 2.5 lock periods", stored.path));
        }
        for (id, tracked) in &self.snapshots {
            let records = [paths::CONFIG.to_owned(), paths::keyring(0), paths::snapshot(*id)];
            let packs = tracked.frames.packs().map(|pack| &self.packs[&pack].object);
            for (path, version) in
                packs.map(|(path, version)| (path, Some(version))).chain(records.iter().map(|path| (path, None)))
            {
                let found = stored.iter().find(|(stored, _)| {
                    stored.path == *path && version.is_none_or(|version| *version == stored.version)
                });
                let (_, lock) = found.ok_or_else(|| format!("snapshot {id} is lost: {path} is not in the bucket"))?;
                if let Some((lock, due)) = lock.zip(due(tracked)).filter(|(lock, due)| lock < due) {
                    return Err(format!(
                        "snapshot {id} needs {path}, whose lock is {} s too short",
                        (due.0 - lock.0) / 1000
                    ));
                }
            }
        }
        Ok(())
    }
}
